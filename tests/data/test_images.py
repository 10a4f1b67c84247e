import gzip
import hashlib
import random
import tarfile
from pathlib import Path

import numpy as np
import pytest
from data.pipelines import T, first, picture, png, records, scenes, whole

import mxnet as mx
from benchmarks.data import main as benchmark
from mxnet.gluon.data import DataLoader, vision

EVERYTHING = {
    "random_resized_crop": True, "min_random_area": 0.3, "max_aspect_ratio": 0.2, "pad": 1,
    "max_rotate_angle": 20, "max_shear_ratio": 0.1, "brightness": 0.3, "contrast": 0.3,
    "saturation": 0.3, "pca_noise": 0.1, "random_h": 9, "random_s": 9, "random_l": 9,
    "rand_mirror": True, "max_random_contrast": 0.1, "max_random_illumination": 5,
    "inter_method": 10, "shuffle": True,
}  # fmt: skip


def test_augmentation_follows_the_seed_on_any_number_of_threads():
    def images(seed, threads):
        batches = records(batch_size=4, seed_aug=seed, preprocess_threads=threads, **EVERYTHING)
        return first(batches)[0].asnumpy()

    assert (images(1, 1) == images(1, 3)).all()
    assert (images(1, 1) != images(2, 1)).any()


def test_each_shuffled_pass_has_every_sample_in_a_new_order():
    batches, orders = records(batch_size=5, shuffle=True), set()
    for _ in range(4):
        orders.add(tuple(first(batches)[1].asnumpy()))
        batches.reset()
    assert len(orders) > 1
    assert {tuple(sorted(order)) for order in orders} == {(0, 1, 2, 3, 4)}


def test_parts_share_the_records_and_a_list_replaces_labels():
    Path("a.lst").write_text("".join(f"{n + 10}\t{-n}\tx\n" for n in range(5)))
    parts = [records(num_parts=2, part_index=n, path_imglist="a.lst") for n in range(2)]
    assert [[b.label[0].asscalar() for b in part] for part in parts] == [[0, -1], [-2, -3, -4]]


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "int64"])
def test_dtypes(dtype):
    data = first(records(dtype=dtype, mean_g=200))[0].asnumpy()
    assert data.dtype == dtype
    assert (data == first(records(mean_g=200))[0].asnumpy()).all()


def test_the_aspect_ratio_is_width_over_height():
    _, green, blue = first(records(min_aspect_ratio=2, max_aspect_ratio=2))[0].asnumpy()[0]
    across, down = np.diff(blue[0]).mean() / 15, np.diff(green[:, 0]).mean() / 20
    assert down / across == pytest.approx(2, abs=0.1)


def test_bad_arguments_and_images_are_named():
    with pytest.raises(mx.MXNetError, match="data_shape"):
        records((5, 4, 4))
    with pytest.warns(UserWarning, match="and_mirror"):
        records(and_mirror=True)
    with pytest.raises(mx.MXNetError, match="label_width is 2"):
        records(label_width=2).next()
    with mx.recordio.MXRecordIO("plain.rec", "w") as out:
        out.write(mx.recordio.pack((0, 0, 0, 0), b"junk"))
    with pytest.raises(mx.MXNetError, match="record at byte 0: cannot decode"):
        records().next()


def assert_box_holds_the_white_pixels(plane, box):
    rows, columns = np.nonzero(plane > 200)
    found = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    np.testing.assert_allclose(found / len(plane), box, atol=0.05)


def test_boxes_move_with_their_objects():
    pixels = np.zeros((60, 80, 3), "uint8")
    pixels[15:45, 10:40] = 255
    with mx.recordio.MXRecordIO("objects.rec", "w") as out:
        for _ in range(20):
            out.write(mx.recordio.pack((0, [2, 5, 1, 0.125, 0.25, 0.5, 0.75], 0, 0), png(pixels)))
    options = {"rand_crop_prob": 0.7, "min_crop_scales": 0.5, "rand_pad_prob": 0.5}
    for batch in scenes((3, 64, 64), max_pad_scale=2, rand_mirror_prob=0.5, **options):
        assert_box_holds_the_white_pixels(
            batch.data[0].asnumpy()[0, 0], batch.label[0].asnumpy()[0, 7:]
        )
    random.seed(0)
    options = {"rand_crop": 0.7, "rand_pad": 0.5, "rand_mirror": True, "inter_method": 1}
    batches = mx.image.ImageDetIter(1, (3, 64, 64), "objects.rec", **options)
    for batch in batches:
        assert_box_holds_the_white_pixels(
            batch.data[0].asnumpy()[0, 0], batch.label[0].asnumpy()[0, 0, 1:]
        )
    batches.reset()
    assert (next(batches.draw_next((255, 0, 0))) == (0, 0, 255)).all(2).any()


@pytest.mark.parametrize(
    "kind", [T.RandomBrightness, T.RandomContrast, T.RandomSaturation, T.RandomHue]
)
def test_one_image_changes_as_a_batch_does(kind):
    transform = kind(0.5)
    transform._args = 1.3, 1.3
    one, batch = transform(whole()), transform(whole().expand_dims(0))
    np.testing.assert_allclose(one.asnumpy().astype(int), batch.asnumpy()[0], atol=1)


def test_transforms_never_share_memory_with_their_input():
    image = whole()
    for transform in T.Resize((16, 12)), T.CenterCrop((16, 4)), *[T.RandomFlipTopBottom()] * 8:
        transform(image)[:] = 0
    assert (image.asnumpy() == picture(1)).all()


def test_subclasses_of_transforms_keep_their_own_code():
    class Doubled(T.ToTensor):
        def hybrid_forward(self, F, x):
            return 2 * super().hybrid_forward(F, x)

    result = T.Compose([Doubled(), T.Normalize(0, 2)])(whole())
    np.testing.assert_allclose(result.asnumpy(), picture(1).transpose(2, 0, 1) / 255, atol=1e-6)


def test_nd_imdecode():
    planes = mx.nd.imdecode(png(picture()), (1, 2, 4, 6), mean=mx.nd.ones((3, 4, 3)))
    assert (planes.asnumpy() == picture()[2:6, 1:4].transpose(2, 0, 1) - 1.0).all()


@pytest.mark.parametrize("threads", [False, True])
def test_workers_give_the_batches_of_the_main_process(threads):
    steps = T.Compose([T.Resize(64), T.ToTensor()])
    dataset = vision.ImageRecordDataset("plain.rec").transform_first(steps)
    loaded = list(DataLoader(dataset, 2, num_workers=2, thread_pool=threads))
    for batch, expected in zip(loaded, DataLoader(dataset, 2), strict=True):
        for ours, theirs in zip(batch, expected, strict=True):
            np.testing.assert_array_equal(ours.asnumpy(), theirs.asnumpy(), strict=True)


def test_the_benchmark_runs(capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.contestants._confine", lambda threads: 1)
    sizes = ["--images", "4", "--side", "16", "--batch-size", "2", "--passes", "1"]
    benchmark([*sizes, "--pipelines", "records-train", "loader-train", "--peers"])
    assert capsys.readouterr().out.count("1.00x") == 2


def described(name):
    return name, hashlib.sha1(Path(name).read_bytes()).hexdigest()


def test_mnist_is_read_from_files_that_are_there():
    for name in "digits", "classes":
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))

    class Digits(vision.MNIST):
        _train_data, _train_label = described("digits.gz"), described("classes.gz")

    image, label = Digits(".")[1]
    assert (image.asnumpy().tolist(), label) == ([[[40], [50]], [[60], [70]]], 1)


def test_cifar_is_unpacked_under_its_own_names():
    Path("train.bin").write_bytes(bytes([3, 77] + [1] * 1024 + [2] * 1024 + [3] * 1024))
    with tarfile.open("cifar.tar.gz", "w:gz") as archive:
        archive.add("train.bin", "nested/train.bin")

    class Pictures(vision.CIFAR100):
        _archive_file, _train_data = described("cifar.tar.gz"), [described("train.bin")]

    Path("train.bin").unlink()
    image, label = Pictures(".", fine_label=True)[0]
    assert (image.asnumpy()[5, 5].tolist(), label, Pictures(".")[0][1]) == ([1, 2, 3], 77, 3)
    assert not Path("nested").exists()
