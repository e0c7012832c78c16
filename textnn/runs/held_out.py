"""What a run keeps of its held-out rows: their figures, and each row's likeliest labels. It keeps no text."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.numpy

from textnn.data.atomic import replacing, write_text
from textnn.evaluate.evaluation import Evaluation
from textnn.metrics.thresholds import Answers
from textnn.runs.folder import EVALUATION, HELD_OUT, RunFolder
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array, Ragged, offsets_of
from textnn.runtime.run import Run
from textnn.runtime.tensors import read_tensors

MOST_BYTES = 4_000_000
"""Of the answers. More rows than fit are sampled."""
_HEADER_BYTES = 600  # for each head
_LISTS = ("mistakes", "confusions", "surprising")


def evaluation_text(
    valid: Evaluation | None, test: Evaluation | None, facts: dict[str, Any], lists: bool = True
) -> str:
    """With some further facts. Without `lists`, it lacks the mistakes and the confusions."""
    sides = {"valid": valid, "test": test}
    record = {name: own and {"figures": own.figures, "details": own.details} for name, own in sides.items()}
    text = json.dumps(record | facts, ensure_ascii=False)
    if lists:
        return text
    emptied = json.loads(
        text, object_hook=lambda own: own | {key: [] for key in _LISTS if isinstance(own.get(key), list)}
    )
    return json.dumps(emptied, ensure_ascii=False)


def save_held_out(folder: RunFolder, text: str, run: Run, answers: Mapping[str, Answers], most_bytes: float) -> None:
    write_text(folder / EVALUATION, text)
    arrays: dict[str, Array] = {}
    for place, head in enumerate(run.heads):
        if head.name in answers:
            room = most_bytes / len(answers) - _HEADER_BYTES
            arrays |= {f"{place}.{name}": array for name, array in _packed(answers[head.name], room).items()}
    if arrays:
        with replacing(folder / HELD_OUT) as partial:
            partial.write_bytes(safetensors.numpy.save(arrays))
    else:
        (folder / HELD_OUT).unlink(missing_ok=True)


def with_saved_answers(evaluation: Evaluation, folder: RunFolder, run: Run) -> Evaluation | None:
    """None if the run has none, or they were deleted."""
    if not (folder / HELD_OUT).is_file():
        return None
    try:
        arrays = read_tensors(folder / HELD_OUT)[0]
        answers = {
            head.name: _unpacked(
                {name.partition(".")[2]: arrays[name] for name in arrays if name.startswith(f"{place}.")}
            )
            for place, head in enumerate(run.heads)
            if f"{place}.labels" in arrays
        }
    except (ValueError, LookupError, TypeError):
        raise TextnnError(f"{folder / HELD_OUT} is damaged. Delete it: the model does not need it.") from None
    return replace(evaluation, answers={} if evaluation.figures["trained_on"] else answers, unseen_answers=answers)


def _packed(answers: Answers, room: float) -> dict[str, Array]:
    """Of as many rows as fit, drawn at random."""
    order = np.random.default_rng(0).permutation(len(answers))
    sizes = 9 + 8 * answers.likeliest.lengths + 4 * answers.truth.lengths
    answers = answers.take(np.sort(order[sizes[order].cumsum() <= room]))
    if not answers:
        return {}
    return {
        "labels": answers.likeliest.ids.astype(np.int32),
        "probabilities": np.asarray(answers.likeliest.weights, np.float32),
        "label_counts": answers.likeliest.lengths.astype(np.uint8),
        "true_labels": answers.truth.ids.astype(np.int32),
        "true_counts": answers.truth.lengths.astype(np.int32),
        "weights": answers.weights.astype(np.float32),
        "gives_one": np.array([answers.gives_one], np.uint8),
    }


def _unpacked(arrays: dict[str, Array]) -> Answers:
    likeliest = Ragged(arrays["labels"], offsets_of(arrays["label_counts"].astype(np.int64)), arrays["probabilities"])
    truth = Ragged(arrays["true_labels"], offsets_of(arrays["true_counts"].astype(np.int64)))
    for ragged in (likeliest, truth):
        if ragged.offsets[-1] != len(ragged.ids) or len(ragged) != len(arrays["weights"]):
            raise ValueError("its lengths disagree")
    return Answers(likeliest, truth, arrays["weights"], bool(arrays["gives_one"][0]))
