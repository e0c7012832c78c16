"""Which format a file is in: as the config says, else by its suffix, else by its first lines."""

from collections import Counter
from itertools import islice

from textnn.data.files import File
from textnn.data.formats.arrow import parquet_table
from textnn.data.formats.delimited import delimited_table, find_separator
from textnn.data.formats.json import json_table, looks_like_json
from textnn.data.formats.lines import fasttext_table, looks_like_fasttext, text_table
from textnn.data.header import MOST_COLUMNS, find_header
from textnn.data.profile import clipped, profile_columns
from textnn.data.rows import Request
from textnn.data.table import Table
from textnn.runtime.errors import TextnnError

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "xlsx"),
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".numbers", ".pkl", ".pickle", ".npy", ".arrow", ".feather")


def file_table(file: File, request: Request) -> Table:
    match request.config.format or FORMATS.get(file.suffix):
        case "csv" | "tsv":
            return delimited_table(file, find_separator(file))
        case "json" | "jsonl":
            return json_table(file)
        case "parquet":
            return parquet_table(file)
        case "xlsx":
            from textnn.data.formats.workbook import workbook_table

            return workbook_table(file, request.split)
        case "fasttext":
            return fasttext_table(file)
        case "text":
            return text_table(file)
    return _by_content(file, request)


def _by_content(file: File, request: Request) -> Table:
    if file.suffix in _ARCHIVES:
        raise TextnnError(f"{file.name} is an archive. Unpack it, and name the file or folder inside.")
    if file.suffix in _DOCUMENTS or "\0" in (head := file.head())[:100]:
        raise TextnnError(f"{file.name} is not in a format that can be read. Save it as CSV or plain text.")
    if looks_like_fasttext(head):
        return fasttext_table(file)
    if looks_like_json(head):
        return json_table(file)
    separator = find_separator(file)
    if separator in head:
        table = delimited_table(file, separator)
        if request.config.separator or _is_table(table, request):
            return table
    return text_table(file)


def _is_table(table: Table, request: Request) -> bool:
    """Prose has commas too, so a table must be regular, and have a header or something like labels."""
    rows = [clipped(cells[: MOST_COLUMNS + 1]) for _, cells in islice(table.rows(), 200)]
    width, regular = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    if width < 2 or regular < 0.6 * len(rows) or max(map(len, rows)) > MOST_COLUMNS:
        return False
    config = request.config
    if config.header is not None or config.text or config.label or find_header(table, request).sure:
        return True
    labelled = any(column.like_labels for column in profile_columns(rows, width))
    tabs = table.separator == "\t"
    match request.purpose:
        case "classify":
            return tabs or (labelled and regular >= 0.9 * len(rows))
        case "detect":
            return labelled and regular >= 0.9 * len(rows) and (tabs or regular >= 20)
        case "predict":
            return labelled and regular == len(rows) and tabs
    return False
