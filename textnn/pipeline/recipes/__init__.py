"""From a summary of the data to an ordinary config."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Summary:
    """What the recipes know of the data."""

    rows: int
    words_per_row: float = 0
    characters_per_row: float = 0
    labels: int = 0
    """In all the label columns together."""
    multi_label: bool = False
    tokenised: bool = False
    """Whether punctuation already stands apart from the words, or there is none."""
    has_unknowns: bool = False
    """Whether rare words are already replaced by `<unk>`."""
    numbers: bool = False
    """Whether the labels are to be real values, so that each column counts as one."""
    continuous: bool = False
    """Whether they plainly are such."""
    columns: tuple[str, ...] = ()
    """The names of the label columns."""
    inherited_label_type: str | None = None
    """What a parent or a teacher makes of them, where the rows themselves might not show it."""
    nested: bool = False
    """Whether each label column refines the one before."""
    is_pair: bool = False
    by_time: bool = False
    """Whether the held-out rows are the latest."""
    pool: int = 0
    """How many more texts a teacher will label."""
    has_encoder_teacher: bool = False
    """Whether that teacher holds a pretrained encoder, which its student can borrow from."""
    from_names: bool = False
    """Whether the model is to learn from the labels' names, with no teacher."""

    @property
    def words(self) -> float:
        return self.rows * self.words_per_row


@dataclass(frozen=True)
class Recipe:
    description: str
    """What was chosen and why, in a line."""
    settings: dict[str, Any]


@dataclass(frozen=True)
class Pretrained:
    source: str
    has_tokenizer: bool

    @property
    def tokenizer(self) -> dict[str, Any]:
        """The keys that make use of its own tokenizer, which knows what to do about case."""
        return {"type": "pretrained", "lowercase": False} if self.has_tokenizer else {}


def held_out_share(wanted: float, total: float) -> float:
    """At most a tenth, and short enough to read in a config."""
    return round(min(0.1, max(1e-6, wanted / total)), 6)
