"""The `textnn` command: its subcommands, and how each kind of failure ends."""

import atexit
import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

import textnn
from textnn.cli import (
    evaluate,
    export,
    filter,
    init,
    inspect,
    predict,
    report,
    review,
    sample,
    score,
    serve,
    sweep,
    train,
)
from textnn.cli.output import emit
from textnn.runtime.errors import MachineError, TextnnError, enough_memory
from textnn.runtime.progress import one_job, printable


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """An unknown option, such as --text, is often a key of the config."""
        try:
            return super().invoke(ctx)
        except Exception as error:  # typer does not export the class
            name = getattr(error, "option_name", "") if type(error).__name__ == "NoSuchOption" else ""
            if key := name and _key_for(name):
                how = "--set " * any(option.name == "settings" for option in error.ctx.command.params)  # type: ignore[attr-defined]
                raise TextnnError(
                    f"there is no option {name}. That is a key of the config: write {how}{key}=VALUE."
                ) from None
            raise


def _key_for(option: str) -> str | None:
    from textnn.config.keys import dotted_keys
    from textnn.config.schema import Config

    name = option.lstrip("-").removesuffix("-column").removesuffix("-col").replace("-", "_")
    return min((key for key in dotted_keys([Config]) if f".{key}".endswith(f".{name}")), key=len, default=None)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(predict.predict)
app.command()(score.score)
app.command("filter")(filter.filter_rows)
app.command()(sample.sample)
app.command()(serve.serve)
app.command()(inspect.inspect)
app.command()(init.init)
app.command()(review.review)
app.command()(sweep.sweep)
app.command()(report.report)
app.command("import")(export.import_)
app.command()(export.export)


def _show_version(wanted: bool) -> None:
    if wanted:
        from textnn.runtime import native

        emit(f"textnn {textnn.__version__}" + ("" if native.kernels else f", {native.MISSING}"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    code: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A Python file that registers your own model or loss.")
    ] = None,
) -> None:
    """Train small neural text classifiers and language models, and put them to work."""
    for path in code or []:
        from textnn.extensions import run_code

        run_code(path)


def main() -> None:
    # By default an idle OpenMP thread spins for milliseconds, which beside any other busy program
    # makes small steps tens of times slower.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    # Importing torch and reading rows make millions of objects and few cycles, which it does not pay to look for.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinds, so that no half-written file is left
    try:
        with enough_memory(), one_job():
            _dispatch(sys.argv[1:])
    except MachineError as error:
        _fail(f"error: {error}", 1)
    except TextnnError as error:
        _fail(f"error: {error}", 2)
    except OSError as error:
        _fail(f"error: {error}", 1)


def _dispatch(arguments: list[str]) -> None:
    """`predict RUN TEXT...` has nothing to parse, and typer's converters would take a quarter of its time to import."""
    if len(arguments) < 3 or arguments[0] != "predict" or any(word.startswith("-") for word in arguments):
        app(prog_name="textnn", windows_expand_args=False)  # or a text's * and %NAME% would be expanded there
    try:
        predict.predict(Path(arguments[1]), arguments[2:])
    except (KeyboardInterrupt, BrokenPipeError) as ending:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # nothing is left to flush into a closed pipe
        sys.exit(130 if isinstance(ending, KeyboardInterrupt) else 1)
    sys.exit(0)


def _fail(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)
