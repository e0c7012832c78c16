"""The `model` section of each type of classifier."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from textnn.config.layers import BagConfig, EmbeddingConfig, FeedForwardConfig, Size, WordNgrams
from textnn.config.section import Count, Depth, Flag, Many, Section, Share

Pooling = Literal["sum", "mean", "max", "min"]


class _Classifier(Section):
    features: Many[BagConfig] = ()
    """Bags of word or character n-grams, read beside the words."""


class _TrainedClassifier(_Classifier):
    word_dropout: Share = 0.0
    """The share of a text's words left out at each training step."""


class _Network(FeedForwardConfig, _TrainedClassifier):
    embedding: EmbeddingConfig = EmbeddingConfig()
    """The word vectors. Bags of n-grams take their `dim`, `init` and `scale` too."""
    tag_dim: Count = 16
    """The width of a tag's vector, which is joined to its word's. Needs `data.tags`."""

    @model_validator(mode="after")
    def _check_block(self) -> Self:
        self.refuse_unused_block(*([] if isinstance(self, CnnConfig) else ["activation"]))  # filters use it too
        return self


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
            _need_features(self)
        return self


class DanConfig(_Network):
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
            _need_features(self)
            self.refuse("pooling", because="when words is false")
            keys = ("dropout", "subwords", "pretrained", "freeze")
            self.embedding.refuse(*keys, under="embedding.", because="when words is false")
        return self


class CnnConfig(_Network):
    """A convolutional network (Kim 2014): filters of several widths, pooled over time."""

    type: Literal["cnn"] = "cnn"
    widths: Annotated[Many[Size], Field(min_length=1)] = (3, 4, 5)
    """The filters' widths in words."""
    filters: Count = 100
    """The number of filters of each width."""
    pooling: Annotated[Many[Pooling], Field(min_length=1)] = ("max",)
    """How a filter's values are pooled over time. Several are put side by side."""


class RnnConfig(_Network):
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


class AttentionConfig(_Network):
    """Attentive pooling (Lin et al. 2017): averages of the word vectors, weighted by learned queries."""

    type: Literal["attention"] = "attention"
    queries: Count = 1
    """The number of queries. Their averages are put side by side."""
    key_dim: Count = 64
    """The width of a word's key, which the queries are compared with."""


class NaiveBayesConfig(_Classifier):
    """Multinomial naive Bayes. It is counted, not trained."""

    type: Literal["naive_bayes"] = "naive_bayes"
    features: Annotated[Many[BagConfig], Field(min_length=1)] = (WordNgrams(sizes=(1,), weighting="count"),)
    """The bags of word or character n-grams that are counted."""
    alpha: Annotated[float, Field(ge=1e-30, le=1e30)] = 1.0
    """Added to every count."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for bag in self.features:
            bag.refuse("dropout", because="on a counted model")
        return self


class FastTextConfig(Section):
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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.minn > self.maxn > 0:
            raise ValueError("minn is over maxn. Lower it, or set maxn to 0 for no character n-grams.")
        return self


def _need_features(config: LinearConfig | DanConfig) -> None:
    if not config.features:
        raise ValueError("words is false and there are no features, so nothing is read. Add features.")
    config.refuse("word_dropout", because="when words is false")


NetworkConfig = DanConfig | CnnConfig | RnnConfig | AttentionConfig
ClassifierConfig = LinearConfig | NetworkConfig | NaiveBayesConfig | FastTextConfig
