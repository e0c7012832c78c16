"""Real text that every Python installation carries."""

import ast
import sysconfig
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from textnn.data.table import Table
from textnn.runtime.errors import TextnnError

_AREAS = {
    "concurrency": "asyncio concurrent multiprocessing threading queue sched subprocess selectors",
    "email": "email mailbox smtplib imaplib poplib mimetypes quopri",
    "files": "pathlib shutil tempfile glob fnmatch filecmp fileinput tarfile zipfile gzip bz2 lzma os "
    "posixpath ntpath genericpath stat",
    "logging": "logging",
    "maths": "_pydecimal fractions statistics random numbers",
    "testing": "unittest doctest",
    "web": "http urllib wsgiref html ftplib socketserver",
    "xml": "xml",
}
_FEWEST_WORDS = 5


def demo_table(source: str) -> Table:
    if source == "demo:docstrings":
        rows = _docstrings()
        form = "the standard library's docstrings, labelled by area"
        return Table(source, form, lambda: enumerate(rows, 1), ("text", "label"), fixed=True, unit="row")
    if source == "demo:pydoc":
        lines = _reference()
        form = "the Python language reference"
        return Table(source, form, lambda: enumerate(lines, 1), ("text",), fixed=True, unit="row")
    raise TextnnError(f"{source} does not exist. The demo data is demo:docstrings or demo:pydoc.")


@cache
def _docstrings() -> list[tuple[str, list[str]]]:
    """Read from the source files, none of which is imported."""
    library = Path(sysconfig.get_path("stdlib"))
    areas: dict[str, str] = {}
    for area, modules in _AREAS.items():
        for module in modules.split():
            for path in [*library.glob(f"{module}.py"), *sorted(library.glob(f"{module}/**/*.py"))]:
                if "test" not in path.relative_to(library).parts:
                    for text in _docstrings_in(path):
                        areas.setdefault(text, area)
    if not areas:
        raise TextnnError(f"demo:docstrings needs Python's source files, and {library} has none. Use a file.")
    return [(text, [area]) for text, area in areas.items()]


def _docstrings_in(path: Path) -> Iterator[str]:
    with warnings.catch_warnings(action="ignore"):
        nodes: list[ast.AST] = [ast.parse(path.read_bytes())]
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            words = (ast.get_docstring(node, clean=False) or "").split()
            if len(words) >= _FEWEST_WORDS:
                yield " ".join(words)
        nodes += getattr(node, "body", []) + getattr(node, "orelse", [])


def _reference() -> list[tuple[str]]:
    """A paragraph a row, without the rules under headings and around tables."""
    from pydoc_data.topics import topics

    paragraphs = (paragraph for _, topic in sorted(topics.items()) for paragraph in topic.split("\n\n"))
    texts = (
        " ".join(word for line in paragraph.splitlines() if line.strip("*=-~+| ") for word in line.split())
        for paragraph in paragraphs
    )
    return [(text,) for text in dict.fromkeys(texts) if text]
