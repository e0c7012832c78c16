"""The `model` section of each type of language model."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from textnn.config.data import DataConfig
from textnn.config.layers import Activation, EmbeddingConfig, FeedForwardConfig, ModelSection
from textnn.config.section import Count, Depth, Flag, Length, Many, Share
from textnn.config.training import TrainConfig


class NetworkLmConfig(FeedForwardConfig):
    embedding: EmbeddingConfig = EmbeddingConfig()
    """The word vectors."""
    tied: Flag = False
    """Use the word vectors as the output's weights too."""
    unigram_bias: Flag = False
    """Start the output's bias at the words' log-frequencies."""
    across_lines: Flag = False
    """Let the context run back past the start of a line."""

    is_language: ClassVar[bool] = True

    @model_validator(mode="after")
    def _check_block(self) -> Self:
        self.refuse_unused_block("activation")
        self.embedding.refuse("subwords", under="embedding.", because="on a language model")
        if not self.bias:
            self.refuse("unigram_bias", because="when bias is false")
        return self


class NgramLmConfig(NetworkLmConfig):
    """A feed-forward language model (Bengio et al. 2003): y = b + Wx + U tanh(d + Hx)."""

    type: Literal["ngram_lm"] = "ngram_lm"
    context: Annotated[int, Field(ge=1, le=256)] = 4
    """How many words before the predicted one make x, side by side."""
    hidden: Many[Count] = (256,)
    """The widths of the hidden layers. With none, the model is log-linear."""
    activation: Activation = "tanh"
    """The nonlinearity."""
    line_start_rate: Share = 0.25
    """With `across_lines`, the share of training contexts still cut there, so that single lines score well."""
    history: Annotated[int, Field(ge=0, le=4096)] = 0
    """Also read a decayed sum of this many earlier words."""
    decay: Annotated[Many[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)] = (0.95,)
    """A word's weight in that sum is decay to the power of its age. Several give a sum each."""
    direct_order: Annotated[int, Field(ge=0, le=16)] = 0
    """Add hashed weights straight to the output, from each run of the last words up to this length."""
    direct_size: Annotated[int, Field(ge=64)] = 4_000_000
    """The number of those weights."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.across_lines:
            self.refuse("line_start_rate", because="without across_lines")
        if not self.history:
            self.refuse("decay", because="without history")
        if not self.direct_order:
            self.refuse("direct_size", because="without direct_order")
        return self

    def check_beside(self, data: DataConfig, train: TrainConfig, prefix: str) -> None:
        if self.direct_order:
            train.refuse("softmax", under=f"{prefix}train.", because="with direct n-gram features")


class RnnLmConfig(NetworkLmConfig):
    """A recurrent language model (Mikolov et al. 2010)."""

    type: Literal["rnn_lm"] = "rnn_lm"
    cell: Literal["elman", "gru", "lstm"] = "lstm"
    """The recurrence."""
    state: Count = 256
    """The width of the state."""
    layers: Depth = 1
    """The number of stacked recurrent layers."""
    span: Length = 64
    """Training reads runs of about this many tokens, each from an empty state."""


class _Counted(ModelSection):
    is_language: ClassVar[bool] = True
    is_counted: ClassVar[bool] = True
    can_adapt: ClassVar[bool] = False


class ClassLmConfig(_Counted):
    """A bigram model through latent classes (Saul and Pereira 1997): P(w|v) = Σ P(w|c) P(c|v)."""

    type: Literal["class_lm"] = "class_lm"
    classes: Count = 32
    """The number of classes."""
    iterations: Count = 32
    """Rounds of expectation-maximisation."""


class KneserNeyConfig(_Counted):
    """Interpolated modified Kneser-Ney (Chen and Goodman 1998). It is counted, not trained."""

    type: Literal["kneser_ney"] = "kneser_ney"
    order: Annotated[int, Field(ge=1, le=64)] = 5
    """The length of the longest n-grams."""
    min_counts: Annotated[Many[Count], Field(min_length=1)] = (1,)
    """The least count that is kept, for each order from 1. The last holds for all higher orders."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = list(self.min_counts)
        if len(counts) > self.order:
            raise ValueError(f"min_counts has {len(counts)} counts, and the order is {self.order}. Give one an order.")
        if counts != sorted(counts):
            raise ValueError(f"min_counts is {counts}, but an n-gram needs its shorter parts. Let no count fall.")
        return self


LanguageConfig = NgramLmConfig | RnnLmConfig | ClassLmConfig | KneserNeyConfig
