"""`textnn train`."""

import os
import shlex
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from textnn.cli.options import Json, Out, Overrides
from textnn.cli.output import Figure, emit, emit_json, paragraph, percent, table
from textnn.runtime import progress
from textnn.runtime.errors import Interrupted, TextnnError
from textnn.runtime.progress import printable
from textnn.tools.report.emphasis import rounded
from textnn.tools.report.verdict import verdict

if TYPE_CHECKING:
    from textnn.pipeline.request import Request
    from textnn.pipeline.train import Result
    from textnn.runs.folder import Mode

_FEWEST_COMPARED = 20
_SAMPLES, _SAMPLE_WIDTH = 3, 78


def train(
    source: Annotated[
        str,
        Argument(
            metavar="CONFIG.yaml|DATA",
            help="A config; or data for a recipe: a file, folder, glob, hf:NAME, demo:docstrings or demo:pydoc.",
        ),
    ],
    overrides: Overrides = None,
    out: Out = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the run's checkpoint, if it has one.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    task: Annotated[
        Literal["classify", "lm"] | None, Option(help="What to make of DATA. By default, labels mean a classifier.")
    ] = None,
    pretrained: Annotated[
        str | None, Option(metavar="SOURCE", help="Word vectors for the recipe: hf:NAME, a folder or a file.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="SOURCE", help="A pretrained transformer to add, frozen: hf:NAME or a folder.")
    ] = None,
    teacher: Annotated[
        str | None,
        Option(metavar="RUN|ENCODER", help="A run to learn from; or a pretrained transformer, to train such a run on."),
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="FILE|NAME,NAME", help="The labels' names, or a file of them, for --teacher to learn from."),
    ] = None,
    max_mb: Annotated[
        float | None, Option(metavar="N", help="Make the best model whose run takes at most N megabytes.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", help="Also show the recipe, its parts and each epoch.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Show only the result.")] = False,
    json: Json = False,
) -> None:
    """Train a classifier or a language model.

    The columns are found by their names and contents. To name them, add data.text=COLUMN and data.label=COLUMN.

    \b
      textnn train reviews.csv
      textnn train tickets.csv data.text=body data.label=team
      textnn train cnn.yaml data.train=reviews.csv train.epochs=3 --out runs/cnn
      torchrun --nproc-per-node 4 -m textnn train cnn.yaml data.train=reviews.csv
    """
    from textnn.pipeline.request import Request
    from textnn.runs.folder import RunFolder, choose_mode

    if verbose and quiet:
        raise TextnnError("--verbose shows more, and --quiet less. Choose one.")
    mode = choose_mode(resume, overwrite)
    with progress.quiet(quiet), progress.one_job(verbose):
        request = Request.of(source, overrides, task, pretrained, encoder, teacher, max_mb, labels)
        out = out or request.default_out(mode)
        if not _is_one_of_several():
            RunFolder(out).check_free(mode)  # before torch, which takes seconds to import
        try:
            result = _run(request, out, mode)
        except Interrupted as stop:
            raise Exit(stop.status) from None
        if result is None:
            return
        from textnn.pipeline.compare import compare

        comparison = compare(result, result.lesson) if result.lesson else None
    if json:
        emit_json(_as_json(result, comparison))
    else:
        emit("\n".join(_summary(result, comparison)))


def _is_one_of_several() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()


def _run(request: "Request", out: Path, mode: "Mode") -> "Result | None":
    from textnn.pipeline.head_start import head_start

    start = None if _is_one_of_several() else head_start(request, mode)

    from textnn.pipeline import train as training
    from textnn.runs.folder import RunFolder
    from textnn.trainer.distributed import ALONE, joined

    group = joined(request.common.train.device) if _is_one_of_several() else nullcontext(ALONE)
    with group as ranks, progress.quiet(not ranks.leads):
        if not ranks.leads:
            training.assist(request, ranks)
            return None
        try:
            return training.train(request, out, mode, ranks, start)
        except (KeyboardInterrupt, SystemExit) as stop:
            saved = RunFolder(out).resumable
            if saved and saved.has_checkpoint and (mode == "resume" or not saved.is_finished):
                where = str(stop) if isinstance(stop, Interrupted) else "Stopped."
                instead = ", and without --overwrite" if mode == "overwrite" else ""
                progress.note(
                    f"{where} To go on from its checkpoint, repeat the command with --resume --out {out}{instead}"
                )
            raise


def _as_json(result: "Result", comparison: dict[str, Any] | None) -> dict[str, Any]:
    parts, context = result.run.parts, result.context
    return {
        "run": str(result.path),
        "best_epoch": parts[0].best_epoch,
        "parameters": sum(part.parameters for part in parts),
        "steps": context.log.steps,
        "ranks": context.ranks.size,
        "seconds": result.seconds,
        "valid": result.figures("valid"),
        "test": result.figures("test"),
        **({"comparison": comparison} if comparison else {}),
    }


def _summary(result: "Result", comparison: dict[str, Any] | None) -> Iterator[str]:
    """How good the model is, where it is, and what to do next."""
    from textnn.runs.folder import RunFolder

    run, folder, valid, test = result.run, RunFolder(result.path), result.figures("valid"), result.figures("test")
    if valid:
        yield paragraph(*verdict(valid, "validation row"))
        yield paragraph(*_about_validation(result))
    if test:
        yield paragraph(*verdict(test, "test row"))
    if not (valid or test):
        yield paragraph(
            "No rows with true labels were held out, so there is no score."
            if run.heads
            else "No text was held out, so there is no score."
        )
    for head in (head for head in run.heads if head.kept_threshold):
        yield paragraph(
            f"It gives no {head.name} under a probability of {head.kept_threshold:g}, for predict.target_precision."
        )
    if comparison:
        yield _side_by_side(comparison)
    if samples := folder.read_evaluation().get("samples"):
        yield "\n  ".join(["Samples:", *(printable(own)[:_SAMPLE_WIDTH] for own in samples[:_SAMPLES])])
    yield paragraph(f"Saved in {result.path} ({folder.megabytes:,.1f} MB), after {result.seconds:,.1f} s.")
    yield f"Next: {printable(_next_command(result, has_score=bool(valid or test)))}"


def _about_validation(result: "Result") -> Iterator[str]:
    config, parts = result.context.config, result.run.parts
    split = config.data.split
    if config.data.valid:
        yield "The validation rows are those of data.valid."
    else:
        how = "the latest of the data" if split.time is not None else "held out of the data"
        yield (
            f"The validation rows were {how}, and not learned from until they were scored."
            if config.train.refit
            else f"The validation rows were {how}."
        )
    if config.data.valid and config.train.refit:
        yield "They were not learned from until they were scored."
    if split.folds:
        yield f"They are fold {split.fold} alone of {split.folds}: `textnn sweep` with sweep.folds averages them all."
    if parts[0].best_epoch and len(parts) == 1:
        yield f"The weights are those of epoch {parts[0].best_epoch}."


def _next_command(result: "Result", has_score: bool) -> str:
    from textnn.runs.folder import portable

    run, data = shlex.quote(str(result.path)), result.context.config.data
    if not result.run.heads:
        return f"textnn sample {run}"
    if has_score:
        return f"textnn eval {run}"
    texts = shlex.quote(portable(next(iter(data.unlabelled or data.train), "DATA")))
    return (
        f"textnn review {run} {texts} -n 200 --output to_label.csv"
        if result.lesson or data.label_names
        else f"textnn eval {run} DATA"
    )


def _side_by_side(comparison: dict[str, Any]) -> str:
    metric, rows = comparison["metric"], []
    has_scores = any(comparison[name][metric] is not None for name in ("teacher", "student"))
    for name in ("teacher", "student"):
        own = comparison[name]
        score = percent(own[metric]) if metric != "rmse" or own[metric] is None else Figure(rounded(own[metric]))
        speed = round(own["texts_per_second"])
        rows.append([name, own["run"], *[score] * has_scores, Figure(f"{own['mb']:,.1f}"), speed])
    title = {"rmse": "RMSE", "macro_f1": "macro-F1"}.get(metric, metric)
    shown = table(["", "run", *[title] * has_scores, "MB", "texts a second"], rows)
    agreement, texts = comparison["agreement"], progress.counted(comparison["agreement_texts"], "text")
    if agreement is None or comparison["agreement_texts"] < _FEWEST_COMPARED:
        return shown
    alike = f"their answers correlate at {agreement:.3f}" if metric == "rmse" else f"they agree on {agreement:.1%}"
    return f"{shown}\nOf {texts} that neither learned from, {alike}."
