"""`textnn predict` and `textnn score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from textnn.cli.options import Json, RunPath
from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.cli.bulk import Pipe
    from textnn.runtime.run import Run

Texts = Annotated[
    list[str] | None, Argument(metavar="TEXT", help="Without any, standard input is read, one text a line.")
]
Input = Annotated[str | None, Option("--input", metavar="FILE|-", help="Read the texts from any source of data.")]
Output = Annotated[Path | None, Option(metavar="FILE", help="Write a .csv, .tsv, .jsonl or .parquet file.")]
Keep = Annotated[str | None, Option(metavar="COLUMNS|all", help="Input columns to carry through, with commas between.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A data key for the input, or train.device.")
]


def predict(
    path: RunPath,
    texts: Texts = None,
    source: Input = None,
    output: Output = None,
    keep: Keep = None,
    settings: Set = None,
    top_k: Annotated[str | None, Option(metavar="N|all", help="Also give the N likeliest labels.")] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Give no label under this probability.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show the words for and against the label.")] = False,
    json: Json = False,
) -> None:
    """Label texts with a classifier: one result for each, in order.

    \b
      textnn predict runs/reviews "a great film" --explain
      textnn predict runs/reviews --input new.csv --keep id --output labelled.csv
    """
    if top_k not in (None, "all") and not (top_k and top_k.isdecimal() and int(top_k)):
        raise TextnnError(f"--top-k is {top_k}. Give a number from 1, or all.")
    run, pipe = _open(path, texts, source, output, keep, settings, json)

    from textnn.cli.predictions import answers

    count = int(top_k) if top_k and top_k != "all" else top_k
    pipe.run(run.columns, answers(run.as_classifier("predict"), count, threshold, explain))


def score(
    path: RunPath,
    texts: Texts = None,
    source: Input = None,
    output: Output = None,
    keep: Keep = None,
    settings: Set = None,
    json: Json = False,
) -> None:
    """Score texts with a language model: one result for each, in order.

    Without --json a line holds the log-probability, tokens, unknown words and perplexity. An unknown word also
    pays for its spelling.

    \b
      textnn score runs/lm "the cat sat" "sat cat the"
      textnn score runs/lm --input corpus.txt --keep text --output scored.jsonl
    """
    run, pipe = _open(path, texts, source, output, keep, settings, json)

    from textnn.cli.bulk import Answers
    from textnn.runtime.language_model import LanguageModel

    model = LanguageModel(run.as_language_model("score"))
    answers = Answers(
        of=lambda rows: [vars(found) for found in model.score(rows.text)],
        example=vars(model.score("")[0]),
        flat=lambda record: record,
        shown=lambda record, _: "{log_prob:.4f}\t{tokens}\t{oov}\t{perplexity:.2f}".format(**record),
    )
    pipe.run(run.columns, answers)


def _open(
    path: Path,
    texts: list[str] | None,
    source: str | None,
    output: Path | None,
    keep: str | None,
    settings: list[str] | None,
    json: bool,
) -> tuple["Run", "Pipe"]:
    from textnn.config.loading import parse_reading_overrides
    from textnn.runs.folder import RunFolder

    overrides, device = parse_reading_overrides(settings or [])
    RunFolder(path).require_finished()

    from textnn.cli.bulk import Pipe
    from textnn.runs.format import load_run

    return load_run(path, device), Pipe(texts or [], source, output, keep, overrides, json)
