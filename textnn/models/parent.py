"""The weights that a part does not start at random: pretrained vectors, a parent run's, and a validated fit's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from textnn.config.schema import Part
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.heads import Head, logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.runtime.vocabulary import RESERVED
from textnn.trainer.context import Context, PartData

_LEAST_PACE = 0.3  # at less, a new label is not learned


@torch.no_grad()
def start_weights(model: nn.Module, part: Part, data: PartData, context: Context) -> None:
    if data.vectors is not None:
        rows = data.vectors.rows_for(data.featurizer.vocabulary, data.featurizer.tokenizer)
        found = np.flatnonzero(rows >= 0)
        table = model.get_parameter("words.weight")
        table[torch.from_numpy(found + RESERVED)] = torch.from_numpy(data.vectors.table[rows[found]]).float()
    if parent := Parent.of(part, data, context):
        parent.copy_weights(model)


@dataclass(frozen=True)
class Parent:
    """A part of the earlier run, beside the words, n-grams and labels of the part that starts from it."""

    run: Run
    part: FittedPart
    featurizer: Featurizer
    heads: Sequence[Head]

    @staticmethod
    def of(part: Part, data: PartData, context: Context) -> "Parent | None":
        run = context.parent
        return Parent(run, run.parts[part.number], data.featurizer, context.heads) if run else None

    @property
    def label_places(self) -> Array:
        """Where its labels now stand: first in each head."""
        firsts = np.cumsum([0, *(len(head.labels) for head in self.heads)])
        pairs = zip(firsts, self.run.heads, strict=False)
        return np.array([first + place for first, old in pairs for place in range(len(old.labels))])

    @property
    def ngram_places(self) -> list[Array]:
        """The same for the n-grams of each bag."""
        bags = zip(self.featurizer.bags, self.part.featurizer.bags, strict=True)
        return [np.searchsorted(new.index.keys, old.index.keys) for new, old in bags]

    @torch.no_grad()
    def copy_weights(self, model: nn.Module, labels_are_columns: bool = False) -> None:
        """With `labels_are_columns`, each of the model's tables has a column for each label."""
        new, old, labels = self.featurizer, self.part.featurizer, self.label_places
        places = {f"bags.{number}.weight": own for number, own in enumerate(self.ngram_places)}
        if new.subwords is not None and old.subwords is not None:
            subwords = len(new.vocabulary) + np.searchsorted(new.subwords.keys, old.subwords.keys)
            places["words.weight"] = np.concatenate([np.arange(len(old.vocabulary)), subwords])
        if len(labels):
            places |= dict.fromkeys(("output.weight", "output.bias", "bias"), labels)
        weights = model.state_dict()
        if weights.keys() != self.part.arrays.keys():
            raise TextnnError("only one of the data and the run of train.init_from has tags. Check data.tags.")
        for name, array in self.part.arrays.items():
            weight = torch.atleast_1d(torch.tensor(array, dtype=weights[name].dtype))
            rows = torch.from_numpy(places.get(name, np.arange(len(weight))))
            if labels_are_columns and weight.dim() == 2:
                weights[name][rows[:, None], torch.from_numpy(labels)] = weight
            else:
                torch.atleast_1d(weights[name])[rows] = weight

    def pace(self, part: Part, context: Context) -> float:
        """What a classifier's inherited learning rates are multiplied by: the new rows' share of all its rows.

        A fresh optimiser's first steps are its longest, so at the full rates a few rows undo what thousands taught.
        """
        assert context.parent_config is not None
        new, old = part.train, context.parent_config.parts[part.number].train
        if (old.optimizer, old.table_optimizer) != (new.optimizer, new.table_optimizer):
            return 1.0
        rows = np.count_nonzero(~context.train.marked("made_up"))
        return max(_LEAST_PACE, rows / (rows + len(self.run.trained_on)))


def validated_start(part: Part, data: PartData, context: Context) -> FittedPart | None:
    """The validated part that a refit goes on from, under `train.refit_epochs`. None if it must start afresh."""
    first, features = context.first, data.featurizer
    if first is None or part.train.refit_epochs is None or part.train.table_storage == "int8":
        return None
    if context.parent or context.teacher:  # the rates are low already, or the refit has a better teacher
        return None
    keeps_its_ids = context.outputs == logit_count(first.heads) and features.tags is None and not features.roles
    return first.parts[part.number] if keeps_its_ids else None


@torch.no_grad()
def copy_validated_weights(model: nn.Module, validated: FittedPart, new: Featurizer) -> None:
    """A refit counts its words and n-grams again, so the tables' rows are matched by their keys."""
    before, after, weights = _row_keys(validated.featurizer), _row_keys(new), model.state_dict()
    for name, array in validated.arrays.items():
        weight = torch.tensor(array, dtype=weights[name].dtype)
        if name in after:
            _, old_rows, new_rows = np.intersect1d(before[name], after[name], return_indices=True)
            weights[name][torch.from_numpy(new_rows)] = weight[torch.from_numpy(old_rows)]
        else:
            weights[name].copy_(weight)


def _row_keys(features: Featurizer) -> dict[str, Array]:
    """For each table, the hash of what each of its rows stands for."""
    words = [np.arange(RESERVED, dtype=np.uint64), features.vocabulary.hashes]
    if features.subwords is not None:
        words.append(features.subwords.keys)
    bags = {f"bags.{number}.weight": bag.index.keys for number, bag in enumerate(features.bags)}
    return bags | {"words.weight": np.concatenate(words)}
