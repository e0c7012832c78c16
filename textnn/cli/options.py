"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder that `textnn train` wrote.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="KEY=VALUE", help="Config keys to override, such as train.epochs=3.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to save. By default, a new folder in runs/.")]
