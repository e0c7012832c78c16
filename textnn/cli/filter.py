"""`textnn filter`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textnn.cli.options import Json, RunPath, Set, data_config, open_run
from textnn.cli.output import emit, emit_json
from textnn.cli.score import checked
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing, printable

if TYPE_CHECKING:
    from textnn.runtime.run import Run
    from textnn.tools.filtering import Measure


def filter_rows(
    path: RunPath,
    source: Annotated[str, Option("--input", metavar="SOURCE", help="A file, a folder or a glob of shards, or -.")],
    output: Annotated[str, Option(metavar="FILE|DIR/", help="One file, or in DIR/ one for each input file.")],
    label: Annotated[str | None, Option(metavar="NAME", help="The label whose probability is the score.")] = None,
    least: Annotated[float | None, Option("--min", metavar="X", help="Keep rows that score at least X.")] = None,
    most: Annotated[float | None, Option("--max", metavar="X", help="Keep rows that score at most X.")] = None,
    best_share: Annotated[float | None, Option(metavar="S", help="Keep the best share S of all the rows.")] = None,
    settings: Set = None,
    json: Json = False,
) -> None:
    """Keep rows, untouched, by a label's probability, a number head's value or a language model's fluency.

    In a folder, a second call skips the shards that are done.

    \b
      textnn filter runs/quality --input "crawl/*.jsonl.gz" --label good --min 0.9 --output kept/
      textnn filter runs/lm --input corpus.txt --best-share 0.3 --output fluent.txt.zst
    """
    if least is None and most is None and best_share is None:
        raise TextnnError("nothing says which rows to keep. Pass --min, --max or --best-share.")
    if not (-math.inf if least is None else least) <= (math.inf if most is None else most):
        raise TextnnError(f"no score lies between --min {least} and --max {most}. Give numbers, the lower to --min.")
    if best_share is not None and not 0 < best_share <= 1:
        raise TextnnError(f"--best-share is {best_share:g}. Give a share above 0 and up to 1, such as 0.1 for a tenth.")
    from textnn.data import write
    from textnn.tools import shards
    from textnn.tools.batches import Batches
    from textnn.tools.filtering import Filter, Limits

    run, overrides = open_run(path, settings)
    limits, config = Limits(least, most, best_share), data_config(overrides)
    job = Filter(_measure(run, label, [least, most]), limits, Batches(config, run.columns))
    if shards.is_folder(output):
        outcome = job.run(shards.shards_in(output, source, config), f"{_digest(path)} {label}")
    else:
        file, form = shards.checked_file(output, [source], write.FORMATS | {".json": "jsonl", ".txt": "text"})
        outcome = job.run([shards.Shard(shards.inputs_of(source, config), file, form)])
    if json:
        emit_json({name: value for name, value in vars(outcome).items() if value != []})
        return
    share = f" ({outcome.kept / outcome.rows:.1%})" if outcome.rows else ""
    line = f"Kept {outcome.kept:,} of {counted(outcome.rows, 'row')}{share} in {printable(output)}"
    line += "" if outcome.threshold is None else f", down to a score of {outcome.threshold:.6g}"
    line += f". Skipped {outcome.skipped:,} of {counted(outcome.shards, 'shard')} as done" if outcome.skipped else ""
    line += f". Could not read {printable(listing(outcome.unreadable))}" if outcome.unreadable else ""
    emit(line)


def _measure(run: "Run", label: str | None, limits: list[float | None]) -> "Measure":
    import numpy as np

    from textnn.api import model_of

    model = model_of(run)
    if not run.heads:
        if label is not None:
            raise TextnnError("a language model has no labels, and filters by fluency. Leave out --label.")
        return lambda inputs: np.array([own.fluency for own in checked(model.score(inputs["text"], fluency=True))])
    head, column = _column(run, label)
    if run.heads[head].kind != "number" and any(limit is not None and not 0 <= limit <= 1 for limit in limits):
        raise TextnnError(f"the score is the probability of {label}. Give --min and --max from 0 to 1.")
    return lambda inputs: model.head_probabilities(inputs)[head][:, column]


def _column(run: "Run", label: str | None) -> tuple[int, int]:
    """The head and the place in it of a label. A number's one label is its column's name."""
    places = [(h, i, head, name) for h, head in enumerate(run.heads) for i, name in enumerate(head.labels)]
    if label is None and len(places) == 1:
        return 0, 0
    found = [(h, i) for h, i, head, name in places if label in (name, f"{head.name}.{name}")]
    if len(found) == 1:
        return found[0]
    several = len(run.heads) > 1
    names = [f"{head.name}.{name}" if several and head.kind != "number" else name for _, _, head, name in places]
    if label is None:
        problem = "a classifier filters by a label"
    else:
        problem = f"the run has {'several heads with the' if found else 'no'} label {label}"
    raise TextnnError(f"{problem}. Set --label to one of: {listing(names, 20)}.")


def _digest(run: Path) -> str:
    """Of the files that make the model, so that a copy of it is the same and a retrained one is not."""
    import hashlib

    import xxhash

    digests = []
    for path in sorted(run.iterdir()):
        if path.suffix == ".safetensors" or path.name in ("model.json", "vocabulary.json"):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
    return " ".join(digests)
