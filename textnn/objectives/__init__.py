"""What a head learns and how it is judged: one `Objective` for each kind. Its link function is in `runtime.heads`.

Only the methods that take tensors import torch, so evaluating needs none.
"""

from collections.abc import Sequence

from textnn.corpus.examples import Examples
from textnn.corpus.targets import Targets
from textnn.objectives.number import NumberObjective
from textnn.objectives.objective import Objective
from textnn.objectives.one_label import OneLabelObjective
from textnn.objectives.several_labels import SeveralLabelsObjective
from textnn.runtime.heads import Head

OBJECTIVES: dict[str, type[Objective]] = {
    "single": OneLabelObjective,
    "multi": SeveralLabelsObjective,
    "number": NumberObjective,
}
"""By `data.label_type`, which is also a head's `kind`."""


def objective_of(head: Head) -> Objective:
    return OBJECTIVES[head.kind](head)


def targets_of(rows: Examples, heads: Sequence[Head]) -> list[Targets]:
    weights = rows.row_weights()
    return [
        objective_of(head).targets(column, labelled if weights is None else labelled * weights)
        for head, column, labelled in zip(heads, rows.labels(), rows.is_labelled(), strict=True)
    ]
