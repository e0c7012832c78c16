"""Keeping the rows of shards by a score."""

import glob
import json
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from textnn.data.atomic import leftovers, write_text
from textnn.data.files import File
from textnn.data.write import writer
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array
from textnn.tools.batches import Batch, Batches, ahead
from textnn.tools.shards import Shard

Measure = Callable[[list[str], list[str] | None], Array]
"""From texts and their tags to a score for each."""

_RECEIPTS = ".textnn"
_PIECE_BYTES = 8 << 20
_DIGIT_BITS = 16
_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True)
class Limits:
    least: float | None
    most: float | None
    best_share: float | None


@dataclass
class Outcome:
    """What `filter --json` prints. The rows of skipped shards count too."""

    rows: int = 0
    kept: int = 0
    shards: int = 0
    skipped: int = 0
    threshold: float | None = None
    """With `best_share`, the lowest score that is kept."""


@dataclass(frozen=True)
class Filter:
    measure: Measure
    limits: Limits
    batches: Batches

    def run(self, shards: Sequence[Shard], identity: str | None) -> Outcome:
        """`identity` stands for the model and its measure. With one, shards that are done are left as they are."""
        ranked = self.limits.best_share is not None
        options = [identity, self.limits, self.batches.config, _inputs(shards) if ranked else None]
        common = xxhash.xxh3_128_hexdigest(repr(options).encode())
        receipts = [_Receipt(shard.path, repr([common, _inputs([shard])])) for shard in shards]
        done = [receipt.read() if identity else None for receipt in receipts]
        with tempfile.TemporaryFile() as spool:
            ranking = self._ranking(shards, spool) if ranked and not all(done) else None
            with progress.bar("Filtering", "rows") as bar:
                outcomes = []
                for shard, receipt, outcome in zip(shards, receipts, done, strict=True):
                    if outcome is None:
                        outcome = self._write(shard, ranking, bar.update)
                        if identity:
                            receipt.write(outcome)
                    elif ranking:
                        ranking.skip(outcome.rows)
                    outcomes.append(outcome)
        rows, kept = sum(each.rows for each in outcomes), sum(each.kept for each in outcomes)
        return Outcome(rows, kept, len(shards), len(shards) - done.count(None), outcomes[0].threshold)

    def _read(self, shard: Shard) -> Iterator[Batch]:
        return ahead(chain.from_iterable(self.batches.whole(source, shard.form) for source in shard.inputs))

    def _scores(self, batch: Batch) -> Array:
        """NaN for a row that is malformed, or outside the limits."""
        scores = np.array(self.measure(batch.texts, batch.tags) if batch.texts else [], np.float64)
        least, most = self.limits.least, self.limits.most
        if least is not None:
            scores[scores < least] = np.nan
        if most is not None:
            scores[scores > most] = np.nan
        scores[list(batch.broken)] = np.nan
        return scores

    def _ranking(self, shards: Sequence[Shard], spool: IO[bytes]) -> "_Ranking":
        rows = 0
        with progress.bar("Scoring", "rows") as bar:
            for batch in chain.from_iterable(map(self._read, shards)):
                spool.write(self._scores(batch).tobytes())
                rows += len(batch.texts) - len(batch.broken)
                bar.update(len(batch.texts))
        return _Ranking(spool, math.floor(rows * (self.limits.best_share or 0) + 0.5))

    def _write(self, shard: Shard, ranking: "_Ranking | None", advance: Callable[[int], object]) -> Outcome:
        outcome = Outcome(threshold=ranking.threshold if ranking else None)
        with writer(shard.path, shard.form, {}) as add, progress.quiet(ranking is not None):  # it has warned already
            for batch in self._read(shard):
                if shard.form == "text" and not isinstance(batch.rows, list):
                    raise TextnnError(f"{shard.path} can't hold the input's columns. Write .jsonl, .parquet or .csv.")
                wanted = ranking.next(len(batch.texts)) if ranking else ~np.isnan(self._scores(batch))
                add(batch.rows_where(wanted), {})
                outcome.rows += len(wanted)
                outcome.kept += int(wanted.sum())
                advance(len(wanted))
        return outcome


class _Ranking:
    """Which rows are the `count` best, from a file of their scores. Of equal rows the earlier are kept."""

    def __init__(self, scores: IO[bytes], count: int) -> None:
        """A radix selection: each pass over the file settles one more digit of the lowest score to keep."""
        self._scores = scores
        count = min(count, sum(len(keys) for keys in self._pieces()))
        self.threshold, self._ties = None, count
        prefix = 0
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS) if count else ():
            counts = np.zeros(1 << _DIGIT_BITS, np.int64)
            for keys in self._pieces():
                digits = (keys >> np.uint64(shift)) ^ np.uint64(prefix << _DIGIT_BITS)
                counts += np.bincount(digits[digits < len(counts)].astype(np.int64), minlength=len(counts))
            reached = np.cumsum(counts[::-1])[::-1]
            digit = int(np.flatnonzero(reached >= self._ties)[-1])
            prefix, self._ties = prefix << _DIGIT_BITS | digit, self._ties - int(reached[digit] - counts[digit])
        if count:
            key = np.uint64(prefix)
            self.threshold = float((key ^ _SIGN if key & _SIGN else ~key).view(np.float64))
        scores.seek(0)

    def _pieces(self) -> Iterator[Array]:
        """The scores as whole numbers in the same order."""
        self._scores.seek(0)
        while piece := self._scores.read(_PIECE_BYTES):
            scores = np.frombuffer(piece)
            bits = (scores[~np.isnan(scores)] + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
            yield np.where(bits & _SIGN, ~bits, bits | _SIGN)

    def next(self, rows: int) -> Array:
        scores = np.frombuffer(self._scores.read(8 * rows))
        if len(scores) < rows:
            raise TextnnError("the input grew while it was being filtered. Run again when it is finished.")
        if self.threshold is None:
            return np.zeros(rows, bool)
        wanted = scores > self.threshold
        equal = np.flatnonzero(scores == self.threshold)[: self._ties]
        wanted[equal] = True
        self._ties -= len(equal)
        return wanted

    def skip(self, rows: int) -> None:
        for first in range(0, rows, _PIECE_BYTES // 8):
            self.next(min(_PIECE_BYTES // 8, rows - first))


@dataclass(frozen=True)
class _Receipt:
    """Says what an output file was made from, and holds only while that file is as it was written."""

    output: Path
    made_from: str

    @property
    def _path(self) -> Path:
        return self.output.parent / _RECEIPTS / f"{self.output.name}.done"

    def _key(self) -> str:
        return xxhash.xxh3_128_hexdigest(repr([self.made_from, _stamp(self.output)]).encode())

    def read(self) -> Outcome | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return Outcome(**json.loads(self._path.read_bytes())[self._key()])
        return None

    def write(self, outcome: Outcome) -> None:
        write_text(self._path, json.dumps({self._key(): vars(outcome)}))
        for leftover in leftovers(self.output.with_name(glob.escape(self.output.name))):  # of a killed call
            if leftover.stem != self.output.name:  # without a token, it may be the user's
                leftover.unlink(missing_ok=True)


def _inputs(shards: Sequence[Shard]) -> list[tuple[str, int, int]]:
    return [_stamp(file.path) for shard in shards for file in shard.inputs if isinstance(file, File)]


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns
