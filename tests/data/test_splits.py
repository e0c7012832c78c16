import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textnn.config.data import SplitConfig
from textnn.corpus.examples import TEST, TRAIN, VALID, as_table, fingerprints
from textnn.corpus.splits import split_blocks, split_groups, split_rows
from textnn.data.rows import Rows
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Ragged

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)
shares = st.sampled_from([0.0, 0.1, 0.45])
configs = st.builds(SplitConfig, valid=shares, test=shares, seed=st.integers(0, 9), folds=st.sampled_from([None, 3]))
tables = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5), st.integers(0, 30)), min_size=1, max_size=60)


def keys_of(values):
    return fingerprints(pa.array(map(str, values), pa.large_string()))


def test_fingerprints_and_splits_never_change():
    assert keys_of(["", "a"]).tolist() == [0x2D06800538D394C2, 0xE6C632B61E964E1F]
    held_out = np.flatnonzero(split_rows(keys_of(range(30)), np.arange(30) % 3, SplitConfig()))
    assert held_out.tolist() == [6, 20, 28]


@quick
@given(tables, configs, st.booleans())
def test_what_belongs_together_stays_together_in_any_order(table, config, grouped):
    texts, strata, groups = np.array(table).T

    def split(order, strata):
        keys = keys_of(texts[order])
        if grouped:
            return split_groups(keys, keys_of(groups[order]), strata[order], config)
        return split_rows(keys, strata[order], config)

    sides = split(np.arange(len(table)), strata)
    assert sides.dtype == np.int8 and len(sides) == len(table) and set(sides) <= {TRAIN, VALID, TEST}
    for together in (texts, groups) if grouped else (texts,):
        assert len(set(zip(together, sides, strict=True))) == len(set(together))
    assert set(strata[sides == TRAIN]) == set(strata)
    order = np.random.default_rng(0).permutation(len(table))
    assert (split(order, 100 - 7 * strata) == sides[order]).all()


@quick
@given(st.lists(st.sets(st.integers(0, 12), max_size=3), min_size=1, max_size=30), configs, st.booleans())
def test_with_several_labels_a_row_each_keeps_a_training_row(rows, config, grouped):
    labels, keys = Ragged.of([sorted(row) for row in rows]), keys_of(range(len(rows)))
    strata = np.array([min(row, default=-1) for row in rows])
    groups = [keys_of(np.arange(len(rows)) // 2)] * grouped
    sides = (split_groups if grouped else split_rows)(keys, *groups, strata, config, [labels])
    assert set(labels.take(np.flatnonzero(sides == TRAIN)).ids) == set(labels.ids)


def test_each_label_gives_its_share_even_from_a_sorted_file():
    strata = np.repeat([0, 1, 2, 3], [1000, 100, 10, 1])
    sides = split_rows(keys_of(range(len(strata))), strata, SplitConfig(valid=0.1, test=0.2))
    assert np.bincount(strata[sides == VALID], minlength=4).tolist() == [100, 10, 1, 0]
    assert np.bincount(strata[sides == TEST], minlength=4).tolist() == [200, 20, 2, 0]


def test_small_data_still_gets_validation_rows():
    assert (split_rows(keys_of(range(4)), np.arange(4) % 2, SplitConfig()) == VALID).sum() == 1
    assert (split_rows(keys_of(range(300)), np.arange(300) // 3, SplitConfig()) == VALID).sum() == 30


def test_a_bigger_file_keeps_most_of_its_split_and_another_seed_does_not():
    def held_out(count, seed=0):
        return set(np.flatnonzero(split_rows(keys_of(range(count)), np.arange(count) % 4, SplitConfig(seed=seed))))

    assert len(held_out(2000) & held_out(3000)) > 180
    assert len(held_out(2000) & held_out(2000, seed=1)) < 50


@quick
@given(st.lists(st.integers(4, 20), min_size=1, max_size=5), st.integers(2, 5), st.sampled_from([0.0, 0.2]))
def test_folds_are_stratified_disjoint_and_complete(sizes, folds, test):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    configs = [SplitConfig(test=test, folds=folds, fold=fold) for fold in range(folds)]
    by_row = np.array([split_rows(keys_of(range(len(strata))), strata, config) for config in configs])
    for sides in (by_row, np.array([split_blocks(len(strata), config) for config in configs])):
        assert ((sides == TEST) == (sides[0] == TEST)).all()
        assert ((sides == VALID).sum(axis=0) == (sides[0] != TEST)).all()
    counts = np.array([np.bincount(strata[sides == VALID], minlength=len(sizes)) for sides in by_row])
    assert np.ptp(counts, axis=0).max() <= 1


def test_groups_give_about_the_share_and_rows_without_one_are_free():
    keys, strata = keys_of(range(1000)), np.arange(1000) % 2
    assert (split_groups(keys, keys_of(np.arange(1000) // 5), strata, SplitConfig()) == VALID).sum() == 100
    assert (split_groups(keys, keys_of([""] * 1000), strata, SplitConfig()) == VALID).sum() == 100


def test_blocks_are_contiguous():
    sides = split_blocks(50_000, SplitConfig(valid=0.1, test=0.05))
    assert np.bincount(sides).tolist() == [42_500, 5_000, 2_500]
    assert np.count_nonzero(np.diff(sides)) < 40


@quick
@given(st.integers(1, 12), configs)
def test_a_tiny_corpus_keeps_a_training_line(count, config):
    assert TRAIN in split_blocks(count, config)


def test_named_splits():
    def named(*names):
        cells = pa.array(names, pa.large_string())
        return as_table(Rows("a.csv", np.arange(len(names)) + 2, cells, [], roles={"split": cells}))[
            "split"
        ].to_pylist()

    assert named("Train", "dev", "VALIDATION", "testing") == [TRAIN, VALID, VALID, TEST]
    with pytest.raises(TextnnError, match=r"a\.csv, line 3.*'later'"):
        named("train", "later")
