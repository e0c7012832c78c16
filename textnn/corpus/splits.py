"""Which rows are held out. The result depends on the rows and the seed, and not on the order of the rows.

A corpus may have tens of millions of rows, so arrays are reused where they can be.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from textnn.config.data import DataConfig, SplitConfig
from textnn.corpus.examples import TEST, TRAIN, VALID, Examples, LabelColumn
from textnn.corpus.spool import changes
from textnn.corpus.targets import numbers_in
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import FINGERPRINT_VERSION
from textnn.runtime.inputs import BadInput
from textnn.runtime.ragged import Array, Ragged

_MOST_BANDS, _LEAST_BAND_ROWS = 10, 20
_LEAST_VARIETY = 0.2
_NO_GROUP = np.uint64(xxhash.xxh3_64_intdigest(b""))


@dataclass(frozen=True)
class Splits:
    train: Examples
    valid: Examples | None
    test: Examples | None

    def digest(self) -> str:
        """Of the rows that shape the model."""
        return xxhash.xxh3_128_hexdigest(self.train.digest + (self.valid.digest if self.valid else b""))


def split(
    rows: Examples,
    valid: Examples | None,
    test: Examples | None,
    config: DataConfig,
    version: int = FINGERPRINT_VERSION,
) -> Splits:
    """Hold out of `rows` whichever of `valid` and `test` is not given. `version` is that of the fingerprints."""
    given = ({"valid": 0.0, "folds": None, "fold": 0} if valid else {}) | ({"test": 0.0} if test else {})
    shares = config.split.model_copy(update=given)
    numbers = config.label_type == "number"
    splits = rows.cache.at("splits", shares, numbers, version).array(lambda: _assign(rows, shares, numbers, version))
    if not (splits == TRAIN).any():
        raise TextnnError("no rows are left to train on. Check data.split.")
    if config.split.column is not None and (valid or test):
        progress.note("The rows that data.split.column holds out join those of data.valid and data.test")

    def held_out(code: int, more: Examples | None) -> Examples | None:
        pieces = [piece for piece in (rows.where(splits == code), more) if piece]
        return Examples.join(pieces) if pieces else None

    train = rows.where(splits == TRAIN)
    if (weights := train.row_weights()) is not None and not weights.any():
        raise TextnnError("every training row has a weight of 0. Check data.weight.")
    return Splits(train, held_out(VALID, valid), held_out(TEST, test))


def _assign(rows: Examples, shares: SplitConfig, numbers: bool, version: int) -> Array:
    names = rows.table.column_names
    if "split" in names:
        return rows.numbers("split")
    if not (shares.valid or shares.test or shares.folds):
        return np.full(len(rows), TRAIN, np.int8)
    if "time" in names:
        groups = rows.numbers("group") if "group" in names else None
        return split_by_time(moments_of(rows, "time", shares.time), groups, shares)
    strata = (_bands if numbers else _strata)(rows.labels()[0]) if "label0" in names else None
    labels = [] if numbers else [column.labels for column in rows.labels()]
    if "group" in names:
        strata = np.zeros(len(rows), np.int8) if strata is None else strata
        return split_groups(_unit_keys(rows, version), rows.numbers("group"), strata, shares, labels)
    if strata is None:
        return split_blocks(len(rows), shares)
    return split_rows(rows.cache.at("keys", version).array(lambda: _unit_keys(rows, version)), strata, shares, labels)


def _unit_keys(rows: Examples, version: int) -> Array:
    """Rows that differ only in their fields stay together too, unless most rows share a few texts."""
    keys = rows.keys(version)
    if "words_key" not in rows.table.column_names:
        return keys
    texts = rows.numbers("words_key")
    return texts if len(np.unique(texts)) >= _LEAST_VARIETY * len(np.unique(keys)) else keys


def moments_of(rows: Examples, role: str, column: object) -> Array:
    from textnn.data.dates import moments

    cells, places = rows.distinct_cells(role)
    try:
        return moments(cells, str(column))[places]
    except BadInput as error:
        raise TextnnError(f"{rows.place_of(int(np.argmax(places == error.row)))}: {error.problem}") from None


def split_by_time(moments: Array, groups: Array | None, config: SplitConfig) -> Array:
    """The latest rows are for testing, and those just before for validation. Rows of one moment stay together.

    So do those of a group, which go by its first row.
    """
    if groups is not None:
        names, members = np.unique(groups, return_inverse=True)
        starts = np.full(len(names), np.inf)
        np.minimum.at(starts, members, moments)
        moments = np.where(groups == _NO_GROUP, moments, starts[members])
    _, places, sizes = np.unique(-moments, return_inverse=True, return_counts=True)
    splits, done = np.full(len(sizes), TRAIN, np.int8), 0
    for code, share in ((TEST, config.test), (VALID, config.valid)):
        count = _front(sizes[done:-1].astype(float), share * len(moments))
        if share and not count:
            raise TextnnError(f"{config.time} has too few distinct values to split by. Check data.split.time.")
        splits[done : done + count] = code
        done += count
    return splits[places]


def _bands(column: LabelColumn) -> Array:
    """Each row's value, as its quantile from 1; or 0 for none."""
    values = numbers_in("data.label", column)
    count = min(_MOST_BANDS, 1 + len(values) // _LEAST_BAND_ROWS)
    bands = np.zeros(len(column), np.uint8)
    bands[column.labels.lengths > 0] = np.sort(values)[:: -(-len(values) // count) or 1].searchsorted(values, "right")
    return bands


def _strata(column: LabelColumn) -> Array:
    """Each row's first label, as its rank by name from 1; or 0 for none."""
    ranks = np.argsort(np.argsort(np.array(column.names, object))) + 1
    ids, offsets = column.labels.ids, column.labels.offsets
    labelled = offsets[1:] > offsets[:-1]
    strata = np.zeros(len(column), np.min_scalar_type(len(ranks)))
    strata[labelled] = ranks.astype(strata.dtype)[ids[offsets[:-1][labelled]]]
    return strata


def split_rows(keys: Array, strata: Array, config: SplitConfig, labels: Sequence[Ragged] = ()) -> Array:
    """Each distinct text goes to one split, and each stratum's lowest seeded hashes are held out.

    `labels` are each row's, in any number of columns. Each of them keeps a training row, as each stratum does.
    """
    units = _ranks(_seeded(keys, config.seed))
    weights = np.broadcast_to(1.0, units.max(initial=-1) + 1)
    return _with_every_label(_split_units(units, weights, _rank_strata(keys, strata), config), units, labels)


def split_groups(
    keys: Array, groups: Array, strata: Array, config: SplitConfig, labels: Sequence[Ragged] = ()
) -> Array:
    """As `split_rows`, but rows that share a group or a text stay together. An empty group is no group."""
    from scipy.sparse import coo_array, csgraph

    if not len(keys):
        return np.zeros(0, np.int8)
    groups = np.where(groups == _NO_GROUP, ~keys, groups)
    text_ids = _ranks(keys.copy())
    group_ids = _ranks(groups.copy()) + text_ids.max() + 1
    size = group_ids.max() + 1
    links = coo_array((np.ones(len(keys), bool), (text_ids, group_ids)), shape=(size, size))
    count, component_of = csgraph.connected_components(links, directed=False)
    components = component_of[text_ids]
    names = np.full(count, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(names, components, groups)
    units = _ranks(_seeded(names, config.seed))[components]
    splits = _split_units(units, np.bincount(units).astype(float), _rank_strata(keys, strata), config)
    return _with_every_label(splits, units, labels)


def split_blocks(count: int, config: SplitConfig) -> Array:
    """Each of up to ten stretches of lines has a validation block within it and a test block at its end."""
    splits = np.full(count, TRAIN, np.int8)
    stretches = np.array_split(splits, min(max(count // 2000, 1), 10))
    for stretch, draw in zip(stretches, _seeded(np.arange(10, dtype=np.uint64), config.seed), strict=False):
        size = len(stretch)
        rest = size - _held_out(size, config.test, size - 1)
        stretch[rest:] = TEST
        if config.folds is None:
            length = _held_out(size, config.valid, rest - 1)
            start = int(draw) % (rest - length + 1)
            stretch[start : start + length] = VALID
        elif rest > 1:
            stretch[rest * config.fold // config.folds : rest * (config.fold + 1) // config.folds] = VALID
    return splits


def _held_out(size: int, share: float, most: int) -> int:
    return max(0, min(max(round(size * share), int(share > 0)), most))


def _seeded(keys: Array, seed: int) -> Array:
    """SplitMix64's finaliser: one to one, so distinct keys keep distinct hashes."""
    x = keys.astype(np.uint64)
    x += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    return x


def _ranks(values: Array) -> Array:
    """Each value's place among the distinct ones, in a third of the memory of `np.unique`. Sorts them in place."""
    order = values.argsort()
    values.sort()
    ranks: Array = np.empty(len(values), np.int32 if len(values) < 2**30 else np.int64)
    ranks[order] = changes(values).cumsum(dtype=ranks.dtype)
    ranks -= 1
    return ranks


def _rank_strata(keys: Array, strata: Array) -> Array:
    """The strata numbered afresh from their contents alone, the smallest first."""
    names, sizes = np.unique(strata, return_counts=True)
    ids = names.searchsorted(strata).astype(np.min_scalar_type(len(names)))  # small integers sort fastest
    contents = np.zeros(len(sizes), np.uint64)
    np.add.at(contents, ids, _seeded(keys, 0))
    ranks = np.argsort(np.lexsort((contents, sizes)))
    return ranks.astype(ids.dtype)[ids]


def _split_units(units: Array, weights: Array, strata: Array, config: SplitConfig) -> Array:
    """A unit is a set of rows that stay together. Units are numbered in the order of their seeded hashes."""
    if not len(units):
        return np.zeros(0, np.int8)
    rarest = np.full(len(weights), strata.max(), strata.dtype)
    np.minimum.at(rarest, units, strata)
    anchors = _anchors(units, weights, strata)
    queue = np.argsort(_quantiles(weights, rarest), kind="stable")
    queue = queue[~np.isin(queue, anchors)]
    splits = np.full(len(weights), TRAIN, np.int8)
    tested = _front(weights[queue], config.test * weights.sum())
    splits[queue[:tested]] = TEST
    if config.folds is None:
        queue = queue[tested:]
        splits[queue[: _front(weights[queue], config.valid * weights.sum())]] = VALID
    else:
        by_stratum = np.argsort(rarest, kind="stable")
        dealt = by_stratum[splits[by_stratum] == TRAIN]
        splits[dealt[config.fold :: config.folds]] = VALID
        trained = np.bincount(strata[splits[units] == TRAIN], minlength=len(anchors))
        splits[anchors[trained == 0]] = TRAIN
    return splits[units]


def _with_every_label(splits: Array, units: Array, labels: Sequence[Ragged]) -> Array:
    """A label whose rows are all held out takes its last unit back."""
    for column in labels:
        if column is labels[0] and np.diff(column.offsets).max() <= 1:  # these labels are the strata
            continue
        owners = column.owners
        lost = ~np.isin(column.ids, column.ids[splits[owners] == TRAIN])
        last = np.full(column.ids.max(initial=0) + 1, -1)
        np.maximum.at(last, column.ids[lost], units[owners[lost]])
        splits[np.isin(units, last)] = TRAIN
    return splits


def _anchors(units: Array, weights: Array, strata: Array) -> Array:
    """Each stratum's heaviest unit, or its last, which is kept for training."""
    heft = weights.astype(np.int64)[units]
    heft *= len(weights)
    heft += units
    heaviest = np.zeros(int(strata.max()) + 1, np.int64)
    np.maximum.at(heaviest, strata, heft)
    return heaviest % len(weights)


def _quantiles(weights: Array, strata: Array) -> Array:
    """How far through its stratum each unit's middle lies. Taking the lowest takes a like share of each."""
    totals = np.bincount(strata, weights)
    by_stratum = np.argsort(strata, kind="stable")
    ordered = _middles(weights[by_stratum])
    middles = np.empty(len(weights))
    middles[by_stratum] = ordered
    del by_stratum, ordered
    middles -= (np.cumsum(totals) - totals)[strata]
    middles /= totals[strata]
    return middles


def _middles(weights: Array) -> Array:
    """Where the middle of each lies when they are laid end to end. It halves the weights in place."""
    middles = np.cumsum(weights)
    weights /= 2
    middles -= weights
    return middles


def _front(weights: Array, target: float) -> int:
    """How many units from the front come nearest to the target: at least one, if any are wanted."""
    nearest = int(np.searchsorted(_middles(weights), target, side="right"))
    return min(max(nearest, int(target > 0)), len(weights))
