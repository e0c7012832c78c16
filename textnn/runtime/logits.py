"""From texts to a classifier's logits: the one way that predicting, explaining and evaluating all take."""

from collections.abc import Iterator

import pyarrow as pa

from textnn.corpus.examples import Examples
from textnn.corpus.inputs import warn_if_truncated
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Fields, Texts
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.training.tasks import MOST_ROWS, MOST_TOKENS, logits_of


def tokenize(run: Run, text: pa.Array, tags: pa.Array | None) -> Texts:
    if tags is not None and len(tags) != len(text):
        raise TextnnError(f"{len(tags):,} strings of tags for {len(text):,} texts. Give one for each text.")
    return Texts.tokenize(run.tokenizers, text, tags)


def batches(run: Run, texts: Texts) -> Iterator[list[Fields]]:
    """Consecutive texts, as each part of the run reads them."""
    if texts.tags is None and any(part.featurizer.tags is not None for part in run.parts):
        raise TextnnError(
            "this model reads a tag for each word, and these texts have none. "
            "Give a file with a column of tags, or tags= in Python."
        )
    fields = [part.featurizer(texts) for part in run.parts]
    for rows in fields[0].words.blocks(MOST_TOKENS, MOST_ROWS):
        yield [own.take(rows) for own in fields]


def logit_blocks(run: Run, texts: Texts) -> Iterator[Array]:
    """The weighted sum of the parts' logits, for consecutive texts."""
    for batch in batches(run, texts):
        terms = [part.weight * logits_of(part.model, own) for part, own in zip(run.parts, batch, strict=True)]
        yield sum(terms[1:], terms[0])


def logits_on(run: Run, rows: Examples) -> Iterator[Array]:
    truncated = 0
    for piece in rows.pieces("Scoring"):
        texts = piece.tokenize(run.tokenizers)
        truncated += texts.truncated
        yield from logit_blocks(run, texts)
    warn_if_truncated(truncated)
