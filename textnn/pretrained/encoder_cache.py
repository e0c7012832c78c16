"""Running a frozen encoder for training: each distinct text is encoded once, into the cache."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain

import numpy as np

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.places import cache_root
from textnn.pretrained.encoder import Encoder, Window, warn_of_cuts
from textnn.pretrained.encoder import cache as encoded_texts
from textnn.runtime import progress
from textnn.runtime.errors import MachineError
from textnn.runtime.ragged import Array

_BLOCK_ROWS = 16_384
_BATCHES_TO_JUDGE_SPEED = 3


@contextmanager
def caching(config: DataConfig) -> Iterator[None]:
    """Within it, encoders keep what they encode. The file is made when one first does."""
    path = cache_root() / "encoded.sqlite"
    with ExitStack() as stack:

        @cache
        def database() -> sqlite3.Connection:
            on_disk = config.cache is not False
            try:
                if on_disk:
                    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                progress.warn(f"can't write to {path} ({error.strerror}), so nothing encoded is kept: set TEXTNN_CACHE")
                on_disk = False
            opened = stack.enter_context(closing(sqlite3.connect(path if on_disk else ":memory:", timeout=600)))
            opened.execute("CREATE TABLE IF NOT EXISTS means (key BLOB PRIMARY KEY, value BLOB)")
            return opened

        stack.callback(encoded_texts.reset, encoded_texts.set(database))
        try:
            yield
        except sqlite3.Error as error:
            raise MachineError(
                f"can't use the cache in {path}: {error}. Delete it, point TEXTNN_CACHE at another disk, "
                "or set data.cache=false."
            ) from None


def encode_ahead(encoder: Encoder, sources: Sequence[Examples]) -> None:
    """Fill the cache. The texts are gone through twice, so that one bar can give the time that is left."""

    def missing() -> Iterator[tuple[list[Window], int]]:
        for texts in chain(*map(_blocks, sources)):
            windows, cut = encoder.windows(texts)
            known = encoder.cached(chain(*windows))
            yield [window for window in dict.fromkeys(chain(*windows)) if window not in known], cut

    tokens, cut = np.sum([(sum(map(len, windows)), cut) for windows, cut in missing()], axis=0).tolist()
    texts = progress.counted(sum(map(len, sources)), "text")
    warn_of_cuts(cut, encoder)
    progress.note(f"Encoding {tokens:,} new tokens of {texts}" if tokens else f"The cache has all {texts}, encoded")
    batches = (batch for windows, _ in missing() for batch in encoder.batches(windows)) if tokens else ()
    if tokens:
        _ = encoder.network  # loading it takes seconds, which the bar would count against the first batch
    with progress.bar("Encoding", "tokens", tokens) as bar:
        for number, batch in enumerate(batches, 1):
            encoder.encode(batch)
            bar.update(sum(map(len, batch)))
            if number == _BATCHES_TO_JUDGE_SPEED:
                bar.refresh()


def features_of(encoder: Encoder, rows: Examples) -> Array:
    return np.concatenate([encoder.features(texts) for texts in _blocks(rows)])


def _blocks(rows: Examples) -> Iterator[list[str]]:
    with progress.quiet():  # a bar of rows would hide that of tokens
        pieces = rows.pieces("Encoding")
        first = next(pieces)
    for piece in chain([first], pieces):
        texts = piece.table["text"]
        yield from (texts.slice(at, _BLOCK_ROWS).to_pylist() for at in range(0, len(texts), _BLOCK_ROWS))
