"""fastText's supervised files: `.bin` and `.ftz` in, and `.bin` out."""

import math
import mmap
import re
import shlex
import shutil
import struct
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textnn.data.files import COMPRESSIONS, File
from textnn.runtime import fasttext, progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.fasttext import CENTROIDS, LABEL_PREFIX, packed, unpacked
from textnn.runtime.heads import OneLabel, SeveralLabels
from textnn.runtime.inputs import Columns
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run

_MAGIC, _VERSION = struct.pack("<i", 793712314), 12
_ARGUMENTS, _SIZES, _ENTRY = "<12id", "<3i2q", "<q?"
_LOSSES = {1: "hs", 2: "ns", 3: "softmax", 4: "ova"}
_SUPERVISED = 3
_SETTINGS = ("dim", "word_ngrams", "minn", "maxn", "bucket")  # the arguments that a run keeps
_OWN_PREFIX = re.compile(r"__[^\W_]+__|[^\W_]*[#@:=]|_*[^\W_]+_+")
_NEVER = 10**15  # a count that fastText's tree takes for infinity
_LONGEST_NGRAM = 100  # longer ones would make a text's work the square of its length
_MOST_OUTPUT = 1 << 27  # numbers in the output matrix, which a small quantised file could blow up


class _Arguments(NamedTuple):
    dim: int
    ws: int = 5
    epoch: int = 5
    min_count: int = 1
    neg: int = 5
    word_ngrams: int = 1
    loss: int = 3
    model: int = _SUPERVISED
    bucket: int = 0
    minn: int = 0
    maxn: int = 0
    lr_update_rate: int = 100
    t: float = 1e-4


class _File:
    """Reads on through a mapped file. No size that the file claims is believed until its bytes are there."""

    def __init__(self, source: File) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(source.open())
            if source.path.suffix.lower() in COMPRESSIONS:
                packed_file, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(packed_file, file)
                file.flush()
            self.bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.path, self.at, self.section = source.path, len(_MAGIC), "header"

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            raise TextnnError(f"{self.path} is cut short or damaged: its {self.section} {problem}. Fetch it again.")

    def require_bytes(self, size: int) -> None:
        left = len(self.bytes) - self.at
        self.require(0 <= size <= left, f"needs {size:,} more bytes, and {left:,} are left")

    def values(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.array("u1", struct.calcsize(layout)).tobytes())

    def array(self, dtype: str, *shape: int) -> Array:
        self.require_bytes(np.dtype(dtype).itemsize * math.prod(shape))
        array = np.frombuffer(self.bytes, dtype, math.prod(shape), self.at).reshape(shape)
        self.at += array.nbytes
        return array

    def entries(self, count: int, are_labels: bool) -> dict[bytes, int]:
        """Each with how often training saw it."""
        entries, tail = {}, struct.Struct(_ENTRY)
        self.require_bytes(count * (1 + tail.size))
        for number in range(count):
            end = self.bytes.find(b"\0", self.at, len(self.bytes) - tail.size)
            self.require(end >= 0, "runs past the end of the file")
            entries[self.bytes[self.at : end]], is_label = tail.unpack_from(self.bytes, end + 1)
            self.require(is_label == are_labels and len(entries) > number, "has an entry out of place")
            self.at = end + 1 + tail.size
        return entries

    def matrix(self, rows: int, dim: int, quantised: bool) -> dict[str, Array]:
        has_norms = quantised and self.values("?")[0]
        shape = self.values("<2q")
        self.require(
            shape == (rows, dim), f"is {shape[0]:,} by {shape[1]:,}, where the header says {rows:,} by {dim:,}"
        )
        if not quantised:
            return {"table.weight": self.array("<f4", rows, dim)}
        codes = self.array("u1", *self.values("<i"))
        centroids = self._centroids(dim)
        slices = len(centroids) // CENTROIDS
        self.require(len(codes) == rows * slices, f"has {len(codes):,} codes for {rows:,} rows")
        norms = np.ones(rows, np.float32)
        if has_norms:
            norm_codes = self.array("u1", rows)
            norms = self._centroids(1)[norm_codes, 0]
        return {"table.weight": centroids, "codes": codes.reshape(rows, slices), "norms": norms}

    def _centroids(self, dim: int) -> Array:
        """Those of each slice in turn. The last slice may be narrower, and is filled up with zeros."""
        total, slices, width, last = self.values("<4i")
        fits = slices > 0 and 0 < last <= width and total == dim == (slices - 1) * width + last
        self.require(fits, "has a quantiser of another width")
        width = min(width, dim)
        whole = self.array("<f4", (slices - 1) * CENTROIDS, width)
        return np.concatenate([whole, np.pad(self.array("<f4", CENTROIDS, last), ((0, 0), (0, width - last)))])


def is_fasttext(source: File) -> bool:
    with source.open() as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


def read_fasttext(source: File) -> Run:
    file = _File(source)
    arguments = _read_arguments(file)
    file.section = "dictionary"
    size, word_count, label_count, _, kept_count = file.values(_SIZES)
    file.require(size == word_count + label_count and label_count > 0, "has sizes that don't add up")
    words, labels = file.entries(word_count, False), file.entries(label_count, True)
    counts = list(labels.values())
    file.require(min(counts) >= 0 and sum(counts) < _NEVER, "has an impossible count")
    arrays = {"labels": packed(labels), "label_counts": np.array(counts)}
    if kept_count >= 0:
        buckets, places = file.array("<i4", kept_count, 2).T
        is_order = np.array_equal(np.sort(places), np.arange(kept_count)) and len(np.unique(buckets)) == kept_count
        file.require(is_order, "has a wrong list of the n-grams that were kept")
        arrays["kept"] = buckets[np.argsort(places)]
    file.require(
        label_count * arguments.dim <= _MOST_OUTPUT, f"has {label_count:,} labels of {arguments.dim:,} numbers"
    )

    file.section = "input matrix"
    (quantised,) = file.values("?")
    arrays |= file.matrix(word_count + (arguments.bucket if kept_count < 0 else kept_count), arguments.dim, quantised)
    file.section = "output matrix"
    output = file.matrix(label_count, arguments.dim, file.values("?")[0] and quantised)
    arrays["output.weight"] = (
        fasttext.decoded(*output.values())[:, : arguments.dim] if "codes" in output else output["table.weight"]
    )
    file.section = "model"
    extremes = [extreme(initial=0) for array in arrays.values() for extreme in (array.min, array.max)]
    file.require(np.isfinite(extremes).all(), "has a weight that is not a finite number")

    loss = _LOSSES[arguments.loss]
    if loss == "hs":
        arrays["tree"] = _huffman_tree(counts)
    model = {"type": "fasttext", "loss": loss} | {key: getattr(arguments, key) for key in _SETTINGS}
    head = (SeveralLabels if loss in ("ns", "ova") else OneLabel)("label", _label_names(list(labels)))
    return Run([FittedPart(model, fasttext.featurizer(model, packed(words)), arrays)], [head], Columns((), ()))


def _read_arguments(file: _File) -> _Arguments:
    (version,) = file.values("<i")
    if version not in (11, _VERSION):
        raise TextnnError(f"{file.path} has version {version} of fastText's format, and textnn reads 11 and 12.")
    arguments = _Arguments(*file.values(_ARGUMENTS))
    if arguments.model in (1, 2):
        raise TextnnError(
            f"{file.path} holds word vectors, and no classifier. Give its .vec file to train --pretrained."
        )
    if version == 11:  # whose classifiers ignored it
        arguments = arguments._replace(maxn=0)
    sizes = arguments.word_ngrams, arguments.minn, arguments.maxn
    least_buckets = int(arguments.word_ngrams > 1 or arguments.maxn > 0)
    file.require(arguments.model == _SUPERVISED and arguments.loss in _LOSSES, "names an unknown model or loss")
    file.require(0 <= min(sizes) <= max(sizes) <= _LONGEST_NGRAM, f"has n-grams outside 0 to {_LONGEST_NGRAM}")
    file.require(arguments.dim > 0 and arguments.bucket >= least_buckets, "has an impossible dim or bucket")
    return arguments


def _label_names(labels: list[bytes]) -> list[str]:
    """The file does not record its `-label`, so that is a start like `__class__` or `#` which all labels share."""
    spelt = [label.decode(errors="backslashreplace") for label in labels]
    starts = {found[0] if (found := _OWN_PREFIX.match(label)) else "" for label in spelt}
    prefix = starts.pop() if len(starts) == 1 and not spelt[0].startswith(LABEL_PREFIX) else LABEL_PREFIX
    names = [label.removeprefix(prefix) or label for label in spelt]
    return names if len(set(names)) == len(names) else spelt


def _huffman_tree(counts: list[int]) -> Array:
    """As fastText builds it from the labels, commonest first. A tie goes to the inner node."""
    counts, children = [*counts, *[_NEVER] * len(counts)], []
    leaf, inner = len(counts) // 2 - 1, len(counts) // 2
    for node in range(inner, len(counts) - 1):
        for _ in range(2):
            takes_leaf = leaf >= 0 and counts[leaf] < counts[inner]
            children.append(leaf if takes_leaf else inner)
            leaf, inner = leaf - takes_leaf, inner + (not takes_leaf)
        counts[node] = counts[children[-2]] + counts[children[-1]]
    return np.array(children, np.int32).reshape(-1, 2)


def write_fasttext(run: Run, source: Path, path: Path) -> None:
    _check_fits(run, source)
    (part,), (head,) = run.parts, run.heads
    if head.thresholds:
        progress.warn("fastText's file has no place for this run's tuned thresholds. They are in its model.json")
    loss = next(number for number, name in _LOSSES.items() if name == fasttext.loss_of(part, run))
    words = dict.fromkeys(unpacked(part.featurizer.bags[0].index.keys), 1)
    counts = part.arrays.get("label_counts", np.ones(len(head.labels), int)).tolist()
    labels = [(LABEL_PREFIX + label.removeprefix(LABEL_PREFIX)).encode() for label in head.labels]
    with path.open("wb") as file:
        file.write(_MAGIC + struct.pack("<i", _VERSION))
        file.write(struct.pack(_ARGUMENTS, *_Arguments(loss=loss, **{key: part.model[key] for key in _SETTINGS})))
        file.write(struct.pack(_SIZES, len(words) + len(labels), len(words), len(labels), len(words) + sum(counts), -1))
        for is_label, entries in enumerate([words.items(), zip(labels, counts, strict=True)]):
            file.writelines(entry + b"\0" + struct.pack(_ENTRY, count, is_label) for entry, count in entries)
        for matrix in (part.arrays["table.weight"], fasttext.output_of(part, run)):
            file.write(struct.pack("<?2q", False, *matrix.shape))
            file.write(np.ascontiguousarray(matrix, "<f4").data)


def _check_fits(run: Run, source: Path) -> None:
    if len(run.heads) != 1 or run.heads[0].kind == "number":
        found = (
            "is a language model" if not run.heads else "has several heads" if run.heads[1:] else "predicts a number"
        )
        raise TextnnError(f"{source} {found}, and fastText's file holds a classifier with one set of labels.")
    if run.kinds != "fasttext":
        teacher, student = shlex.quote(str(source)), shlex.quote(f"{source.absolute()}-fasttext")
        raise TextnnError(
            f"{source} is {run.kinds}, and fastText's file holds only a fasttext model. Teach one with "
            f"`textnn train DATA model.type=fasttext --teacher {teacher} data.unlabelled=TEXTS --out {student}`, "
            f"then `textnn export {student} --format fasttext --out model.bin`"
        )
    if "codes" in run.parts[0].arrays:
        raise TextnnError(f"{source} was imported from a quantised file, and textnn writes none. Use that file.")
    if any("\0" in label for label in run.heads[0].labels):
        raise TextnnError(f"a label of {source} holds a NUL, which fastText's file can't. Rename it, and train again.")
