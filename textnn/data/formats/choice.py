"""Which format a file is in: as the config says, else by its suffix, else by its first lines."""

import re

from textnn.data.files import File
from textnn.data.formats.arrow import parquet_table
from textnn.data.formats.delimited import Delimited, find_separator
from textnn.data.formats.json import json_table, looks_like_json
from textnn.data.formats.lines import fasttext_table, looks_like_fasttext, text_table
from textnn.data.rows import Request
from textnn.data.sniff import is_table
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
_RASA = re.compile(r"(?m)^( *- intent: .+\n(.*\n){0,6}? *examples:|## intent:\S+\s+- )")


def file_table(file: File, request: Request) -> Table:
    match request.config.format or _format_by_name(file, request):
        case "csv" | "tsv":
            table: Table = Delimited(file, find_separator(file))
        case "json" | "jsonl":
            table = json_table(file, request.split)
        case "parquet":
            table = parquet_table(file)
        case "xlsx":
            from textnn.data.formats.workbook import workbook_table

            table = workbook_table(file, request.split)
        case "fasttext":
            table = fasttext_table(file)
        case "text":
            table = text_table(file)
        case _:
            table = _by_content(file, request)
    table.warnings = file.warnings
    if request.config.tidy or table.format == "parquet":
        table.partition = file.partition
    return table


def _format_by_name(file: File, request: Request) -> str | None:
    named = FORMATS.get(file.suffix)
    if named in ("csv", "json") and not request.names_a_table and not request.config.separator:
        with file.open() as stream:
            start = stream.read(20_000).decode("utf-8-sig", "replace")  # the marker is the same in most encodings
        if looks_like_fasttext(start, named_as_table=True):
            return "fasttext"
    return named


def _by_content(file: File, request: Request) -> Table:
    if file.suffix in _ARCHIVES:
        raise TextnnError(f"{file.name} is an archive. Unpack it, and name the file or folder inside.")
    if file.suffix in _DOCUMENTS or "\0" in (head := file.head())[:100]:
        raise TextnnError(f"{file.name} is not in a format that can be read. Save it as CSV or plain text, in UTF-8.")
    if request.config.tidy and _RASA.search(head):
        raise TextnnError(
            f"{file.name} is Rasa's training data, which is not read. Write each example and its intent as a row of a "
            "table, with the columns text and label. For its lines as they are, set data.format=text."
        )
    if looks_like_fasttext(head):
        return fasttext_table(file)
    if looks_like_json(head):
        return json_table(file, request.split)
    separator = find_separator(file)
    if separator in head:
        table = Delimited(file, separator)
        if request.config.separator or is_table(table, request):
            return table
    return text_table(file)
