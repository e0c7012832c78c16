"""What the pipeline asks of a type of model. It never asks which type it has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.models import embedding_of, section_of
from textnn.config.schema import Part
from textnn.corpus.encoded import Corpus
from textnn.corpus.features import fit_featurizer
from textnn.ops.devices import choose_device, predicting
from textnn.ops.table import tables_of
from textnn.pretrained.vectors import Vectors
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer, Tokenized
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart
from textnn.runtime.tokenizer import Tokenizer
from textnn.trainer.context import Context, Frozen, PartData
from textnn.trainer.tasks import MOST_ROWS, MOST_TOKENS

if TYPE_CHECKING:
    from textnn.pretrained.encoder import Encoder

BYTES_PER_ARRAY = 120
"""In the header of a file."""


@dataclass(frozen=True)
class Learned:
    arrays: dict[str, Array]
    best_epoch: int | None = None


@dataclass(frozen=True)
class Size:
    """Of a part, known before any of it is allocated."""

    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Of its weights."""
    tables: frozenset[str] = frozenset()
    """The weights that `train.table_storage=float16` halves."""

    def stored_bytes(self, storage: str) -> int:
        total = 0
        for name, shape in self.shapes.items():
            numbers = int(np.prod(shape, dtype=object))
            if storage == "int8" and len(shape) == 2:
                total += numbers + 4 * shape[1] + 2 * BYTES_PER_ARRAY
            else:
                total += numbers * (2 if storage == "float16" and name in self.tables else 4) + BYTES_PER_ARRAY
        return total


class Predictor(Protocol):
    """A finished part of a classifier, in torch."""

    def logits(self, texts: Tokenized) -> Array: ...

    def embed(self, texts: Tokenized) -> Array: ...


class Family(ABC):
    """The defaults suit a torch module that reads `Features`."""

    can_be_quantized: ClassVar[bool] = True
    can_fork: ClassVar[bool] = True
    """Whether it may be fitted in a worker process."""
    has_encoder: ClassVar[bool] = False
    """Whether it turns a text into a vector, which `embed` can give."""
    tokenizer: ClassVar[Tokenizer | None] = None
    """Its own, in place of the config's."""

    # Before fitting

    def frozen(self, part: Part, earlier: FittedPart | None) -> Frozen | None:
        """A pretrained network that it holds. An `earlier` fit of the same part has it already."""
        return None

    def featurizer(
        self, part: Part, tokenizer: Tokenizer, corpus: Corpus, vectors: Vectors | None, context: Context
    ) -> Featurizer:
        embedding = embedding_of(part.model)
        extra = vectors.words[: embedding.extra_words] if vectors and embedding else []
        earlier = context.parent.parts[part.number].featurizer if context.parent else None
        return fit_featurizer(part, tokenizer, corpus, context.targets, list(map(tokenizer.fold, extra)), earlier)

    @abstractmethod
    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> nn.Module:
        """With its starting weights. `outputs` counts the logits of all a classifier's heads."""

    def size(self, part: Part, data: PartData, context: Context) -> Size:
        with torch.device("meta"), torch.random.fork_rng(devices=[]):
            model = self.module(part.model, data.featurizer, context.outputs)
        shapes = {name: tuple(weight.shape) for name, weight in model.state_dict().items()}
        return Size(shapes, frozenset(tables_of(model)))

    def other_bytes(self, part: Part, data: PartData, context: Context) -> int:
        """For `train.max_mb`: what the run stores of it beside the weights of `size`."""
        return 0

    def limits(self, part: Part, featurizer: Featurizer) -> dict[str, int]:
        """For `train.max_mb`: the part's keys that limit a table, and that table's rows now."""
        limits = {f"model.features.{place}.max_size": len(bag.index) for place, bag in enumerate(featurizer.bags)}
        if featurizer.subwords is not None:
            limits["model.embedding.max_subwords"] = len(featurizer.subwords)
        if not featurizer.tokenizer.pieces:
            shared = [role.entries for role in featurizer.roles if not part.number]
            limits["tokenizer.max_size"] = max([len(featurizer.vocabulary.words), *shared])
            if (embedding := embedding_of(part.model)) and embedding.extra_words:
                limits["model.embedding.extra_words"] = len(featurizer.vocabulary.words)
        return limits

    # Fitting

    @abstractmethod
    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        """By steps, by a solver or by counting."""

    def emptied(self, fitted: FittedPart) -> FittedPart:
        """What the run keeps of a part of weight 0. A network stays whole, for `embed` and its word vectors."""
        return fitted

    # A finished part

    def loaded(self, fitted: FittedPart, outputs: int, device: str = "cpu") -> nn.Module:
        try:
            with torch.device("meta"), torch.random.fork_rng(devices=[]):  # takes no memory on a manifest's word alone
                model = self.module(config_of(fitted), fitted.featurizer, outputs)
            kinds = {name: weight.dtype for name, weight in model.state_dict().items()}
            weights = {name: torch.tensor(array, dtype=kinds.get(name)) for name, array in fitted.arrays.items()}
            model.load_state_dict(weights, assign=True)
        except RuntimeError as error:  # the weights don't fit the model
            raise ValueError(error) from None
        return model.to(choose_device(device)).eval().requires_grad_(False)

    def predictor(self, fitted: FittedPart, outputs: int, device: str) -> Predictor:
        """Where the kernels don't serve it."""
        return _ModulePredictor(self.loaded(fitted, outputs, device), fitted.featurizer)

    def encoder_in(self, fitted: FittedPart, device: str) -> "Encoder | None":
        """A pretrained one, which is slow, and which a student can borrow from."""
        return None

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        """A module over `Padded` tensors, for an export to trace."""
        raise TextnnError(f"ONNX export can't carry model.type {fitted.type}. Train without it, or use textnn.load.")


def config_of(fitted: FittedPart) -> Any:
    section = section_of(fitted.type)
    assert section is not None
    return section.model_validate(fitted.model)


def arrays_of(model: nn.Module, halved: bool = False) -> dict[str, Array]:
    """Its weights as a run holds them. With `halved`, the tables are in float16."""
    tables, arrays = tables_of(model) if halved else {}, {}
    for name, weight in model.state_dict().items():
        stored = torch.float16 if name in tables else torch.uint8 if weight.dtype == torch.bool else weight.dtype
        arrays[name] = weight.to(stored).cpu().numpy()
    return arrays


class CountedModule(nn.Module):
    """Keeps its arrays on the host. Their sizes come from the data, so a saved state replaces them whole."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Array] = {}

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: torch.from_numpy(array) for name, array in self.arrays.items()}

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        self.arrays = {name: tensor.numpy() for name, tensor in state_dict.items()}


@dataclass(frozen=True)
class _ModulePredictor:
    model: Any
    featurizer: Featurizer

    def logits(self, texts: Tokenized) -> Array:
        return self._by_batch(self.model, texts)

    def embed(self, texts: Tokenized) -> Array:
        return self._by_batch(self.model.embed, texts)

    def _by_batch(self, answer: Any, texts: Tokenized) -> Array:
        fields = self.featurizer(texts)
        with predicting():
            blocks = [answer(fields.take(rows)).cpu().numpy() for rows in fields.blocks(MOST_TOKENS, MOST_ROWS)]
        return np.concatenate(blocks)
