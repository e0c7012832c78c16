"""The most frequent words and n-grams of a corpus that comes in pieces. Counts are exact, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from textnn.config.layers import BagConfig
from textnn.corpus.spool import Sorter, changes
from textnn.runtime.ngrams import NgramIndex, NgramKind, word_hashes
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.tokenizer import UNKNOWN_TOKEN, Tokens

if TYPE_CHECKING:
    from scipy import sparse

_SPARE_WORDS = 500_000  # how many more than are wanted may pile up, where many tie for the last place


def frequent_ngrams(
    kind: NgramKind, pieces: Iterable[Tokens], min_count: int, max_size: int | None, scratch: Path | None = None
) -> NgramIndex:
    """Of n-grams that tie for the last place, those with the lowest hashes stay."""
    keys, counts = np.zeros(0, np.uint64), np.zeros(0, np.int64)
    pieces = iter(pieces)
    first_two = list(islice(pieces, 2))
    least_in_a_piece = min_count if len(first_two) == 1 else 1  # with one piece, its counts are the totals
    tallies = (kind.tally(piece, least_in_a_piece) for piece in chain(first_two, pieces))
    for more_keys, more_counts in _totals(tallies, min_count, scratch):
        keys, counts = np.concatenate([keys, more_keys]), np.concatenate([counts, more_counts])
        if max_size is not None and len(keys) > max_size:
            least = np.partition(counts, -max_size)[-max_size]
            kept = counts > least
            kept[np.flatnonzero(counts == least)[: max_size - np.count_nonzero(kept)]] = True
            keys, counts = keys[kept], counts[kept]
    return NgramIndex(kind, keys)


def frequent_words(
    pieces: Callable[[], Iterable[Tokens]], min_count: int = 1, max_size: int | None = None, scratch: Path | None = None
) -> dict[str, int]:
    """Words and their counts: the most frequent first, and ties by spelling, so the order of rows doesn't matter.

    Words are counted by their hashes, which take less room, and a second pass finds how the winners are spelt.
    """
    tallies = ((word_hashes(piece.lexicon), piece.counts()) for piece in pieces())
    keys, counts = (np.concatenate(column) for column in zip(*_totals(tallies, min_count, scratch), strict=True))
    if max_size is not None and len(keys) > max_size:  # one more, in case `<unk>` is among them
        kept = counts >= np.partition(counts, -max_size - 1)[-max_size - 1]
        keys, counts = keys[kept], counts[kept]
    if not len(keys):
        return {}
    words: dict[str, int] = {}
    for piece in pieces():
        hashes = word_hashes(piece.lexicon)
        places = keys.searchsorted(hashes).clip(max=len(keys) - 1)
        (known,) = (keys[places] == hashes).nonzero()
        words.update(zip(map(piece.lexicon.__getitem__, known.tolist()), counts[places[known]].tolist(), strict=True))
        if max_size is not None and len(words) > max_size + _SPARE_WORDS:
            words = _ranked(words, max_size)
    return _ranked(words, max_size)


def _ranked(counts: dict[str, int], most: int | None) -> dict[str, int]:
    words = sorted(sorted(counts.keys() - {UNKNOWN_TOKEN}), key=counts.__getitem__, reverse=True)
    return {word: counts[word] for word in words[:most]}


def _totals(tallies: Iterable[tuple[Array, Array]], least: int, scratch: Path | None) -> Iterator[tuple[Array, Array]]:
    """The hashes whose counts add up to `least` or more, with their totals, from the lowest hash up."""
    sorter = Sorter(scratch)
    for keys, counts in tallies:
        sorter.add(keys, counts.astype(np.uint32))
    for keys, counts in sorter:
        if not (first := changes(keys)).all():
            keys, counts = keys[first], np.add.reduceat(counts, first.nonzero()[0], dtype=np.int64)
        (kept,) = (counts >= least).nonzero()
        yield keys[kept], counts[kept].astype(np.int64)


def importance(config: BagConfig, size: int, blocks: Iterable[tuple[Ragged, Ragged]]) -> Array:
    """Each n-gram's factor, from blocks of the training rows: their n-grams, and their label ids."""
    texts = labels = 0
    texts_with, by_label = np.zeros(size, np.int64), None
    for counts, targets in blocks:
        texts += len(counts)
        texts_with += counts.counts(size)
        if config.label_ratio and size and len(targets.ids):
            labels = max(labels, int(targets.ids.max()) + 1)
            more = targets.matrix(labels).T.tocsr() @ Ragged(counts.ids, counts.offsets).matrix(size)
            if by_label is not None:
                by_label.resize(more.shape)
            by_label = more if by_label is None else by_label + more
    factors = (1 + np.log((1 + texts) / (1 + texts_with))) ** config.idf_power
    if by_label is not None:
        factors *= _label_ratio(by_label.T.tocsr())
    return factors.astype(np.float32)


def _label_ratio(table: "sparse.csr_array") -> Array:
    """0.25 + max r - min r over the C labels, where r = ln(1 + N / (C p)), from N as (n-grams, labels).

    N counts a label's texts that hold the n-gram, and p is that label's share of all such counts.
    This is Wang and Manning's (2012) log-count ratio, in a form that stays sparse for many labels.
    """
    shares = table.sum(axis=0) / table.sum()
    table.data = np.log1p(table.data / (table.shape[1] * shares[table.indices]))
    return 0.25 + (table.max(axis=1) - table.min(axis=1)).toarray().ravel()
