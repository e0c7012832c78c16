"""What `predict` and `score` share: texts in, a batch at a time, and one result out for each.

Texts that are given as arguments are answered without the readers, whose imports take longer than all the rest.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textnn.cli.options import data_config, open_run
from textnn.cli.output import emit
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.runtime.results import Results
    from textnn.tools.batches import Batch, Batches
    from textnn.tools.shards import Shard


@dataclass(frozen=True)
class Answers:
    """How one command answers."""

    of: Callable[[list[str], list[str] | None], "Results"]
    """From texts and their tags."""
    shown: Callable[[dict[str, Any], str], str]
    """One row's fields and its text, as a line for a person."""
    flat: Callable[["Results"], "Results"] = lambda fields: fields
    """The fields as the columns of a table."""


@dataclass
class Bulk:
    path: Path
    texts: list[str] | None
    input: str | None
    output: str | None
    keep: str | None
    into: str | None
    settings: list[str] | None
    json: bool

    def __post_init__(self) -> None:
        self.run, self._overrides = open_run(self.path, self.settings)
        if self.texts and (self.input or self.keep or self._overrides):
            first = self.texts[0]
            advice = f"For an override, pass --set {first}" if _is_override(first) else "Give one or the other."
            raise TextnnError(
                f"the text {first!r:.40} can't go with --input, --keep or --set, which are for a file. {advice}"
            )
        if self.into == "":
            raise TextnnError("--into is empty. Give the key that the results go under.")

    def answer(self, answers: Answers) -> None:
        from textnn.runtime.results import records

        for text in self.texts or ():
            if _is_override(text):
                progress.warn(f"{text} is taken as a text. For an override, pass --set {text}")
            elif os.path.isfile(text):  # noqa: PTH113 (never raises)
                progress.warn(f"{text} is taken as a text. To read the file, pass --input {text}")
        if self.texts and self.output is None and self.into is None:
            rows = records(answers.of(self.texts, None))
            emit("\n".join(map(progress.as_json, rows) if self.json else map(answers.shown, rows, self.texts)))
            return
        from textnn.tools.batches import Batches

        batches = Batches(data_config(self._overrides), self.run.columns)
        if self.output is None:
            self._print(batches, answers)
        else:
            self._write(self.output, batches, answers)

    @property
    def _source(self) -> str:
        return self.input or "-"

    def _print(self, batches: "Batches", answers: Answers) -> None:
        from textnn.data.write import json_lines

        form = "jsonl" if self.json or self.into else "text"
        with progress.quiet(sys.stdout.isatty()):  # no bar among the results
            bar = progress.bar("Answering", "rows")
        with bar:
            for batch, fields in self._answered(self._batches(batches, None, form), answers, form):
                lines = _lines(batch, fields, answers) if form == "text" else json_lines(batch.rows, fields, safe=True)
                emit("\n".join(lines))
                bar.update(len(batch.texts))

    def _write(self, output: str, batches: "Batches", answers: Answers) -> None:
        from textnn.data import write
        from textnn.tools import shards

        folder = shards.is_folder(output)
        if folder and self.texts:
            raise TextnnError(f"--output {output} gets a file for each input file. Pass --input, or name a file.")
        if folder:
            outputs = shards.shards_of(self._source, output, batches.config)
        else:
            outputs = [shards.Shard([], *shards.checked_file(output, self.texts or [self._source]))]
        example, total = answers.of([""], [""] if self.run.columns.tags else None), 0
        with progress.bar("Answering", "rows") as bar:
            for shard in outputs:
                form = "jsonl" if shard.form == "text" and (self.json or self.into) else shard.form
                with write.writer(shard.path, form, self._shaped(example, answers, form)) as add:
                    for batch, fields in self._answered(self._batches(batches, shard, form), answers, form):
                        if form == "text":
                            add(_lines(batch, fields, answers), {})
                        else:
                            add(batch.rows, fields)
                        total += len(batch.texts)
                        bar.update(len(batch.texts))
        files = f"{progress.counted(len(outputs), 'file')} in " if folder else ""
        progress.note(f"Wrote {progress.counted(total, 'row')} to {files}{output}")

    def _batches(self, batches: "Batches", shard: "Shard | None", form: str) -> Iterator["Batch"]:
        from textnn.data.rows import KeptColumn
        from textnn.tools.batches import Batch
        from textnn.tools.shards import inputs_of

        typed = self._source == "-" and batches.config.format is None
        if self.texts:
            rows = (KeptColumn("text", self.texts, None),) if self.into else ()
            yield Batch(self.texts, None, [], rows, [column.name for column in rows])
        elif self.into and self.keep in (None, "all") and not typed:
            for source in (shard and shard.inputs) or inputs_of(self._source, batches.config):
                yield from batches.whole(source, form)
        else:
            if typed and sys.stdin and sys.stdin.isatty():
                progress.note("Type one text a line, and Ctrl-D to end.")
            named = [name.strip() for name in self.keep.split(",")] if self.keep else []
            everything = self.keep == "all" or (self.into and not named)
            source = shard.inputs[0] if shard and shard.inputs else self._source
            yield from batches.with_columns(source, "all" if everything else named)

    def _answered(self, batches: Iterator["Batch"], answers: Answers, form: str) -> Iterator[tuple["Batch", "Results"]]:
        """Files are read, answered and written at the same time. A pipe's next line may never come."""
        from textnn.data.sources import files_of
        from textnn.tools.batches import ahead

        for batch in ahead(batches) if files_of(self._source) else batches:
            fields = self._shaped(answers.of(batch.texts, batch.tags), answers, form)
            _blank(fields, batch.broken)
            self._refuse_clashes(list(batch.names), fields)
            yield batch, fields

    def _shaped(self, fields: "Results", answers: Answers, form: str) -> "Results":
        if self.into and form in ("jsonl", "parquet"):
            return {self.into: fields}
        if form in ("jsonl", "text"):
            return fields
        return {f"{self.into}.{name}" if self.into else name: own for name, own in answers.flat(fields).items()}

    def _refuse_clashes(self, names: list[str], fields: "Results") -> None:
        clashes = progress.listing(name for name in names if name in fields)
        if clashes and self.into:
            raise TextnnError(f"--into {self.into}: the input has its own {clashes}. Choose another key.")
        if clashes:
            others = ",".join(name for name in names if name not in fields)
            raise TextnnError(
                f"--keep: the output has its own {clashes}. Pass --into KEY to put the results under a key, or "
                + (f"pass --keep {others}" if others else "leave it out.")
            )


def _blank(fields: "Results", places: Iterable[int]) -> None:
    for column in fields.values():
        if isinstance(column, dict):
            _blank(column, places)
        else:
            for place in places:
                column[place] = None


def _lines(batch: "Batch", fields: "Results", answers: Answers) -> list[str]:
    from textnn.data.table import as_text
    from textnn.runtime.results import records

    assert isinstance(batch.rows, tuple)
    broken = set(batch.broken)
    rows = enumerate(zip(records(fields), batch.texts, strict=True))
    shown = ["" if place in broken else answers.shown(row, text) for place, (row, text) in rows]
    kept = [[progress.printable(as_text(cell)) for cell in column.cells] for column in batch.rows]
    return list(map("\t".join, zip(*kept, shown, strict=True)))


def _is_override(text: str) -> bool:
    if "=" not in text:
        return False
    from textnn.config.loading import is_override

    return is_override(text)
