"""What a run takes over from that of `train.init_from`: weights, counts and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import nn

from textnn.config.training import TrainConfig
from textnn.corpus.examples import Examples
from textnn.corpus.seen import count_seen, with_ancestors
from textnn.models.classifiers import Linear
from textnn.models.naive_bayes import Counts
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.heads import Head, logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run

_LEAST_PACE = 0.3  # at less, a new label is not learned


@dataclass(frozen=True)
class Parent:
    """A part of the earlier run, beside the words, n-grams and labels of the part that starts from it."""

    run: Run
    number: int
    featurizer: Featurizer
    heads: Sequence[Head]

    @property
    def part(self) -> FittedPart:
        return self.run.parts[self.number]

    @property
    def label_places(self) -> Array:
        """Where its labels now stand: first in each head."""
        firsts = np.cumsum([0, *(len(head.labels) for head in self.heads)])
        pairs = zip(firsts, self.run.heads, strict=False)
        return np.array([first + place for first, old in pairs for place in range(len(old.labels))])

    @property
    def _ngram_places(self) -> list[Array]:
        bags = zip(self.featurizer.bags, self.part.featurizer.bags, strict=True)
        return [np.searchsorted(new.index.keys, old.index.keys) for new, old in bags]

    @torch.no_grad()
    def copy_weights(self, model: nn.Module) -> None:
        new, old, labels = self.featurizer, self.part.featurizer, self.label_places
        places = {f"bags.{number}.weight": own for number, own in enumerate(self._ngram_places)}
        if new.subwords is not None and old.subwords is not None:
            subwords = len(new.vocabulary) + np.searchsorted(new.subwords.keys, old.subwords.keys)
            places["words.weight"] = np.concatenate([np.arange(len(old.vocabulary)), subwords])
        if len(labels):
            places |= dict.fromkeys(("output.weight", "output.bias", "bias"), labels)
        weights = dict(model.named_parameters())
        old_weights = {name: torch.tensor(array).float() for name, array in self.part.arrays.items()}
        if weights.keys() != old_weights.keys():
            raise TextnnError("only one of the data and the run of train.init_from has tags. Check data.tags.")
        for name, weight in old_weights.items():
            rows = torch.from_numpy(places.get(name, np.arange(len(weight))))
            if isinstance(model, Linear) and weight.dim() == 2:  # a column for each label
                weights[name][rows[:, None], torch.from_numpy(labels)] = weight
            else:
                weights[name][rows] = weight

    def bayes_counts(self) -> Counts:
        """What naive Bayes had counted, from the logarithms that a run stores."""
        arrays, labels, rows = self.part.arrays, self.label_places, np.zeros(logit_count(self.heads))
        rows[labels] = np.exp(arrays["prior"]) * len(self.run.trained_on) * len(self.heads)
        sums = []
        for bag, ngrams in enumerate(self._ngram_places):
            counts = self.part.model["alpha"] * np.expm1(arrays[f"{bag}.gains"].astype(np.float32))
            cells = labels[arrays[f"{bag}.labels"]], ngrams.repeat(np.diff(arrays[f"{bag}.offsets"]))
            sums.append(sparse.csr_array((counts, cells), shape=(len(rows), len(self.featurizer.bags[bag].index))))
        return rows, sums

    def pace(self, config: TrainConfig, rows: int) -> float:
        """What a classifier's inherited learning rates are multiplied by: the new rows' share of all its rows.

        A fresh optimiser's first steps are its longest, so at the full rates a few rows undo what thousands taught.
        """
        assert self.run.folder is not None
        old = RunFolder(self.run.folder).read_config().parts[self.number].train
        if not self.heads or (old.optimizer, old.table_optimizer) != (config.optimizer, config.table_optimizer):
            return 1.0
        return max(_LEAST_PACE, rows / (rows + len(self.run.trained_on)))


def with_parents_past(run: Run, parent: Run, calibration: bool) -> Run:
    """It has seen the parent's rows too, and starts with the parent's temperatures and thresholds."""
    heads = [new.calibrated_as(old) for new, old in zip(run.heads, parent.heads, strict=True)]
    return with_ancestors(replace(run, heads=heads if calibration else run.heads), [parent])


def warn_of_overlap(parent: Run, rows: Examples | None, name: str) -> None:
    if rows and (seen := count_seen(parent, rows)):
        progress.warn(
            f"{seen:,} of the {len(rows):,} {name} rows were training rows of the run of train.init_from, "
            "so their figures are too good. Hold out rows that it has not seen."
        )
