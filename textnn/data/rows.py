"""What goes into a reader, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa
from numpy.typing import NDArray

from textnn.config.data import DataConfig
from textnn.config.data import SplitName as SplitName
from textnn.data.files import File
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import Columns as Columns

Purpose = Literal["classify", "score", "language", "predict", "detect"]


class NoLabels(TextnnError):
    """Labels were asked for, and the source has none."""


class DoubtfulColumns(TextnnError):
    """More than one column could hold the text or the labels. The message lists them."""


class DoubtfulLabels(DoubtfulColumns, NoLabels):
    """The text is certain, so the source can still be read without labels."""


@dataclass(frozen=True)
class Rows:
    """One batch of rows, all from one source."""

    source: str
    line: NDArray[Any]
    """Each row's line in the source, or its row number, from 1."""
    text: pa.Array
    labels: list[pa.Array]
    """For each label column, every row's list of names. Null is no label; empty is that none applies."""
    roles: Mapping[str, pa.Array] = field(default_factory=dict)
    """The other columns that were read: a model's further inputs, and those of `Request.roles`."""
    probabilities: Mapping[int, pa.Array] = field(default_factory=dict)
    """For each column of soft labels, by its place among `labels`: lists of the same lengths."""
    weight: NDArray[Any] | None = None
    number: NDArray[Any] | None = None
    """Each row's place among the data rows of all the sources, from 1. Skipped rows count."""

    def __len__(self) -> int:
        return len(self.text)


@dataclass(frozen=True)
class InMemory:
    """A list of texts, (text, label) pairs or dicts, a pandas, Polars or Arrow table, or a `datasets.Dataset`."""

    name: str
    rows: object


Source = str | InMemory | File


@dataclass(frozen=True)
class Request:
    """What a source is being read for."""

    config: DataConfig
    purpose: Purpose
    inherited: Columns | None
    split: SplitName
    keep: Sequence[str] | Literal["all"] = ()
    """The columns that are carried through to an output."""
    known: Sequence[Sequence[str]] = ()
    """For each label column, the labels of the earlier run or the training file."""
    adapting: bool = False
    """The inherited columns are those of a parent or a teacher, which a new training file need not have."""
    extra: Mapping[str, tuple[str, str | int]] = field(default_factory=dict)
    """Further roles, such as the column of `eval --by`. They may share a column with another."""

    @property
    def wants_labels(self) -> bool:
        return self.purpose in ("classify", "score", "detect")

    @property
    def names_a_table(self) -> bool:
        return bool(self.config.header is not None or self.text or self.config.label)

    @property
    def text(self) -> Sequence[str | int]:
        """The text columns that the config names."""
        return self.config.pair or self.config.text

    @property
    def label_map(self) -> Mapping[str, str | None]:
        is_given = self.config.label_map or not self.inherited
        return self.config.label_map if is_given else self.inherited.label_map  # type: ignore[union-attr]

    @property
    def roles(self) -> dict[str, tuple[str, str | int]]:
        """The columns that must be read beside text and labels: for each role, its key and what that names."""
        config = self.config
        roles = {"tags": ("data.tags", config.tags)} if self.purpose != "language" else {}
        if self.split == "train" and self.purpose != "predict":
            roles["split"] = "data.split.column", config.split.column
            roles |= {"group": ("data.split.group", config.split.group), "weight": ("data.weight", config.weight)}
            roles["time"] = "data.split.time", config.split.time
        roles |= self.extra
        return {role: (key, column) for role, (key, column) in roles.items() if column not in (None, "")}

    @property
    def weight(self) -> str | int | None:
        """The column of weights, which is read where a file has it. Only training inherits one."""
        if not self.wants_labels or self.config.weight == "":
            return None
        if self.config.weight is None and self.inherited and self.split == "train":
            return self.inherited.weight
        return self.config.weight

    @property
    def expected_names(self) -> list[str]:
        """The names that would mark a header, beside the usual ones."""
        given = [
            *self.text,
            *self.config.fields,
            *(self.config.label if self.wants_labels else ()),
            *(c for _, c in self.roles.values()),
        ]
        inherited = [*self.inherited.by_role.values(), *self.inherited.label] if self.inherited else []
        return [name for name in [*given, *inherited] if isinstance(name, str)]
