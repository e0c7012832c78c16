"""Sources in, batches of rows out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from textnn.config.data import DataConfig
from textnn.data.batches import Batcher
from textnn.data.labels import find_label_separator
from textnn.data.layout import Layout
from textnn.data.omissions import Omissions
from textnn.data.rows import Columns, Purpose, Request, Rows, Source, SplitName
from textnn.data.sources import source_tables
from textnn.data.table import Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing, warn

_MOST_NOTES = 4


class Reader:
    """Finds how to read its sources when it is made, and streams their rows each time it is iterated.

    The purpose decides what a row is:

    - "classify": a text and its labels. Either may be empty.
    - "language": a line of text that is not blank.
    - "predict": a text, exactly one for each row of the input.
    - "detect": as "classify" if the first source has labels, and else as "language".

    `inherited` names the columns to look for first. `split` picks among the splits of a source that has them.
    `keep` names columns to carry through.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        config: DataConfig,
        purpose: Purpose,
        inherited: Columns | None = None,
        split: SplitName = "train",
        keep: Sequence[str] | Literal["all"] = (),
    ) -> None:
        self._request = Request(config, purpose, inherited, split, keep)
        self._name = listing(source if isinstance(source, str) else source.name for source in sources)
        if not sources:
            raise TextnnError(f"There is no data to read. Name a file, or set data.{split}.")
        self._layouts = self._find_layouts(source_tables(sources, self._request))
        filled = [layout for layout in self._layouts if layout.has_rows]
        self.skipped = 0
        """The number of malformed rows that the latest pass left out."""
        if not filled and purpose != "predict":
            self.columns = Columns(("text",), ())
            next(iter(self))  # raises: the first malformed row, or that there are none
        columns = filled[0].columns if filled else Columns(("text",), ())
        self.columns = replace(columns, label_separator=self._label_separator(inherited))
        self._warn_of_missing_text(filled)
        self.notes = self._describe(filled, inherited)
        """What was read and what was chosen, in lines for the user."""
        self.plan = repr([self.columns, *(layout.describe() for layout in filled)])
        """All that was chosen. Under one config, readers with the same plan give the same rows."""
        self.warnings: list[str] = []
        """What the latest pass said of the rows that it left out."""

    def __iter__(self) -> Iterator[Rows]:
        omissions, count = Omissions(), 0
        for layout in self._layouts:
            for rows in Batcher(layout, self._request, self.columns.label_separator, omissions):
                count += len(rows)
                yield rows
        self.skipped = omissions.malformed.count
        self.warnings = list(omissions.warnings())
        for warning in self.warnings:
            warn(warning)
        if not count and self._request.purpose != "predict":
            raise TextnnError(f"{self._name} has no rows. Give data with at least one row below any header.")

    def _find_layouts(self, tables: list[Table]) -> list[Layout]:
        """The first table that has rows settles the purpose, and names the columns for the rest."""
        layouts = []
        for table in tables:
            layout = Layout.find(table, self._request)
            layouts.append(layout)
            if layout.has_rows:
                purpose = self._request.purpose
                if purpose == "detect":
                    purpose = "classify" if layout.choice.label else "language"
                self._request = replace(
                    self._request, purpose=purpose, inherited=self._request.inherited or layout.columns
                )
        return layouts

    def _label_separator(self, inherited: Columns | None) -> str | None:
        if not self._request.wants_labels:
            return None
        if self._request.config.label_separator is not None:
            return self._request.config.label_separator or None
        if inherited:
            return inherited.label_separator
        skipping = self._request.config.on_error == "skip"
        return find_label_separator(cell for each in self._layouts for cell in each.label_cells(skipping))

    def _warn_of_missing_text(self, layouts: list[Layout]) -> None:
        expected = self._request.inherited
        if self._request.config.text or not expected:
            return
        for layout in layouts:
            if not layout.table.fixed and len(layout.choice.text) < len(expected.text):
                warn(
                    f"the text in training joins the columns {listing(expected.text)}, and {layout.table.name} lacks "
                    f"some, so only {listing(layout.columns.text)} is read. Rename its columns, or set data.text."
                )

    def _describe(self, layouts: list[Layout], inherited: Columns | None) -> list[str]:
        notes = [layout.describe() for layout in layouts[:_MOST_NOTES]]
        if len(layouts) > _MOST_NOTES:
            notes.append(f"and {counted(len(layouts) - _MOST_NOTES, 'more file')}")
        separator = self.columns.label_separator
        if separator and not inherited and self._request.config.label_separator is None:
            notes.append(
                f"a label cell is split at {separator!r} into several labels, as the parts also occur alone "
                "(data.label_separator=\"''\" keeps it whole)"
            )
        if inherited and inherited.tags and any(layout.choice.tags is None for layout in layouts):
            notes.append(f"no column {inherited.tags} was found, so there are no tags (data.tags names one)")
        return notes
