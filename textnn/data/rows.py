"""What goes into a reader, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa
from numpy.typing import NDArray

from textnn.config.data import DataConfig

Purpose = Literal["classify", "language", "predict", "detect"]
SplitName = Literal["train", "valid", "test"]


@dataclass(frozen=True)
class KeptColumn:
    """A column that is carried through to the output as it was read."""

    name: str
    cells: Sequence[Any]
    type: pa.DataType | None
    """Where the source states one."""


@dataclass(frozen=True)
class Rows:
    """One batch of rows, all from one source."""

    source: str
    line: NDArray[Any]
    """Each row's line in the source, or its row number, from 1."""
    text: pa.Array
    labels: list[pa.Array]
    """For each label column, every row's list of names. Null is no label; empty is that none applies."""
    tags: pa.Array | None = None
    group: pa.Array | None = None
    split: pa.Array | None = None
    broken: NDArray[Any] | None = None
    """True where an empty text stands for a malformed row, so that predictions stay one to a row."""
    kept: Sequence[KeptColumn] = ()
    probabilities: Mapping[int, pa.Array] = field(default_factory=dict)
    """For each column of soft labels, by its place among `labels`: lists of the same lengths."""
    weight: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.text)

    def take(self, places: NDArray[Any]) -> "Rows":
        tags, group, split = (c if c is None else c.take(places) for c in (self.tags, self.group, self.split))
        labels = [lists.take(places) for lists in self.labels]
        broken = None if self.broken is None else self.broken[places]
        return Rows(self.source, self.line[places], self.text.take(places), labels, tags, group, split, broken)


@dataclass(frozen=True)
class Columns:
    """The columns that were read, by name. A run saves them, and looks for them in new files."""

    text: tuple[str, ...]
    label: tuple[str, ...]
    tags: str | None = None
    label_separator: str | None = None

    @staticmethod
    def of(saved: dict[str, Any]) -> "Columns":
        return Columns(tuple(saved["text"]), tuple(saved["label"]), saved["tags"], saved["label_separator"])


@dataclass(frozen=True)
class InMemory:
    """A list of texts, (text, label) pairs or dicts, a pandas DataFrame, or a `datasets.Dataset`."""

    name: str
    rows: object


Source = str | InMemory


@dataclass(frozen=True)
class Request:
    """What a source is being read for."""

    config: DataConfig
    purpose: Purpose
    inherited: Columns | None
    split: SplitName
    keep: Sequence[str] | Literal["all"] = ()

    @property
    def wants_labels(self) -> bool:
        return self.purpose in ("classify", "detect")

    @property
    def wants_splits(self) -> bool:
        """Whether the columns of `data.split` are read."""
        return self.split == "train" and self.purpose != "predict"

    @property
    def given_names(self) -> list[str]:
        """The columns that the config asks for by name."""
        config = self.config
        given = [*config.text, config.tags, *(config.label if self.wants_labels else ())]
        if self.wants_splits:
            given += [config.split.group, config.split.column]
        return [column for column in given if isinstance(column, str)]

    @property
    def expected_names(self) -> list[str]:
        """The names that would mark a header, beside the usual ones."""
        inherited = [*self.inherited.text, *self.inherited.label] if self.inherited else []
        return self.given_names + inherited
