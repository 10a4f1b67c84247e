import pickle
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from data.pipelines import picture, png

import mxnet as mx
from mxnet.recordio import MXIndexedRecordIO, MXRecordIO
from remx.cli import main

MAGIC = struct.pack("<I", 0xCED7230A)


def test_records_are_cut_at_aligned_magic_words():
    payloads = [b"abcd" + MAGIC + MAGIC + b"e", b"x" + MAGIC, b""]
    with MXRecordIO("a.rec", "w") as out:
        for payload in payloads:
            out.write(payload)
    parts = (1, b"abcd"), (2, b""), (3, b"e"), (0, b"x" + MAGIC), (0, b"")
    assert Path("a.rec").read_bytes() == b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(x)) + x + bytes(-len(x) % 4) for kind, x in parts
    )
    assert list(iter(MXRecordIO("a.rec", "r").read, None)) == payloads


def test_a_record_cut_anywhere_is_an_error():
    with MXRecordIO("a.rec", "w") as out:
        out.write(b"abcd" + MAGIC + b"efgh")
    content = Path("a.rec").read_bytes()
    for length in range(1, len(content)):
        Path("a.rec").write_bytes(content[:length])
        with pytest.raises(mx.MXNetError, match="byte 0 is damaged"):
            MXRecordIO("a.rec", "r").read()


def test_a_reader_can_be_pickled_and_shared_by_threads():
    reader = pickle.loads(pickle.dumps(MXIndexedRecordIO("plain.idx", "plain.rec", "r")))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(reader.read_idx, reader.keys * 40))
    assert [mx.recordio.unpack(record)[0].label for record in found] == [0, 1, 2, 3, 4] * 40


def test_packed_images_are_bgr():
    record = mx.recordio.pack_img((0, [1, 2], 3, 4), picture(), img_fmt=".png")
    header, pixels = mx.recordio.unpack_img(record)
    assert (header.flag, header.label.tolist(), header.id, header.id2) == (2, [1, 2], 3, 4)
    assert (pixels == picture()).all()
    assert (mx.image.imdecode(mx.recordio.unpack(record)[1]).asnumpy() == pixels[..., ::-1]).all()


def test_reading_records_imports_neither_llvm_nor_scipy():
    script = """
import sys, mxnet as mx
mx.io.ImageRecordIter(path_imgrec='plain.rec', data_shape=(3, 4, 4), batch_size=2).next()
vision = mx.gluon.data.vision
steps = vision.transforms
steps = steps.Compose([steps.RandomResizedCrop(4), steps.RandomHue(0.1),
                       steps.ToTensor(), steps.Normalize()])
images = vision.ImageRecordDataset('plain.rec').transform_first(steps)
[images[n % 5] for n in range(200)]
assert not {'llvmlite', 'scipy'} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def rows(text, **options):
    Path("a.csv").write_bytes(text.encode())
    batches = mx.io.CSVIter(data_csv="a.csv", data_shape=2, batch_size=1, **options)
    return [batch.data[0].asnumpy()[0].tolist() for batch in batches]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1,2\r\n3,4",
        "\n1, 2\n \n3,4\n\n",
        '"1", "2"\r"3","4"',
        "1,2,\n,,\n03,4e0,\n",
        "1;2\n;\n3; 4",
        "1\t2\n3\t4",
    ],
)
def test_tables_as_people_save_them(text):
    assert rows(text) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "line 1: 'a' in column 1 .* header"),
        ("1,5;2\n", "line 1: '1,5' .*decimal point"),
        ("1,2\n3;4\n", "line 2: .*semicolons"),
        ("1,2\n\n3\n", "line 3: expected 2 values, found 1"),
        ("1,2\n,4\n", "line 2: '' in column 1"),
        ("\n", "no rows"),
    ],
)
def test_bad_tables_name_the_line_and_the_cause(text, message):
    with pytest.raises(mx.MXNetError, match=message):
        rows(text)


def test_labels_must_be_as_many_as_the_rows():
    with pytest.raises(mx.MXNetError, match="1 rows, but table"):
        rows("1,2", label_csv="table.csv", label_shape=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0;1;a.png", "semicolons"),
        ("id\tlabel\tpath", "header"),
        ("0\t1\ta\n0\t1\tb", "line 1 too"),
    ],
)
def test_bad_image_lists(text, message):
    Path("a.lst").write_text(text)
    with pytest.raises(mx.MXNetError, match=message):
        mx.image.ImageIter(1, (3, 4, 4), path_imglist="a.lst")


@pytest.fixture
def folders():
    for number in range(4):
        Path("root", "ab"[number // 2]).mkdir(parents=True, exist_ok=True)
        Path("root", "ab"[number // 2], f"{number}.png").write_bytes(png(picture(number)))


def test_im2rec_packs_what_the_folder_holds(folders):
    assert main(["im2rec", "all", "root", "--list", "--recursive", "--no-shuffle"]) == 0
    assert Path("all.lst").read_text().splitlines()[2] == "2\t1.000000\tb/2.png"
    assert (
        main(["im2rec", "all", "root", "--encoding", ".png", "--center-crop", "--num-thread", "2"])
        == 0
    )
    vision = mx.gluon.data.vision
    pairs = zip(
        vision.ImageRecordDataset("all.rec"), vision.ImageFolderDataset("root"), strict=True
    )
    for (packed, label), (image, number) in pairs:
        assert label == number
        np.testing.assert_array_equal(packed.asnumpy(), image.asnumpy()[:, 2:14])


def test_im2rec_splits_lists_and_leaves_no_partial_records(folders, capsys):
    main(
        [
            "im2rec",
            "x",
            "root",
            "--list",
            "--recursive",
            "--train-ratio",
            ".5",
            "--test-ratio",
            ".25",
        ]
    )
    lists = [Path(f"x_{part}.lst").read_text().splitlines() for part in ("train", "val", "test")]
    assert [len(lines) for lines in lists] == [2, 1, 1]
    assert sorted(line[0] for lines in lists for line in lines) == list("0123")
    Path("root", lists[0][1].split("\t")[2]).write_bytes(b"junk")
    assert main(["im2rec", "x_train", "root"]) == 1
    assert ".png: cannot decode" in capsys.readouterr().err
    assert not Path("x_train.rec").exists()
