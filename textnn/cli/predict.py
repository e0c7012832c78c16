"""`textnn predict`: a prediction as the cells of a table, and as a line for a person."""

import os
import sys
from typing import Annotated, Any

from typer import Option

from textnn.cli.bulk import Answers, Bulk
from textnn.cli.options import (
    Fallback,
    Input,
    Into,
    Json,
    Keep,
    Output,
    Reject,
    RunPath,
    Set,
    Texts,
    Threshold,
    open_run,
)
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import as_json, printable

_LISTED_WORDS = 5
_FAINT, _STRONG = 0.1, 0.5  # shares of the strongest word's weight


def predict(
    path: RunPath,
    texts: Texts = None,
    source: Input = None,
    output: Output = None,
    keep: Keep = None,
    into: Into = None,
    settings: Set = None,
    top_k: Annotated[str | None, Option(metavar="N|all", help="Also give the N likeliest labels.")] = None,
    threshold: Threshold = None,
    reject: Reject = None,
    fallback: Fallback = None,
    explain: Annotated[bool, Option("--explain", help="Show the words for and against the label.")] = False,
    json: Json = False,
) -> None:
    """Label texts with a classifier: one result for each, in order.

    \b
      textnn predict runs/reviews "a great film" --explain
      textnn predict runs/reviews --input new.csv --keep id --output labelled.csv
      textnn predict runs/reviews --input "crawl/*.jsonl.gz" --into sentiment --output labelled/
    """
    if top_k not in (None, "all") and not (top_k and top_k.isdecimal() and int(top_k)):
        raise TextnnError(f"--top-k is {top_k}. Give a number from 1, or all.")
    from textnn.api import model_of

    bulk = Bulk(path, texts, source, output, keep, into, settings, json)
    model = model_of(bulk.run.as_classifier("predict"))
    other = model_of(open_run(fallback, settings)[0].as_classifier("--fallback")) if fallback else None
    model.answers({"text": []}, None, threshold, False, reject, other)  # refuses an option before any row is read
    count: Any = int(top_k) if top_k and top_k != "all" else top_k
    coloured = explain and output is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    bulk.answer(
        Answers(
            lambda inputs: model.answers(inputs, count, threshold, explain, reject, other),
            lambda row, text: _line(row, text if coloured else None, reject),
            lambda fields: _flat(fields, top_k == "all"),
        )
    )


def _flat(fields: dict[str, Any], every_label: bool) -> dict[str, Any]:
    of_the_row = {name: fields[name] for name in ("familiarity", "deferred") if name in fields}
    if "heads" in fields:
        heads = {name: _flat(own, every_label) for name, own in fields["heads"].items()}
        return {f"{name}.{key}": column for name, own in heads.items() for key, column in own.items()} | of_the_row
    cells: dict[str, Any] = {name: fields[name] for name in ("label", "probability", "value") if name in fields}
    if (ranked := fields.get("probabilities")) and every_label:
        cells |= {f"probability.{label}": [row[label] for row in ranked] for label in sorted(ranked[0])}
    elif ranked:
        for rank, pairs in enumerate(zip(*(row.items() for row in ranked), strict=True), 1):
            cells[f"label_{rank}"], cells[f"probability_{rank}"] = map(list, zip(*pairs, strict=True))
    if "labels" in fields:
        cells["labels"] = list(map(",".join, fields["labels"]))
    if "explanation" in fields:
        cells["explanation"] = list(map(as_json, fields["explanation"]))
    return cells | of_the_row


def _line(row: dict[str, Any], text: str | None, reject: float | None) -> str:
    is_rejected = reject is not None and row["familiarity"] < reject
    return _shown(row, text, "(none of these)" if is_rejected else "(unsure)") + "\t(deferred)" * row.get(
        "deferred", False
    )


def _shown(row: dict[str, Any], text: str | None, no_answer: str) -> str:
    """With the text, an explanation is also painted on it."""
    if "heads" in row:
        return "\t".join(f"{printable(name)}: {_shown(own, text, no_answer)}" for name, own in row["heads"].items())
    if "value" in row:
        line = no_answer if row["value"] is None else f"{row['value']:.6g}"
    else:
        label = ",".join(row["labels"]) if "labels" in row else row["label"]
        line = f"{printable(label or (no_answer if row['label'] is None else '(no label)'))}\t{row['probability']:.4f}"
    if "probabilities" in row:
        line += "".join(f"\t{printable(name)}\t{p:.4f}" for name, p in list(row["probabilities"].items())[1:])
    if "explanation" not in row:
        return line
    line += f"\t{_listed(row['explanation'])}"
    has_columns = any("column" in found for found in row["explanation"])
    return line if text is None or has_columns else f"{line}\n  {_painted(text, row['explanation'])}"


def _listed(evidence: list[dict[str, Any]]) -> str:
    sides = {"for": [e for e in evidence if e["weight"] > 0], "against": [e for e in evidence[::-1] if e["weight"] < 0]}
    return "; ".join(
        f"{side}: " + ", ".join(f"{_named(e)} {e['weight']:+.2f}" for e in some[:_LISTED_WORDS])
        for side, some in sides.items()
        if some
    )


def _named(found: dict[str, Any]) -> str:
    text = found["text"][:40] or "(empty)"
    return printable(f"{found['column']}={text}" if "column" in found else text)


def _painted(text: str, evidence: list[dict[str, Any]]) -> str:
    """Green speaks for the label and red against it, in bold where it is strong."""
    from rich.style import Style

    strongest = max((abs(e["weight"]) for e in evidence), default=0)
    pieces = []
    done = 0
    for found in sorted(evidence, key=lambda found: found["start"]):
        if (weight := abs(found["weight"])) > _FAINT * strongest:
            style = Style(color="green" if found["weight"] > 0 else "red", bold=weight > _STRONG * strongest)
            pieces += [printable(text[done : found["start"]]), style.render(printable(found["text"]))]
            done = found["end"]
    return "".join(pieces) + printable(text[done:])
