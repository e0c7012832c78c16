"""`textnn export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from textnn.cli.options import RunPath
from textnn.cli.output import emit


def export(
    path: RunPath,
    kind: Annotated[
        Literal["onnx", "vectors", "arpa"],
        Option("--format", help="A folder for onnxruntime; word vectors as word2vec text; or a file for KenLM."),
    ],
    out: Annotated[Path, Option(metavar="PATH", help="The folder or file to write.")],
) -> None:
    """Write a trained model in another tool's format.

    \b
      textnn export runs/reviews --format onnx --out reviews-onnx
    """
    from textnn.convert import export as exporting
    from textnn.runtime.progress import printable

    emit(printable(f"{out}: {exporting.export(path, kind, out)}"))
