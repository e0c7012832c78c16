"""The `model` section: a union of all the types."""

from typing import Annotated

from pydantic import Field

from textnn.config.classifiers import ClassifierConfig, NaiveBayesConfig
from textnn.config.language_models import ClassLmConfig, KneserNeyConfig, LanguageConfig
from textnn.config.layers import BagConfig, EmbeddingConfig

CountedConfig = NaiveBayesConfig | KneserNeyConfig | ClassLmConfig
ModelConfig = Annotated[ClassifierConfig | LanguageConfig, Field(discriminator="type")]


def embedding_of(model: ModelConfig) -> EmbeddingConfig | None:
    """The model's word vectors, if it has any."""
    return getattr(model, "embedding", None)


def features_of(model: ModelConfig) -> tuple[BagConfig, ...]:
    """The model's bags of n-grams."""
    return model.features if isinstance(model, ClassifierConfig) else ()


def reads_words(model: ModelConfig) -> bool:
    """Whether the model has a vocabulary, as against bags of n-grams alone."""
    return not isinstance(model, NaiveBayesConfig) and getattr(model, "words", True)
