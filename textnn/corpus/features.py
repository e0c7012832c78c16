"""Learning a part's pieces, vocabulary and n-grams from the training rows, and from no others."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from textnn.config.layers import BagConfig
from textnn.config.models import embedding_of, features_of, reads_words
from textnn.config.schema import Part
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.counting import frequent_ngrams, importance
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.corpus.targets import Targets, across_heads
from textnn.runtime.features import Bag, Featurizer
from textnn.runtime.ngrams import NgramIndex, NgramKind
from textnn.runtime.ragged import Ragged
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings, Tokens
from textnn.runtime.vocabulary import UNKNOWN, Vocabulary, by_hash

BLOCK_IDS, BLOCK_ROWS = 1 << 24, 1 << 19
"""How much of a corpus is added up at a time."""
_MOST_PIECES = 1 << 22  # the trainer reserves room for as many as it is asked for
_LONGEST_BPE_WORD = 256  # learning takes the square of a word's length


def learn_bpe(config: TokenizerConfig, texts: Iterable[str]) -> Tokenizer:
    """Byte-level pieces, so that no text holds an unknown one."""
    from tokenizers import Tokenizer as Pieces
    from tokenizers import decoders, models, pre_tokenizers, trainers

    plain = Tokenizer(TokenizerSettings("whitespace", config.lowercase, normalize=config.normalize is True))
    pieces = Pieces(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel()
    pieces.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=min(config.max_size or 4000, _MOST_PIECES),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    step = _LONGEST_BPE_WORD
    lines = (" ".join(w[i : i + step] for w in plain.split(text) for i in range(0, len(w), step)) for text in texts)
    pieces.train_from_iterator(lines, trainer)
    return Tokenizer(config, pieces.to_str())


def without_private_pieces(tokenizer: Tokenizer, rows: Examples) -> Tokenizer:
    """A `bpe` tokenizer learns to spell even a word that only one text has. This undoes the merges that lead there."""
    corpus, definition = Corpus(rows, [tokenizer]), json.loads(tokenizer.definition or "")
    used, merges = list(corpus.frequent_words(tokenizer)), definition["model"]["merges"]
    shared = set(used) - corpus.words_of_one_text(tokenizer, used)
    for halves in reversed(merges):  # a merge comes after those that made its halves
        if "".join(halves) in shared:
            shared.update(halves)
    pieces = [piece for piece in definition["model"]["vocab"] if len(piece) == 1 or piece in shared]
    definition["model"]["vocab"] = {piece: number for number, piece in enumerate(pieces)}
    definition["model"]["merges"] = [halves for halves in merges if "".join(halves) in shared]
    return Tokenizer(tokenizer.config, json.dumps(definition, ensure_ascii=False))


def fit_featurizer(
    part: Part,
    by: Tokenizer,
    corpus: Corpus,
    targets: Sequence[Targets],
    extra_words: Sequence[str] = (),
    earlier: Featurizer | None = None,
) -> Featurizer:
    """It keeps all that an `earlier` one knew. A language model has no `targets`."""
    known = earlier or Featurizer(by, Vocabulary([]))
    bags = tuple(
        _fit_bag(config, by, corpus, targets, known.bags[place] if earlier else None)
        for place, config in enumerate(features_of(part.model))
    )
    if not reads_words(part.model):
        return replace(known, bags=bags)
    seen = list(corpus.frequent_words(by, part.tokenizer.min_count, part.tokenizer.max_size))
    public = [*by.pieces, *extra_words]
    private = corpus.words_of_one_text(by, seen) - set(public) if targets and by.definition is None else set()
    vocabulary = _extended(known.vocabulary, [*seen, *public], private)
    tags = subwords = None
    if corpus.rows.has_tags:
        seen_tags = list(corpus.frequent_words("tags"))
        tags = _extended(known.tags or Vocabulary([]), seen_tags, corpus.words_of_one_text("tags", seen_tags))
    if (embedding := embedding_of(part.model)) and embedding.subwords:
        each_once = Tokens(seen, Ragged.of([range(len(seen))]))
        index = frequent_ngrams(NgramKind(False, embedding.subwords), [each_once], 2, embedding.max_subwords)
        subwords = _union(index, known.subwords)
    return Featurizer(by, vocabulary, bags, tags, subwords)


def _extended(known: Vocabulary, words: Sequence[str], private: set[str]) -> Vocabulary:
    """The private words are kept by their hashes, so that a run's files quote no one."""
    new = list(compress(words, known.ids(words) == UNKNOWN))
    hashed = dict(zip(private, by_hash(list(private)), strict=True))
    return Vocabulary([*known.words, *(hashed.get(word, word) for word in new)])


def _fit_bag(config: BagConfig, by: Tokenizer, corpus: Corpus, targets: Sequence[Targets], old: Bag | None) -> Bag:
    index = _union(
        corpus.ngram_index(by, NgramKind.of(config), config.min_count, config.max_size), old.index if old else None
    )
    if config.weighting != "tfidf":
        return Bag.of(config, index, None)

    def blocks() -> Iterator[tuple[Ragged, Ragged]]:
        counts = corpus.ngram_counts(by, index)
        for rows in counts.blocks(BLOCK_IDS, BLOCK_ROWS):
            yield counts.take(rows), across_heads(targets, rows)

    labels = [(type(column).__name__, column.names) for column in targets]
    cache = corpus.cache("importance", by, index.kind, index.keys, config.idf_power, config.label_ratio, labels)
    factors = cache.array(lambda: importance(config, len(index), blocks()))
    if old is not None:  # the old weights were learned under the old factors
        factors = factors.copy()
        factors[np.searchsorted(index.keys, old.index.keys)] = old.importance
    return Bag.of(config, index, factors)


def _union(index: NgramIndex, earlier: NgramIndex | None) -> NgramIndex:
    return index if earlier is None else NgramIndex(index.kind, np.union1d(index.keys, earlier.keys))
