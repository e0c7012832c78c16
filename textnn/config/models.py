"""The `model` section: a union of all the types."""

from typing import Annotated, Literal

from pydantic import Field

from textnn.config.classifiers import ClassifierConfig, NaiveBayesConfig
from textnn.config.language_models import ClassLmConfig, KneserNeyConfig, LanguageConfig
from textnn.config.layers import BagConfig, EmbeddingConfig
from textnn.config.section import Count, Section


class TransformerConfig(Section):
    """A pretrained encoder, frozen, under a linear head. It needs the `encoder` extra."""

    type: Literal["transformer"] = "transformer"
    encoder: str = "hf:sentence-transformers/all-MiniLM-L6-v2"
    """`hf:NAME` or a folder."""
    prefix: str | None = None
    """Put before each text. By default, the one that the encoder expects."""
    max_tokens: Count = 1024
    """The most of a text that is read, in the encoder's tokens. What it can't read at once is read in windows."""


CountedConfig = NaiveBayesConfig | TransformerConfig | KneserNeyConfig | ClassLmConfig
"""The types that are fitted in one go, and so have no use for the trainer's keys."""
ModelConfig = Annotated[ClassifierConfig | TransformerConfig | LanguageConfig, Field(discriminator="type")]


def embedding_of(model: ModelConfig) -> EmbeddingConfig | None:
    """The model's word vectors, if it has any."""
    return getattr(model, "embedding", None)


def features_of(model: ModelConfig) -> tuple[BagConfig, ...]:
    """The model's bags of n-grams."""
    return model.features if isinstance(model, ClassifierConfig) else ()


def reads_words(model: ModelConfig) -> bool:
    """Whether the model has a vocabulary, as against bags of n-grams alone."""
    return not isinstance(model, NaiveBayesConfig | TransformerConfig) and getattr(model, "words", True)
