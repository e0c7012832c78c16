"""What a pass over the data did not read, so that nothing is dropped silently."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from textnn.runtime.progress import counted

_MOST_PLACES = 8


@dataclass
class Places:
    """How many there are, and where the first few are."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.first) < _MOST_PLACES:
            self.first.append(place)

    def __str__(self) -> str:
        more = self.count - len(self.first)
        return "; ".join(self.first) + (f" and {more:,} more" if more else "")


@dataclass(frozen=True)
class Omissions:
    malformed: Places = field(default_factory=Places)
    headers: Places = field(default_factory=Places)
    stray_cells: Places = field(default_factory=Places)

    def warnings(self) -> Iterator[str]:
        if self.malformed.count:
            yield f"skipped {counted(self.malformed.count, 'malformed row')}: {self.malformed}"
        if self.headers.count:
            yield f"skipped {counted(self.headers.count, 'repeat')} of the header: {self.headers}"
        if self.stray_cells.count:
            rows = counted(self.stray_cells.count, "row")
            yield f"cells beyond the last column are not read, in {rows}: {self.stray_cells}"
