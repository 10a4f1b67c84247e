"""List the images under a folder, or pack the listed images into RecordIO files."""

import argparse
import glob
import os
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

from remx import images
from remx.errors import MXNetError, MXNetValueError
from remx.files import atomic_write
from remx.formats.recordio import pack, write_record
from remx.formats.text import ListedImage, index_line, read_image_list

_SHUFFLE_SEED = 100  # The same folder always gives the same lists.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", help="how the paths of the .lst, .rec and .idx files start")
    parser.add_argument("root", help="the folder of the images")
    add = parser.add_argument_group("listing").add_argument
    add("--list", action="store_true", help="write PREFIX.lst, instead of packing PREFIX*.lst")
    add("--exts", nargs="+", default=[".jpeg", ".jpg", ".png"], help="default: .jpeg .jpg .png")
    add("--chunks", type=int, default=1, help="split the list into this many")
    add("--train-ratio", type=float, default=1.0, help="the share for PREFIX_train.lst")
    add("--test-ratio", type=float, default=0.0, help="for PREFIX_test.lst; the rest is _val")
    add("--recursive", action="store_true", help="include subfolders, with a label for each")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the files in order")
    add = parser.add_argument_group("packing").add_argument
    add("--pass-through", action="store_true", help="store the files as they are")
    add("--resize", type=int, default=0, help="the new length of the shorter side")
    add("--center-crop", action="store_true", help="keep the central square")
    add("--quality", type=int, default=95, help="1 to 100 for JPEG (default: 95), 1 to 9 for PNG")
    add("--num-thread", type=int, default=1, help="how many images to encode at once")
    add("--color", type=int, default=1, choices=[-1, 0, 1], help="as stored, grey, or colour")
    add("--encoding", default=".jpg", choices=[".jpg", ".png"])
    add("--pack-label", action="store_true", help="allow several labels for an image")


def run(options: argparse.Namespace) -> None:
    if not os.path.isdir(options.root):
        raise MXNetValueError(f"{options.root} is not a folder")
    if min(options.chunks, options.num_thread) < 1:
        raise MXNetValueError("--chunks and --num-thread must be at least 1")
    if options.list:
        _write_lists(options)
        return
    if options.pass_through and (options.resize or options.center_crop):
        raise MXNetValueError("--pass-through cannot go with --resize or --center-crop")
    start = os.path.join(options.prefix, "") if os.path.isdir(options.prefix) else options.prefix
    found = {*glob.glob(glob.escape(options.prefix) + "*"), *glob.glob(glob.escape(start) + "*")}
    lists = sorted(path for path in found if path.endswith(".lst"))
    if not lists:
        raise MXNetValueError(f"there is no {options.prefix}*.lst; make one with --list")
    for path in lists:
        _pack_list(path, options)


def _find_images(options: argparse.Namespace) -> Iterator[tuple[int, str]]:
    """Labels and relative paths. Folders with images are numbered in alphabetical order."""
    endings, label = tuple(ending.lower() for ending in options.exts), 0
    for folder, subfolders, files in os.walk(options.root, followlinks=True):
        subfolders[:] = sorted(subfolders) if options.recursive else []
        relative = Path(folder).relative_to(options.root)
        if names := sorted(name for name in files if name.lower().endswith(endings)):
            if options.recursive:
                print(relative, label)
            yield from ((label, (relative / name).as_posix()) for name in names)
            label += 1


def _write_lists(options: argparse.Namespace) -> None:
    train, test = options.train_ratio, options.test_ratio
    if min(train, test) < 0 or train + test > 1 + 1e-9:
        raise MXNetValueError("--train-ratio and --test-ratio must be shares that add up to <= 1")
    lines = [f"{n}\t{label:f}\t{path}\n" for n, (label, path) in enumerate(_find_images(options))]
    if not lines:
        hint = "" if options.recursive else "; --recursive looks in its subfolders"
        raise MXNetValueError(f"{options.root} holds no {' or '.join(options.exts)} files{hint}")
    if options.shuffle:
        random.Random(_SHUFFLE_SEED).shuffle(lines)
    size = -(-len(lines) // options.chunks)
    for number in range(options.chunks):
        chunk = lines[number * size : (number + 1) * size]
        tested = int(size * test)
        has_rest = train + test < 1 - 1e-9
        trained = tested + int(size * train) if has_rest else size
        parts = {"" if train == 1 else "_train": chunk[tested:trained]}
        parts |= {"_test": chunk[:tested]} if test else {}
        parts |= {"_val": chunk[trained:]} if has_rest else {}
        for suffix, part in parts.items():
            path = f"{options.prefix}{f'_{number}' if options.chunks > 1 else ''}{suffix}.lst"
            with atomic_write(path) as file:
                file.write(os.fsencode("".join(part)))
            print(f"{path}: {len(part)} images")


def _record(options: argparse.Namespace, entry: ListedImage) -> bytes:
    path = Path(options.root, entry.path)
    if len(entry.labels) > 1 and not options.pack_label:
        raise MXNetValueError(f"{path} has {len(entry.labels)} labels; pass --pack-label")
    label = entry.labels if len(entry.labels) > 1 else float(entry.labels[0])
    content = path.read_bytes()
    if not options.pass_through:
        try:
            pixels = images.decode(content, options.color)
        except MXNetError as error:
            raise MXNetError(f"{path}: {error}") from None
        if options.center_crop:
            pixels = images.crop(
                pixels, images.placed_box(pixels.shape, [min(pixels.shape[:2])] * 2)
            )
        if options.resize:
            pixels = images.resize_short(pixels, options.resize, images.LINEAR)
        content = images.encode(pixels, options.encoding, options.quality)
    return pack((0, label, entry.id, 0), content)


def _pack_list(path: str, options: argparse.Namespace) -> None:
    from tqdm import tqdm

    listed, stem, offset = list(read_image_list(path)), path.removesuffix(".lst"), 0
    entries = iter(tqdm(listed, path, unit="image", disable=None, leave=False))
    with (
        atomic_write(f"{stem}.idx") as index,
        atomic_write(f"{stem}.rec") as records,
        ThreadPoolExecutor(options.num_thread) as pool,
    ):
        while group := list(islice(entries, 16 * options.num_thread)):
            for entry, record in zip(group, pool.map(partial(_record, options), group)):
                index.write(index_line(entry.id, offset))
                offset += write_record(records, record)
    print(f"{stem}.rec: {len(listed)} images")
