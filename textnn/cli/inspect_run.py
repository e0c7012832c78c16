"""`textnn inspect RUN [DATA]`."""

import math
from pathlib import Path
from typing import Any

from textnn.cli.options import data_config, open_run, refuse_other_rows
from textnn.cli.output import emit, emit_json, paragraph, percent, table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing
from textnn.tools.report.verdict import verdict

_MOST_LABELS = 15
_LEAST_SHIFT = 0.1


def inspect_run(path: Path, arguments: list[str], json: bool) -> None:
    from textnn.config.loading import is_override
    from textnn.tools.description import described, drift_in

    data = arguments[0] if arguments and not is_override(arguments[0]) else None
    run, overrides = open_run(path, arguments[data is not None :])
    refuse_other_rows(overrides)
    if data is None and overrides:
        raise TextnnError(f"{next(iter(overrides))} says how to read DATA, and there is none. Give it after the run.")
    found = described(run) if data is None else drift_in(run, data, data_config(overrides))
    if json:
        emit_json(found)
    else:
        emit(_description(found) if data is None else _drift(found))


def _description(found: dict[str, Any]) -> str:
    rows = f"{counted(found['rows'], 'row')} of " if found["rows"] else ""
    parts = found["parts"]
    facts = {
        "run": f"{found['path']}, {found['mb']:,.1f} MB, id {found['id']}",
        "trained": found["trained"],
        "data": rows + (listing(found["data"]) or "a table in memory") if rows or found["data"] else None,
    }
    facts |= {role: listing(names) for role, names in found["columns"].items() if role != "label"}
    for name, head in found["heads"].items():
        kept = "" if head["threshold"] is None else f"; from a probability of {head['threshold']:g}"
        labels = f"{listing(head['labels'], most=20)}{kept}"
        facts[f"predicts {name}"] = labels if found["task"] == "classify" else "a number"
    used = [part for part in parts if part["weight"]]
    weights = [f"{part['type']} (weight {part['weight']:.2g})" if used[1:] else part["type"] for part in used]
    facts["model"] = f"{' + '.join(weights)}, with {counted(sum(part['parameters'] for part in used), 'parameter')}"
    if found["score"]:
        score = verdict(found["score"], "test row" if found["scored_on"] == "test" else "validation row")
    else:
        score = ["It has no score of its own. For one, give `textnn eval` labelled rows that it has not seen."]
    lines = [paragraph(f"{name[0].upper()}{name[1:]}: {fact}") for name, fact in facts.items() if fact]
    return "\n".join([*lines, paragraph(*score)])


def _has_shifted(shares: dict[str, Any], rows: int) -> bool:
    """By more than a label's predicted share usually strays from its true one, and three standard errors."""
    before = shares["training"]
    if before is None:
        return False
    return abs(shares["predicted"] - before) > _LEAST_SHIFT + 3 * math.sqrt(before * (1 - before) / rows)


def _drift(found: dict[str, Any]) -> str:
    from textnn.tools.description import UNFAMILIAR

    rows = counted(found["rows"], "row")
    labels = found["labels"]
    moved = sorted(labels, key=lambda name: -abs(labels[name]["predicted"] - (labels[name]["training"] or 0)))
    sentences = [
        f"Drift: these {rows} are unlike the model's own."
        if found["drift"]
        else f"No clear drift in the wording of these {rows}.",
        f"{found['unfamiliar']:.1%} of them are unfamiliar, where about {UNFAMILIAR:.0%} is usual.",
    ]
    has_shifted = bool(moved) and _has_shifted(labels[moved[0]], found["rows"])
    if has_shifted:
        now, before = labels[moved[0]]["predicted"], labels[moved[0]]["training"]
        sentences.append(f"The labels have shifted: {listing(moved[:1])} gets {now:.1%}, and had {before:.1%}.")
    if found["drift"] or has_shifted:
        sentences.append("Label a sample of them, and check the model with `textnn eval`.")
    blocks = [paragraph(*sentences)]
    if labels:
        shares = ([name, *map(percent, labels[name].values())] for name in moved[:_MOST_LABELS])
        more = f"\nand {len(moved) - _MOST_LABELS:,} that moved less" if len(moved) > _MOST_LABELS else ""
        blocks.append(table(["label", "predicted here", "in training"], shares) + more)
    if words := found["new_words"]:
        blocks.append(
            paragraph("The commonest new words:", listing((f"{word} ({n:,})" for word, n in words.items()), 20))
        )
    return "\n\n".join(blocks)
