"""The parts that models share: embeddings, bags of n-grams and the feed-forward block."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from textnn.config.data import DataConfig
from textnn.config.section import Count, Flag, Many, PositiveScale, Scale, Section, Share
from textnn.config.training import TrainConfig

Activation = Literal["identity", "relu", "tanh", "sigmoid", "softmax", "elu", "softplus", "gelu", "square"]
Initialisation = Literal["default", "xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"]
Size = Annotated[int, Field(ge=1, le=32)]


class ModelSection(Section):
    """What the rest of a config, and the pipeline, need to know of a type of model without importing torch."""

    is_language: ClassVar[bool] = False
    is_counted: ClassVar[bool] = False
    """Whether it is fitted in one go, and so has no use for the trainer's keys."""
    is_calibrated: ClassVar[bool] = False
    """Whether its logits are on the right scale before any temperature."""
    can_adapt: ClassVar[bool] = True
    """Whether it can start from the run of `train.init_from`."""
    has_own_tokenizer: ClassVar[bool] = False
    is_plain_text: ClassVar[bool] = False
    """Whether it must stay a model of one text and its own logits, with no pair, fields or offsets."""
    label_types: ClassVar[tuple[str, ...]] = ("single", "multi", "number")

    @property
    def is_stepped(self) -> bool:
        """Whether the trainer takes steps on it, as against its being counted or solved."""
        return not self.is_counted

    @property
    def safe_weight(self) -> float:
        """Where a fitted weight starts, and what it is pulled to. Beside a bag's 1, these do well on most data."""
        return 1.0

    @property
    def reads_text(self) -> bool:
        """A model of a pair may read only what the two texts share."""
        return bool(getattr(self, "words", True) or getattr(self, "features", True))

    def check_beside(self, data: DataConfig, train: TrainConfig, prefix: str) -> None:
        """Refuse the keys that the other sections leave without effect, or that have none on this model."""


class EmbeddingConfig(Section):
    dim: Count = 128
    """The width of a word's vector. With `pretrained` it may be left out."""
    init: Literal["uniform", "normal"] = "uniform"
    """Vectors start from U(-scale, scale) or N(0, scale²)."""
    scale: Scale = 0.1
    """The spread of the starting vectors."""
    dropout: Share = 0.0
    """Dropout on the numbers of word vectors."""
    dropout_per: Literal["word", "token"] = "word"
    """Draw that dropout once for each distinct word of a batch, or for each token, which is slower."""
    subwords: Many[Size] = ()
    """Add to a word's vector those of its character n-grams of these sizes, so unseen words get one too."""
    max_subwords: Count = 200_000
    """Keep only this many of the most frequent of those n-grams."""
    pretrained: str | None = None
    """Start from a GloVe or word2vec file, another run, a model's folder or `hf:NAME[@REVISION]`."""
    extra_words: Annotated[int, Field(ge=0)] = 0
    """Also keep this many of the source's first words, though training may never see them."""
    encoded: Flag = False
    """Start from each token as the encoder of `pretrained`, or else the teacher's, gives it, cut to `dim` numbers."""
    rescale: Flag = False
    """Centre the pretrained vectors and give them the standard deviation `scale`."""
    freeze: Flag = False
    """Leave the vectors as they start."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pretrained is None and not self.encoded:
            self.refuse("extra_words", "rescale", because="without pretrained")
        if not self.dropout:
            self.refuse("dropout_per", because="without dropout")
        if not self.subwords:
            self.refuse("max_subwords", because="without subwords")
        return self


class _Bag(Section):
    min_count: Count = 1
    """Keep the n-grams seen at least this many times in training."""
    max_size: Count | None = None
    """Keep only this many of the most frequent n-grams."""
    weighting: Literal["count", "mean", "tfidf"] = "mean"
    """`count` sums the n-grams and `mean` averages them; `tfidf` is (1 + ln count) idf, at unit length."""
    idf_power: Annotated[float, Field(ge=0, le=16)] = 1.0
    """With `tfidf`, the power that idf is raised to."""
    label_ratio: Flag = False
    """With `tfidf`, also weigh an n-gram by how unevenly it falls on the labels of the training rows."""
    scale: PositiveScale = 1.0
    """Multiplies the bag's weights."""
    dropout: Share = 0.0
    """The share of a text's n-grams left out at each training step."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weighting != "tfidf":
            self.refuse("idf_power", "label_ratio", because="unless weighting is tfidf")
        return self


class WordNgrams(_Bag):
    type: Literal["word_ngrams"] = "word_ngrams"
    sizes: Annotated[Many[Size], Field(min_length=1)] = (1, 2)
    """The n-grams' lengths in words. The start and the end of a text count as words."""
    skips: Many[Annotated[int, Field(ge=2, le=32)]] = ()
    """Also take the pairs of words at these distances."""


class CharNgrams(_Bag):
    type: Literal["char_ngrams"] = "char_ngrams"
    sizes: Annotated[Many[Size], Field(min_length=1)] = (3, 4, 5)
    """The n-grams' lengths in characters, within a word that has a space on each side."""


BagConfig = Annotated[WordNgrams | CharNgrams, Field(discriminator="type")]


class FeedForwardConfig(ModelSection):
    hidden: Many[Count] = ()
    """The widths of the hidden layers."""
    activation: Activation = "relu"
    """The nonlinearity."""
    bias: Flag = True
    """Whether the hidden layers and the output add a bias."""
    dropout: Share = 0.0
    """Dropout on nodes: what the block is given, and each hidden layer's output."""
    drop_connect: Share = 0.0
    """Dropout on the hidden layers' connections."""
    residual: Flag = False
    """Add a hidden layer's input to its output, where their widths agree."""
    layer_norm: Flag = False
    """Normalise the input of each hidden layer, and the output of the last."""
    gated: Flag = False
    """Make each hidden layer a transformer's gated block, W(activation(Ax) * Bx), after a linear map to its width."""
    shortcut: Flag = False
    """Also connect the block's input straight to the output."""
    init: Initialisation = "default"
    """How weight matrices start. The default is U(±1 / √inputs)."""

    def refuse_unused_block(self, *more: str) -> None:
        if not self.hidden:
            keys = ("drop_connect", "residual", "layer_norm", "gated", "shortcut", *more)
            self.refuse(*keys, because="without hidden layers")
