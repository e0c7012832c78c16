"""What a report says, gathered from the folders of runs and sweeps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from textnn.config.loading import Settings, differences
from textnn.runs.folder import BEST_RUN, CONFIG, SWEEP, RunFolder
from textnn.runs.format import load_run
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import inside
from textnn.tools.report.emphasis import leading
from textnn.tools.report.quotes import quote_texts, scored_and_quoted


@dataclass(frozen=True)
class RunContents:
    name: str
    models: list[str]
    config: dict[str, Any]
    history: list[dict[str, Any]]
    valid: dict[str, Any] | None
    test: dict[str, Any] | None
    samples: list[str]


@dataclass(frozen=True)
class Contents:
    runs: list[RunContents] = field(default_factory=list)
    sweeps: list[dict[str, Any]] = field(default_factory=list)
    differing: dict[str, list[Any]] = field(default_factory=dict)
    """The config keys in which the runs differ, with each run's value."""
    warnings: list[str] = field(default_factory=list)
    data: str | None = None


def gather(paths: Sequence[Path], data: str | None = None, keys: Settings | None = None) -> Contents:
    """With `data`, the runs are scored on it, in place of their own held-out rows."""
    contents = Contents(data=data)
    for path in paths:
        try:
            if inside(path, SWEEP).is_file():
                contents.sweeps.append(_sweep(path))
                best = RunFolder(inside(path, BEST_RUN))
                origin = best.read_origin()  # a run that was trained over the sweep's is not its best
                if best.is_finished and (origin is None or "".join(origin.source).startswith("trial ")):
                    contents.runs.append(_run(path / BEST_RUN, data, keys or {}, contents.warnings))
            else:
                contents.runs.append(_run(path, data, keys or {}, contents.warnings))
        except (ValueError, LookupError, TypeError) as error:
            raise TextnnError(f"{path} is damaged ({error}). Copy it again, or train it again.") from None
    runs = contents.runs
    for key in dict.fromkeys(key for run in runs[1:] for key in differences(run.config, runs[0].config)):
        contents.differing[key] = [_value_at(run.config, key) for run in runs]
    for side, word in (("valid", "validation"), ("test", "test")):
        scored = [found for run in runs if (found := getattr(run, side))]
        if len({found["details"]["rows_digest"] for found in scored}) > 1:
            contents.warnings.append(f"these runs were scored on different {word} rows, so their figures don't compare")
        elif len({found["figures"].get("vocabulary") for found in scored}) > 1:
            contents.warnings.append(
                f"these runs have different vocabularies, so their {word} perplexities don't compare"
            )
    contents.warnings.extend(
        f"{run.name} has no saved evaluation, so only its curves and config are shown"
        for run in runs
        if not (run.valid or run.test)
    )
    return contents


def _run(path: Path, data: str | None, keys: Settings, warnings: list[str]) -> RunContents:
    folder = RunFolder(path)
    if not folder.is_started:
        folder.require_finished()
    evaluation = folder.read_evaluation()
    if data is not None:
        run = load_run(path)
        evaluation |= {"valid": None, "test": scored_and_quoted(run, data, keys)}
    config = folder.read_config() if data is None or (folder / CONFIG).exists() else None
    models: list[str] = [part.model.type for part in config.parts] if config else [part.type for part in run.parts]
    valid, test = (_of_unseen_rows(path, evaluation.get(side), warnings) for side in ("valid", "test"))
    if data is None and (shown := test or valid) and not quote_texts(shown["details"], folder):
        warnings.append(f"some rows that {path} lists are in no file that it names, so their texts are not shown")
    return RunContents(
        str(path),
        models,
        config.model_dump(mode="json", exclude={"sweep"}) if config else {},
        folder.read_history(len(models)),
        valid,
        test,
        evaluation.get("samples", []),
    )


def _of_unseen_rows(path: Path, scored: dict[str, Any] | None, warnings: list[str]) -> dict[str, Any] | None:
    if scored is None:
        return None
    figures = scored["figures"]
    if leading(figures) is not figures:
        warnings.append(
            f"{path} was trained on {figures['trained_on']:,} of the rows that were scored, which are left out here"
        )
    elif figures.get("trained_on") and figures["unseen"] is None:
        warnings.append(
            f"{path} was trained on all the rows that were scored, so their figures say nothing of new ones"
        )
    return scored | {"figures": leading(figures)}


def _sweep(path: Path) -> dict[str, Any]:
    record = json.loads((path / SWEEP).read_bytes())
    return {"name": str(path), "metric": record["metric"], "trials": record["trials"]}


def _value_at(config: Any, key: str) -> Any:
    for step in key.split("."):
        if isinstance(config, list):
            config = dict(zip(map(str, range(len(config))), config, strict=True))
        config = config.get(step) if isinstance(config, dict) else None
    return config
