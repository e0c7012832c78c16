import gzip

import numpy as np
import pytest

from textnn import TextnnError
from textnn.pretrained.vectors import read_vectors

ROWS = {"the": [0.5, -1.0], "New York": [2.0, 3.0], "café": [4.0, 1e-3]}
TEXT = "".join(f"{word} {a} {b}\n" for word, (a, b) in ROWS.items()).encode()
BINARY = b"3 2\n" + b"".join(
    word.replace(" ", "_").encode() + b" " + np.float32(row).tobytes() + b"\n" for word, row in ROWS.items()
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("glove.txt", TEXT),
        ("counted.vec", b"3 2\n" + TEXT.replace(b"\n", b" \n")),
        ("windows.txt", b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n") + b"\r\n"),
        ("glove.txt.gz", gzip.compress(TEXT)),
        ("word2vec.bin", BINARY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_gives_the_same_vectors(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    vectors = read_vectors(tmp_path / name, lambda word: False, 10)
    assert [word.replace("_", " ") for word in vectors.words] == list(ROWS)
    np.testing.assert_allclose(vectors.table, list(ROWS.values()))
    assert read_vectors(tmp_path / name, lambda word: word == "café", 0).words == ["the", "café"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("v.txt", b"a 1.0 2.0\nb 3.0\n", "line 2: 1 numbers where a vector has 2"),
        ("v.txt", b"a 1.0\nb 3.0 4.0\n", "line 2: more than the 1 numbers"),
        ("v.txt", b"a 1.0 2.0\nb x 4.0\n", "line 2: a value is not a finite number"),
        ("v.txt", b"5 2\na 1.0 2.0\n", "promises 5 vectors"),
        ("v.txt", b"", "holds no vectors"),
        ("v.bin", BINARY[:-6], "cut off at vector 3"),
        ("v.txt.gz", gzip.compress(TEXT)[:10] + b"\xff" * 40, "v.txt.gz: .* Check model.embedding.pretrained"),
        *((f"v.txt.{suffix}", TEXT, "Check model.embedding.pretrained") for suffix in ("xz", "zst", "zip")),
        ("v.bin", TEXT, "not word2vec binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_line(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(TextnnError, match=message):
        read_vectors(tmp_path / name, lambda word: False, 10)
