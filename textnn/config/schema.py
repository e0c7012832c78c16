"""The whole config, and the checks that span its sections."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, field_serializer, model_validator

from textnn.config.data import DataConfig
from textnn.config.models import (
    CountedConfig,
    LanguageConfig,
    LinearConfig,
    ModelConfig,
    NetworkConfig,
    embedding_of,
)
from textnn.config.section import Count, Flag, Many, Positive, Section, Seed
from textnn.config.tokenizer import TokenizerConfig
from textnn.config.training import RUN_WIDE, TrainConfig

S = TypeVar("S", bound=Section)


class MixPart(Section):
    model: ModelConfig
    """The part's model."""
    weight: Positive = 1.0
    """Multiplies the part's logits. The first model's weight is 1."""
    tokenizer: TokenizerConfig = TokenizerConfig()
    """The keys in which the part's tokenizer differs."""
    train: TrainConfig = TrainConfig()
    """The keys in which the part's training differs."""

    @field_serializer("tokenizer", "train")
    def _given_keys(self, section: Section) -> dict[str, Any]:
        return section.model_dump(mode="json", include=section.model_fields_set)


class PredictConfig(Section):
    tune_thresholds: Flag = False
    """Choose each label's threshold on the validation rows, where rows have several labels. Else it is 0.5."""


class Range(Section):
    low: int | float
    """The least value."""
    high: int | float
    """The greatest value. Whole numbers are drawn when both ends are whole."""
    log: Flag = False
    """Draw evenly in the logarithm."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be under high, and above 0 when log is true.")
        return self


class SweepConfig(Section):
    method: Literal["grid", "random", "tpe"] = "grid"
    """How trials are chosen."""
    trials: Count | None = None
    """How many trials to run. By default the whole grid, or 20."""
    space: dict[str, Range | Annotated[list[Any], Field(min_length=1)]] = Field(default={})
    """A dotted key to a list of values, or to `{low, high, log}`."""
    seeds: Count | Annotated[list[Seed], Field(min_length=1)] = 1
    """Average each trial over this many seeds, or over a list of them."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Average each trial over this many cross-validation folds."""


@dataclass(frozen=True)
class Part:
    """One model of a run, with the sections that apply to it."""

    model: ModelConfig
    tokenizer: TokenizerConfig
    train: TrainConfig
    weight: float
    prefix: str
    """What stands before the part's keys, for messages."""


class Reading(Section):
    """As much of a config as it takes to read data."""

    data: DataConfig = DataConfig()
    tokenizer: TokenizerConfig = TokenizerConfig()


class Config(Section):
    seed: Seed = 0
    """Seeds the starting weights, the order of batches and dropout."""
    data: DataConfig = DataConfig()
    """The rows."""
    tokenizer: TokenizerConfig = TokenizerConfig()
    """From text to tokens."""
    model: ModelConfig
    """The model."""
    train: TrainConfig = TrainConfig()
    """How it is trained."""
    mix: Many[MixPart] = ()
    """Further models, trained one after another into the same run."""
    predict: PredictConfig = PredictConfig()
    """From scores to labels."""
    sweep: SweepConfig = SweepConfig()
    """What `textnn sweep` searches. `textnn train` does not read it."""

    @property
    def is_language(self) -> bool:
        return isinstance(self.model, LanguageConfig)

    @property
    def parts(self) -> list[Part]:
        return [Part(self.model, self.tokenizer, self.train, 1.0, "")] + [
            Part(p.model, _over(self.tokenizer, p.tokenizer), _over(self.train, p.train), p.weight, f"mix.{i}.")
            for i, p in enumerate(self.mix)
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for index, extra in enumerate(self.mix):
            for key in extra.train.model_fields_set.intersection(RUN_WIDE):
                raise ValueError(f"mix.{index}.train.{key} holds for the whole run. Move it to train.{key}.")
            if isinstance(extra.model, LanguageConfig) != self.is_language:
                raise ValueError(f"mix.{index}: a classifier and a language model can't be mixed.")
            if isinstance(extra.model, CountedConfig):
                _refuse_training(extra.train, f"mix.{index}.train.")
        if all(isinstance(part.model, CountedConfig) for part in self.parts):
            _refuse_training(self.train, "train.")
        for part in self.parts:
            _check_tokenizer(part)
            (self._check_language if self.is_language else self._check_classifier)(part)
        return self

    def _check_language(self, part: Part) -> None:
        because, train = "on a language model", f"{part.prefix}train."
        self.data.refuse("label", "tags", "label_separator", under="data.", because=because)
        self.predict.refuse("tune_thresholds", under="predict.", because=because)
        part.tokenizer.refuse("max_tokens", under=f"{part.prefix}tokenizer.", because=because)
        part.train.refuse("loss", "label_smoothing", "class_weights", under=train, because=because)
        if part.train.metric in ("accuracy", "macro_f1"):
            raise ValueError(f"{train}metric: a language model has no {part.train.metric}. Use perplexity.")
        if self.mix:
            raise ValueError("mix: only classifiers can be mixed.")

    def _check_classifier(self, part: Part) -> None:
        if part.train.metric == "perplexity":
            raise ValueError(f"{part.prefix}train.metric: a classifier has no perplexity. Use loss.")
        if self.data.tags is None and isinstance(part.model, NetworkConfig):
            part.model.refuse("tag_dim", under=f"{part.prefix}model.", because="without data.tags")
        if not any(reads_words(other.model) for other in self.parts):
            self.data.refuse("tags", under="data.", because="on a model that reads only n-grams")
            because = "on a model that reads only n-grams, which have their own"
            self.tokenizer.refuse("min_count", "max_size", under="tokenizer.", because=because)


def reads_words(model: ModelConfig) -> bool:
    """Whether the model has a vocabulary, as against bags of n-grams alone."""
    return isinstance(model, LanguageConfig | NetworkConfig | LinearConfig) and getattr(model, "words", True)


def _over(base: S, changes: S) -> S:
    return base.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})


def _refuse_training(train: TrainConfig, under: str) -> None:
    keys = [key for key in TrainConfig.model_fields if key not in RUN_WIDE]
    train.refuse(*keys, under=under, because="on a counted model")


def _check_tokenizer(part: Part) -> None:
    embedding = embedding_of(part.model)
    if part.tokenizer.type == "pretrained" and not (embedding and embedding.pretrained):
        raise ValueError(
            f"{part.prefix}tokenizer.type is pretrained, but {part.prefix}model.embedding.pretrained "
            "names no source. Name one, or choose another tokenizer."
        )
