"""Published files, from the folder that TEXTNN_DATA names."""

import os
from pathlib import Path

import pytest

DATA = os.environ.get("TEXTNN_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="TEXTNN_DATA is not set")


@pytest.mark.parametrize(
    ("source", "count", "labels"),
    [
        ("originals/banking77_test.csv", 3080, 77),
        ("originals/goemotions_dev.tsv", 5426, 28),
        ("originals/sst_dev.fasttext.txt", 1101, 5),
        ("originals/rt-polarity.*", 2 * 5331, 2),
        ("originals/waimai_10k.csv", 11_987, 2),
        ("goemotions/test.tsv.gz", 5427, 28),
        ("mr/train.tsv.gz", 8529, 2),
        ("cr/train.tsv.gz", 3020, 2),
    ],
)
def test_rows_and_labels(source, count, labels, read):
    rows = read(str(Path(DATA, source)))
    assert len(rows) == count
    assert len({name for _, names in rows for name in names.split("+")}) == labels


def test_a_corpus_has_its_published_length(read):
    assert sum(len(line.split()) + 1 for line in read(str(Path(DATA, "ptb/test.txt.gz")))) == 82_430
