"""`--teacher ENCODER`: the teacher is a run of its own, which is trained first and kept beside the student."""

from dataclasses import replace
from pathlib import Path

from textnn.config.loading import Settings
from textnn.pipeline.request import Request
from textnn.runs.folder import Mode, RunFolder
from textnn.runtime.errors import TextnnError

_OF_THE_MACHINE = ("device", "precision", "checkpoint_seconds", "max_memory_gb", "class_weights")
_MARK = "the teacher of"


def teachers_request(request: Request) -> Request:
    """The default recipe with the encoder, on the student's rows and split."""
    data, train = request.data, request.common.train
    keys: Settings = {f"train.{key}": getattr(train, key) for key in _OF_THE_MACHINE if key in train.model_fields_set}
    settings = data.model_dump(mode="json", exclude_unset=True, exclude={"train", "split"})
    split = data.split.model_dump(mode="json", exclude_unset=True)
    split |= {"valid": data.split.valid} if request.config else {}
    keys |= {f"data.{key}": value for key, value in settings.items()} | {"seed": request.common.seed}
    keys |= {f"data.split.{key}": value for key, value in split.items()} | {"data.train": list(data.train)}
    objects = dict(request.objects)
    if not data.label_names:  # which is all that a pool is good for, without a teacher
        keys.pop("data.unlabelled", None)
        objects.pop("unlabelled", None)
    teacher = Request.of_recipe(keys | {"train.refit": True}).with_encoder(train.teacher)
    return replace(teacher, objects=objects, source=[_MARK, *request.source], is_a_teacher=True)


def teachers_mode(place: Path, mode: Mode) -> Mode:
    """A run of the user's own is never replaced or resumed for its name alone."""
    folder = RunFolder(place)
    origin = folder.read_origin() if folder.is_started else None
    if folder.is_started and not (origin and origin.source[:1] == [_MARK]):
        raise TextnnError(f"{place}, where the teacher would be kept, holds another run. Choose another --out.")
    if mode == "new" and folder.is_started:
        raise TextnnError(
            f"{place} holds the teacher of an earlier command. Pass --resume to go on, --overwrite to replace it, "
            "or another --out."
        )
    return mode
