"""Input rows on their way to the output."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from textnn.data.formats.arrow import cells_of, rows_at


@dataclass(frozen=True)
class Carried:
    """A dictionary for each row, or a table where the input has Arrow's types. With no columns there are no rows."""

    rows: Sequence[Mapping[str, Any]] | pa.Table = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    """From each column's key to its title in a header, which may be empty or repeated."""
    lines: Sequence[str] = ()
    """The rows as they were written, where the output can take them so."""

    def take(self, places: Sequence[int]) -> "Carried":
        rows = rows_at(self.rows, places) if isinstance(self.rows, pa.Table) else [self.rows[i] for i in places]
        return Carried(rows, self.titles, [self.lines[i] for i in places] if self.lines else ())

    def columns(self) -> dict[str, Sequence[Any]]:
        if isinstance(self.rows, pa.Table):
            return dict(zip(self.titles, map(cells_of, self.rows.columns), strict=True))
        return {key: [row.get(key) for row in self.rows] for key in self.titles}

    def objects(self) -> Sequence[Mapping[str, Any]]:
        if isinstance(self.rows, pa.Table):
            return [dict(zip(self.titles, row, strict=True)) for row in zip(*self.columns().values(), strict=True)]
        return self.rows


def keyed_titles(titles: Iterable[str]) -> dict[str, str]:
    """A column whose title is empty or taken gets a key from its position, such as `column_0`."""
    titles = list(titles)
    keyed: dict[str, str] = {}
    for position, title in enumerate(titles):
        key = title
        while not key or key in keyed or (key != title and key in titles):
            key = f"{key or 'column'}_{position}"
        keyed[key] = title
    return keyed
