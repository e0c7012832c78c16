"""Exporting a run. The result appears whole or not at all."""

import tempfile
from pathlib import Path

from textnn.convert.arpa import write_arpa
from textnn.convert.onnx import write_onnx
from textnn.convert.vectors import word_vectors, write_vectors
from textnn.data.atomic import replacing
from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run
from textnn.runtime.errors import TextnnError


def export(path: Path, kind: str, out: Path) -> str:
    """Return what was written, in words."""
    if out.exists() and not (kind == "onnx" and out.is_dir() and not any(out.iterdir())):
        raise TextnnError(f"{out} exists. Remove it, or choose another --out.")
    run = load_run(path, "cpu")
    if kind == "onnx":
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.absolute().parent, prefix=".export-") as scratch:
            (folder := Path(scratch, "model")).mkdir()
            difference = write_onnx(run, folder, _quoted_texts(RunFolder(path)))
            folder.replace(out)
        return f"an ONNX model, within {difference:.0e} of the run's probabilities. Its README.md says how to use it"
    with replacing(out) as partial:
        if kind == "arpa":
            write_arpa(run, partial)
            return "an ARPA language model"
        vectors = word_vectors(run, str(path))
        write_vectors(vectors, partial)
        return f"{len(vectors.words):,} word vectors of {vectors.table.shape[1]} numbers, as word2vec text"


def _quoted_texts(folder: RunFolder) -> list[str]:
    details = (folder.read_evaluation().get("valid") or {}).get("details", {})
    quoted = [row for head in details.get("heads", {}).values() for row in head["mistakes"]]
    return [row["text"] for row in quoted + details.get("surprising", [])]
