"""`textnn export` and `textnn import`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from textnn.cli.options import RunPath
from textnn.cli.output import emit


def export(
    path: RunPath,
    kind: Annotated[
        Literal["onnx", "vectors", "arpa", "fasttext", "wheel"],
        Option("--format", help="For onnxruntime, word2vec's readers, KenLM, fastText or pip."),
    ],
    out: Annotated[Path, Option(metavar="PATH", help="The folder or file to write.")],
) -> None:
    """Write a trained model in another tool's format.

    \b
      textnn export runs/reviews --format onnx --out reviews-onnx
      textnn export runs/reviews --format wheel --out reviews
    """
    from textnn.convert import export as exporting
    from textnn.runtime.progress import printable

    emit(printable(f"{out}: {exporting.export(path, kind, out)}"))


def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="A supervised fastText .bin or .ftz, or an ARPA file.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
) -> None:
    """Make a run of a model that another tool trained.

    \b
      textnn import lid.176.ftz --out runs/languages
    """
    from textnn.convert.export import import_model
    from textnn.runtime.progress import printable

    emit(printable(f"{out}: {import_model(file, out)}"))
