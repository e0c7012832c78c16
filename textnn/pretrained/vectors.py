"""Pretrained word vectors, and the files they come in: GloVe and word2vec text, and word2vec binary."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.runtime.similar import WordVectors
from textnn.runtime.tokenizer import Tokenizer
from textnn.runtime.vocabulary import RESERVED, Vocabulary

_COUNT_LINE = re.compile(rb"\s*(\d+)\s+(\d+)\s*")
_MOST_LINE_BYTES = 1 << 20


@dataclass(frozen=True)
class Vectors:
    words: list[str]
    table: Array

    def rows_for(self, vocabulary: Vocabulary, tokenizer: Tokenizer) -> Array:
        """Each word's row, or -1. One that is listed only in a case or a form that the tokenizer folds matches too."""
        rows = np.full(len(vocabulary), -1)
        for spellings in (list(map(tokenizer.fold, self.words)), self.words):
            ids, firsts = np.unique(vocabulary.ids(spellings), return_index=True)
            rows[ids] = firsts
        return rows[RESERVED:]


def read_vectors(path: Path, is_wanted: Callable[[str], bool], first: int) -> Vectors:
    """The vectors of the wanted words, and of the file's first words. Every line is checked."""
    import fsspec

    words = list[str]()
    vectors = list[Array]()
    try:
        with fsspec.open(path.absolute().as_posix(), "rb", compression="infer", expand=False) as file:
            binary = ".bin" in path.suffixes
            for place, word, numbers in (_binary_entries if binary else _text_entries)(file, path):
                if len(words) < max(first, 1) or is_wanted(word):
                    words.append(word)
                    vectors.append(np.frombuffer(numbers, "<f4") if binary else _parse(numbers))
                    if not np.isfinite(vectors[-1]).all():
                        raise TextnnError(f"{path}, {place}: a value is not a finite number. Mend or remove it.")
    except TextnnError:
        raise
    except Exception as error:  # each kind of compression has errors of its own
        cause = getattr(error, "strerror", None) or error
        raise TextnnError(f"{path}: {cause}. Check model.embedding.pretrained.") from None
    if not words:
        raise TextnnError(f"{path} holds no vectors. Check model.embedding.pretrained.")
    return Vectors(words, np.stack(vectors))


def write_vectors(vectors: Vectors, path: Path) -> None:
    """As word2vec text."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(vectors.words)} {vectors.table.shape[1]}\n")
        for word, vector in zip(vectors.words, vectors.table, strict=True):
            file.write(f"{without_spaces(word)} {' '.join(f'{value:.8g}' for value in vector.tolist())}\n")


def without_spaces(token: str) -> str:
    """A token for a format that separates by white space, which only the character tokenizer keeps."""
    return re.sub(r"\s", lambda match: f"<U+{ord(match[0]):04X}>", token)


def _parse(numbers: bytes) -> Array:
    try:
        return np.array(numbers.split(), np.float32)
    except ValueError:
        return np.array([np.nan])


def _text_entries(file: IO[bytes], path: Path) -> Iterator[tuple[str, str, bytes]]:
    lines = iter(lambda: file.readline(_MOST_LINE_BYTES).removeprefix(b"\xef\xbb\xbf"), b"")
    filled = ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    if (opening := next(filled, None)) is None:
        return
    if counts := _COUNT_LINE.fullmatch(opening[1]):
        promised = int(counts[1])
        dim = int(counts[2])
    else:  # the numbers that end the first line give the width
        fields = opening[1].split()[:0:-1]
        promised = None
        dim = next((i for i, f in enumerate(fields) if np.isnan(_parse(f)[0])), len(fields))
        filled = (entry for entry in chain([opening], filled))
    count = 0
    for count, (number, line) in enumerate(filled, 1):  # noqa: B007
        word, *numbers = line.rsplit(None, dim)  # a word may hold spaces
        if not dim or len(numbers) < dim:
            raise TextnnError(
                f"{path}, line {number}: {len(numbers)} numbers where a vector has {dim or 'several'}. "
                "Mend the line. A word2vec binary file's name must end in .bin."
            )
        if b" " in word and np.isfinite(_parse(word.split(None, 1)[-1])).all() and b"." in word.split()[-1]:
            raise TextnnError(f"{path}, line {number}: more than the {dim} numbers of a vector. Mend the line.")
        yield f"line {number}", word.decode(errors="replace"), line[len(word) :]
    if promised not in (None, count):
        raise TextnnError(f"{path}: its first line promises {promised:,} vectors, and {count:,} follow. Mend it.")


def _binary_entries(file: IO[bytes], path: Path) -> Iterator[tuple[str, str, bytes]]:
    if not (counts := _COUNT_LINE.fullmatch(file.readline(100))):
        raise TextnnError(f"{path}, line 1: no count and width, so not word2vec binary. Use a .vec or .txt file.")
    size = 4 * int(counts[2])
    held = bytearray()
    for number in range(1, int(counts[1]) + 1):
        while not 0 <= (space := held.find(b" ")) < len(held) - size:
            if len(held) > _MOST_LINE_BYTES or not (more := file.read(1 << 16)):
                raise TextnnError(f"{path}: cut off at vector {number:,} of {int(counts[1]):,}. Copy it again.")
            held += more
        end = space + 1 + size
        yield f"vector {number}", held[:space].lstrip().decode(errors="replace"), bytes(held[space + 1 : end])
        del held[:end]


def word_vectors(run: Run, name: str) -> Vectors:
    vectors = WordVectors(run, name)
    if vectors.unspelt:
        words = progress.counted(vectors.unspelt, "word")
        progress.note(f"Leaving out {words} that only one training text had, which {name} knows and can't spell")
    return Vectors(vectors.words, vectors.table)
