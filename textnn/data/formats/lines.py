"""Plain text, one text a line, and fastText's lines, whose labels are words that start with `__label__`."""

import re
from collections.abc import Iterator

from textnn.data.files import File
from textnn.data.table import Record, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def text_table(file: File, label: str | None = None) -> Table:
    """With a label, every line that is not blank has that label."""

    def records() -> Iterator[Record]:
        for number, line in enumerate(file.lines(), 1):
            text = line.rstrip("\r\n")
            if label is None:
                yield number, (text,)
            elif text.strip():
                yield number, (text, [label])

    if label is None:
        return Table(file.name, f"plain text, {file.encoding}", records, ("text",), fixed=True)
    form = f"plain text, {file.encoding}, labelled {label} by its name"
    return Table(file.name, form, records, ("text", "label"), fixed=True)


def fasttext_table(file: File) -> Table:
    def records() -> Iterator[Record]:
        for number, line in enumerate(file.lines(), 1):
            pieces = _LABEL.split(line)
            yield number, ("".join(pieces[::2]).strip(), pieces[1::2])

    return Table(file.name, f"fastText lines, {file.encoding}", records, ("text", "label"), fixed=True)


def looks_like_fasttext(head: str) -> bool:
    lines = [line for line in re.split(r"[\r\n]", head) if line.strip()]
    return 2 * sum(bool(_LABEL.search(line)) for line in lines) >= len(lines) > 0
