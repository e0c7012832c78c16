"""What `predict` and `score` share: texts in, a batch at a time, and one result out for each."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textnn.cli.output import emit
from textnn.config.checking import check
from textnn.config.loading import Settings, is_override, overridden
from textnn.config.schema import Reading
from textnn.corpus.inputs import as_strings
from textnn.data import write as writing
from textnn.data.reader import Reader
from textnn.data.rows import Columns, KeptColumn, Rows
from textnn.data.table import as_text
from textnn.data.write import Record, Write
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

_JSON_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


@dataclass(frozen=True)
class Answers:
    """How one command answers."""

    of: Callable[[Rows], list[Record]]
    example: Record
    flat: Callable[[Record], Record]
    """A record as the cells of a table."""
    shown: Callable[[Record, str], str]
    """A record and its text as a line for a person."""


@dataclass(frozen=True)
class Pipe:
    texts: Sequence[str]
    input: str | None
    output: Path | None
    keep: str | None
    settings: Settings
    json: bool

    def __post_init__(self) -> None:
        if self.texts and (self.input or self.keep or self.settings):
            first = self.texts[0]
            advice = f"For an override, pass --set {first}" if is_override(first) else "Give one or the other."
            raise TextnnError(
                f"the text {first!r:.40} can't go with --input, --keep or --set, which are for a file. {advice}"
            )
        if self.output and self.output.suffix.lower() not in writing.FORMATS:
            raise TextnnError(f"--output {self.output}: end its name in .csv, .tsv, .jsonl or .parquet.")
        if self.output and self.output.is_dir():
            raise TextnnError(f"--output {self.output} is a folder. Name a file.")
        if self.output:
            writing.refuse_inputs([self.output], self.texts or [self.input or "-"])

    def run(self, columns: Columns, answers: Answers) -> None:
        blank, total = dict.fromkeys(answers.example), 0
        with self._writer(answers) as write, self._bar() as advance:
            for rows in self._batches(columns):
                records = answers.of(rows)
                for row in np.flatnonzero(rows.broken) if rows.broken is not None else ():
                    records[row] = blank
                self._refuse_collisions(rows.kept, answers)
                if write is not None:
                    write(rows.kept, records)
                elif self.json:
                    emit("\n".join(writing.json_lines(rows.kept, records)))
                else:
                    emit("\n".join(_lines(rows, records, blank, answers)))
                total += len(rows)
                advance(len(rows))
        if self.output:
            progress.note(f"Wrote {progress.counted(total, 'row')} to {self.output}")

    @property
    def _is_table(self) -> bool:
        return self.output is not None and writing.FORMATS[self.output.suffix.lower()] != "jsonl"

    @contextmanager
    def _writer(self, answers: Answers) -> Iterator[Write | None]:
        if self.output is None:
            yield None
        elif self._is_table:
            with writing.writer(self.output, answers.flat(answers.example)) as write:
                yield lambda kept, records: write(kept, [answers.flat(record) for record in records])
        else:
            with writing.writer(self.output, answers.example) as write:
                yield write

    @contextmanager
    def _bar(self) -> Iterator[Callable[[int], object]]:
        """None where results are going to the same terminal."""
        with progress.quiet(self.output is None and sys.stdout.isatty()):
            bar = progress.bar("Answering", "rows")
        with bar:
            yield bar.update

    def _batches(self, columns: Columns) -> Iterator[Rows]:
        if self.texts:
            _warn_of_positionals(self.texts)
            yield Rows("the arguments", np.arange(len(self.texts)) + 1, as_strings(self.texts), [])
            return
        source = self.input or "-"
        config = check(Reading, overridden({}, self.settings), "--set").data
        keep = self.keep if self.keep == "all" else [name.strip() for name in self.keep.split(",")] if self.keep else []
        reader = Reader([source], config, "predict", columns, "test", keep)
        lines = source == "-" and config.format is None
        for note in [] if lines else reader.notes:
            progress.note(note)
        if lines and sys.stdin.isatty():
            progress.note("Type one text a line, and Ctrl-D to end.")
        for rows in reader:
            if lines and rows.line[0] == 1 and _JSON_LINE.fullmatch(rows.text[0].as_py()):
                progress.warn("this line looks like JSON, and is read as text. For JSON, pass --set data.format=jsonl")
            yield rows

    def _refuse_collisions(self, kept: Sequence[KeptColumn], answers: Answers) -> None:
        ours = answers.flat(answers.example) if self._is_table else answers.example
        if clashes := [column.name for column in kept if column.name in ours]:
            others = ",".join(column.name for column in kept if column.name not in ours)
            raise TextnnError(
                f"--keep: the output has its own {progress.listing(clashes)}. Rename that in the input, or "
                + (f"pass --keep {others}" if others else "leave it out.")
            )


def _lines(rows: Rows, records: list[Record], blank: Record, answers: Answers) -> Iterator[str]:
    for row, (record, text) in enumerate(zip(records, rows.text.to_pylist(), strict=True)):
        kept = "".join(progress.printable(as_text(column.cells[row])) + "\t" for column in rows.kept)
        yield kept + ("" if record is blank else answers.shown(record, text))


def _warn_of_positionals(texts: Sequence[str]) -> None:
    for text in texts:
        if is_override(text):
            progress.warn(f"{text} is taken as a text. For an override, pass --set {text}")
        elif len(text.encode(errors="replace")) < 250 and Path(text).is_file():
            progress.warn(f"{text} is taken as a text. To read the file, pass --input {text}")
