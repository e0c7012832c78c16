"""`textnn train` and `textnn init`."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from textnn.cli.options import Json, Out, Overrides
from textnn.cli.output import emit, emit_json, table
from textnn.cli.results import headline
from textnn.runtime.errors import Interrupted
from textnn.runtime.progress import printable

if TYPE_CHECKING:
    from textnn.pipeline.request import Request
    from textnn.pipeline.train import Result
    from textnn.runs.folder import Mode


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
        str | None, Option(metavar="RUN", help="A run that labels data.unlabelled, for this one to learn from.")
    ] = None,
    max_mb: Annotated[
        float | None, Option(metavar="N", help="Make the best model whose run takes at most N megabytes.")
    ] = None,
    json: Json = False,
) -> None:
    """Train a classifier or a language model.

    \b
      textnn train reviews.csv
      textnn train cnn.yaml data.train=reviews.csv train.epochs=3 --out runs/cnn
      torchrun --nproc-per-node 4 -m textnn train cnn.yaml data.train=reviews.csv
    """
    from textnn.pipeline.request import Request
    from textnn.runs.folder import RunFolder, choose_mode

    mode = choose_mode(resume, overwrite)
    request = Request.of(source, overrides, task, pretrained, encoder, teacher, max_mb)
    out = out or request.default_out(mode)
    if not _is_one_of_several():
        RunFolder(out).check_free(mode)  # before torch, which takes seconds to import
    try:
        result = _run(request, out, mode)
    except Interrupted as stop:
        raise Exit(stop.status) from None
    if result is not None:
        _show(result, json)


def _is_one_of_several() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()


def _run(request: "Request", out: Path, mode: "Mode") -> "Result | None":
    from textnn.pipeline import train as training
    from textnn.runs.folder import RunFolder
    from textnn.runtime import progress
    from textnn.trainer.distributed import ALONE, joined

    with joined() if _is_one_of_several() else nullcontext(ALONE) as ranks, progress.quiet(not ranks.leads):
        if not ranks.leads:
            training.assist(request, ranks)
            return None
        try:
            return training.train(request, out, mode, ranks)
        except (KeyboardInterrupt, SystemExit) as stop:
            saved = RunFolder(out).resumable
            if saved and saved.has_checkpoint and (mode == "resume" or not saved.is_finished):
                where = str(stop) if isinstance(stop, Interrupted) else "Stopped."
                instead = ", and without --overwrite" if mode == "overwrite" else ""
                progress.note(
                    f"{where} To go on from its checkpoint, repeat the command with --resume --out {out}{instead}"
                )
            raise


def _show(result: "Result", json: bool) -> None:
    from textnn.pipeline.compare import compare
    from textnn.runs.folder import RunFolder

    out = result.path
    comparison = result.lesson and compare(result.lesson, result.run, out, result.context)
    parts, config = result.run.parts, result.context.config
    valid, test = result.figures("valid"), result.figures("test")
    samples = RunFolder(out).read_evaluation().get("samples")
    best_epoch = parts[0].best_epoch
    parameters = sum(part.parameters for part in parts)
    if json:
        facts = {"run": str(out), "best_epoch": best_epoch, "parameters": parameters, "steps": result.context.log.steps}
        scores = {"valid": valid, "test": test} | ({"comparison": comparison} if comparison else {})
        emit_json({**facts, "ranks": result.context.ranks.size, "seconds": result.seconds, **scores})
        return
    kept = f", the weights of epoch {best_epoch}" if best_epoch and len(parts) == 1 else ""
    emit(f"Saved in {printable(str(out))}: {parameters:,} parameters{kept}, {result.seconds:.1f} s")
    validation = "Validation, before the refit" if config.train.refit else "Validation"
    if (split := config.data.split).folds:
        validation += (
            f", on fold {split.fold} alone of {split.folds} (`textnn sweep` with sweep.folds averages them all)"
        )
    for name, figures in ((validation, valid), ("Test", test)):
        if figures:
            emit(f"{name}: {headline(figures)}")
    if comparison:
        emit(_side_by_side(comparison))
    if samples:
        emit("\n  ".join(["Samples:", *map(printable, samples)]))


def _side_by_side(comparison: dict[str, Any]) -> str:
    metric, split = comparison["metric"], "test" if comparison["split"] == "test" else "validation"
    rows = []
    for name, agreement in (("teacher", ""), ("student", comparison["agreement"])):
        own = comparison[name]
        score = "-" if own[metric] is None else own[metric]
        rows.append([name, score, agreement, own["mb"], round(own["texts_per_second"])])
    header = ["", f"{split} {metric}", f"agreement on {comparison['agreement_texts']:,} texts", "MB", "texts a second"]
    return "\n" + table(header, rows)


def init(
    model: Annotated[
        str,
        Option(
            metavar="TYPE",
            help="linear, dan, cnn, rnn, attention, naive_bayes, transformer; ngram_lm, rnn_lm, class_lm, kneser_ney.",
        ),
    ] = "dan",
) -> None:
    """Print a commented config to start from.

    \b
      textnn init --model cnn > cnn.yaml
    """
    from textnn.config.starters import commented_config

    emit(commented_config(model).rstrip())
