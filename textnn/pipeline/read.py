"""Reading what a request names: the runs that it builds on, and its rows. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from textnn.corpus.inputs import Data, read_data
from textnn.data.rows import Purpose
from textnn.pipeline.request import Request
from textnn.runs.format import load_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run

_PURPOSES: dict[str | None, Purpose] = {"classify": "classify", "lm": "language", None: "detect"}


@dataclass(frozen=True)
class Ancestors:
    """The runs that a run builds on."""

    parent: Run | None = None
    teacher: Run | None = None

    @staticmethod
    def of(request: Request) -> "Ancestors":
        train = request.common.train
        parent = load_run(Path(train.init_from), "cpu") if train.init_from else None
        if request.teachers_encoder and not request.teacher_run:
            raise TextnnError(
                f"{train.teacher} is an encoder, and here the teacher must be a run. Train one first, with --encoder."
            )
        teacher = request.teacher_run or (train.teacher and Path(train.teacher))
        return Ancestors(parent, load_run(teacher, train.device) if teacher else None)

    def to_read_as(self, request: Request) -> Run | None:
        """The one whose columns and labels are looked for."""
        teacher = self.teacher if request.conventions.minds_ancestors and self.teacher and self.teacher.heads else None
        return self.parent or teacher


def read(request: Request, ancestors: Ancestors) -> Data:
    earlier = ancestors.to_read_as(request)
    purpose = _PURPOSES["classify" if request.data.pair or request.data.fields else request.task]
    data = read_data(request.data, purpose, request.objects, earlier, request.conventions, bool(ancestors.teacher))
    for run in filter(None, (ancestors.parent, ancestors.teacher)):
        if not run.columns.reads_as(data.columns):
            raise TextnnError(
                f"{run.folder} reads {progress.listing(run.columns.by_role.values())}, and this run would read "
                "another pair or other fields. Leave out data.pair and data.fields, to read the same."
            )
        label_map = data.columns.label_map
        gone = label_map.keys() - label_map.values()
        if kept := sorted({label for head in run.heads for label in head.labels} & gone):
            raise TextnnError(
                f"{run.folder} gives {progress.listing(kept)}, which data.label_map takes away, and this run would "
                "learn that from it. Train that run again with the same map."
            )
    return data
