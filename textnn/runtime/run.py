"""A trained run in memory. It is plain data, and the same whether it was just trained, loaded or imported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .errors import TextnnError
from .features import Featurizer
from .files import FINGERPRINT_VERSION, MOST_FINGERPRINTS
from .heads import Head
from .inputs import MAX_TEXT_CHARS, Columns, Inputs
from .ragged import Array
from .tokenizer import Tokenizer

Forward = Callable[[Inputs], tuple[Array, int]]
"""From some rows to the weighted sum of some parts' logits, and how many texts `max_tokens` cut short."""


@dataclass(frozen=True)
class FittedPart:
    """One model of a run."""

    model: dict[str, Any]
    """Its section of the config, with every key."""
    featurizer: Featurizer
    arrays: dict[str, Array]
    """Its weights, by their names in its torch module, in the precision that the run stores."""
    weight: float = 1.0
    best_epoch: int | None = None
    limits: list[float | None] = field(default_factory=list)
    """Those that it was trained under."""
    steps: dict[str, Array] = field(default_factory=dict)
    """For each matrix that is saved in 8 bits, the step of each column. `arrays` holds whole multiples of them."""

    @property
    def type(self) -> str:
        return self.model["type"]

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.arrays.values() if array.dtype.kind == "f")


class Backend(Protocol):
    """Serves the parts that the runtime does not cover."""

    @property
    def serves_all(self) -> bool:
        """Whether it was asked for a device that the runtime can't use."""

    def forward(self, parts: Sequence[FittedPart], outputs: int) -> Forward: ...

    def embed(self, parts: Sequence[FittedPart], outputs: int) -> Forward:
        """As `forward`, but it gives the networks' encoded vectors, side by side."""

    def module(self, part: FittedPart, outputs: int = 0) -> Any: ...


@dataclass(frozen=True)
class Run:
    parts: Sequence[FittedPart]
    heads: Sequence[Head]
    """Empty for a language model."""
    columns: Columns
    trained_on: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    """The sorted fingerprints of the training texts: the lowest, if there are too many."""
    data_digest: str = ""
    alphabet: str = ""
    """The characters outside ASCII that training met."""
    max_text_chars: int = MAX_TEXT_CHARS
    backend: Backend | None = None
    folder: Path | None = None
    """Where it was loaded from, and so where its `config.yaml` is."""
    most_fingerprints: int = MOST_FINGERPRINTS
    fingerprint_versions: tuple[int, ...] = (FINGERPRINT_VERSION,)
    """Those in `trained_on`, which also holds the fingerprints of a teacher or a parent."""
    taught_on: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    """Those of `trained_on` whose only label was a teacher's."""
    arrays: dict[str, Array] = field(default_factory=dict)
    """What it has beside its parts' weights, such as the paths of nested labels, or a language model's frequencies."""
    trained: str | None = None
    """When it was saved, in ISO 8601 and UTC, to the second. Formats 1 and 2 did not record it."""
    id: str = ""
    """The checksum of its manifest, and so of all that it predicts with. It has none until it is saved."""

    @property
    def kinds(self) -> str:
        return " + ".join(part.type for part in self.parts)

    @property
    def has_true_labels(self) -> bool:
        """Whether any of its training rows had a label that was not a teacher's."""
        return len(self.trained_on) > len(self.taught_on)

    @property
    def active_parts(self) -> Sequence[FittedPart]:
        """Those that add something."""
        return [part for part in self.parts if part.weight] or self.parts[:1]

    @property
    def tokenizers(self) -> list[Tokenizer]:
        return [part.featurizer.tokenizer for part in self.parts]

    def require_backend(self, what: str) -> Backend:
        if self.backend is None:
            raise TextnnError(f"{what} needs torch. Install textnn, and open the run with textnn.load.")
        return self.backend

    def as_classifier(self, command: str) -> "Run":
        if not self.heads:
            raise TextnnError(f"{command} needs a classifier, and this run is a language model. Use score or sample.")
        return self

    def as_language_model(self, command: str) -> "Run":
        if self.heads:
            raise TextnnError(f"{command} needs a language model, and this run is a classifier. Use predict.")
        return self
