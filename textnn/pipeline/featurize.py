"""Everything that is settled, and can go wrong, before the first step: tokenizers, vocabularies and sizes."""

from collections.abc import Iterator
from dataclasses import replace

from textnn.config.models import embedding_of
from textnn.config.schema import Part
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import Examples
from textnn.corpus.features import learn_bpe, without_private_pieces
from textnn.corpus.inputs import warn_of_unknown_words
from textnn.corpus.roles import fit_field, fit_pair
from textnn.models import family_of
from textnn.pipeline.budget import Counts, check_memory
from textnn.pipeline.resolve import fit_to_budget
from textnn.pipeline.vectors import encoder_for, pair_vectors, pretrained_tokenizer, vectors_for
from textnn.pretrained.encoder import Encoder
from textnn.pretrained.vectors import Vectors
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.logits import warn_if_truncated
from textnn.runtime.roles import Role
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
    has_vectors = context.parent or context.first
    encoders = [None if has_vectors else encoder_for(part, context.teacher) for part in config.parts]
    tokenizers = [_tokenizer(part, context, like, encoders[part.number]) for part in config.parts]
    ready = [corpus for corpus in context.counted_ahead if corpus.is_of(rows, tokenizers)]
    corpus = ready[0] if ready else Corpus(rows, tokenizers)
    warn_if_truncated(corpus.truncated)
    if not corpus.size and not context.columns.fields:
        raise TextnnError("every training text is empty. Check data.text.")
    if context.columns.tags and context.splits.test:
        Corpus(context.splits.test, tokenizers)  # misaligned tags should not wait for the end of training
    vectors = [_vectors(part, context, tokenizers[part.number], corpus, encoders[part.number]) for part in config.parts]

    def counted(context: Context) -> Context:
        data: list[PartData] = []
        roles = _roles(context, corpus, like)
        for part in context.config.parts:
            family, own = family_of(part.model.type), part.number
            if part.model.is_language and data:  # mixed language models share a vocabulary
                featurizer = data[0].featurizer
            else:
                featurizer = family.featurizer(part, tokenizers[own], corpus, vectors[own], context)
            data.append(PartData(corpus, replace(featurizer, roles=roles), vectors[own], frozen[own]))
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


def _roles(context: Context, corpus: Corpus, like: Run | None) -> tuple[Role, ...]:
    """A parent's keep their ids. A run `like` this one lends its pretrained vectors."""
    config, columns, rows = context.config, context.columns, context.train
    for part in config.parts:
        if columns.needs_records and part.model.is_plain_text:
            raise TextnnError(f"{part.prefix}model.type: {part.model.type} can't read a pair or fields. Use linear.")
        if not (columns.needs_records or part.model.reads_text):
            raise TextnnError(f"{part.prefix}model: words is false and there are no features. Add features.")
    if config.data.pair_vectors and not columns.is_pair:
        raise TextnnError("data.pair_vectors has no effect without data.pair. Remove it.")
    earlier = context.parent.parts[0].featurizer.roles if context.parent else ()
    most, roles = config.tokenizer.max_size, list[Role]()
    for place, field in enumerate(columns.fields):
        roles.append(fit_field(place, field, rows, most, earlier[place] if earlier else None))
    if earlier or not columns.is_pair:
        return (*roles, *earlier[len(roles) :])
    roles.append(fit_pair(rows, most))
    if source := config.data.pair_vectors:
        roles.append(like.parts[0].featurizer.roles[-1] if like else pair_vectors(source, corpus))
    return tuple(roles)


def _vectors(part: Part, context: Context, by: Tokenizer, corpus: Corpus, encoder: Encoder | None) -> Vectors | None:
    """An encoder's take long to make, so a refit has those of the first fit."""
    if context.parent:
        return None
    is_encoded = (embedding := embedding_of(part.model)) and embedding.encoded
    return context.data[part.number].vectors if context.first and is_encoded else vectors_for(part, by, corpus, encoder)


def _tokenizer(part: Part, context: Context, like: Run | None, encoder: Encoder | None) -> Tokenizer:
    if own := family_of(part.model.type).tokenizer:
        return own
    if like is not None:
        earlier = like.tokenizers[part.number]
        return Tokenizer(part.tokenizer, earlier.definition, earlier.leading_space)
    if part.tokenizer.type == "bpe":
        is_private = bool(context.heads) and context.conventions.drops_private_words
        cache = context.train.cache.at("bpe", part.tokenizer, is_private)
        return Tokenizer(part.tokenizer, cache.value(lambda: _learned_pieces(part, context.train, is_private)))
    if part.tokenizer.type == "pretrained" and encoder:
        return Tokenizer(part.tokenizer, encoder.definition.tokenizer)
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
