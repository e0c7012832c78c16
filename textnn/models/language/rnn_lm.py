from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from textnn.config.language_models import RnnLmConfig
from textnn.models.language.network import NetworkLM, Query
from textnn.models.ops.bags import on
from textnn.models.ops.dropout import dropout
from textnn.models.ops.recurrence import CELLS, recur
from textnn.runtime.context import by_line, previous
from textnn.runtime.ragged import Array, Ragged, offsets_of, spans
from textnn.runtime.vocabulary import LINE_END

_PIECE = 8192  # tokens of a long row that are read at a time


class RnnLM(NetworkLM):
    """h[t] = cell(x[t - 1], h[t - 1]), and y = b + U h[t].

    Training reads shuffled runs of whole lines, each from a state of zeros, so no state passes between steps.
    """

    def __init__(self, config: RnnLmConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary, config.state)
        self.config = config
        between = config.dropout if config.layers > 1 else 0.0
        self.cell = CELLS[config.cell](
            config.embedding.dim, config.state, config.layers, batch_first=True, dropout=between
        )

    def examples(self, corpus: Ragged) -> int:
        return -(-len(corpus.ids) // self.config.span)

    def training_query(self, corpus: Ragged, examples: Array) -> Query:
        starts = self._boundaries(corpus, examples)
        stops = self._boundaries(corpus, examples + 1)
        runs = Ragged(corpus.ids[spans(starts, stops - starts)], offsets_of(stops - starts))
        runs = runs if self.config.across_lines else by_line(runs)

        def finish(rows: Tensor, index: Array) -> Tensor:
            return self.project(self.hidden(self._states(rows, Ragged(index, runs.offsets))))

        return Query(runs.ids, previous(runs), finish)

    def queries(self, texts: Ragged, places: Array, most: int) -> Iterator[Query]:
        for start, states in self._pieces(texts if self.config.across_lines else by_line(texts)):
            wanted = places[slice(*np.searchsorted(places, [start, start + len(states)]))]
            for first in range(0, len(wanted), most):
                some = wanted[first : first + most]
                yield _ready(texts.ids[some], self.project(self.hidden(states[on(states, some - start)])))

    def next_query(self, prefixes: Ragged, memory: Array | None) -> tuple[Query, Array]:
        """The memory is the cell's, as (rows, 2 for an LSTM or else 1, layers, state)."""
        config = self.config
        if memory is None:
            rows = np.split(prefixes.ids, prefixes.offsets[1:-1])
            states = torch.cat([self._state_after(row) for row in rows])
        else:
            last = prefixes.ids[prefixes.offsets[1:] - 1]
            memory = memory * (config.across_lines | (last != LINE_END))[:, None, None, None]
            states = self._advanced(last[:, None], on(self.bias, memory))[1]
        return _ready(np.zeros(len(states)), self.project(self.hidden(states[:, 0, -1]))), states.cpu().numpy()

    def _state_after(self, ids: Array) -> Tensor:
        ids, state = np.append(LINE_END, ids), None
        start = 0 if self.config.across_lines else np.flatnonzero(ids == LINE_END)[-1]
        for first in range(start, len(ids), _PIECE):
            _, state = self._advanced(ids[None, first : first + _PIECE], state)
        assert state is not None
        return state

    def _advanced(self, ids: Array, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The top layer's state after each id, and the memory after the last."""
        pair = self.config.cell == "lstm"
        parts = None if state is None else state.permute(1, 2, 0, 3).contiguous().unbind()
        outputs, last = self.cell(self.words.weight[on(self.bias, ids)], parts if pair or not parts else parts[0])
        return outputs, torch.stack(last if pair else [last]).permute(2, 0, 1, 3)

    def _states(self, rows: Tensor, texts: Ragged) -> Tensor:
        x = dropout(rows.index_select(0, on(rows, texts.ids)), self.config.dropout, self.training)
        return recur(self.cell, x, Ragged(np.arange(len(x)), texts.offsets))

    def _pieces(self, texts: Ragged) -> Iterator[tuple[int, Tensor]]:
        """The state at every place, a piece at a time, with the piece's first place."""
        table = self.words.weight
        for rows in texts.blocks(_PIECE):
            block = texts.take(rows)
            start = int(texts.offsets[rows.start])
            inputs, state = previous(block), None
            if len(block) > 1:
                yield start, self._states(table, Ragged(inputs, block.offsets))
                continue
            for first in range(0, len(inputs), _PIECE):
                states, state = self._advanced(inputs[None, first : first + _PIECE], state)
                yield start + first, states[0]

    def _boundaries(self, corpus: Ragged, examples: Array) -> Array:
        """Every `span` tokens, moved back to the start of the line if that is less than a span away."""
        span, size = self.config.span, len(corpus.ids)
        marks = np.minimum(examples * span, size)
        before = marks[:, None] - np.arange(1, span + 1)
        ends = (corpus.ids.take(before, mode="clip") == LINE_END) & (before >= 0)
        return marks - ends.argmax(axis=1)


def _ready(targets: Array, hidden: Tensor) -> Query:
    return Query(targets, np.zeros(0, np.int64), lambda rows, index: hidden)
