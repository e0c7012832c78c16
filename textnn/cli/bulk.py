"""What `predict` and `score` share: texts in, a batch at a time, and one result out for each.

Texts that are given as arguments are answered without the readers, whose imports take longer than all the rest.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from textnn.cli.options import data_config, open_run
from textnn.cli.output import emit
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import Inputs, as_inputs

if TYPE_CHECKING:
    from textnn.data.rows import Source
    from textnn.runtime.results import Results
    from textnn.tools.batches import Batch, Batches, Wanted
    from textnn.tools.shards import Shard

_JSON_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


@dataclass(frozen=True)
class Answers:
    """How one command answers."""

    of: Callable[[Inputs], "Results"]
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
            rows = records(answers.of(self._arguments))
            emit("\n".join(map(progress.as_json, rows) if self.json else map(answers.shown, rows, self.texts)))
            return
        from textnn.tools.batches import Batches

        batches = Batches(data_config(self._overrides), self.run.columns)
        if self.output is None:
            self._print(batches, answers)
        else:
            self._write(self.output, batches, answers)

    @property
    def _arguments(self) -> Inputs:
        return as_inputs(self.texts, self.run.columns, self.run.max_text_chars)

    @property
    def _source(self) -> str:
        return self.input or "-"

    @property
    def _whole(self) -> bool:
        return bool(self.into) and self.keep in (None, "all")

    @property
    def _kept(self) -> list[str] | Literal["all"]:
        if self._whole or self.keep == "all":
            return "all"
        return [name.strip() for name in self.keep.split(",")] if self.keep else []

    def _print(self, batches: "Batches", answers: Answers) -> None:
        from textnn.data.values import json_lines
        from textnn.tools.batches import Wanted

        form = "jsonl" if self.json or self.into else "text"
        read = self._read(batches, self._inputs(batches), Wanted(self._kept, form, self._whole))
        with progress.quiet(sys.stdout.isatty()):  # no bar among the results
            bar = progress.bar("Answering", "rows")
        with bar:
            for batch, fields in self._answered(read, answers, form):
                lines = _lines(batch, fields, answers) if form == "text" else json_lines(batch.rows, fields, safe=True)
                if lines:
                    emit("\n".join(lines))
                bar.update(len(batch.texts))

    def _write(self, output: str, batches: "Batches", answers: Answers) -> None:
        from textnn.data.carried import Carried
        from textnn.tools import shards

        outputs = self._shards(output, batches)
        example = answers.of(self.run.columns.empty_row())
        counts: list[int] = []

        def write(shard: "Shard") -> None:
            read, count = self._read(batches, shard.inputs, shard.wanted(self._kept, self._whole)), 0
            with shard.writer(self._shaped(example, answers, shard.form)) as add:
                for batch, fields in self._answered(read, answers, shard.form):
                    if shard.form == "text":
                        add(Carried(lines=_lines(batch, fields, answers)), {})
                    else:
                        add(batch.rows, fields)
                    count += len(batch.texts)
                    bar.update(len(batch.texts))
            counts.append(count)
            if shard.receipt:
                shard.receipt.write()

        shards.delete_leftovers(outputs)
        with progress.bar("Answering", "rows") as bar:
            shards.for_each(outputs, batches.config, write)
        files = f"{progress.counted(len(counts), 'file')} in " if shards.is_folder(output) else ""
        progress.note(f"Wrote {progress.counted(sum(counts), 'row')} to {files}{output}")

    def _shards(self, output: str, batches: "Batches") -> list["Shard"]:
        from textnn.tools import shards

        if not shards.is_folder(output):
            path, form = shards.checked_file(output, self.texts or [self._source])
            return [shards.Shard(self._inputs(batches), path, form)]
        if self.texts:
            raise TextnnError(f"--output {output} gets a file for each input file. Pass --input, or name a file.")
        lines = "jsonl" if self.json or self.into else "text"
        found = shards.shards_in(output, self._source, batches.config)
        return [replace(shard, form=lines) if shard.form == "text" else shard for shard in found]

    def _inputs(self, batches: "Batches") -> Sequence["Source"]:
        """Whole rows come from every file, as in `filter`. Lines on standard input are answered as they come."""
        from textnn.tools.shards import inputs_of

        typed = self._source == "-" and batches.config.format is None
        return inputs_of(self._source, batches.config) if self._whole and not typed else [self._source]

    def _read(self, batches: "Batches", inputs: Sequence["Source"], wanted: "Wanted") -> Iterator["Batch"]:
        """Files are read, answered and written at the same time. A pipe's next line may never come."""
        from textnn.data.carried import Carried
        from textnn.tools.batches import Batch, ahead

        if self.texts:
            rows = Carried([{"text": text} for text in self.texts], {"text": "text"}) if self.into else Carried()
            yield Batch(self._arguments, [], rows)
        elif inputs == ["-"] and batches.config.format in (None, "text"):
            batches.noted = True
            yield from _typed(batches.read(inputs, wanted), batches.config.format is None)
        else:
            yield from ahead(batches.read(inputs, wanted))

    def _answered(self, batches: Iterator["Batch"], answers: Answers, form: str) -> Iterator[tuple["Batch", "Results"]]:
        for batch in batches:
            if batch.texts:
                fields = self._shaped(answers.of(batch.inputs), answers, form)
                _blank(fields, batch.broken)
                self._refuse_clashes(list(batch.rows.titles), fields)
                yield batch, fields
            elif batch.rows.titles and form not in ("jsonl", "text"):  # a table with no rows still has its columns
                yield batch, {}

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


def _typed(batches: Iterator["Batch"], may_be_json: bool) -> Iterator["Batch"]:
    if sys.stdin and sys.stdin.isatty():
        progress.note("Type one text a line, and Ctrl-D to end.")
    for number, batch in enumerate(batches):
        if may_be_json and number == 0 and batch.texts and _JSON_LINE.fullmatch(batch.texts[0]):
            progress.warn("this line looks like JSON, and is read as text. For JSON, pass --set data.format=jsonl")
        yield batch


def _blank(fields: "Results", places: Iterable[int]) -> None:
    for column in fields.values():
        if isinstance(column, dict):
            _blank(column, places)
        else:
            for place in places:
                column[place] = None


def _lines(batch: "Batch", fields: "Results", answers: Answers) -> list[str]:
    from textnn.data.values import cell_text
    from textnn.runtime.results import records

    broken = set(batch.broken)
    rows = enumerate(zip(records(fields), batch.texts, strict=True))
    shown = ["" if place in broken else answers.shown(row, text) for place, (row, text) in rows]
    kept = [[progress.printable(cell_text(cell)) for cell in cells] for cells in batch.rows.columns().values()]
    return list(map("\t".join, zip(*kept, shown, strict=True)))


def _is_override(text: str) -> bool:
    if "=" not in text:
        return False
    from textnn.config.loading import is_override

    return is_override(text)
