"""The recurrent language model (Mikolov et al. 2010)."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from textnn.config.language_models import RnnLmConfig
from textnn.models.language_network import NetworkLM, NetworkLmFamily, Query
from textnn.ops.bags import on
from textnn.ops.devices import predicting
from textnn.ops.dropout import dropout
from textnn.ops.recurrence import CELLS, recur
from textnn.runtime.context import by_line, previous
from textnn.runtime.features import Featurizer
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
        return Query(Ragged(previous(runs), runs.offsets), runs.ids)

    def encode(self, vectors: Tensor, inputs: Ragged) -> Tensor:
        """The inputs have a row for each run of text: the id before each of its own."""
        x = dropout(vectors.index_select(0, on(vectors, inputs.ids)), self.config.dropout, self.training)
        return self.project(self.hidden(recur(self.cell, x, Ragged(np.arange(len(x)), inputs.offsets))))

    def state_blocks(self, texts: Ragged) -> Iterator[Tensor]:
        for states in self._pieces(texts if self.config.across_lines else by_line(texts)):
            yield from states.split(self.most_rows)

    @predicting()
    def step(self, prefixes: Ragged, memory: Array | None) -> tuple[Array, Array, Array]:
        """The memory is the cell's, as (rows, 2 for an LSTM or else 1, layers, state)."""
        config = self.config
        if memory is None:
            rows = np.split(prefixes.ids, prefixes.offsets[1:-1])
            memories = torch.cat([self._memory_after(row) for row in rows])
        else:
            last = prefixes.ids[prefixes.offsets[1:] - 1]
            memory = memory * (config.across_lines | (last != LINE_END))[:, None, None, None]
            _, memories = self._advanced(last[:, None], on(self.bias, memory))
        states = self.project(self.hidden(memories[:, 0, -1]))
        log_probs = self.output_layer(states).log_softmax(1)
        return log_probs.cpu().double().numpy(), states.cpu().numpy(), memories.cpu().numpy()

    def _memory_after(self, ids: Array) -> Tensor:
        ids, memory = np.append(LINE_END, ids), None
        start = 0 if self.config.across_lines else np.flatnonzero(ids == LINE_END)[-1]
        for first in range(start, len(ids), _PIECE):
            _, memory = self._advanced(ids[None, first : first + _PIECE], memory)
        assert memory is not None
        return memory

    def _advanced(self, ids: Array, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """The top layer's state after each id, and the memory after the last."""
        pair = self.config.cell == "lstm"
        parts = None if memory is None else memory.permute(1, 2, 0, 3).contiguous().unbind()
        outputs, last = self.cell(self.words.weight[on(self.bias, ids)], parts if pair or not parts else parts[0])
        return outputs, torch.stack(last if pair else [last]).permute(2, 0, 1, 3)

    def _pieces(self, texts: Ragged) -> Iterator[Tensor]:
        """The state at every place: of several short rows together, or of a piece of a long one."""
        for block in map(texts.take, texts.blocks(_PIECE)):
            inputs, memory = previous(block), None
            if len(block) > 1:
                yield self.encode(self.words.weight, Ragged(inputs, block.offsets))
                continue
            for first in range(0, len(inputs), _PIECE):
                outputs, memory = self._advanced(inputs[None, first : first + _PIECE], memory)
                yield self.project(self.hidden(outputs[0]))

    def _boundaries(self, corpus: Ragged, examples: Array) -> Array:
        """Every `span` tokens, moved back to the start of the line if that is less than a span away."""
        span, size = self.config.span, len(corpus.ids)
        marks = np.minimum(examples * span, size)
        before = marks[:, None] - np.arange(1, span + 1)
        ends = (corpus.ids.take(before, mode="clip") == LINE_END) & (before >= 0)
        return marks - ends.argmax(axis=1)


class RnnLmFamily(NetworkLmFamily):
    def module(self, config: RnnLmConfig, featurizer: Featurizer, outputs: int) -> RnnLM:
        return RnnLM(config, len(featurizer.vocabulary))


FAMILY = RnnLmFamily()
