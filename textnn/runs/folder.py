"""A run's folder while it is trained: one writer, and nothing deleted that textnn did not write."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock, Timeout

from textnn.config.checking import check
from textnn.config.conventions import Conventions
from textnn.config.schema import Config
from textnn.config.section import RECORDED, Length, Section
from textnn.config.yaml_text import MAX_BYTES, dump_yaml, parse_yaml
from textnn.data.atomic import PARTIAL, leftovers, write_text
from textnn.runs.upgrade import conventions_of, upgraded_evaluation, upgraded_origin, upgraded_settings
from textnn.runtime.errors import MachineError, TextnnError
from textnn.runtime.files import FEATURES, MANIFEST, VOCABULARY, WEIGHTS, inside

if TYPE_CHECKING:
    from textnn.runtime.run import Run

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
EVALUATION = "evaluation.json"
HELD_OUT = "held_out.safetensors"
REPORT = "report.html"
REPORT_MARK = b'<meta name="generator" content="textnn">'
CHECKPOINTS = "checkpoint"
CURVES = "tensorboard"
SWEEP, BEST_CONFIG, BEST_RUN = "sweep.json", "best.yaml", "best"  # in the folder of a sweep
ONNX_PACKAGE = "textnn_onnx"  # in the folder of an export
HALF_SAVED = ".tmp??????"  # what safetensors leaves of a checkpoint, if it is killed while saving
_STARTED = "started.yaml"  # among the checkpoints
_DRAFT = f"{CHECKPOINTS}/next"
_LOCK = ".lock"
_HEADING = b"# The config of a textnn run, with every default filled in."
_ORIGIN = "# Origin: "
_RESULTS = (CONFIG, METRICS, EVALUATION, HELD_OUT, WEIGHTS, VOCABULARY, FEATURES)
_WORKINGS = (f"{CHECKPOINTS}/*fit-*.safetensors", f"{CHECKPOINTS}/{HALF_SAVED}", f"{CURVES}/events.out.tfevents.*")
# In the order of deleting. The manifest marks a finished run, and the started config an unfinished one.
_OURS = (MANIFEST, *_WORKINGS, *_RESULTS, f"{CHECKPOINTS}/{_STARTED}")

Mode = Literal["new", "resume", "overwrite"]


class _Epoch(Section, extra="ignore"):
    """What a report draws of a line of metrics.jsonl."""

    part: int
    phase: str
    epoch: Length
    train_loss: float
    valid: dict[str, float] | None


@dataclass(frozen=True)
class Origin:
    """What a run was started from, beyond its config."""

    source: list[str]
    """The config file and the data that the command named."""
    pretrained: str
    """A digest of the vectors and weights that it started with."""
    textnn: str
    """The release that began it, if that is known."""
    contents: str | None = None
    """A digest of the training rows, where they were in memory."""


@dataclass(frozen=True)
class RunFolder:
    path: Path
    continues: "RunFolder | None" = None
    """The finished run whose checkpoints this draft goes on from."""

    @staticmethod
    def of(run: "Run") -> "RunFolder":
        if run.folder is None:
            raise TextnnError("this model has no run folder, and so no record of its training. Use textnn.train.")
        return RunFolder(run.folder)

    def __truediv__(self, name: str) -> Path:
        return inside(self.path, name)

    @property
    def is_started(self) -> bool:
        """Whether textnn wrote here. Its config proves nothing, as users copy that."""
        with suppress(OSError):
            if self._started.is_file() and self._started.read_bytes().startswith(_HEADING):
                return True
            return self.is_finished and b'"textnn_version"' in (self / MANIFEST).read_bytes()
        return False

    @property
    def is_finished(self) -> bool:
        return (self / MANIFEST).is_file()

    @property
    def megabytes(self) -> float:
        """Without its checkpoints."""
        return sum(file.stat().st_size for file in self.path.iterdir() if file.is_file()) / 1e6

    @property
    def has_checkpoint(self) -> bool:
        return any(self._started.parent.glob("*fit-*.safetensors"))

    @property
    def resumable(self) -> "RunFolder | None":
        """What --resume goes on with: this run, or the draft that is to replace it."""
        latest = self._draft if self._draft.is_started else self
        return latest if latest.is_started and (latest.has_checkpoint or latest.is_finished) else None

    @property
    def _started(self) -> Path:
        return (self.continues or self) / f"{CHECKPOINTS}/{_STARTED}"

    @property
    def _draft(self) -> "RunFolder":
        return RunFolder(self / _DRAFT)

    @property
    def checkpoints(self) -> Path:
        return (self.continues or self) / CHECKPOINTS

    def read_config(self) -> Config:
        if not (self / CONFIG).exists():
            raise TextnnError(
                f"{self.path} has no {CONFIG}, as an imported run has none. "
                "It can predict, be served, teach, and be evaluated on DATA that you name."
            )
        return _read_config(self / CONFIG)

    def read_started_config(self) -> Config:
        """A user may edit the run's own config and resume with it, so the checkpoints keep a copy."""
        return _read_config(self._started) if self._started.exists() else self.read_config()

    def read_origin(self) -> Origin | None:
        """None for a run of format 1."""
        path = self._started if self._started.exists() else self / CONFIG
        with suppress(OSError, ValueError, TypeError), path.open(encoding="utf-8") as file:
            file.readline(MAX_BYTES)
            return Origin(**upgraded_origin(json.loads(file.readline(MAX_BYTES).removeprefix(_ORIGIN))))
        return None

    def read_release(self) -> str:
        """The one that began the run. Empty for format 1."""
        origin = self.read_origin()
        return origin.textnn if origin else ""

    def read_conventions(self) -> Conventions:
        return conventions_of(self.read_release())

    def write_config(self, config: Config, origin: Origin) -> None:
        lines = _HEADING.decode(), _ORIGIN + json.dumps(asdict(origin)), dump_yaml(config.model_dump(mode="json"))
        for path in (self._started, self / CONFIG):
            write_text(path, "\n".join(lines))

    def read_evaluation(self) -> dict[str, Any]:
        """Empty if the file was deleted, as it may be."""
        try:
            record = json.loads((self / EVALUATION).read_bytes())
            if all(record[side] is None or record[side].keys() == {"figures", "details"} for side in ("valid", "test")):
                return upgraded_evaluation(record, self.read_config)
        except FileNotFoundError:
            return {}
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise TextnnError(f"{self / EVALUATION} is damaged. Delete it: the model does not need it.")

    def read_history(self, parts: int) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl. Empty if the file was deleted, as it may be."""
        lines = (self / METRICS).read_bytes().splitlines() if (self / METRICS).exists() else []
        for number, line in enumerate(lines, 1):
            with suppress(ValueError):
                if 0 <= _Epoch.model_validate_json(line).part < parts:
                    continue
            raise TextnnError(f"{self / METRICS}, line {number}, is damaged. Delete it: the model does not need it.")
        return [json.loads(line) for line in lines]

    def require_finished(self) -> None:
        if not self.path.is_dir():
            raise TextnnError(f"{self.path}: no such run folder. Give the folder that `textnn train` wrote.")
        if (self / SWEEP).exists():
            raise TextnnError(f"{self.path} is a sweep. Its best run is {self.path / BEST_RUN}.")
        if (self / ONNX_PACKAGE).exists() and not (self / WEIGHTS).exists():
            raise TextnnError(f"{self.path} is an export, which its README shows how to use. Give the run's folder.")
        if not self.is_finished and self.is_started:
            raise TextnnError(f"{self.path} has not finished training. Run its train command with --resume.")
        if not self.is_finished:
            raise TextnnError(f"{self.path} holds no {MANIFEST}. Give the folder that `textnn train` wrote.")

    def check_free(self, mode: Mode) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise TextnnError(f"{self.path} is a file. Give --out a folder.")
        if self.is_started:
            if mode == "new":
                raise TextnnError(
                    f"{self.path} already holds a run. Pass --resume to go on, --overwrite to replace it, "
                    "or another --out."
                )
            return
        if mode == "resume" and (self / SWEEP).exists():
            raise TextnnError(f"{self.path} holds a sweep. Resume it with `textnn sweep`, or choose another --out.")
        if mode == "new" and not is_unused(self.path):
            raise TextnnError(f"{self.path} exists and is not empty. Choose another --out, or pass --overwrite.")
        if theirs := self._files(_OURS):
            raise TextnnError(f"{theirs[0]} is in the way, and is not part of a run. Move it, or choose another --out.")

    @contextmanager
    def claimed(self, mode: Mode) -> Iterator[None]:
        """Hold the folder against other processes. A failure that saved nothing leaves nothing behind."""
        self.check_free(mode)
        existed, was_started = self.path.exists(), self.is_started
        try:
            with exclusive(self.path):
                self.check_free(mode)
                self._delete(())
                if self._draft.is_finished:
                    self._adopt_draft()
                try:
                    yield
                except BaseException:
                    if not was_started and not self.has_checkpoint and not self.is_finished:
                        self._delete(_OURS)
                        with suppress(OSError):  # Windows deletes no open file
                            (self / _LOCK).unlink()
                    raise
        finally:
            with suppress(OSError):
                if not existed:
                    self.path.rmdir()  # if it is empty

    @contextmanager
    def writing(self, resumed: "RunFolder | None" = None) -> Iterator["RunFolder"]:
        """Where to train and save. A finished run stays as it is until a draft beside it is whole."""
        draft = self._draft
        if resumed != draft:
            draft._delete(_OURS)
        if not self.is_finished and resumed != draft:
            self._delete((f"{CHECKPOINTS}/{HALF_SAVED}",) if resumed else _OURS)
            yield self
            self._delete_what_was_made_of_another()
            return
        for half_saved in (resumed or draft).checkpoints.glob(HALF_SAVED):
            half_saved.unlink()
        try:
            yield replace(draft, continues=self) if resumed == self else draft
        except BaseException:
            draft._delete(() if draft.has_checkpoint else _OURS)
            raise
        self._adopt_draft()

    def _adopt_draft(self) -> None:
        """Move its files into place. If this is cut short, doing it again finishes it."""
        draft = self._draft
        try:
            if draft._started.exists():
                self._delete(_WORKINGS)
                draft._started.replace(self._started)
            files = draft._files((*_WORKINGS, *_RESULTS, MANIFEST))
            targets = [self / path.relative_to(draft.path).as_posix() for path in files]
            for path, target in zip(files, targets, strict=True):
                target.parent.mkdir(exist_ok=True)
                with suppress(OSError):
                    shutil.copymode(target, path)
            (self / MANIFEST).unlink(missing_ok=True)  # so that nobody loads half of each
            for path, target in zip(files, targets, strict=True):
                path.replace(target)
        except OSError as error:
            raise MachineError(
                f"can't move the new run from {draft.path} into place ({error}). "
                "Close any program that has that file open, and repeat the command with --resume."
            ) from None
        draft._delete(_OURS)
        self._delete_what_was_made_of_another()

    def _delete_what_was_made_of_another(self) -> None:
        """The report and the sweep that stood here would pass for those of the new run."""
        if is_report(self.path / REPORT):
            (self.path / REPORT).unlink()
        if (self / SWEEP).exists():
            best = RunFolder(self / BEST_RUN)
            if best.is_started:
                best._delete((*_OURS, _LOCK))
                best._delete_what_was_made_of_another()
                with suppress(OSError):
                    best.path.rmdir()
            self._delete((BEST_CONFIG, SWEEP))

    def _files(self, patterns: Iterable[str]) -> list[Path]:
        return [path for pattern in patterns for path in self.path.glob(pattern)]

    def _delete(self, patterns: Iterable[str]) -> None:
        """Those files, and whatever a killed save left."""
        folders = [self / CHECKPOINTS, self / CURVES]
        partials = [path for pattern in _OURS for path in leftovers(self.path / pattern.rstrip("*"))]
        for path in (*partials, *self._files(patterns)):
            path.unlink(missing_ok=True)
        for folder in [*folders, self.path] if self.path.match(_DRAFT) else folders:
            with suppress(OSError):
                folder.rmdir()


def _read_config(path: Path) -> Config:
    with path.open("rb") as file:
        settings = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    return check(Config, upgraded_settings(settings) if isinstance(settings, dict) else {}, str(path), RECORDED)


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return REPORT_MARK in file.read(1000)


def is_unused(folder: Path) -> bool:
    """Whether it holds no more than a writer leaves that is killed before its first save."""
    files = (path for path in folder.rglob("*") if path != folder / CHECKPOINTS or path.is_file())
    return not folder.is_file() and all(path.name == _LOCK or path.suffix == PARTIAL for path in files)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(inside(folder, _LOCK), blocking=False).acquire()
    except Timeout:
        raise TextnnError(f"another process is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise TextnnError(f"can't write to {folder}: {error.strerror}. Choose another --out.") from None
    with lock:
        yield


def choose_mode(resume: bool, overwrite: bool) -> Mode:
    if resume and overwrite:
        raise TextnnError("--resume keeps a run and --overwrite replaces it. Choose one.")
    return "resume" if resume else "overwrite" if overwrite else "new"


def default_path(name: str, mode: Mode, likeness: Callable[[Path], int]) -> Path:
    """A new folder in `runs/`; or, to resume or overwrite, the latest of that name with the most `likeness`, if any."""
    named = (re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", path.name) for path in Path("runs").glob("*"))
    ranked = [(likeness(Path("runs", m[0])), int(m[1] or 1), m[0]) for m in named if m and mode != "new"]
    if ranked and max(ranked)[0]:
        return Path("runs", max(ranked)[2])
    paths = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    paths = (path for path in paths if mode != "new" or not teachers_place(path).exists())
    return next(path for path in paths if not path.exists() or (mode != "new" and is_unused(path)))


def teachers_place(student: Path) -> Path:
    """Of the teacher that `--teacher ENCODER` trains."""
    student = student.resolve() if student.name in ("", "..") else student
    return student.with_name(f"{student.name}-teacher")


def portable(source: str | Path) -> str:
    """A source as it is recorded, so that a project may move together with its `runs/`."""
    return Path(source).relative_to(Path.cwd()).as_posix() if Path(source).is_relative_to(Path.cwd()) else str(source)
