"""Keeping the rows of shards by a score."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import Inputs
from textnn.runtime.ragged import Array
from textnn.tools.batches import Batch, Batches, ahead
from textnn.tools.shards import Shard, delete_leftovers, for_each

Measure = Callable[[Inputs], Array]
"""From some rows to a score for each."""

_PIECE_ROWS = 1 << 20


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
    unreadable: list[str] = field(default_factory=list)
    """The inputs that got no output, under `data.on_error=skip`."""


@dataclass(frozen=True)
class Filter:
    measure: Measure
    limits: Limits
    batches: Batches

    def run(self, shards: Sequence[Shard], identity: str = "") -> Outcome:
        """`identity` stands for the model and its measure. In a folder, shards that are done are left as they are."""
        ranked = self.limits.best_share is not None
        inputs = [_stamp(shard.receipt.input) for shard in shards if shard.receipt] if ranked else None
        options = _digest([identity, self.limits, self.batches.config, inputs])
        outcomes = {shard.path: done for shard in shards if (done := _done(shard, options))}
        skipped = len(outcomes)
        delete_leftovers(shards)
        with tempfile.TemporaryFile() as spool:
            ranking, unread = self._ranking(shards, spool) if ranked and skipped < len(shards) else (None, [])
            with progress.bar("Filtering", "rows") as bar:

                def write(shard: Shard) -> None:
                    if shard.path not in outcomes:
                        outcomes[shard.path] = self._write(shard, options, ranking, bar.update)
                    elif ranking:
                        ranking.skip(outcomes[shard.path].rows)

                unread += for_each([shard for shard in shards if shard not in unread], self.batches.config, write)
        written = list(outcomes.values())
        rows, kept = sum(each.rows for each in written), sum(each.kept for each in written)
        unreadable = [str(shard.receipt.input) for shard in unread if shard.receipt]
        return Outcome(rows, kept, len(shards), skipped, written[-1].threshold, unreadable)

    def _read(self, shard: Shard) -> Iterator[Batch]:
        return ahead(self.batches.read(shard.inputs, shard.wanted("all", as_stored=True)))

    def _scores(self, batch: Batch) -> Array:
        """NaN for a row that is malformed, or outside the limits."""
        scores = np.array(self.measure(batch.inputs) if batch.texts else [], np.float64)
        least, most = self.limits.least, self.limits.most
        if least is not None:
            scores[scores < least] = np.nan
        if most is not None:
            scores[scores > most] = np.nan
        scores[list(batch.broken)] = np.nan
        return scores

    def _ranking(self, shards: Sequence[Shard], spool: IO[bytes]) -> tuple["_Ranking", list[Shard]]:
        """With the shards that can't be read, which have no part in it."""
        rows = end = 0

        def score(shard: Shard) -> None:
            nonlocal rows, end
            own = 0
            spool.seek(end)
            for batch in self._read(shard):
                spool.write(self._scores(batch).tobytes())
                own += len(batch.texts) - len(batch.broken)
                bar.update(len(batch.texts))
            rows, end = rows + own, spool.tell()

        with progress.bar("Scoring", "rows") as bar:
            unread = for_each(shards, self.batches.config, score)
        spool.truncate(end)
        return _Ranking(spool, math.floor(rows * (self.limits.best_share or 0) + 0.5)), unread

    def _write(
        self, shard: Shard, options: str, ranking: "_Ranking | None", advance: Callable[[int], object]
    ) -> Outcome:
        outcome = Outcome(threshold=ranking.threshold if ranking else None)
        read = shard.receipt and _stamp(shard.receipt.input)
        with shard.writer({}) as add, progress.quiet(ranking is not None):  # it has warned already
            for batch in self._read(shard):
                if shard.form == "text" and batch.texts and not batch.rows.lines:
                    raise TextnnError(f"{shard.path} can't hold the input's columns. Write .jsonl, .parquet or .csv.")
                wanted = ranking.next(len(batch.texts)) if ranking else ~np.isnan(self._scores(batch))
                add(batch.rows.take(np.flatnonzero(wanted).tolist()), {})
                outcome.rows += len(wanted)
                outcome.kept += int(wanted.sum())
                advance(len(wanted))
        if shard.receipt:
            shard.receipt.write(key=_digest([options, read, _stamp(shard.path)]), outcome=vars(outcome))
        return outcome


class _Ranking:
    """Which rows are the `count` best, from a file of their scores. Of equal rows the earlier are kept."""

    def __init__(self, scores: IO[bytes], count: int) -> None:
        self._scores = scores
        self.threshold, self._ties = None, 0
        with tempfile.TemporaryFile() as copy:
            for piece in self._pieces():
                copy.write(piece[~np.isnan(piece)].tobytes())
            if count := min(count, copy.tell() // 8):
                mapped = np.memmap(copy, np.float64, "r+")
                mapped.partition(len(mapped) - count)
                self.threshold = float(mapped[-count])
                self._ties = count - sum(int((piece > self.threshold).sum()) for piece in self._pieces())
        scores.seek(0)

    def _pieces(self) -> Iterator[Array]:
        self._scores.seek(0)
        while piece := self._scores.read(8 * _PIECE_ROWS):
            yield np.frombuffer(piece)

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
        for first in range(0, rows, _PIECE_ROWS):
            self.next(min(_PIECE_ROWS, rows - first))


def _done(shard: Shard, options: str) -> Outcome | None:
    """What an earlier call recorded, if its options, its input and its output are still the same."""
    with suppress(OSError, LookupError, TypeError):
        if shard.receipt and (recorded := shard.receipt.read()):
            same = recorded["key"] == _digest([options, _stamp(shard.receipt.input), _stamp(shard.path)])
            return Outcome(**recorded["outcome"]) if same and shard.path.is_file() else None
    return None


def _digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(value).encode())


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns
