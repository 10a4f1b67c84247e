import numpy as np
import pytest

import mxnet as mx
from remx.formats import libsvm

TEXT = "1 0:2\n-1 1:.5 2:-3e1\n"


def batches(path, size=2, **options):
    return mx.io.LibSVMIter(data_libsvm=path, data_shape=(3,), batch_size=size, **options)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.strip(),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "# a:b\n\n +1\tqid:4 0:2.0 # c:d\n\n-1 2:-30 1:0.500000000000000000000001 \n",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "rows").write_bytes(text.encode())
    (batch,) = batches(tmp_path / "rows")
    batch.data[0].check_format()
    assert batch.data[0].asnumpy().tolist() == [[2, 0, 0], [0, 0.5, -30]]
    assert batch.label[0].asnumpy().tolist() == [1, -1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:1", r"column 3 is outside .* counts from 1 needs the shape \(4,\)"),
        ("1 -1:1", "column -1 is outside"),
        ("1 " + "9" * 30 + ":1", "column 9+ is outside"),
        *((f"1 {word}", f"cannot read '{word}'") for word in ("2", "2:", "2:1,5", "a:1", "0:nan")),
        ("0:1 2:1", "cannot read '0:1'"),
    ],
)
def test_a_fault_names_its_line(line, message, tmp_path):
    (tmp_path / "rows").write_text(f"{TEXT}{line}\n")
    with pytest.raises(mx.MXNetError, match=f"rows.*line 3: {message}"):
        batches(tmp_path / "rows")


def test_chunks_and_parts_cover_every_row_once():
    values = (np.random.default_rng(0).normal(size=30_000) ** 9).astype("f")
    text = "".join(f"{n} {n % 7}:{x} # :\n" for n, x in enumerate(values)).encode()
    for parts in 1, 3:
        tables = [libsvm.parse(text, 7, part, parts) for part in range(parts)]
        labels, _, columns, found = map(np.concatenate, zip(*tables))
        np.testing.assert_array_equal(found, values)
        np.testing.assert_array_equal(labels, np.arange(30_000))
        np.testing.assert_array_equal(columns, labels % 7)


def test_an_epoch_goes_on_after_the_rows_that_filled_the_last(tmp_path):
    (tmp_path / "a").write_text("0\n1 1:1\n")
    (tmp_path / "b").write_text("2 2:2\n3\n")
    iterator, epochs = batches(tmp_path, 3), []
    for _ in range(3):
        epochs.append([(batch.label[0].asnumpy().tolist(), batch.pad) for batch in iterator])
        iterator.reset()
    assert epochs == [[([0, 1, 2], 0), ([3, 0, 1], 2)], [([2, 3, 0], 1)], [([1, 2, 3], 0)]]


def test_labels_from_a_second_file_are_sparse(tmp_path):
    (tmp_path / "rows").write_text(TEXT)
    options = {"label_libsvm": tmp_path / "rows", "label_shape": (4,)}
    (batch,) = batches(tmp_path / "rows", 1, num_parts=2, part_index=1, **options)
    assert batch.label[0].stype == "csr"
    assert batch.label[0].asnumpy().tolist() == [[0, 0.5, -30, 0]]
