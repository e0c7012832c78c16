"""What the recipes know of the data."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.examples import Examples
from textnn.runtime.tokenizer import UNKNOWN_TOKEN, Tokenizer
from textnn.training.labels import label_type

_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Summary:
    rows: int
    words_per_row: float
    characters_per_row: float
    labels: int
    """In all the label columns together."""
    multi_label: bool
    tokenised: bool
    """Whether punctuation already stands apart from the words, or there is none."""
    has_unknowns: bool
    """Whether rare words are already replaced by `<unk>`."""
    numbers: bool = False
    """Whether the labels are real values, so that each column counts as one."""

    @property
    def words(self) -> float:
        return self.rows * self.words_per_row

    @staticmethod
    def of(examples: Examples, asked: str = "auto") -> "Summary":
        """`asked` is `data.label_type`."""
        texts = sample_texts(examples)
        columns = examples.labels()
        kinds = [label_type(column, [examples]) if asked == "auto" else asked for column in range(len(columns))]
        words = Tokenizer(TokenizerConfig())(texts)
        chunks = [chunk for text in texts.to_pylist() for chunk in text.split()]
        attached = sum(chunk[-1] in ",;:!?" and chunk[0].isalnum() for chunk in chunks)
        stopped = sum(bool(re.search(r"\w\.$", text)) for text in texts.to_pylist())
        spaced = len(words.texts.ids) < 1.5 * len(chunks)  # as Chinese is not
        return Summary(
            rows=len(examples),
            words_per_row=len(words.texts.ids) / len(texts),
            characters_per_row=sum(map(len, texts.to_pylist())) / len(texts),
            labels=sum(1 if asked == "number" else len(column.names) for column in columns),
            multi_label="multi" in kinds,
            tokenised=spaced and attached < 0.002 * len(chunks) and stopped < 0.2 * len(texts),
            has_unknowns=UNKNOWN_TOKEN in words.lexicon,
            numbers=asked == "number",
        )


def sample_texts(examples: Examples) -> pa.Array:
    """The texts of the lowest fingerprints: a fair sample that the order of the rows does not change."""
    keys, count = examples.keys(), min(len(examples), _SAMPLE_ROWS)
    lowest = np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])
    return pa.array(examples.texts_at(lowest[np.argsort(keys[lowest], kind="stable")[:count]]), pa.large_string())
