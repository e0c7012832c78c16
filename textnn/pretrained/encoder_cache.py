"""Running a frozen encoder for training: each distinct text is encoded once, into the cache."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.places import cache_root
from textnn.pretrained.encoder import Encoder, Window, warn_of_cuts
from textnn.pretrained.encoder import cache as encoded_texts
from textnn.runtime import progress
from textnn.runtime.errors import MachineError
from textnn.runtime.inputs import Inputs, text_role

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
    """Fill the cache."""
    cuts: dict[int, int] = {}

    def blocks() -> Iterator[list[Window]]:
        for number, inputs in enumerate(chain(*map(blocks_of, sources))):
            windows, cuts[number] = encoder.windows(list(chain(*texts_in(inputs))))
            yield list(chain(*windows))

    encode_windows(encoder, blocks, progress.counted(sum(map(len, sources)), "text"))
    warn_of_cuts(sum(cuts.values()), encoder)


def encode_windows(encoder: Encoder, blocks: Callable[[], Iterable[list[Window]]], what: str) -> None:
    """They are gone through twice, so that one bar can give the time that is left."""

    def missing() -> Iterator[list[Window]]:
        for windows in blocks():
            known = encoder.cached(windows)
            yield [window for window in dict.fromkeys(windows) if window not in known]

    if not (tokens := sum(len(window) for windows in missing() for window in windows)):
        progress.detail(f"The cache already holds {what}")
        return
    progress.note(f"Encoding {what}: {tokens:,} new tokens")
    _ = encoder.network  # loading it takes seconds, which the bar would count against the first batch
    with progress.bar("Encoding", "tokens", tokens) as bar:
        for number, batch in enumerate((batch for windows in missing() for batch in encoder.batches(windows)), 1):
            encoder.encode(batch)
            bar.update(sum(map(len, batch)))
            if number == _BATCHES_TO_JUDGE_SPEED:
                bar.refresh()


def texts_in(inputs: Inputs) -> list[list[str]]:
    """The two columns of a pair, or else the one text."""
    return [inputs[role] for role in ([text_role(0), text_role(1)] if text_role(1) in inputs else ["text"])]


def blocks_of(rows: Examples) -> Iterator[Inputs]:
    with progress.quiet():  # a bar of rows would hide that of tokens
        pieces = rows.pieces("Encoding")
        first = next(pieces)
    for piece in chain([first], pieces):
        for at in range(0, len(piece), _BLOCK_ROWS):
            with Examples(piece.table.slice(at, _BLOCK_ROWS)).inputs() as inputs:
                yield inputs
