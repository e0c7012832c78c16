"""Finding the pretrained vectors and the tokenizer that a config names."""

from pathlib import Path

import numpy as np

from textnn.config.layers import EmbeddingConfig
from textnn.config.models import TransformerConfig, embedding_of
from textnn.config.schema import Part
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.corpus.roles import fit_pair_vectors
from textnn.models import encoders_in
from textnn.pipeline.request import has_tokenizer
from textnn.pipeline.summary import sample_texts
from textnn.pretrained import hub
from textnn.pretrained.encoder import Encoder
from textnn.pretrained.encoder_files import read_encoder
from textnn.pretrained.token_table import passed_table
from textnn.pretrained.vectors import Vectors, read_vectors, word_vectors
from textnn.runs.format import load_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.roles import Role
from textnn.runtime.run import Run
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings
from textnn.runtime.vocabulary import Vocabulary

_UNKNOWN_PIECE = "[UNK]"
_PAIRS_EXTRA_WORDS = 40_000
_COVERED_WORDS = 1_000_000  # that coverage is judged on, where the vocabulary is smaller


def encoder_for(part: Part, teacher: Run | None) -> Encoder | None:
    """The one that `model.embedding.encoded` asks for."""
    embedding = embedding_of(part.model)
    if embedding is None or not embedding.encoded:
        return None
    if embedding.pretrained:
        config = TransformerConfig(encoder=embedding.pretrained)
        return Encoder(*read_encoder(config), config.max_tokens, part.train.device)
    if encoders := encoders_in(teacher, part.train.device) if teacher else []:
        return encoders[0]
    raise TextnnError(
        f"{part.prefix}model.embedding.encoded needs an encoder. Name one in pretrained, or as the teacher."
    )


def vectors_for(part: Part, tokenizer: Tokenizer, corpus: Corpus, encoder: Encoder | None) -> Vectors | None:
    embedding = embedding_of(part.model)
    if embedding is None or not (embedding.pretrained or encoder):
        return None
    most = part.tokenizer.max_size
    words = corpus.frequent_words(tokenizer, max_size=most and max(most, _COVERED_WORDS))
    if encoder is not None:
        vectors = passed_table(encoder, words, embedding.extra_words, embedding.dim)
    else:
        vectors = _find_vectors(part, embedding, tokenizer, set(words))
    _report_coverage(embedding.pretrained or "the teacher's encoder", vectors, tokenizer, words, corpus.rows)
    if not embedding.rescale:
        return vectors
    centred = vectors.table - vectors.table.mean(axis=0)
    return Vectors(vectors.words, centred * (embedding.scale / max(centred.std(), 1e-12)))


def pretrained_tokenizer(config: TokenizerConfig, source: str) -> Tokenizer:
    if not has_tokenizer(source):
        raise TextnnError(f"tokenizer.type is pretrained, but {source} has no tokenizer. Use word.")
    return Tokenizer(config, hub.read_tokenizer(source))


def pair_vectors(source: str, corpus: Corpus) -> Role:
    if has_tokenizer(source):
        vectors = hub.read_table(source)
        return fit_pair_vectors(corpus.rows, hub.read_tokenizer(source), vectors.words, vectors.table)
    tokenizer = Tokenizer(TokenizerSettings(normalize=True))
    words = Corpus(corpus.rows, [tokenizer]).frequent_words(tokenizer)
    vectors = _read(source, tokenizer, set(words), _PAIRS_EXTRA_WORDS)
    _report_coverage(source, vectors, tokenizer, words, corpus.rows)
    return fit_pair_vectors(corpus.rows, None, list(map(tokenizer.fold, vectors.words)), vectors.table)


def _read(source: str, tokenizer: Tokenizer, words: set[str], extra_words: int) -> Vectors:
    if has_tokenizer(source):
        return hub.read_table(source)
    if hub.is_model(source):
        return word_vectors(load_run(Path(source), "cpu"), source)
    return read_vectors(Path(source), lambda word: word in words or tokenizer.fold(word) in words, extra_words)


def _find_vectors(part: Part, config: EmbeddingConfig, tokenizer: Tokenizer, words: set[str]) -> Vectors:
    source = config.pretrained or ""
    vectors = _read(source, tokenizer, words, config.extra_words)
    width = vectors.table.shape[1]
    if "dim" in config.model_fields_set and config.dim != width:
        key = f"{part.prefix}model.embedding.dim"
        raise TextnnError(
            f"{key} is {config.dim}, but the vectors of {source} have {width} numbers. Set {key}={width}."
        )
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
