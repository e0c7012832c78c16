"""ARPA files, the back-off n-gram models of KenLM and SRILM. Their logarithms are in base 10."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO

import numpy as np

from textnn.config.data import DataConfig
from textnn.config.language_models import KneserNeyConfig
from textnn.data.files import File
from textnn.runtime import progress
from textnn.runtime.backoff import BackoffModel
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.inputs import Columns
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings
from textnn.runtime.vocabulary import LINE_END, RESERVED, UNKNOWN, Vocabulary

_BLOCK = 1 << 15
_MARKS = ("<s>", "</s>", "<unk>", "<UNK>")
_KENLM_ORDERS = range(2, 7)
_IMPOSSIBLE = -100.0  # what KenLM gives the unknown word in a file that has none
_LONGEST_HEADER = 1 << 16
_FIELD = re.compile(rb"[^ \t\r\n]+")


def write_arpa(run: Run, path: Path) -> None:
    from textnn.pretrained.vectors import without_spaces

    if run.kinds != "kneser_ney":
        raise TextnnError(f"ARPA holds one kneser_ney model, and this run is {run.kinds}. Train model.type=kneser_ney.")
    (part,) = run.parts
    model = BackoffModel(part.arrays, part.model["order"], len(part.featurizer.vocabulary))
    if model.order not in _KENLM_ORDERS:
        progress.warn(f"the order is {model.order}, and KenLM as it is usually built loads only orders 2 to 6")
    if "cache.settings" in run.arrays:
        progress.note("An ARPA file has no cache of recent states, so it is left out")
    # In our texts the marks are ordinary words.
    own = ["<U+003C>" + w[1:] if w in _MARKS else without_spaces(w) for w in part.featurizer.vocabulary.words]
    words = np.array(["<unk>", "</s>", *own, "<s>"], object)
    orders = range(1, model.order + 1)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n" + "".join(f"ngram {n}={len(model.arrays[f'{n}.log_probs'])}\n" for n in orders))
        for n in orders:
            file.write(f"\n\\{n}-grams:\n")
            for first in range(0, len(model.arrays[f"{n}.log_probs"]), _BLOCK):
                file.writelines(_lines(model, n, slice(first, first + _BLOCK), words))
        file.write("\n\\end\\\n")


def _lines(model: BackoffModel, n: int, block: slice, words: Array) -> list[str]:
    log_probs = model.arrays[f"{n}.log_probs"][block] / math.log(10)
    places = np.arange(block.start, block.start + len(log_probs))
    columns = []
    for order in range(n, 1, -1):
        places, last = np.divmod(model.arrays[f"{order}.keys"][places], model.base)
        columns.append(words[last])
    ngrams = map(" ".join, zip(words[places], *reversed(columns), strict=True))
    if n == model.order:
        return [f"{p:.7g}\t{ngram}\n" for p, ngram in zip(log_probs.tolist(), ngrams, strict=True)]
    backoffs = (model.arrays[f"{n}.backoffs"][block] / math.log(10)).tolist()
    return [f"{p:.7g}\t{ngram}\t{b:.7g}\n" for p, ngram, b in zip(log_probs.tolist(), ngrams, backoffs, strict=True)]


def read_arpa(path: Path) -> Run:
    """A run that splits text as KenLM does, and keeps its case."""
    with File(path, str(path), DataConfig()).open() as stream:
        source = _Source(stream, str(path))
        counts = source.header()
        vocabulary, ids, model = _unigrams(source, counts)
        for n, count in enumerate(counts[1:], 2):
            _add_order(source, model, ids, n, count)
        source.expect("\\end\\")
    del model.arrays[f"{model.order}.backoffs"]
    config = KneserNeyConfig.model_construct(order=model.order).model_dump(mode="json")
    part = FittedPart(config, Featurizer(Tokenizer(TokenizerSettings("kenlm", False)), vocabulary), model.arrays)
    return Run([part], [], Columns(("text",), ()), arrays={"unigrams": model.arrays["1.log_probs"][:-1]})


class _Source:
    """The lines of an ARPA file. Only ASCII white space parts its fields, so it is read as bytes."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.stream, self.name = stream, name
        self.number = 0
        """Of the last line that was read."""

    def error(self, problem: str, line: int | None = None) -> TextnnError:
        return TextnnError(f"{self.name}, line {line or self.number}: {problem}. Check that it is a whole ARPA file.")

    def header(self) -> list[int]:
        """How many n-grams each order has. Any text may come before it."""
        while (line := self._filled()).removeprefix("\ufeff") != "\\data\\":
            if not line or self.number > 1000 or "\0" in line:
                raise TextnnError(
                    f"{self.name} has no \\data\\ line, so it is not an ARPA file, nor is it a fastText .bin or .ftz. "
                    "If it is a binary file of KenLM's, give the ARPA file that it was built from."
                )
        counts: list[int] = []
        while found := re.fullmatch(rf"ngram\s+{len(counts) + 1}\s*=\s*([0-9]{{1,15}})", line := self._filled()):
            counts.append(int(found[1]))
        if not counts or line != "\\1-grams:":
            raise self.error(f"{line!r:.40} stands where ngram {len(counts) + 1}=COUNT or \\1-grams: should")
        return counts

    def expect(self, mark: str) -> None:
        if (line := self._filled()) != mark:
            found = f"{line!r:.40} stands" if line else "it ends"
            raise self.error(f"{found} where the header's counts put {mark}")

    def entries(self, n: int, count: int) -> Iterator[tuple[list[bytes], Array]]:
        """Blocks of n-grams: their words, end to end, and (rows, 2) natural log-probabilities and back-offs."""
        with progress.bar(f"Reading {n}-grams", "n-grams", count) as bar:
            while count:
                lines = _fields(list(islice(self.stream, min(count, _BLOCK))))
                if not lines:
                    raise self.error(f"it ends with {count:,} of its {n}-grams to come")
                rows = list(filter(None, lines))
                if (values := _values(rows, n)) is None:
                    place = next(place for place, row in enumerate(lines) if row and _values([row], n) is None)
                    shown = b" ".join(lines[place]).decode(errors="replace")
                    problem = f"{shown!r:.60} is not a log-probability of 0 or less, a {n}-gram and perhaps a back-off"
                    raise self.error(problem, self.number + place + 1)
                self.number, count = self.number + len(lines), count - len(rows)
                yield list(chain.from_iterable(row[1 : n + 1] for row in rows)), values
                bar.update(len(rows))

    def _filled(self) -> str:
        while line := self.stream.readline(_LONGEST_HEADER):
            self.number += 1
            if line.strip():
                return line.strip().decode(errors="replace")
        return ""


def _fields(lines: list[bytes]) -> list[list[bytes]]:
    """`split` is quicker, but it also cuts at a form feed or a vertical tab, which for KenLM are parts of a word."""
    block = b"".join(lines)
    return list(map(_FIELD.findall if b"\f" in block or b"\v" in block else bytes.split, lines))


def _values(rows: list[list[bytes]], n: int) -> Array | None:
    if not set(map(len, rows)) <= {n + 1, n + 2}:
        return None
    try:
        columns = [float(row[0]) for row in rows], [float(row[-1]) if len(row) > n + 1 else 0 for row in rows]
    except ValueError:
        return None
    values = np.array(columns).T.clip(min=_IMPOSSIBLE)
    return (values * math.log(10)).astype(np.float32) if (values <= (0, -_IMPOSSIBLE)).all() else None


def _unigrams(source: _Source, counts: list[int]) -> tuple[Vocabulary, dict[bytes, int], BackoffModel]:
    blocks = list(source.entries(1, counts[0]))
    listed = [word for words, _ in blocks for word in words]
    if not {b"<s>", b"</s>"} <= set(listed):
        raise source.error("the 1-grams lack <s> or </s>, which start and end a line")
    if repeated := [word for word, count in Counter(listed).items() if count > 1]:
        raise source.error(f"the 1-grams that end here repeat {repeated[0].decode(errors='replace')!r:.40}")
    words = [word for word in listed if word.decode(errors="replace") not in _MARKS]
    vocabulary = Vocabulary(_as_tokens(words))
    ids = {b"<unk>": UNKNOWN, b"<UNK>": UNKNOWN, b"</s>": LINE_END, b"<s>": len(vocabulary)}
    ids |= {word: number for number, word in enumerate(words, RESERVED)}
    values = np.tile(np.array([_IMPOSSIBLE * math.log(10), 0], np.float32), (len(vocabulary) + 1, 1))
    values[[ids[word] for word in listed]] = np.concatenate([some for _, some in blocks])
    if not {b"<unk>", b"<UNK>"} & set(listed):
        progress.warn(f"{source.name} has no <unk>, so as in KenLM an unknown word has a log10 probability of -100")
    arrays = {"1.log_probs": values[:, 0].copy(), "1.backoffs": values[:, 1].copy()}
    return vocabulary, ids, BackoffModel(arrays, len(counts), len(vocabulary))


def _as_tokens(words: list[bytes]) -> list[str]:
    """Texts are read in NFC, so a word is too, unless that would make two alike."""
    tokens = [word.decode(errors="replace") for word in words]
    taken, lost = set(tokens), []
    for place, (word, token) in enumerate(zip(words, tokens, strict=True)):
        if token.encode() != word:
            tokens[place] = f"{token} {place}"  # no token of a text holds a space
        elif (composed := unicodedata.normalize("NFC", token)) not in taken:
            taken.add(composed)
            tokens[place] = composed
        if " " in tokens[place] or not unicodedata.is_normalized("NFC", tokens[place]):
            lost.append(repr(token))
    if lost:
        progress.warn(
            f"no text will match {progress.counted(len(lost), 'word')}, as texts are read as UTF-8, in Unicode's "
            f"NFC: {progress.listing(lost)}"
        )
    return tokens


def _add_order(source: _Source, model: BackoffModel, ids: dict[bytes, int], n: int, count: int) -> None:
    source.expect(f"\\{n}-grams:")
    keys, values, orphans = [np.zeros(0, np.int64)], [np.zeros((0, 2), np.float32)], []
    for words, some in source.entries(n, count):
        ngrams = np.fromiter(map(ids.get, words, repeat(-1)), np.int32, len(words)).reshape(-1, n)
        if (ngrams < 0).any():
            place = int(ngrams.argmin())
            line = source.number - len(ngrams) + place // n + 1
            raise source.error(f"{words[place].decode(errors='replace')!r:.40} is not among the 1-grams", line)
        prefixes = model.places(ngrams[:, :-1])
        keys.append((prefixes * model.base + ngrams[:, -1])[prefixes >= 0])
        values.append(some[prefixes >= 0])
        if (prefixes < 0).any():
            orphans.append((ngrams[prefixes < 0], some[prefixes < 0]))
    _store(model, n, keys, values)
    if (twice := model.arrays[f"{n}.keys"][1:] == model.arrays[f"{n}.keys"][:-1]).any():
        raise source.error(f"the {n}-grams that end here have {progress.counted(int(twice.sum()), 'repeat')}")
    if orphans:
        _insert(model, *map(np.concatenate, zip(*orphans, strict=True)))


def _store(model: BackoffModel, n: int, keys: list[Array], values: list[Array]) -> None:
    """Empties the lists as it goes, to hold no more than it must."""
    keys[:], values[:] = [np.concatenate(keys)], [np.concatenate(values)]
    ranked = keys[0].argsort()
    model.arrays[f"{n}.keys"] = keys.pop()[ranked]
    model.arrays[f"{n}.log_probs"], model.arrays[f"{n}.backoffs"] = (column[ranked] for column in values.pop().T)


def _insert(model: BackoffModel, ngrams: Array, values: Array) -> None:
    """Add n-grams to an order. A context that pruning took is put back, with what backing off gives it."""
    arrays, n = model.arrays, ngrams.shape[1]
    if len(missing := np.unique(ngrams[model.places(ngrams[:, :-1]) < 0, :-1], axis=0)):
        _insert(model, missing, np.column_stack([_backed_off(model, missing), np.zeros(len(missing), np.float32)]))
    old = arrays[f"{n}.keys"]
    keys = [old, model.places(ngrams[:, :-1]) * model.base + ngrams[:, -1]]
    _store(model, n, keys, [np.column_stack([arrays[f"{n}.log_probs"], arrays[f"{n}.backoffs"]]), values])
    if f"{n + 1}.keys" in arrays:
        prefixes, words = np.divmod(arrays[f"{n + 1}.keys"], model.base)
        arrays[f"{n + 1}.keys"] = arrays[f"{n}.keys"].searchsorted(old)[prefixes] * model.base + words


def _backed_off(model: BackoffModel, ngrams: Array) -> Array:
    """The log-probability of each row's last word after the others."""
    log_probs = model.arrays["1.log_probs"][ngrams[:, -1]]
    for n in range(2, ngrams.shape[1] + 1):
        contexts, places = model.places(ngrams[:, -n:-1]), model.places(ngrams[:, -n:])
        log_probs[contexts >= 0] += model.arrays[f"{n - 1}.backoffs"][contexts[contexts >= 0]]
        log_probs[places >= 0] = model.arrays[f"{n}.log_probs"][places[places >= 0]]
    return log_probs
