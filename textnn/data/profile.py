"""What each column of a table holds, judged from a sample of bounded size."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from textnn.data.table import Cells, as_text

_SAMPLE_CELLS, _SAMPLE_ROWS = 50_000, 5_000
_CELL_CHARACTERS = 1_000
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ T+-]*Z?")  # dates and times too
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b")


@dataclass(frozen=True)
class Profile:
    position: int
    rows: int
    values: Counter[str]
    """The cells that are not empty."""

    @property
    def nearly_empty(self) -> bool:
        return self.values.total() <= 0.25 * self.rows

    @property
    def length(self) -> float:
        return sum(len(value) * count for value, count in self.values.items()) / (self.values.total() or 1)

    @property
    def numeric(self) -> bool:
        return bool(self.values) and all(map(is_number, self.values))

    @property
    def wordy(self) -> bool:
        """Unlike ids, links and dates, texts hold spaces, or are in a script that has none."""
        return not self.numeric and any(" " in value or not value.isascii() for value in self.values)

    @property
    def short(self) -> bool:
        return not self.nearly_empty and self.length <= 50 and not all(map(_DATE.match, self.values))

    @property
    def like_labels(self) -> bool:
        return self.short and len(self.values) <= 0.75 * self.values.total()


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def clipped(cells: Cells) -> list[str]:
    return [as_text(cell).strip()[:_CELL_CHARACTERS] for cell in cells]


def profile_columns(rows: Iterable[Cells], width: int) -> list[Profile]:
    """The sample is drawn from all the rows, because a sorted file starts with one label only."""
    size = max(20, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)))
    draw = random.Random(0).random
    sample: list[Sequence[str]] = []
    for seen, cells in enumerate(rows):
        if seen < size:
            sample.append(clipped(cells[:width]))
        elif (place := int(draw() * (seen + 1))) < size:
            sample[place] = clipped(cells[:width])
    return [Profile(i, len(sample), Counter(row[i] for row in sample if i < len(row) and row[i])) for i in range(width)]
