"""All that one fit of a run's parts is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from textnn.config.conventions import CURRENT, Conventions
from textnn.config.schema import Config
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.corpus.splits import Splits
from textnn.corpus.targets import Targets
from textnn.objectives import targets_of
from textnn.pretrained.vectors import Vectors
from textnn.runtime.features import Featurizer
from textnn.runtime.heads import Head, logit_count
from textnn.runtime.inputs import Columns
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.trainer.distributed import ALONE, Ranks
from textnn.trainer.log import TrainingLog


@dataclass(frozen=True)
class Frozen:
    """A pretrained network that a part holds, and never changes."""

    definition: str
    weights: Mapping[str, Array]


@dataclass(frozen=True)
class PartData:
    """What one part learns from."""

    corpus: Corpus
    featurizer: Featurizer
    vectors: Vectors | None = None
    frozen: Frozen | None = None


@dataclass(frozen=True)
class Context:
    config: Config
    columns: Columns
    heads: Sequence[Head]
    splits: Splits
    """The rows with true labels."""
    train: Examples
    """The rows that this fit learns from, with any that a teacher labelled."""
    valid: Examples | None
    """Those that it is judged on. Neither its parent nor its teacher has seen them."""
    data: Sequence[PartData] = ()
    """For each part."""
    counted_ahead: Sequence[Corpus] = ()
    """If one of these is of the training rows, they need not be tokenised and counted again."""
    parent: Run | None = None
    """The run of `train.init_from`."""
    parent_config: Config | None = None
    teacher: Run | None = None
    """The run that labelled some of `train`."""
    pool: Examples | None = None
    """The unlabelled texts, but for those that are held out."""
    first: Run | None = None
    """In a refit, the validated run, whose epochs, weights and calibration are kept."""
    conventions: Conventions = CURRENT
    digest: str = ""
    """Of all the rows that shape the model. A checkpoint of other rows is refused."""
    checkpoints: Path | None = None
    log: TrainingLog = field(default_factory=TrainingLog)
    ranks: Ranks = ALONE

    @property
    def phase(self) -> str:
        return "refit" if self.first else "fit"

    @property
    def outputs(self) -> int:
        return logit_count(self.heads)

    @cached_property
    def targets(self) -> list[Targets]:
        """Of the training rows, for each head."""
        return targets_of(self.train, self.heads)

    @cached_property
    def valid_corpus(self) -> Corpus | None:
        """Only the leader of several ranks validates."""
        if self.valid is None or not self.ranks.leads:
            return None
        return Corpus(self.valid, [data.featurizer.tokenizer for data in self.data])
