"""Everything that is settled, and can go wrong, before the first step: tokenizers, vocabularies and sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from textnn.config.checking import check
from textnn.config.classifiers import FastTextConfig
from textnn.config.loading import overridden
from textnn.config.models import TransformerConfig, embedding_of
from textnn.config.schema import RECORDED, Config, Part
from textnn.convert.vectors import Vectors
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.corpus.features import fit_featurizer, learn_bpe
from textnn.corpus.inputs import warn_of_unknown_words
from textnn.corpus.targets import Targets, targets_of
from textnn.models.transformer import Encoder
from textnn.runtime import fasttext, progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.heads import logit_count
from textnn.runtime.logits import warn_if_truncated
from textnn.runtime.tokenizer import Tokenizer
from textnn.training import pretrained
from textnn.training.budget import within_budget
from textnn.training.encoding import encoders_for
from textnn.training.fasttext import fit_dictionary
from textnn.training.inherit import Parent
from textnn.training.job import Job
from textnn.training.memory import check_memory

_MANY_TOKENS = 3_000_000
_COVERED_WORDS = 1_000_000  # that coverage is judged on, where the vocabulary is smaller


@dataclass(frozen=True)
class Setup:
    """A job, made ready for one set of training rows."""

    job: Job
    corpus: Corpus
    targets: list[Targets]
    featurizers: list[Featurizer]
    vectors: list[Vectors | None]
    encoders: dict[int, Encoder]
    """By the number of their part."""

    @property
    def trainees(self) -> list["Trainee"]:
        parts = enumerate(zip(self.job.config.parts, self.featurizers, self.vectors, strict=True))
        return [Trainee(n, *own, self.encoders.get(n), self.job, self.corpus, self.targets) for n, own in parts]


@dataclass(frozen=True)
class Trainee:
    """One part, with all that it is trained from."""

    number: int
    config: Part
    featurizer: Featurizer
    vectors: Vectors | None
    encoder: Encoder | None
    job: Job
    corpus: Corpus
    targets: list[Targets]

    @property
    def parent(self) -> Parent | None:
        earlier = self.job.earlier
        return Parent(earlier, self.number, self.featurizer, self.job.heads) if earlier else None


def set_up(job: Job, rows: Examples, before: Setup | None = None) -> Setup:
    """`before` is the setup of the first fit, when this is for the refit."""
    parts = job.config.parts
    encoders = before.encoders if before else encoders_for(job.config, job.earlier)
    if before is None:
        tokenizers = [_tokenizer(job, number, rows) for number in range(len(parts))]
    else:
        tokenizers = [featurizer.tokenizer for featurizer in before.featurizers]
    corpus = Corpus(rows, tokenizers)
    warn_if_truncated(corpus.truncated)
    if not corpus.size:
        raise TextnnError("every training text is empty. Check data.text.")
    if job.columns.tags and job.splits.test:
        Corpus(job.splits.test, tokenizers)  # misaligned tags should not wait for the end of training
    if job.config.is_language and job.splits.valid and before is None:
        _warn_of_long_validation(corpus.size * len(job.splits.valid) // len(rows))
    vectors = [_vectors(job, part, by, corpus) for part, by in zip(parts, tokenizers, strict=True)]
    job = replace(job, config=_with_widths(job.config, vectors))
    featurizers = _featurizers(job, tokenizers, corpus, vectors)
    while smaller := within_budget(job, featurizers, corpus, encoders):
        job = replace(job, config=smaller)
        featurizers = _featurizers(job, tokenizers, corpus, vectors)
    for part, featurizer in zip(job.config.parts, featurizers, strict=True):
        if not isinstance(part.model, TransformerConfig):
            check_memory(part, featurizer, logit_count(job.heads), corpus.size)
    if job.config.is_language and before is None:
        warn_of_unknown_words(job.splits.valid or rows, featurizers[0])
    return Setup(job, corpus, targets_of(rows, job.heads), featurizers, vectors, encoders)


def _featurizers(
    job: Job, tokenizers: list[Tokenizer], corpus: Corpus, vectors: list[Vectors | None]
) -> list[Featurizer]:
    featurizers: list[Featurizer] = []
    for number, (part, tokenizer) in enumerate(zip(job.config.parts, tokenizers, strict=True)):
        earlier = job.earlier.parts[number].featurizer if job.earlier else None
        if job.config.is_language and featurizers:  # mixed language models share a vocabulary
            featurizers.append(featurizers[0])
        elif isinstance(part.model, FastTextConfig):
            featurizers.append(earlier or fit_dictionary(part.model, corpus))
        else:
            extra = _extra_words(part, tokenizer, vectors[number])
            featurizers.append(fit_featurizer(part, tokenizer, corpus, job.heads, extra, earlier))
    return featurizers


def _warn_of_long_validation(tokens: int) -> None:
    if tokens > _MANY_TOKENS:
        progress.warn(
            f"validation will score about {tokens:,} tokens, which is slow. "
            "A hundred thousand are plenty: lower data.split.valid, or give a smaller data.valid."
        )


def _tokenizer(job: Job, number: int, rows: Examples) -> Tokenizer:
    part = job.config.parts[number]
    if isinstance(part.model, FastTextConfig):
        return fasttext.TOKENIZER
    if job.earlier is not None:
        earlier = job.earlier.tokenizers[number]
        return Tokenizer(part.tokenizer, earlier.definition, earlier.leading_space)
    if part.tokenizer.type == "bpe":
        cache = rows.cache.at("bpe", part.tokenizer)
        return Tokenizer(part.tokenizer, cache.value(lambda: learn_bpe(part.tokenizer, _texts(rows)).definition))
    if part.tokenizer.type == "pretrained":
        return pretrained.pretrained_tokenizer(part.tokenizer, job.config.tokenizer_source(part) or "")
    return Tokenizer(part.tokenizer)


def _texts(rows: Examples) -> Iterator[str]:
    for piece in rows.pieces("Learning pieces"):
        for chunk in piece.table["text"].chunks:
            yield from chunk.to_pylist()


def _vectors(job: Job, part: Part, tokenizer: Tokenizer, corpus: Corpus) -> Vectors | None:
    embedding = embedding_of(part.model)
    if embedding is None or embedding.pretrained is None or job.earlier is not None:
        return None
    most = part.tokenizer.max_size
    words = corpus.frequent_words(tokenizer, max_size=most and max(most, _COVERED_WORDS))
    vectors = pretrained.find_vectors(part, embedding, tokenizer, set(words))
    if corpus.rows is job.splits.train:
        pretrained.report_coverage(embedding.pretrained, vectors, tokenizer, words, corpus.rows)
    return vectors


def _extra_words(part: Part, tokenizer: Tokenizer, vectors: Vectors | None) -> list[str]:
    embedding = embedding_of(part.model)
    words = vectors.words[: embedding.extra_words] if vectors and embedding else []
    return list(map(tokenizer.fold, words))


def _with_widths(config: Config, vectors: list[Vectors | None]) -> Config:
    """With those of the pretrained vectors."""
    widths = {
        f"{part.prefix}model.embedding.dim": found.table.shape[1]
        for part, found in zip(config.parts, vectors, strict=True)
        if found is not None
    }
    return check(Config, overridden(config.model_dump(mode="json"), widths), "the config", RECORDED)
