import random
from collections import Counter

import numpy as np
import pytest

from textnn.config.language_models import KneserNeyConfig
from textnn.corpus import spool
from textnn.models import kneser_ney
from textnn.runtime.backoff import BackoffModel
from textnn.runtime.errors import TextnnError
from textnn.runtime.mixture import one_row
from textnn.runtime.ragged import Ragged
from textnn.runtime.vocabulary import LINE_END

WORDS = 300
draw = random.Random(0)
LINES = [[*draw.choices(range(2, WORDS), 1 / np.arange(2, WORDS), k=draw.randint(0, 9)), LINE_END] for _ in range(900)]


def counted(min_counts, scratch=None):
    model = kneser_ney.KneserNey(KneserNeyConfig(order=4, min_counts=min_counts), WORDS)
    model.count(one_row(Ragged.of(LINES).ids), scratch)
    return BackoffModel(model.arrays, 4, WORDS)


@pytest.mark.parametrize("min_counts", [[1, 1, 2, 3], [2], [1, 1000]])
def test_pruning_keeps_the_ngrams_that_are_common_enough_and_all_the_probability(min_counts):
    model = counted(min_counts)
    for n in (2, 3, 4):
        counts = Counter(tuple([WORDS, *line][i : i + n]) for line in LINES for i in range(len(line) + 2 - n))
        common = np.array(list(counts.values())) >= min_counts[:n][-1]
        assert ((model.places(np.array(list(counts))) >= 0) == common).all()
        assert len(model.arrays[f"{n}.keys"]) == common.sum()
    following = model.next_log_probs(Ragged.of([line[:length] for line in LINES[:40] for length in range(len(line))]))
    np.testing.assert_allclose(np.exp(following).sum(axis=1), 1, atol=1e-5)


def test_counting_on_disk_gives_the_same_model(monkeypatch, tmp_path):
    whole = counted([1, 1, 2])
    monkeypatch.setattr(spool, "MOST_BYTES", 8000)
    monkeypatch.setattr(kneser_ney, "_MOST_IDS", 2000)
    for name, array in counted([1, 1, 2], tmp_path / "scratch").arrays.items():
        np.testing.assert_allclose(array, whole.arrays[name], rtol=1e-6)
    assert (tmp_path / "scratch").is_dir()


@pytest.mark.parametrize(("counts", "message"), [([1, 2, 1], "no count fall"), ([1] * 6, "the order is 5")])
def test_counts_that_cannot_hold_are_refused(fit, counts, message):
    with pytest.raises(TextnnError, match=message):
        fit("kneser_ney", {"model.min_counts": counts})
