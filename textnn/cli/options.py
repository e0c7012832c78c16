"""Arguments and options that several commands share, and what they stand for."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.config.data import DataConfig
    from textnn.runtime.run import Run

RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder that `textnn train` wrote.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="KEY=VALUE", help="Config keys to override, such as train.epochs=3.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to save. By default, a new folder in runs/.")]
Texts = Annotated[
    list[str] | None, Argument(metavar="TEXT", help="Without any, standard input is read, one text a line.")
]
Input = Annotated[str | None, Option("--input", metavar="FILE|-", help="Read the texts from any source of data.")]
Output = Annotated[
    str | None,
    Option(
        metavar="FILE|DIR/",
        help="Write a .csv, .tsv, .jsonl or .parquet file, perhaps compressed; or, in DIR/, one for each input file.",
    ),
]
Keep = Annotated[str | None, Option(metavar="COLUMNS|all", help="Input columns to carry through, with commas between.")]
Into = Annotated[str | None, Option(metavar="KEY", help="Write each input row whole, with the results under KEY.")]
Threshold = Annotated[float | None, Option(min=0, max=1, metavar="P", help="Give no label under this probability.")]
Reject = Annotated[
    float | None,
    Option(min=0, max=1, metavar="SHARE", help="Give no label to foreign texts, and so to this share of its own."),
]
Fallback = Annotated[Path | None, Option(metavar="RUN", help="A run that answers the texts under the threshold.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A data key for the input, or train.device.")
]


def open_run(path: Path, settings: list[str] | None) -> tuple["Run", dict[str, Any]]:
    """With the `data` keys among the settings. The readers limit a text's length, by those keys."""
    from textnn.runs.format import load_run

    overrides: dict[str, Any] = {}
    device = "auto"
    if settings:
        from textnn.config.loading import parse_reading_overrides

        overrides, device = parse_reading_overrides(settings)
    return replace(load_run(path, device), max_text_chars=sys.maxsize), overrides


def data_config(overrides: dict[str, Any]) -> "DataConfig":
    from textnn.config.checking import check
    from textnn.config.loading import overridden
    from textnn.config.schema import Reading

    return check(Reading, overridden({}, overrides), "--set").data


def refuse_other_rows(overrides: dict[str, Any]) -> None:
    """For a command that was given DATA."""
    for key in overrides:
        if key.split(".")[1] in ("train", "valid", "test", "unlabelled", "split"):
            raise TextnnError(f"{key} has no effect beside DATA, all of whose rows are used. Remove it.")
