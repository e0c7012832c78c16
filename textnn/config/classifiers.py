"""The `model` section of each type of classifier."""

import builtins
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from textnn.config.data import DataConfig
from textnn.config.layers import BagConfig, EmbeddingConfig, FeedForwardConfig, ModelSection, Size, WordNgrams
from textnn.config.registry import HOW_TO_REGISTER, MODELS
from textnn.config.section import Count, Depth, Flag, Many, Section, Share
from textnn.config.training import TrainConfig

Pooling = Literal["sum", "mean", "max", "min"]


class _Classifier(ModelSection):
    features: Many[BagConfig] = ()
    """Bags of word or character n-grams, read beside the words."""


class _TrainedClassifier(_Classifier):
    word_dropout: Share = 0.0
    """The share of a text's words left out at each training step."""


class NetworkConfig(FeedForwardConfig, _TrainedClassifier):
    embedding: EmbeddingConfig = EmbeddingConfig()
    """The word vectors. Bags of n-grams take their `dim`, `init` and `scale` too."""
    tag_dim: Count = 16
    """The width of a tag's vector, which is joined to its word's. Needs `data.tags`."""

    block_keys: ClassVar[tuple[str, ...]] = ("activation",)
    """Further keys that only the hidden layers use."""

    @model_validator(mode="after")
    def _check_block(self) -> Self:
        self.refuse_unused_block(*self.block_keys)
        return self

    @property
    def safe_weight(self) -> float:
        return 3.0 if self.embedding.pretrained or self.embedding.encoded else 1.0

    def network_keys(self) -> "NetworkConfig":
        """Those of the embedding, the bags and the hidden layers."""
        return self

    def check_beside(self, data: DataConfig, train: TrainConfig, prefix: str) -> None:
        if data.tags is None:
            self.refuse("tag_dim", under=f"{prefix}model.", because="without data.tags")


class LinearConfig(_TrainedClassifier):
    """A single-layer perceptron: one weight for each feature and label."""

    type: Literal["linear"] = "linear"
    words: Flag = True
    """Read the counts of the words. Turn it off to read `features` alone."""
    cost: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None
    """Solve it as an SVM, or for a number as ridge regression, with this C. Of `train` it reads `class_weights`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cost is not None:
            self.refuse("word_dropout", because="beside cost")
            for bag in self.features:
                bag.refuse("dropout", because="beside cost")
        if not self.words:
            self.refuse("word_dropout", because="when words is false")
        return self

    @property
    def is_stepped(self) -> bool:
        return self.cost is None

    @property
    def safe_weight(self) -> float:
        return 1.0 if self.cost is None else 2.0

    def check_beside(self, data: DataConfig, train: TrainConfig, prefix: str) -> None:
        train.refuse("max_norm", under=f"{prefix}train.", because="on linear, which has no layers")


class DanConfig(NetworkConfig):
    """A deep averaging network (Iyyer et al. 2015): pooled word vectors, then hidden layers."""

    type: Literal["dan"] = "dan"
    pooling: Annotated[Many[Pooling], Field(min_length=1)] = ("mean",)
    """How word vectors are pooled. Several are put side by side."""
    hidden: Many[Count] = (128,)
    """The widths of the hidden layers."""
    words: Flag = True
    """Read the words. Turn it off to read `features` alone."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.words:
            self.refuse("pooling", "word_dropout", because="when words is false")
            keys = ("dropout", "subwords", "pretrained", "encoded", "freeze")
            self.embedding.refuse(*keys, under="embedding.", because="when words is false")
        return self


class CnnConfig(NetworkConfig):
    """A convolutional network (Kim 2014): filters of several widths, pooled over time."""

    type: Literal["cnn"] = "cnn"
    widths: Annotated[Many[Size], Field(min_length=1)] = (3, 4, 5)
    """The filters' widths in words."""
    filters: Count = 100
    """The number of filters of each width."""
    pooling: Annotated[Many[Pooling], Field(min_length=1)] = ("max",)
    """How a filter's values are pooled over time. Several are put side by side."""
    layers: Annotated[int, Field(ge=1, le=2)] = 1
    """With 2, a residual layer reads the filters' values at each word, and two words to either side."""

    block_keys: ClassVar[tuple[str, ...]] = ()  # the filters use the activation too


class RnnConfig(NetworkConfig):
    """A recurrent network over the words."""

    type: Literal["rnn"] = "rnn"
    cell: Literal["elman", "gru", "lstm"] = "lstm"
    """The recurrence."""
    state: Count = 128
    """The width of the state, in each direction."""
    layers: Depth = 1
    """The number of stacked recurrent layers."""
    bidirectional: Flag = False
    """Also read the text backwards."""
    pooling: Annotated[Many[Literal["last", Pooling]], Field(min_length=1)] = ("last",)
    """Take each direction's last state, or pool the states. Several are put side by side."""


class AttentionConfig(NetworkConfig):
    """Attentive pooling (Lin et al. 2017): averages of the word vectors, weighted by learned queries."""

    type: Literal["attention"] = "attention"
    queries: Count = 1
    """The number of queries. Their averages are put side by side."""
    key_dim: Count = 64
    """The width of a word's key, which the queries are compared with."""


class RegisteredConfig(NetworkConfig):
    """What the section of each of users' own models derives from. `register_model` adds its arguments as keys."""

    type: Literal["registered"] = "registered"
    hidden: Many[Count] = (128,)
    """The widths of the hidden layers."""

    module: ClassVar[Any] = None
    arguments: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def variants(cls) -> list[builtins.type[Section]]:
        return [cls] if cls.module else list(MODELS.values())

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.module is None:
            raise ValueError(f"there is no type {self.type}. {HOW_TO_REGISTER}")
        return self

    def network_keys(self) -> NetworkConfig:
        """An argument with the name of one of them takes that key, and the network gets its default."""
        defaults = RegisteredConfig.model_fields
        return self.model_copy(update={name: defaults[name].default for name in self.arguments if name in defaults})


class NaiveBayesConfig(_Classifier):
    """Multinomial naive Bayes. It is counted, not trained."""

    type: Literal["naive_bayes"] = "naive_bayes"
    features: Annotated[Many[BagConfig], Field(min_length=1)] = (WordNgrams(sizes=(1,), weighting="count"),)
    """The bags of word or character n-grams that are counted."""
    alpha: Annotated[float, Field(ge=1e-30, le=1e30)] = 1.0
    """Added to every count."""

    is_counted: ClassVar[bool] = True
    label_types: ClassVar[tuple[str, ...]] = ("single",)
    words: ClassVar[bool] = False

    @property
    def safe_weight(self) -> float:
        return 0.35

    @model_validator(mode="after")
    def _check(self) -> Self:
        for bag in self.features:
            bag.refuse("dropout", because="on a counted model")
        return self


class FastTextConfig(ModelSection):
    """fastText's own model (Joulin et al. 2017), with its tokens and hashes, for `export --format fasttext`."""

    type: Literal["fasttext"] = "fasttext"
    dim: Count = 16
    """The width of a vector."""
    word_ngrams: Size = 2
    """The longest word n-gram."""
    minn: Annotated[int, Field(ge=0, le=32)] = 0
    """The shortest character n-gram."""
    maxn: Annotated[int, Field(ge=0, le=32)] = 0
    """The longest character n-gram, or 0 for none."""
    bucket: Annotated[int, Field(ge=1, le=1_000_000_000)] = 200_000
    """How many rows the n-grams are hashed into."""
    max_words: Count = 250_000
    """The most words in the dictionary."""
    dropout: Share = 0.0
    """The share of a text's words and n-grams left out at each training step."""

    features: ClassVar[tuple[BagConfig, ...]] = ()
    words: ClassVar[bool] = False
    has_own_tokenizer: ClassVar[bool] = True
    is_plain_text: ClassVar[bool] = True

    @property
    def reads_text(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.minn > self.maxn > 0:
            raise ValueError("minn is over maxn. Lower it, or set maxn to 0 for no character n-grams.")
        return self


ClassifierConfig = (
    LinearConfig | DanConfig | CnnConfig | RnnConfig | AttentionConfig | NaiveBayesConfig | FastTextConfig
)
