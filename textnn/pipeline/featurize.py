"""Everything that is settled, and can go wrong, before the first step: tokenizers, vocabularies and sizes."""

from collections.abc import Iterator
from dataclasses import replace

from textnn.config.schema import Part
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.corpus.features import learn_bpe, without_private_pieces
from textnn.corpus.inputs import warn_of_unknown_words
from textnn.models import family_of
from textnn.pipeline.budget import Counts, check_memory
from textnn.pipeline.resolve import fit_to_budget
from textnn.pipeline.vectors import pretrained_tokenizer, vectors_for
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.logits import warn_if_truncated
from textnn.runtime.run import Run
from textnn.runtime.tokenizer import Tokenizer
from textnn.trainer.context import Context, PartData

_MANY_TOKENS = 3_000_000


def featurize(context: Context, like: Run | None = None, is_sized: bool = False) -> Context:
    """The context with each part's data. A run `like` this one lends its tokenizers and its frozen networks.

    `is_sized` says that the config was already cut to `train.max_mb`.
    """
    config, rows, like = context.config, context.train, like or context.parent
    earlier = list(like.parts) if like else [None] * len(config.parts)
    frozen = [family_of(part.model.type).frozen(part, earlier[part.number]) for part in config.parts]
    tokenizers = [_tokenizer(part, context, like) for part in config.parts]
    corpus = Corpus(rows, tokenizers)
    warn_if_truncated(corpus.truncated)
    if not corpus.size:
        raise TextnnError("every training text is empty. Check data.text.")
    if context.columns.tags and context.splits.test:
        Corpus(context.splits.test, tokenizers)  # misaligned tags should not wait for the end of training
    vectors = [None if context.parent else vectors_for(part, tokenizers[part.number], corpus) for part in config.parts]

    def counted(context: Context) -> Context:
        data: list[PartData] = []
        for part in context.config.parts:
            family, own = family_of(part.model.type), part.number
            if part.model.is_language and data:  # mixed language models share a vocabulary
                featurizer = data[0].featurizer
            else:
                featurizer = family.featurizer(part, tokenizers[own], corpus, vectors[own], context)
            data.append(PartData(corpus, featurizer, vectors[own], frozen[own]))
        return replace(context, data=data)

    context = counted(context)
    # A counted language model's size is known only once it is fitted.
    is_plannable = not is_sized and all(part.is_stepped or not part.model.is_language for part in config.parts)
    max_mb = config.train.max_mb if is_plannable else None
    context = replace(context, config=fit_to_budget(config, Counts(context), max_mb))
    if max_mb and context.config != config:
        context = counted(context)
    for part in context.config.parts:
        check_memory(part, context)
    if config.is_language and context.first is None:
        _check_language(context, corpus)
    return context


def _tokenizer(part: Part, context: Context, like: Run | None) -> Tokenizer:
    if own := family_of(part.model.type).tokenizer:
        return own
    if like is not None:
        earlier = like.tokenizers[part.number]
        return Tokenizer(part.tokenizer, earlier.definition, earlier.leading_space)
    if part.tokenizer.type == "bpe":
        is_private = bool(context.heads) and context.conventions.drops_private_words
        cache = context.train.cache.at("bpe", part.tokenizer, is_private)
        return Tokenizer(part.tokenizer, cache.value(lambda: _learned_pieces(part, context.train, is_private)))
    if part.tokenizer.type == "pretrained":
        return pretrained_tokenizer(part.tokenizer, context.config.tokenizer_source(part) or "")
    return Tokenizer(part.tokenizer)


def _learned_pieces(part: Part, rows: Examples, is_private: bool) -> str | None:
    def texts() -> Iterator[str]:
        for piece in rows.pieces("Learning pieces"):
            for chunk in piece.table["text"].chunks:
                yield from chunk.to_pylist()

    tokenizer = learn_bpe(part.tokenizer, texts())
    return (without_private_pieces(tokenizer, rows) if is_private else tokenizer).definition


def _check_language(context: Context, corpus: Corpus) -> None:
    valid, rows = context.valid, context.train
    if valid and (tokens := corpus.size * len(valid) // len(rows)) > _MANY_TOKENS:
        progress.warn(
            f"validation will score about {tokens:,} tokens, which is slow. "
            "A hundred thousand are plenty: lower data.split.valid, or give a smaller data.valid."
        )
    warn_of_unknown_words(valid or rows, context.data[0].featurizer)
