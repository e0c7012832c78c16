"""The whole config, and the checks that span its sections."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationInfo, field_serializer, model_validator

from textnn.config.data import DataConfig
from textnn.config.models import ModelConfig, embedding_of, reads_words
from textnn.config.section import RECORDED, Count, Flag, Many, PositiveScale, Section, Seed
from textnn.config.tokenizer import TokenizerConfig
from textnn.config.training import LABEL_METRICS, NUMBER_METRICS, RUN_WIDE, PartTrainConfig, TrainConfig

S = TypeVar("S", bound=Section)

_TRAINER_KEYS = [key for key in TrainConfig.model_fields if key not in RUN_WIDE]
_STEP_KEYS = [key for key in _TRAINER_KEYS if key != "class_weights"]
_LANGUAGE_KEYS = ("train.softmax", "train.negatives", "predict.cache")
_CLASSIFIER_KEYS = (
    *("data.label", "data.tags", "data.label_separator", "data.label_type", "data.weight", "tokenizer.max_tokens"),
    *("train.loss", "train.label_smoothing", "train.class_weights", "predict.calibrate", "predict.tune_thresholds"),
    *(
        "data.pair",
        "data.fields",
        "data.nested",
        "data.label_map",
        "data.label_names",
        "train.transfer_texts",
        "predict.favour_rare",
        "predict.target_precision",
    ),
)


class MixPart(Section):
    model: ModelConfig
    """The part's model."""
    weight: PositiveScale | Literal["fitted"] | None = None
    """Multiplies a classifier's logits (default 1), or is a language model's share (default `fitted`)."""
    tokenizer: TokenizerConfig = TokenizerConfig()
    """The keys in which the part's tokenizer differs."""
    train: PartTrainConfig = PartTrainConfig()
    """The keys in which the part's training differs."""

    @field_serializer("tokenizer", "train")
    def _given_keys(self, section: Section) -> dict[str, Any]:
        return section.model_dump(mode="json", include=section.model_fields_set)


class PredictConfig(Section):
    calibrate: Flag = True
    """Fit a temperature on the validation rows, so that a probability of 0.9 is right nine times in ten."""
    tune_thresholds: Flag = False
    """Choose thresholds for the best validation F1: of each label where rows have several, or the rarer of two."""
    favour_rare: Flag = False
    """Raise the scores of labels that have few training rows, where a row has one label."""
    target_precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Keep in the run the threshold at which this share of the answers is right. It applies where none is given."""
    cache: Annotated[int, Field(ge=0, le=100_000)] = 0
    """How many recent positions a language model remembers in running text, if that helps on the validation text."""


class Range(Section):
    low: int | float
    """The least value."""
    high: int | float
    """The greatest value. Whole numbers are drawn for a key that takes no others."""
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
    number: int
    """Its place in the run."""

    @property
    def prefix(self) -> str:
        """What stands before the part's keys."""
        return f"mix.{self.number - 1}." if self.number else ""

    @property
    def is_stepped(self) -> bool:
        return self.model.is_stepped


class Reading(Section):
    """As much of a config as it takes to read data."""

    data: DataConfig = DataConfig()
    tokenizer: TokenizerConfig = TokenizerConfig()


class Common(Reading):
    """The sections that can be checked before a recipe has chosen the model."""

    seed: Seed = 0
    train: TrainConfig = TrainConfig()
    predict: PredictConfig = PredictConfig()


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
        return self.model.is_language

    @property
    def parts(self) -> list[Part]:
        parts = [Part(self.model, self._settled(self.tokenizer), self.train, 0)]
        for index, extra in enumerate(self.mix):
            tokenizer = self._settled(_over(self.tokenizer, extra.tokenizer))
            parts.append(Part(extra.model, tokenizer, _over(self.train, extra.train), index + 1))
        return parts

    def _settled(self, tokenizer: TokenizerConfig) -> TokenizerConfig:
        """A language model must write words as they were written, and a pretrained tokenizer has rules of its own."""
        if tokenizer.normalize != "auto":
            return tokenizer
        return tokenizer.model_copy(update={"normalize": not (self.is_language or tokenizer.type == "pretrained")})

    @property
    def weights(self) -> list[float]:
        """Of the parts, before any are fitted."""
        if not self.is_language:
            weights = [1.0] + [p.model.safe_weight if p.weight == "fitted" else p.weight or 1.0 for p in self.mix]
            # Where a calibrated part has the weight 1, the mix's temperature stays near 1.
            units = (p.model.safe_weight for p in self.mix if p.weight == "fitted" and p.model.is_calibrated)
            unit = next(units, 1.0)
            return [weight / unit for weight in weights]
        shares = [p.weight if isinstance(p.weight, float) else 1 / len(self.parts) for p in self.mix]
        return [1 - sum(shares), *shares]

    @property
    def fits_weights(self) -> bool:
        return any(extra.weight == "fitted" or (self.is_language and extra.weight is None) for extra in self.mix)

    def tokenizer_source(self, part: Part) -> str | None:
        """Where a part's `pretrained` tokenizer comes from: its own vectors, or else the first model's."""
        sources = [embedding.pretrained for model in (part.model, self.model) if (embedding := embedding_of(model))]
        return next(filter(None, sources), None)

    def unused_keys(self) -> set[str]:
        """The keys that this kind of model has no use for."""
        keys = _TRAINER_KEYS if self.model.is_counted else _STEP_KEYS
        counted = [] if self.parts[0].is_stepped else [f"train.{key}" for key in keys]
        return {*(_CLASSIFIER_KEYS if self.is_language else _LANGUAGE_KEYS), *counted}

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if self.train.teacher is None:
            self.train.refuse("transfer_texts", under="train.", because="without a teacher")
        if self.data.valid:
            self.data.split.refuse("folds", under="data.split.", because="beside data.valid")
        for index, extra in enumerate(self.mix):
            for key in extra.train.model_fields_set.intersection(RUN_WIDE):
                raise ValueError(f"mix.{index}.train.{key} holds for the whole run. Move it to train.{key}.")
            if extra.model.is_language != self.is_language:
                raise ValueError(f"mix.{index}: a classifier and a language model can't be mixed.")
            if extra.model.is_counted:
                _refuse_training(extra.train, f"mix.{index}.train.")
            elif not self.parts[index + 1].is_stepped:
                extra.train.refuse(*_STEP_KEYS, under=f"mix.{index}.train.", because="beside model.cost")
            elif info.context != RECORDED:
                extra.train.check_beside(_over(self.train, extra.train), f"mix.{index}.train.")
        if all(part.model.is_counted for part in self.parts):
            _refuse_training(self.train, "train.")
            self.train.refuse("table_storage", "tensorboard", under="train.", because="on a counted model")
        elif not any(part.is_stepped for part in self.parts):
            self.train.refuse(*_STEP_KEYS, under="train.", because="beside model.cost")
        for part in self.parts:
            self._refuse_other_task(part)
            part.model.check_beside(self.data, part.train, part.prefix)
            is_encoded = (embedding := embedding_of(part.model)) and embedding.encoded
            if part.tokenizer.type == "pretrained" and not (is_encoded or self.tokenizer_source(part)):
                raise ValueError(
                    f"{part.prefix}tokenizer.type is pretrained, but {part.prefix}model.embedding.pretrained "
                    "names no source. Name one, or choose another tokenizer."
                )
            (self._check_language if self.is_language else self._check_classifier)(part)
        return self

    def _refuse_other_task(self, part: Part) -> None:
        because = "on a language model" if self.is_language else "on a classifier"
        for key in _CLASSIFIER_KEYS if self.is_language else _LANGUAGE_KEYS:
            name, _, field = key.partition(".")
            owner, prefix = (part, part.prefix) if hasattr(part, name) else (self, "")
            getattr(owner, name).refuse(field, under=f"{prefix}{name}.", because=because)

    def _check_language(self, part: Part) -> None:
        train = f"{part.prefix}train."
        if part.train.metric in (*LABEL_METRICS, *NUMBER_METRICS):
            raise ValueError(f"{train}metric: a language model has no {part.train.metric}. Use perplexity.")
        if part.tokenizer != self.parts[0].tokenizer:
            raise ValueError(f"{part.prefix}tokenizer: mixed language models share one tokenizer. Remove it.")
        given = [extra.weight for extra in self.mix if isinstance(extra.weight, float)]
        if given and (len(given) < len(self.mix) or sum(given) >= 1):
            raise ValueError("mix: give every part a weight or none, and leave some of 1 for the first model.")

    def _check_classifier(self, part: Part) -> None:
        if part.train.metric == "perplexity":
            raise ValueError(f"{part.prefix}train.metric: a classifier has no perplexity. Use loss.")
        if not (
            part.model.reads_text or self.data.pair or self.data.fields or self.train.init_from or self.train.teacher
        ):
            raise ValueError(
                f"{part.prefix}model: words is false and there are no features, so nothing is read. Add features."
            )
        if all(other.model.has_own_tokenizer for other in self.parts):
            because = f"on {part.model.type}, which has a tokenizer of its own"
            keys = [key for key in TokenizerConfig.model_fields if key != "normalize" or self.tokenizer.normalize]
            self.tokenizer.refuse(*keys, under="tokenizer.", because=because)
        if not any(reads_words(other.model) for other in self.parts):
            self.data.refuse("tags", under="data.", because="on a model that reads only n-grams")
            because = "on a model that reads only n-grams, which have their own"
            limits_others = self.tokenizer.type == "bpe" or self.data.pair or self.data.fields or self.train.init_from
            cuts = ("min_count",) if limits_others else ("min_count", "max_size")
            self.tokenizer.refuse(*cuts, under="tokenizer.", because=because)


def _over(base: S, changes: S) -> S:
    return base.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})


def _refuse_training(train: TrainConfig, under: str) -> None:
    train.refuse(*_TRAINER_KEYS, under=under, because="on a counted model")
