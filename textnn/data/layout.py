"""A table together with all that was found about it, and the words that say so."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from textnn.data.columns import Choice, choose_columns, column_name
from textnn.data.header import Header, find_header
from textnn.data.rows import Columns, Request
from textnn.data.table import Malformed, Table, is_empty
from textnn.runtime.progress import listing


@dataclass(frozen=True)
class Layout:
    table: Table
    header: Header
    choice: Choice

    @staticmethod
    def find(table: Table, request: Request) -> "Layout":
        header = find_header(table, request)
        if not table.fixed and next(table.rows(after=header.line), None) is None:
            return Layout(table, header, Choice((), ()))  # there may still be malformed rows to report
        return Layout(table, header, choose_columns(table, header, request))

    @property
    def has_rows(self) -> bool:
        return bool(self.choice.text)

    @property
    def columns(self) -> Columns:
        tags = None if self.choice.tags is None else self._names("tags", (self.choice.tags,))[0]
        return Columns(self._names("text", self.choice.text), self._names("label", self.choice.label), tags)

    def label_cells(self, past_faults: bool) -> Iterator[Any]:
        """Every label cell, or those above the first row that will stop the job."""
        if self.table.fixed or not self.choice.label:
            return
        positions, last = self.choice.label, max(self.choice.label)
        for line, cells in self.table.records():
            if line <= self.header.line or not cells:
                continue
            if not isinstance(cells, Malformed) and last < len(cells):
                for position in positions:
                    yield cells[position]
            elif not past_faults and (isinstance(cells, Malformed) or not is_empty(cells)):
                return

    def describe(self) -> str:
        table, header = self.table, self.header
        parts = [table.form]
        if header.titles:
            parts.append(f"a title on {table.unit} {listing(header.titles)}")
        if header.names is None:
            parts.append("no header (data.header=true if there is one)")
        elif not header.sure:
            parts.append(f"{table.unit} {header.line} taken as the header (data.header=false if it is data)")
        if not table.fixed:
            for role, positions in (("text", self.choice.text), ("label", self.choice.label)):
                if positions:
                    parts.append(f"{role}: {listing(column_name(header, i) for i in positions)}")
        return f"{table.name}: {'; '.join(parts)}"

    def _names(self, role: str, positions: tuple[int, ...]) -> tuple[str, ...]:
        """A column without a name of its own is called after its role."""
        names = self.header.names or ()
        return tuple(
            names[i] if names and names[i] and names.count(names[i]) == 1 else f"{role}_{n}" if n > 1 else role
            for n, i in enumerate(positions, 1)
        )
