"""What a student borrows of an encoder: a vector for each token, and each word's nearest others."""

from collections.abc import Collection, Sequence

import numpy as np
import torch

from textnn.pretrained.encoder import Encoder
from textnn.pretrained.encoder_cache import encode_windows
from textnn.pretrained.vectors import Vectors

_SPARE_COMPONENTS, _POWER_STEPS = 16, 2
_MOST_WORDS, _WORDS_AT_A_TIME = 40_000, 1024


def passed_table(encoder: Encoder, wanted: Collection[str], first: int, width: int) -> Vectors:
    """Each token's input vector and its layers' means when it is encoded alone, cut to their principal components.

    Beside the `wanted` tokens, it has the encoder's `first` ones.
    """
    ids = encoder.tokenizer.get_vocab()
    words = sorted((word for word in ids if ids[word] < first or word in wanted), key=ids.__getitem__)
    windows = [encoder.window_of(ids[word]) for word in words]
    encode_windows(encoder, lambda: [windows], f"the encoder's {len(words):,} tokens, for the student's table")
    means = encoder.means(windows)
    inputs = encoder.input_vectors()[[ids[word] for word in words]]
    table = torch.from_numpy(np.hstack([inputs, np.array([means[window] for window in windows])], dtype=np.float32))
    table -= table.mean(0)
    table /= table.std(0).clamp(min=1e-6)
    return Vectors(words, _principal_components(table, width).numpy())


def _principal_components(table: torch.Tensor, width: int) -> torch.Tensor:
    """By a seeded randomised SVD (Halko et al. 2011). A table that has fewer gets zeros for the rest."""
    axes = torch.randn(table.shape[1], width + _SPARE_COMPONENTS, generator=torch.Generator().manual_seed(0))
    for _ in range(_POWER_STEPS):
        axes = torch.linalg.qr(table.T @ (table @ axes)).Q
    projected = table @ axes
    components = projected @ torch.linalg.eigh(projected.T @ projected).eigenvectors.flip(1)[:, :width]
    return torch.nn.functional.pad(components, (0, width - components.shape[1]))


def nearest_words(encoder: Encoder, words: Sequence[str], count: int) -> dict[str, list[str]]:
    """For those of the words that are one token, the nearest others in the encoder's input table."""
    tokenizer, table = encoder.tokenizer, encoder.input_vectors()
    spellings = tokenizer.decode_batch([[token] for token in range(min(_MOST_WORDS, tokenizer.get_vocab_size()))])
    spellings = [word.strip() for word in spellings]
    known = [token for token, own in enumerate(_single_tokens(encoder, spellings)) if own == token]
    asked = {word: token for word, token in zip(words, _single_tokens(encoder, words), strict=True) if token >= 0}
    if len(known) < 2:
        return {}
    centre = table[known].astype(np.float32).mean(axis=0)

    def vectors(tokens: list[int]) -> torch.Tensor:
        return torch.nn.functional.normalize(torch.from_numpy(table[tokens].astype(np.float32) - centre))

    candidates, tokens, found = vectors(known), list(asked.values()), list[list[int]]()
    for at in range(0, len(tokens), _WORDS_AT_A_TIME):
        cosines = vectors(tokens[at : at + _WORDS_AT_A_TIME]) @ candidates.T
        found += cosines.topk(min(count + 1, len(known))).indices[:, 1:].tolist()
    return {word: [spellings[known[place]] for place in places] for word, places in zip(asked, found, strict=True)}


def _single_tokens(encoder: Encoder, words: Sequence[str]) -> list[int]:
    """The one token of each word of letters, or -1."""
    tokenizer = encoder.tokenizer
    space = " " * (len(tokenizer.encode(" the", add_special_tokens=False)) == 1)  # which marks a word's start for some
    encodings = tokenizer.encode_batch_fast([space + word for word in words], add_special_tokens=False)
    special = tokenizer.get_added_tokens_decoder()
    pairs = zip(words, (encoding.ids for encoding in encodings), strict=True)
    return [ids[0] if len(ids) == 1 and word.isalpha() and ids[0] not in special else -1 for word, ids in pairs]
