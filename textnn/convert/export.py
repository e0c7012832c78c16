"""Exporting a run, and importing another tool's model. The result appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from textnn.config.data import DataConfig
from textnn.convert.arpa import read_arpa, write_arpa
from textnn.convert.fasttext import is_fasttext, read_fasttext, write_fasttext
from textnn.convert.wheel import write_wheel
from textnn.data.atomic import replacing
from textnn.data.files import File
from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run, save_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError


def export(path: Path, kind: str, out: Path) -> str:
    """Return what was written, in words."""
    _require_free(out, is_folder=kind in ("onnx", "wheel"))
    run = load_run(path, "cpu")
    if kind == "onnx":
        from textnn.convert.onnx import write_onnx

        with _new_folder(out) as folder:
            difference = write_onnx(run, folder)
        return f"an ONNX model, within {difference:.0e} of the run's probabilities. Its README.md says how to use it"
    if kind == "wheel":
        with _new_folder(out) as folder:
            return write_wheel(run, out.resolve().name, folder)
    with replacing(out) as partial:
        if kind == "fasttext":
            write_fasttext(run, path, partial)
            return f"a fastText model of {partial.stat().st_size / 1e6:,.1f} MB"
        if kind == "arpa":
            write_arpa(run, partial)
            return "an ARPA language model"
        from textnn.pretrained.vectors import word_vectors, write_vectors

        vectors = word_vectors(run, str(path))
        write_vectors(vectors, partial)
        return f"{len(vectors.words):,} word vectors of {vectors.table.shape[1]} numbers, as word2vec text"


def import_model(path: Path, out: Path) -> str:
    """Return what was read, in words."""
    _require_free(out, is_folder=True)
    if not path.is_file():
        raise TextnnError(f"{path}: no such file. Give a fastText .bin or .ftz, or an ARPA file.")
    source = File(path, str(path), DataConfig())
    run = read_fasttext(source) if is_fasttext(source) else read_arpa(path)
    with _new_folder(out) as folder:
        save_run(run, RunFolder(folder))
    if not run.heads:
        return f"an n-gram language model of {len(run.parts[0].featurizer.vocabulary):,} tokens"
    labels = run.heads[0].labels
    return f"a fastText classifier with {progress.counted(len(labels), 'label')}: {progress.listing(labels)}"


def _require_free(out: Path, is_folder: bool) -> None:
    if out.exists() and not (is_folder and out.is_dir() and not any(out.iterdir())):
        raise TextnnError(f"{out} exists. Remove it, or choose another --out.")


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        (folder := Path(scratch, "model")).mkdir()
        yield folder
        folder.replace(out)
