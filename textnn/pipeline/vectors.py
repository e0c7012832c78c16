"""Finding the pretrained vectors and the tokenizer that a config names."""

from pathlib import Path

import numpy as np

from textnn.config.layers import EmbeddingConfig
from textnn.config.models import embedding_of
from textnn.config.schema import Part
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.pipeline.request import has_tokenizer
from textnn.pipeline.summary import sample_texts
from textnn.pretrained import hub
from textnn.pretrained.vectors import Vectors, read_vectors, word_vectors
from textnn.runs.format import load_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.tokenizer import Tokenizer
from textnn.runtime.vocabulary import Vocabulary

_UNKNOWN_PIECE = "[UNK]"
_COVERED_WORDS = 1_000_000  # that coverage is judged on, where the vocabulary is smaller


def vectors_for(part: Part, tokenizer: Tokenizer, corpus: Corpus) -> Vectors | None:
    embedding = embedding_of(part.model)
    if embedding is None or embedding.pretrained is None:
        return None
    most = part.tokenizer.max_size
    words = corpus.frequent_words(tokenizer, max_size=most and max(most, _COVERED_WORDS))
    vectors = _find_vectors(part, embedding, tokenizer, set(words))
    _report_coverage(embedding.pretrained, vectors, tokenizer, words, corpus.rows)
    return vectors


def pretrained_tokenizer(config: TokenizerConfig, source: str) -> Tokenizer:
    if not has_tokenizer(source):
        raise TextnnError(f"tokenizer.type is pretrained, but {source} has no tokenizer. Use word.")
    return Tokenizer(config, hub.read_tokenizer(source))


def _find_vectors(part: Part, config: EmbeddingConfig, tokenizer: Tokenizer, words: set[str]) -> Vectors:
    source = config.pretrained or ""
    if has_tokenizer(source):
        vectors = hub.read_table(source)
    elif hub.is_model(source):
        vectors = word_vectors(load_run(Path(source), "cpu"), source)
    else:
        vectors = read_vectors(
            Path(source), lambda word: word in words or tokenizer.fold(word) in words, config.extra_words
        )
    width = vectors.table.shape[1]
    if "dim" in config.model_fields_set and config.dim != width:
        key = f"{part.prefix}model.embedding.dim"
        raise TextnnError(
            f"{key} is {config.dim}, but the vectors of {source} have {width} numbers. Set {key}={width}."
        )
    if config.rescale:
        centred = vectors.table - vectors.table.mean(axis=0)
        return Vectors(vectors.words, centred * (config.scale / max(centred.std(), 1e-12)))
    return vectors


def _report_coverage(
    source: str, vectors: Vectors, tokenizer: Tokenizer, words: dict[str, int], rows: Examples
) -> None:
    counts = np.fromiter(words.values(), np.int64)
    known = vectors.rows_for(Vocabulary(words), tokenizer) >= 0
    known &= np.array([word != _UNKNOWN_PIECE for word in words], bool)
    share = counts[known].sum() / max(1, counts.sum())
    progress.note(
        f"{source} covers {known.sum():,} of the {len(words):,} distinct training tokens, and {share:.1%} of the text"
    )
    sample = sample_texts(rows)
    pieces_per_word = len(tokenizer(sample).texts.ids) / max(1, len(Tokenizer(TokenizerConfig())(sample).texts.ids))
    if share < 0.8:
        progress.warn(f"{source} knows little of this text. Is it for another language?")
    elif tokenizer.config.type == "pretrained" and pieces_per_word > 1.8:
        progress.warn(f"{source} cuts a word into {pieces_per_word:.1f} pieces on average. Is it for another language?")
