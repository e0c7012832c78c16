"""What a report says, gathered from the folders of runs and sweeps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from textnn.config.loading import differences
from textnn.runs.folder import BEST_RUN, SWEEP, RunFolder
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import inside
from textnn.tools.report.emphasis import leading
from textnn.tools.report.quotes import quote_texts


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


def gather(paths: Sequence[Path]) -> Contents:
    contents = Contents()
    for path in paths:
        try:
            if inside(path, SWEEP).is_file():
                contents.sweeps.append(_sweep(path))
                best = RunFolder(inside(path, BEST_RUN))
                origin = best.read_origin()  # a run that was trained over the sweep's is not its best
                if best.is_finished and (origin is None or "".join(origin.source).startswith("trial ")):
                    contents.runs.append(_run(path / BEST_RUN, contents.warnings))
            else:
                contents.runs.append(_run(path, contents.warnings))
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


def _run(path: Path, warnings: list[str]) -> RunContents:
    folder = RunFolder(path)
    if not folder.is_started:
        folder.require_finished()
    config = folder.read_config()
    evaluation = folder.read_evaluation()
    valid, test = (_of_unseen_rows(path, evaluation.get(side), warnings) for side in ("valid", "test"))
    if (shown := test or valid) and not quote_texts(shown["details"], folder):
        warnings.append(f"some rows that {path} lists are no longer in its data, so their texts are not shown")
    return RunContents(
        str(path),
        [part.model.type for part in config.parts],
        config.model_dump(mode="json", exclude={"sweep"}),
        folder.read_history(len(config.parts)),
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
            f"{path} was trained on {figures['trained_on']:,} of its held-out rows, which are left out here"
        )
    elif figures.get("trained_on") and figures["unseen"] is None:
        warnings.append(f"{path} was trained on all its held-out rows, so their figures say nothing of new ones")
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
