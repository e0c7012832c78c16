"""The `model` section: a union of all the types, which users' own join."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import (
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)

from textnn.config import keys
from textnn.config.classifiers import ClassifierConfig, RegisteredConfig
from textnn.config.language_models import LanguageConfig
from textnn.config.layers import BagConfig, EmbeddingConfig, ModelSection
from textnn.config.registry import registered_model
from textnn.config.section import Count


class TransformerConfig(ModelSection):
    """A pretrained encoder, frozen, under a linear head. It needs the `encoder` extra."""

    type: Literal["transformer"] = "transformer"
    encoder: str = "hf:intfloat/e5-small-v2"
    """`hf:NAME` or a folder."""
    depth: Count | None = None
    """How many of the encoder's first layers are kept. By default, all."""
    prefix: str | None = None
    """Put before each text. By default, the one that the encoder expects."""
    max_tokens: Count = 1024
    """The most of a text that is read, in the encoder's tokens. What it can't read at once is read in windows."""

    is_counted: ClassVar[bool] = True
    is_calibrated: ClassVar[bool] = True
    words: ClassVar[bool] = False

    @property
    def safe_weight(self) -> float:
        return 6.0


_BuiltIn = ClassifierConfig | TransformerConfig | LanguageConfig
BUILT_IN_MODELS: dict[str, type[ModelSection]] = {keys.type_names(own)[0]: own for own in get_args(_BuiltIn)}


def section_of(kind: object) -> type[ModelSection] | None:
    """The class of the section of this `model.type`."""
    name = str(kind).lower()
    return BUILT_IN_MODELS.get(name) or registered_model(name)


def _validated(value: Any, built_in: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, RegisteredConfig):
        return value
    section = section_of(value["type"]) if isinstance(value, dict) and "type" in value else None
    if section is not None and issubclass(section, RegisteredConfig):
        return section.model_validate(value | {"type": str(value["type"]).lower()})
    return built_in(value)


def _dumped(value: Any, built_in: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    if isinstance(value, RegisteredConfig):
        return value.model_dump(mode=info.mode, exclude_unset=info.exclude_unset)
    return built_in(value)


ModelConfig = Annotated[
    _BuiltIn | RegisteredConfig, Field(discriminator="type"), WrapValidator(_validated), WrapSerializer(_dumped)
]


def embedding_of(model: ModelSection) -> EmbeddingConfig | None:
    """The model's word vectors, if it has any."""
    return getattr(model, "embedding", None)


def features_of(model: ModelSection) -> tuple[BagConfig, ...]:
    """The model's bags of n-grams."""
    return getattr(model, "features", ())


def reads_words(model: ModelSection) -> bool:
    """Whether the model has a vocabulary, as against bags of n-grams alone."""
    return getattr(model, "words", True)
