"""Examples, split for training, validation and testing."""

from dataclasses import dataclass

import numpy as np
import xxhash

from textnn.config.data import DataConfig, SplitConfig
from textnn.corpus import splits
from textnn.corpus.examples import Examples
from textnn.corpus.targets import numbers_in
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array
from textnn.runtime.tokenizer import Tokens

_MOST_BANDS, _LEAST_BAND_ROWS = 10, 20


@dataclass(frozen=True)
class Splits:
    train: Examples
    valid: Examples | None
    test: Examples | None
    origin: str = ""
    """The digest from before a teacher's rows joined `train`, with which this one starts."""

    def digest(self) -> str:
        """Of the rows that shape the model."""
        return self.origin + xxhash.xxh3_128_hexdigest(self.train.digest + (self.valid.digest if self.valid else b""))


def split(rows: Examples, valid: Examples | None, test: Examples | None, config: DataConfig) -> Splits:
    """Hold out of `rows` whichever of `valid` and `test` is not given."""
    given = ({"valid": 0.0, "folds": None, "fold": 0} if valid else {}) | ({"test": 0.0} if test else {})
    shares = config.split.model_copy(update=given)
    numbers = config.label_type == "number"
    sides = rows.cache.at("sides", shares, numbers).array(lambda: _sides(rows, shares, numbers))
    if not (sides == splits.TRAIN).any():
        raise TextnnError("no rows are left to train on. Check data.split.")
    if config.split.column is not None and (valid or test):
        progress.note("The rows that data.split.column holds out join those of data.valid and data.test")

    def side(which: int, more: Examples | None) -> Examples | None:
        pieces = [piece for piece in (rows.where(sides == which), more) if piece]
        return Examples.join(pieces) if pieces else None

    return Splits(rows.where(sides == splits.TRAIN), side(splits.VALID, valid), side(splits.TEST, test))


def _sides(rows: Examples, shares: SplitConfig, numbers: bool) -> Array:
    names = rows.table.column_names
    if "split" in names:
        return rows.numbers("split")
    if not (shares.valid or shares.test or shares.folds):
        return np.full(len(rows), splits.TRAIN, np.int8)
    strata = (_bands if numbers else _strata)(rows.labels()[0]) if "label0" in names else None
    labels = [] if numbers else [column.texts for column in rows.labels()]
    if "group" in names:
        strata = np.zeros(len(rows), np.int8) if strata is None else strata
        return splits.split_groups(rows.keys(), rows.numbers("group"), strata, shares, labels)
    if strata is None:
        return splits.split_blocks(len(rows), shares)
    return splits.split_rows(rows.cache.at("keys").array(rows.keys), strata, shares, labels)


def _bands(column: Tokens) -> Array:
    """Each row's value, as its quantile from 1; or 0 for none."""
    values = numbers_in("data.label", column)
    count = min(_MOST_BANDS, 1 + len(values) // _LEAST_BAND_ROWS)
    bands = np.zeros(len(column), np.uint8)
    bands[column.texts.lengths > 0] = np.sort(values)[:: -(-len(values) // count)].searchsorted(values, "right")
    return bands


def _strata(column: Tokens) -> Array:
    """Each row's first label, as its rank by name from 1; or 0 for none."""
    ranks = np.argsort(np.argsort(np.array(column.lexicon, object))) + 1
    ids, offsets = column.texts.ids, column.texts.offsets
    labelled = offsets[1:] > offsets[:-1]
    strata = np.zeros(len(column), np.min_scalar_type(len(ranks)))
    strata[labelled] = ranks.astype(strata.dtype)[ids[offsets[:-1][labelled]]]
    return strata
