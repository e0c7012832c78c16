"""From texts to a classifier's logits: the one way that predicting, explaining, calibrating and evaluating take."""

from collections.abc import Iterator

import numpy as np

from . import native, progress
from .engine import Engine, covers
from .fasttext import FastText
from .heads import logit_count
from .inputs import BadInput, Inputs, rows_of
from .nested import PATHS, Tree
from .ragged import Array
from .run import FittedPart, Forward, Run
from .tokenizer import Tokenizer

_MOST_ROWS, _MOST_LOGITS = 1 << 14, 1 << 22  # in a block


class Scorer:
    """The weighted sum of a run's parts' logits. A part whose weight is 0 is not run."""

    def __init__(self, run: Run) -> None:
        self.run, self.outputs = run, logit_count(run.heads)
        self.tree = Tree(run.heads, run.arrays) if PATHS in run.arrays else None
        self._forwards: list[Forward] = []
        self._rows = min(_MOST_ROWS, max(1, _MOST_LOGITS // self.outputs))
        compiled: dict[Tokenizer, list[FittedPart]] = {}
        others = []
        for part in run.active_parts:
            if part.type == "fasttext":
                self._forwards.append(FastText(part, run))
            elif not covers(part) or (run.backend and run.backend.serves_all):
                others.append(part)
            elif native.kernels is None:
                native.say_once_that_they_are_missing()
                others.append(part)
            else:
                compiled.setdefault(part.featurizer.tokenizer, []).append(part)
        self._forwards += [Engine(parts, self.outputs) for parts in compiled.values()]
        if others:
            self._forwards.append(run.require_backend(others[0].type).forward(others, self.outputs))

    @property
    def compiled(self) -> object | None:
        """The kernels' model, where one gives all of the logits from the texts alone."""
        first, *others = self._forwards
        is_alone = not others and not self.run.columns.needs_records
        return first.handle if isinstance(first, Engine | FastText) and is_alone else None

    def __call__(self, inputs: Inputs) -> Array:
        """(rows, logits of all heads)."""
        blocks = list(self.blocks(inputs))
        return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros((0, self.outputs), np.float32), *blocks])

    def blocks(self, inputs: Inputs) -> Iterator[Array]:
        """The same for consecutive rows, in bounded memory."""
        blocks = forward_blocks(self._forwards, inputs, self._rows)
        return blocks if self.tree is None else map(self.tree.together, blocks)


def forward_blocks(forwards: list[Forward], inputs: Inputs, rows: int = _MOST_ROWS) -> Iterator[Array]:
    count, truncated = len(inputs["text"]), 0
    for first in range(0, count, rows):
        block = inputs if count <= rows else rows_of(inputs, slice(first, first + rows))
        try:
            total, cut = forwards[0](block)
            for forward in forwards[1:]:
                logits, more = forward(block)
                total, cut = total + logits, max(cut, more)
        except BadInput as error:
            raise BadInput(first + error.row, error.problem) from None
        truncated += cut
        yield total
    warn_if_truncated(truncated)


def warn_if_truncated(count: int) -> None:
    if count:
        progress.warn(f"tokenizer.max_tokens cut {progress.counted(count, 'text')} short")
