import hashlib
import zipfile

import pytest

import mxnet as mx
from mxnet.contrib import text
from mxnet.gluon.contrib.data.text import WikiText2


@pytest.fixture(autouse=True)
def _no_repository(monkeypatch):
    monkeypatch.setenv("MXNET_GLUON_REPO", "nowhere")


def embedding(tmp_path, content, **options):
    (tmp_path / "vectors").write_bytes(content)
    return text.embedding.CustomEmbedding(tmp_path / "vectors", **options)


def test_vocabulary_ranks_by_count_then_token():
    counter = text.utils.count_tokens_from_str("b A c\nc a d  c b", to_lower=True)
    vocabulary = text.vocab.Vocabulary(counter, most_freq_count=2, reserved_tokens=["d"])
    assert vocabulary.idx_to_token == ["<unk>", "d", "c", "a"]
    assert vocabulary.to_tokens(vocabulary.to_indices(["a", "b"])) == ["a", "<unk>"]
    with pytest.raises(ValueError, match="-1"):
        vocabulary.to_tokens(-1)


@pytest.mark.parametrize(
    "content",
    [b"a 1 2\nb 3 4", b"\xef\xbb\xbfa 1 2\r\n\r\nb 3 4 \r\n", b"2 2\na 1 2\nb 3 4\n"],
)
def test_files_as_people_save_them(tmp_path, content):
    vectors = embedding(tmp_path, content, reserved_tokens=["<pad>"])
    assert vectors.idx_to_token == ["<unk>", "<pad>", "a", "b"]
    assert vectors.idx_to_vec.asnumpy().tolist() == [[0, 0], [0, 0], [1, 2], [3, 4]]


@pytest.mark.parametrize("content", [b"a 1 2\nb 3", b"a 1 2\nb 3 x"])
def test_bad_line_is_named(tmp_path, content):
    with pytest.raises((AssertionError, ValueError), match="line 2"):
        embedding(tmp_path, content)


def test_vectors_follow_a_vocabulary(tmp_path):
    vocabulary = text.vocab.Vocabulary({"b": 2, "z": 1})
    one = embedding(tmp_path, b"a 1 2\nb 3 4", vocabulary=vocabulary, init_unknown_vec=mx.nd.ones)
    both = text.embedding.CompositeEmbedding(vocabulary, [one, one])
    both.update_token_vectors("z", mx.nd.arange(4))
    rows = both.get_vecs_by_tokens(["B", "z", "a"], lower_case_backup=True)
    assert rows.asnumpy().tolist() == [[3, 4, 3, 4], [0, 1, 2, 3], [1, 1, 1, 1]]


def test_published_embedding_comes_from_its_archive(tmp_path, monkeypatch):
    name, content = "glove.6B.50d.txt", b"a 1 2"
    hashes = text.embedding.GloVe.pretrained_file_name_sha1
    monkeypatch.setitem(hashes, name, hashlib.sha1(content).hexdigest())
    (tmp_path / "glove").mkdir()
    with zipfile.ZipFile(tmp_path / "glove/glove.6B.zip", "w") as archive:
        archive.writestr(name, content)
    glove = text.embedding.create("glove", pretrained_file_name=name, embedding_root=tmp_path)
    assert glove.get_vecs_by_tokens("a").asnumpy().tolist() == [1, 2]


def test_wikitext_labels_are_the_next_words(tmp_path, monkeypatch):
    content = b" a b a \n\n c a\n"
    (tmp_path / "wiki.valid.tokens").write_bytes(content)
    monkeypatch.setitem(WikiText2._segment_sha1, "validation", hashlib.sha1(content).hexdigest())
    corpus = WikiText2(tmp_path, "validation", seq_len=3)
    words = [corpus.vocabulary.to_tokens(part.asnumpy().tolist()) for part in corpus[1]]
    assert len(corpus) == 2 and words == [["<eos>", "c", "a"], ["c", "a", "<eos>"]]
