"""fastText's supervised model (Joulin et al. 2017): its tokens and hashes, and its logits, for all of its losses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np

from . import native
from .engine import compiled_logits
from .features import Bag, Featurizer
from .inputs import Inputs, as_strings
from .ngrams import NgramIndex
from .ragged import Array, Ragged
from .run import FittedPart, Run
from .tokenizer import Tokenizer, TokenizerSettings, Tokens
from .vocabulary import Vocabulary

END, LABEL_PREFIX = "</s>", "__label__"
CENTROIDS = 256
_TOKEN = re.compile(r"[^ \t-\r\0]+")


class _Splitter(Tokenizer):
    """Cuts at ASCII white space and NUL, and changes no character."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Splitter, (self.config,)

    def __call__(self, texts: Iterable[str]) -> Tokens:
        places = defaultdict[str, int](count().__next__)  # numbers each as it first comes
        ids = Ragged.of([list(map(places.__getitem__, self.split(text))) for text in as_strings(texts)])
        return Tokens(list(places), ids)

    def split(self, text: str) -> list[str]:
        return _TOKEN.findall(text)

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        return [token.span() for token in _TOKEN.finditer(text)]


TOKENIZER = _Splitter(TokenizerSettings("fasttext", lowercase=False))


@dataclass(frozen=True)
class Hashing:
    word_ngrams: int
    minn: int
    maxn: int
    bucket: int


@dataclass(frozen=True, eq=False)
class Dictionary(NgramIndex):
    """Finds a text's rows in a table of words and then buckets. To a `Bag`, it is an index of n-grams."""

    kind: Hashing  # type: ignore[assignment]
    keys: Array
    """The words, as `packed` gives them."""
    labels: Array = field(default_factory=lambda: packed([]))
    """As an imported file spelt them. In a text, they are skipped."""
    kept: Array | None = None
    """In a pruned model, the bucket of each row after the words'. Other buckets are skipped."""

    def __len__(self) -> int:
        return self.words + (self.kind.bucket if self.kept is None else len(self.kept))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dictionary, (self.kind, self.keys, self.labels, self.kept)

    @cached_property
    def words(self) -> int:
        return int(np.count_nonzero(self.keys == 0))

    @cached_property
    def compiled(self) -> Any:
        entries, sizes = np.concatenate([self.keys, self.labels]), vars(self.kind).values()
        return native.kernels.fasttext_dictionary(entries, self.words, *sizes, self.kept)

    def cut(self, rows: int | None) -> "Dictionary":
        """With at most so many words, and so many buckets."""
        hashing = replace(self.kind, bucket=min(self.kind.bucket, rows or self.kind.bucket))
        return Dictionary(hashing, packed(unpacked(self.keys)[:rows]))

    def counts(self, tokens: Tokens) -> Ragged:
        words, edges = np.array(tokens.lexicon, object)[tokens.texts.ids], tokens.texts.offsets
        texts = [" ".join(words[start:end]) for start, end in pairwise(edges)]
        if native.kernels is None:
            return Ragged.of([self.rows(text) for text in texts]).tallied()
        return Ragged(*native.kernels.fasttext_rows(self.compiled, texts)).tallied()

    def rows(self, text: str) -> list[int]:
        """The kernel's plain twin. A line break is a space, and a typed `</s>` ends the text."""
        rows, hashes = [], []
        for token in [*_TOKEN.findall(text), END]:
            number = self._ids.get(token.encode())
            if token.startswith(LABEL_PREFIX) if number is None else number >= self.words:
                continue
            rows += [] if number is None else [number]
            hashes.append((_fnv(token) ^ 2**31) - 2**31)  # as a signed number
            if token == END:
                break
            rows += self._bucket_rows(map(_fnv, self._subwords(token)))
        for first, chained in enumerate(hashes):
            for following in hashes[first + 1 : first + self.kind.word_ngrams]:
                chained = (chained * 116049371 + following) % 2**64
                rows += self._bucket_rows([chained])
        return rows

    def _subwords(self, word: str) -> Iterator[str]:
        marked = f"<{word}>"
        for start in range(len(marked)):
            for end in range(start + max(1, self.kind.minn), min(start + self.kind.maxn, len(marked)) + 1):
                if end > 1 and start < len(marked) - 1:  # a mark alone is no n-gram
                    yield marked[start:end]

    def _bucket_rows(self, hashes: Iterable[int]) -> list[int]:
        buckets = (value % self.kind.bucket for value in hashes)
        places = buckets if self.kept is None else map(self._kept_places.get, buckets)
        return [self.words + place for place in places if place is not None]

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return {entry: number for number, entry in enumerate(unpacked(self.keys) + unpacked(self.labels))}

    @cached_property
    def _kept_places(self) -> dict[int, int]:
        return {bucket: place for place, bucket in enumerate([] if self.kept is None else self.kept.tolist())}


def _fnv(text: str) -> int:
    """FNV-1a, but fastText extends each byte's sign."""
    value = 2166136261
    for byte in memoryview(text.encode()).cast("b"):
        value = (value ^ byte) * 16777619 % 2**32
    return value


def packed(entries: Iterable[bytes]) -> Array:
    """Each ended by a NUL. They are bytes, since a fastText file's words need not be UTF-8."""
    return np.frombuffer(b"".join(entry + b"\0" for entry in entries), np.uint8)


def unpacked(entries: Array) -> list[bytes]:
    return entries.tobytes().split(b"\0")[:-1]


def featurizer(model: Mapping[str, Any], words: Array) -> Featurizer:
    hashing = Hashing(*(model[key.name] for key in fields(Hashing)))
    return Featurizer(TOKENIZER, Vocabulary([]), (Bag(Dictionary(hashing, words), "mean", 1.0, None),))


def loss_of(part: FittedPart, run: Run) -> str:
    """An imported model's own; else the one that its exported file will have, so that the two agree."""
    return part.model.get("loss", "ova" if len(run.parts) == 1 and run.heads[0].kind == "multi" else "softmax")


def output_of(part: FittedPart, run: Run) -> Array:
    """(labels, dim), with the part's weight and the temperatures, which fastText's file has no place for."""
    return (part.arrays["output.weight"] * (part.weight / _temperatures(run))[:, None]).astype(np.float32)


def _temperatures(run: Run) -> Array:
    return np.array([head.temperature for head in run.heads for _ in head.labels], np.float32)


class FastText:
    """A part's `Forward`."""

    def __init__(self, part: FittedPart, run: Run) -> None:
        arrays, index = part.arrays, part.featurizer.bags[0].index
        assert isinstance(index, Dictionary)
        self.dictionary = replace(index, labels=arrays.get("labels", packed([])), kept=arrays.get("kept"))
        self.table = np.asarray(arrays["table.weight"], np.float32)
        """Rows; or with `codes`, the centroids of each slice of a row."""
        self.codes = arrays.get("codes", np.zeros((0, 0), np.uint8))
        self.norms = arrays.get("norms", np.zeros(0, np.float32))
        self.output = output_of(part, run).T
        """(dim, labels)."""
        self.tree = arrays.get("tree", np.zeros((0, 2), np.int32))
        """For the hierarchical softmax, each inner node's children. Labels are numbered first, and the root last."""
        self.stepped = loss_of(part, run) in ("ns", "ova") and all(head.kind == "multi" for head in run.heads)
        self.temperatures = _temperatures(run)
        self.handle = None if native.kernels is None else self._compiled()

    def _compiled(self) -> object:
        names = "table", "codes", "norms", "tree", "temperatures", "stepped"
        weights = {name: getattr(self, name) for name in names} | {"output": self.output.T}
        return native.kernels.fasttext_model(self.dictionary.compiled, weights)

    def __call__(self, inputs: Inputs) -> tuple[Array, int]:
        texts = inputs["text"]
        if self.handle is not None:
            return compiled_logits(self.handle, texts, len(self.temperatures))
        native.say_once_that_they_are_missing()
        return (self.plain_logits(texts) * self.temperatures).astype(np.float32), 0  # which the heads divide by

    def vectors(self, rows: Sequence[int] | Array) -> Array:
        """These rows of the table, decoded if it is quantised."""
        if self.codes.size and len(rows):
            return decoded(self.table, self.codes[rows], self.norms[rows])[:, : len(self.output)]
        return self.table[rows]

    def plain_logits(self, texts: Sequence[str]) -> Array:
        """The kernel's twin."""
        hidden = np.zeros((len(texts), len(self.output)), np.float32)
        for mean, text in zip(hidden, texts, strict=True):
            if rows := self.dictionary.rows(text):
                mean[:] = self.vectors(rows).mean(axis=0)
        scores = hidden @ self.output
        if self.stepped:  # fastText reads its sigmoid from a table of 512 steps, and takes 0 or 1 beyond ±8
            return np.where(np.abs(scores) > 8, scores + 4 * np.sign(scores), np.floor((scores + 8) * 32) / 32 - 8)
        if not self.tree.size:
            return scores
        labels = scores.shape[1]
        log_probs = np.zeros((len(texts), 2 * labels - 1), np.float32)
        for node, children in reversed(list(enumerate(self.tree))):
            log_probs[:, children] = log_probs[:, [labels + node]] - np.logaddexp(0, scores[:, [node]] * [1, -1])
        return log_probs[:, :labels]


def decoded(centroids: Array, codes: Array, norms: Array) -> Array:
    """Product-quantised rows, with zeros after the last slice's own numbers."""
    slices = centroids[CENTROIDS * np.arange(codes.shape[1]) + codes]
    return slices.reshape(len(codes), -1) * norms[:, None]
