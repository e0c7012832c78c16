"""`textnn sweep`."""

from contextlib import suppress
from json import loads
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from textnn.cli.options import Json, Out, Overrides
from textnn.cli.output import Figure, emit, emit_json, paragraph, table
from textnn.runtime.errors import Interrupted, TextnnError
from textnn.tools.report.emphasis import as_figure
from textnn.tools.report.verdict import verdict


def sweep(
    path: Annotated[Path, Argument(metavar="CONFIG.yaml", help="A config with a sweep section.")],
    overrides: Overrides = None,
    out: Out = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the trials that have finished.")] = False,
    json: Json = False,
) -> None:
    """Search over config keys, choosing on validation rows, and train the best config.

    \b
      textnn sweep cnn.yaml 'sweep.space.model.dropout=[0.2, 0.5]' sweep.seeds=3
    """
    from textnn.config.loading import overridden, parse_overrides, read_settings
    from textnn.config.yaml_text import dump_yaml
    from textnn.runs.folder import BEST_CONFIG, SWEEP, default_path, is_unused
    from textnn.runtime import progress
    from textnn.tools import search

    settings = overridden(read_settings(path), parse_overrides(overrides or []))
    search.check_space(search.config_at(settings, {}, str(path)), settings, str(path))
    out = out or default_path(f"{path.stem}-sweep", "resume" if resume else "new", lambda run: _is_sweep_of(path, run))
    if not is_unused(out) and not (resume and (out / SWEEP).exists()):
        raise TextnnError(f"{out} exists and is not empty. Pass --resume if it holds this sweep, or another --out.")

    from textnn.tools.sweep import Sweep

    try:
        outcome = Sweep(settings, str(path), out).run()
    except KeyboardInterrupt as stop:
        progress.note(f"The finished trials are saved: to go on, repeat the command with --resume --out {out}")
        raise Exit(stop.status if isinstance(stop, Interrupted) else 130) from None
    ranked, best = outcome.ranked, outcome.best
    test = best.figures("test")
    if json:
        trials = [trial.as_json() for trial in ranked]
        places = {"config": str(out / BEST_CONFIG), "run": str(best.path)}
        emit_json({"metric": outcome.metric, "trials": trials, **places, "valid": best.figures("valid"), "test": test})
        return
    rows = []
    for trial in ranked:
        score, spread = (Figure(as_figure(outcome.metric, own)) for own in (trial.mean, trial.spread))
        values = [
            f"{own:.3g}" if isinstance(own, float) else dump_yaml(own, inline=True) for own in trial.values.values()
        ]
        rows.append([trial.number, "failed" if trial.error else score, spread, round(trial.seconds), *values])
    emit(table(["trial", f"valid {outcome.metric}", "spread", "seconds", *ranked[0].values], rows))
    emit(progress.printable(f"The best config is {out / BEST_CONFIG}, and its run {best.path}"))
    if test:
        emit(paragraph(*verdict(test, "test row")))


def _is_sweep_of(config: Path, folder: Path) -> bool:
    from textnn.runs.folder import SWEEP, portable

    with suppress(OSError, ValueError, AttributeError):
        return loads((folder / SWEEP).read_bytes()).get("source") in (None, portable(config.absolute()))
    return (folder / SWEEP).exists()  # so that resuming says that it is damaged
