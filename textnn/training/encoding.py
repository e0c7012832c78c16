"""Training on a frozen encoder: each distinct text is encoded once, into the cache, and a probe is fitted on that."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple
from functools import cache
from itertools import chain

import numpy as np
import torch

from textnn.config.data import DataConfig
from textnn.config.models import TransformerConfig
from textnn.config.schema import Config
from textnn.convert.encoders import read_encoder
from textnn.corpus.examples import Examples
from textnn.corpus.places import cache_root
from textnn.corpus.targets import targets_of
from textnn.models import transformer
from textnn.models.transformer import Encoder, Window
from textnn.runtime import progress
from textnn.runtime.errors import MachineError
from textnn.runtime.heads import Head, by_head, logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.training import probe

_BLOCK_ROWS = 16_384
_MOST_ROWS = 100_000
"""That a probe is fitted on. They are held in memory, at up to 12 kB each."""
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


def _blocks(rows: Examples) -> Iterator[list[str]]:
    with progress.quiet():  # a bar of rows would hide that of tokens
        pieces = rows.pieces("Encoding")
        first = next(pieces)
    for piece in chain([first], pieces):
        texts = piece.table["text"]
        yield from (texts.slice(at, _BLOCK_ROWS).to_pylist() for at in range(0, len(texts), _BLOCK_ROWS))


def fit_probe(
    encoder: Encoder,
    rows: Examples,
    heads: Sequence[Head],
    earlier: tuple[FittedPart, Array] | None,
    choices: Array | None,
) -> dict[str, Array]:
    """All the arrays of the part. `earlier` is a part to start from, and where its labels now stand.

    A refit is given the `choices` of the first fit.
    """
    if len(rows) > _MOST_ROWS:
        progress.note(f"The encoder's head learns from {_MOST_ROWS:,} of the {len(rows):,} rows")
        rows = rows.where(np.random.default_rng(0).permutation(len(rows)) < _MOST_ROWS)
    features = torch.from_numpy(np.concatenate([encoder.features(texts) for texts in _blocks(rows)]))
    weight, bias = torch.zeros(logit_count(heads), features.shape[1]), torch.zeros(logit_count(heads))
    if earlier is not None:
        part, labels = earlier
        weight[labels], bias[labels] = (torch.tensor(part.arrays[f"output.{name}"]) for name in ("weight", "bias"))
    axes = cache(lambda layers: probe.Axes(features, probe.LAYER_SHARES[layers]))
    offsets = by_head((features @ weight.T + bias).numpy(), heads)
    fitted, chosen = [], []
    for place, (head, targets) in enumerate(zip(heads, targets_of(rows, heads), strict=True)):
        problem = probe.Problem(head, *map(torch.tensor, (targets.dense(head), targets.row_weights, offsets[place])))
        if choices is None:
            choice = probe.choose([axes(layers) for layers in range(len(probe.LAYER_SHARES))], problem, rows.keys())
        else:
            choice = probe.Choice(int(choices[place, 0]), *choices[place, 1:].tolist())
        solved = probe.solve(axes(choice.layers).rows, problem, choice.penalty)
        fitted.append(axes(choice.layers).on_features(choice.scale * solved))
        chosen.append(astuple(choice))
    weights, biases = zip(*fitted, strict=True)
    output = {"output.weight": (weight + torch.cat(weights)).numpy(), "output.bias": (bias + torch.cat(biases)).numpy()}
    return encoder.arrays() | output | {"choices": np.array(chosen)}
