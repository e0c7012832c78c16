"""A prediction as a JSON record, as the cells of a table, and as a line for a person."""

import os
import sys
from dataclasses import asdict

from textnn.cli.bulk import Answers
from textnn.data.rows import Rows
from textnn.data.write import Record
from textnn.runtime.classifier import Classifier, Prediction
from textnn.runtime.progress import as_json, printable
from textnn.runtime.run import Run

_LISTED_WORDS = 5


def answers(run: Run, top_k: int | str | None, threshold: float | None, explain: bool) -> Answers:
    model = Classifier(run)
    options: Record = {"top_k": top_k, "explain": explain}

    def predict(rows: Rows) -> list[Record]:
        return [_record(p) for p in model.predict(rows.text, threshold=threshold, tags=rows.tags, **options)]

    example = _record(model.predict("", tags=[""] if run.columns.tags else None, **options)[0])
    return Answers(predict, example, lambda record: _flat(record, top_k == "all"), _shown)


def _record(prediction: Prediction) -> Record:
    record: Record = {"label": prediction.label, "probability": prediction.probability}
    if prediction.probabilities is not None:
        record["probabilities"] = prediction.probabilities
    if prediction.labels is not None:
        record["labels"] = prediction.labels
    if prediction.explanation is not None:
        record["explanation"] = [asdict(evidence) for evidence in prediction.explanation]
    if prediction.heads is not None:
        record["heads"] = {name: _record(own) for name, own in prediction.heads.items()}
    return record


def _flat(record: Record, every_label: bool) -> Record:
    if record.get("heads"):
        heads = {name: _flat(own, every_label) for name, own in record["heads"].items()}
        return {f"{name}.{key}": value for name, own in heads.items() for key, value in own.items()}
    cells = {"label": record["label"], "probability": record["probability"]}
    if probabilities := record.get("probabilities"):
        if every_label:
            cells |= {f"probability.{label}": p for label, p in sorted(probabilities.items())}
        else:
            for rank, (label, p) in enumerate(probabilities.items(), 1):
                cells |= {f"label_{rank}": label, f"probability_{rank}": p}
    if record.get("labels") is not None:
        cells["labels"] = ",".join(record["labels"])
    if record.get("explanation") is not None:
        cells["explanation"] = as_json(record["explanation"])
    return cells


def _shown(record: Record, text: str) -> str:
    if "heads" in record:
        return "\t".join(f"{printable(name)}: {_shown(own, text)}" for name, own in record["heads"].items())
    ranked = list(record.get("probabilities", {}).items())[1:]
    label = ",".join(record["labels"]) if "labels" in record else record["label"]
    line = "\t".join(f"{printable(name or '?')}\t{p:.4f}" for name, p in [(label, record["probability"]), *ranked])
    if "explanation" not in record:
        return line
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"{line}\t{_listed(record['explanation'])}" + (
        f"\n  {_painted(text, record['explanation'])}" if coloured else ""
    )


def _listed(evidence: list[Record]) -> str:
    sides = {"for": [e for e in evidence if e["weight"] > 0], "against": [e for e in evidence[::-1] if e["weight"] < 0]}
    return "; ".join(
        f"{side}: " + ", ".join(f"{printable(e['text'][:40])} {e['weight']:+.2f}" for e in some[:_LISTED_WORDS])
        for side, some in sides.items()
        if some
    )


def _painted(text: str, evidence: list[Record]) -> str:
    """Green speaks for the label and red against it, in bold where it is strong."""
    strongest = max((abs(e["weight"]) for e in evidence), default=0)
    pieces = []
    done = 0
    for found in sorted(evidence, key=lambda found: found["start"]):
        if abs(found["weight"]) > 0.1 * strongest:
            style = f"{int(abs(found['weight']) > 0.5 * strongest)};{32 if found['weight'] > 0 else 31}"
            pieces += [printable(text[done : found["start"]]), f"\x1b[{style}m{printable(found['text'])}\x1b[0m"]
            done = found["end"]
    return "".join(pieces) + printable(text[done:])
