"""A pretrained transformer, frozen: texts in, and the token means of some layers out."""

import json
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
import xxhash
from tokenizers import Tokenizer

from textnn.ops.devices import choose_device, has_fast_bfloat16
from textnn.pretrained.hub import TOKEN_TABLE
from textnn.runtime import progress
from textnn.runtime.errors import missing_extra
from textnn.runtime.ragged import Array

DEPTHS = (0.5, 0.75, 1.0)
"""The layers that are read, as shares of the depth. The last suits the encoder's own task, the others any task."""
_BATCH_TOKENS, _BATCH_TOKENS_ON_A_GPU = {"cpu": 1024, "mps": 8192}, 16_384
_MOST_CHARACTERS_A_TOKEN = 50  # spares tokenising all of a huge text
_LARGEST = torch.finfo(torch.float16).max
_CODE_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")
"""Keys of a config.json that can make `transformers` fetch code."""

Window = tuple[int, ...]
"""The token ids that the network reads at once."""

cache = ContextVar[Callable[[], sqlite3.Connection] | None]("cache", default=None)
"""Gives a database with the table `means (key, value)`. Only training sets it: a model in use writes nothing."""


@contextmanager
def library() -> Iterator[Any]:
    """`transformers`, without its bars and its reports on weights that we don't use."""
    try:
        import transformers
    except ImportError:
        raise missing_extra("a pretrained encoder", "encoder") from None
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_network(settings: Mapping[str, Any], folder: str | None, **options: Any) -> Any:
    """From safetensors in `folder`, or from a `state_dict`. Only the library's own classes are used."""
    with library() as transformers:
        plain = {key: value for key, value in settings.items() if key not in _CODE_KEYS and not key.startswith("_")}
        config = transformers.AutoConfig.for_model(**plain)
        halves = transformers.MODEL_FOR_TEXT_ENCODING_MAPPING  # has the encoder of T5 without its decoder
        kind = (halves if type(config) in halves else transformers.MODEL_MAPPING)[type(config)]
        network, report = kind.from_pretrained(
            folder, config=config, use_safetensors=True, output_loading_info=True, **options
        )
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
        raise ValueError(f"it lacks the weights {progress.listing(missing, 2)}")
    return network.eval()


@dataclass(frozen=True)
class Definition:
    """All of an encoder but its weights."""

    config: dict[str, Any]
    """Its config.json."""
    tokenizer: str
    """The text of its tokenizer.json."""
    prefix: str
    window: int
    """The most tokens that it reads at once."""


class Encoder:
    def __init__(self, definition: Definition, weights: Mapping[str, Array], max_tokens: int, device: str) -> None:
        self.definition, self.weights, self.max_tokens = definition, weights, max_tokens
        self.device = choose_device(device)
        self.dtype = torch.bfloat16 if has_fast_bfloat16(self.device) else torch.float32
        self.tokenizer = Tokenizer.from_str(definition.tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        probe = self.tokenizer.encode("a")
        typed = [index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._start, self._end = probe.ids[: typed[0]], probe.ids[typed[-1] + 1 :]
        self._prefix_length = len(self.tokenizer.encode(definition.prefix.rstrip(), add_special_tokens=False))

    @cached_property
    def network(self) -> Any:
        weights = {name: torch.tensor(weight) for name, weight in self.weights.items()}
        return load_network(self.definition.config, None, state_dict=weights, dtype=self.dtype).to(self.device)

    def features(self, texts: Sequence[str]) -> Array:
        """(texts, layers side by side): the mean over all of a text's windows."""
        windows, cut = self.windows(texts)
        if cache.get() is None:  # training has counted them already
            warn_of_cuts(cut, self)
        means = self.means(list(chain(*windows)))
        rows = [
            means[text[0]] if len(text) == 1 else np.average([means[w] for w in text], 0, list(map(len, text)))
            for text in windows
        ]
        return np.array(rows, np.float32)

    def means(self, windows: Sequence[Window]) -> dict[Window, Array]:
        means = self.cached(windows)
        for batch in self.batches(window for window in windows if window not in means):
            means.update(zip(batch, self.encode(batch), strict=True))
        return means

    def window_of(self, token: int) -> Window:
        return (*self._start, token, *self._end)

    def input_vectors(self) -> Array:
        return next(weight for name, weight in self.weights.items() if TOKEN_TABLE.search(name))

    def windows(self, texts: Sequence[str]) -> tuple[list[list[Window]], int]:
        """Each text's windows, each with the prefix and the special tokens; and how many texts were cut."""
        most = self.max_tokens * _MOST_CHARACTERS_A_TOKEN
        prefixed = [self.definition.prefix + text[:most] for text in texts]
        encodings = self.tokenizer.encode_batch_fast(prefixed, add_special_tokens=False)
        windows, cut = [], 0
        for text, encoding in zip(texts, encodings, strict=True):
            start, ids = self._start + encoding.ids[: self._prefix_length], encoding.ids[self._prefix_length :]
            cut += len(ids) > self.max_tokens or len(text) > most
            ids, room = ids[: self.max_tokens], self.definition.window - len(start) - len(self._end)
            # An empty text is one token of id 0 to a tokenizer that adds no special tokens.
            windows.append([(*start, *ids[at : at + room], *self._end) or (0,) for at in range(0, len(ids) or 1, room)])
        return windows, cut

    def batches(self, windows: Iterable[Window]) -> Iterator[list[Window]]:
        """The distinct windows, in batches of one length, so that nothing is padded or masked.

        Leaving out whole batches leaves the others as they were, so a resumed run rounds as an unbroken one does.
        """
        by_length = defaultdict(list)
        for window in dict.fromkeys(windows):
            by_length[len(window)].append(window)
        for length, group in sorted(by_length.items()):
            size = max(1, _BATCH_TOKENS.get(self.device.type, _BATCH_TOKENS_ON_A_GPU) // length)
            yield from (group[at : at + size] for at in range(0, len(group), size))

    def encode(self, batch: Sequence[Window]) -> Array:
        """(windows, layers side by side), in float16. They go into the cache, if there is one."""
        with torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            ids = torch.tensor(batch).to(self.device)
            states = self.network(ids, attention_mask=torch.ones_like(ids), output_hidden_states=True).hidden_states
            layers = [states[max(1, round(depth * (len(states) - 1)))] for depth in DEPTHS]
            means = torch.hstack([layer.float().mean(1) for layer in layers]).clamp(-_LARGEST, _LARGEST)
        rounded = means.half().cpu().numpy()
        if (database := cache.get()) is not None:
            with database() as writing:
                rows = zip(map(self._key, batch), map(bytes, rounded), strict=True)
                writing.executemany("INSERT OR IGNORE INTO means VALUES (?, ?)", rows)
        return rounded

    def cached(self, windows: Iterable[Window]) -> dict[Window, Array]:
        if (database := cache.get()) is None:
            return {}
        query = "SELECT value FROM means WHERE key = ?"
        rows = ((window, database().execute(query, [self._key(window)]).fetchone()) for window in windows)
        return {window: np.frombuffer(row[0], np.float16) for window, row in rows if row}

    def _key(self, window: Window) -> bytes:
        return self._digest + xxhash.xxh3_128_digest(array("I", window))

    @cached_property
    def _digest(self) -> bytes:
        """Of all that a window's means depend on, and not of the encoder's name."""
        config = {key: value for key, value in self.definition.config.items() if not key.startswith("_")}
        digest = xxhash.xxh3_64(json.dumps([config, DEPTHS, str(self.dtype)], sort_keys=True).encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].data)
        return digest.digest()


def warn_of_cuts(count: int, encoder: Encoder) -> None:
    if count:
        texts = progress.counted(count, "text")
        progress.warn(f"the encoder's max_tokens cut {texts} short, at {encoder.max_tokens:,} tokens")
