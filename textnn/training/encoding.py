"""Running a frozen encoder for training: each distinct text is encoded once, into the cache."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain

import numpy as np

from textnn.config.data import DataConfig
from textnn.config.models import TransformerConfig
from textnn.config.schema import Config
from textnn.convert.encoders import read_encoder
from textnn.corpus.examples import Examples
from textnn.corpus.places import cache_root
from textnn.models import transformer
from textnn.models.transformer import Encoder, Window
from textnn.runtime import progress
from textnn.runtime.errors import MachineError
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

_BLOCK_ROWS = 16_384
_BATCHES_TO_JUDGE_SPEED = 3


def encoders_for(config: Config, earlier: Run | None) -> dict[int, Encoder]:
    device = config.train.device
    return {
        number: Encoder.of(earlier.parts[number], device) if earlier else read_encoder(part.model, device)
        for number, part in enumerate(config.parts)
        if isinstance(part.model, TransformerConfig)
    }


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

        stack.callback(transformer.cache.reset, transformer.cache.set(database))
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
    transformer.warn_of_cuts(cut, encoder)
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


def encode_for(run: Run, rows: Examples, device: str) -> None:
    """Before a run that may hold an encoder scores many rows."""
    for part in run.active_parts:
        if part.type == "transformer":
            encode_ahead(Encoder.of(part, device), [rows])


def features_of(encoder: Encoder, rows: Examples) -> Array:
    return np.concatenate([encoder.features(texts) for texts in _blocks(rows)])


def _blocks(rows: Examples) -> Iterator[list[str]]:
    with progress.quiet():  # a bar of rows would hide that of tokens
        pieces = rows.pieces("Encoding")
        first = next(pieces)
    for piece in chain([first], pieces):
        texts = piece.table["text"]
        yield from (texts.slice(at, _BLOCK_ROWS).to_pylist() for at in range(0, len(texts), _BLOCK_ROWS))
