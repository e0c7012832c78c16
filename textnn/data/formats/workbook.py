"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Iterator

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from textnn.data.files import File, Unreadable
from textnn.data.names import SPLITS, plain
from textnn.data.rows import SplitName
from textnn.data.table import Record, Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import listing

_LARGEST = 1 << 30  # a workbook is unpacked in memory


def workbook_table(file: File, split: SplitName) -> Table:
    """The sheet that is named after the split, or else the one with the most rows."""
    sheets = _sheets(file)
    if not sheets:
        return Table(file.name, "a workbook", lambda: iter(()))
    sheet = max(sheets, key=lambda sheet: (SPLITS.get(plain(sheet.name)) == split, sheet.height))
    others = [other.name for other in sheets if other is not sheet]

    def records() -> Iterator[Record]:
        return enumerate(sheet.iter_rows(), 1)

    form = f"sheet {sheet.name}" + (f" (not read: {listing(others)})" if others else "")
    return Table(file.name, form, records, unit="row", format="xlsx")


def _sheets(file: File) -> list[CalamineSheet]:
    """The visible sheets that hold something."""
    with file.open() as stream:
        data = io.BytesIO(stream.read(_LARGEST))
    try:
        if zipfile.is_zipfile(data) and sum(i.file_size for i in zipfile.ZipFile(data).filelist) > _LARGEST:
            raise TextnnError(
                f"{file.name} unpacks to more than 1 GB, the limit for a workbook. Save it as CSV, "
                "where only data.max_text_chars limits a row."
            )
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        return [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise Unreadable(
            f"{file.name} can't be read as a workbook: {error}. Save it again, or set data.format."
        ) from error
