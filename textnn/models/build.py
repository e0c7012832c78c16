"""From a model's config to the model."""

from torch import nn

from textnn.config.classifiers import (
    AttentionConfig,
    CnnConfig,
    DanConfig,
    FastTextConfig,
    LinearConfig,
    NaiveBayesConfig,
    NetworkConfig,
    RnnConfig,
)
from textnn.config.language_models import ClassLmConfig, KneserNeyConfig, NgramLmConfig, RnnLmConfig
from textnn.config.models import ModelConfig
from textnn.models.classifiers import Linear, Network
from textnn.models.encoders import AttentionEncoder, CnnEncoder, DanEncoder, RnnEncoder
from textnn.models.fasttext import FastText
from textnn.models.language.class_lm import ClassLM
from textnn.models.language.kneser_ney import KneserNey
from textnn.models.language.ngram_lm import NgramLM
from textnn.models.language.rnn_lm import RnnLM
from textnn.models.naive_bayes import NaiveBayes
from textnn.runtime.features import Featurizer


def build(config: ModelConfig, features: Featurizer, labels: int) -> nn.Module:
    """`labels` counts those of all a classifier's heads."""
    match config:
        case LinearConfig():
            return Linear(config, features, labels)
        case NaiveBayesConfig():
            return NaiveBayes(config, features, labels)
        case FastTextConfig():
            return FastText(config, features, labels)
        case NgramLmConfig():
            return NgramLM(config, len(features.vocabulary))
        case RnnLmConfig():
            return RnnLM(config, len(features.vocabulary))
        case ClassLmConfig():
            return ClassLM(config, len(features.vocabulary))
        case KneserNeyConfig():
            return KneserNey(config, len(features.vocabulary))
    assert isinstance(config, NetworkConfig), "a transformer has no module of its own"
    dim = config.embedding.dim + (0 if features.tags is None else config.tag_dim)
    return Network(config, features, _encoder(config, dim), labels)


def _encoder(config: NetworkConfig, dim: int) -> nn.Module | None:
    match config:
        case DanConfig():
            return DanEncoder(dim, config) if config.words else None
        case CnnConfig():
            return CnnEncoder(dim, config)
        case RnnConfig():
            return RnnEncoder(dim, config)
        case AttentionConfig():
            return AttentionEncoder(dim, config)
