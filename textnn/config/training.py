"""The `train` section, with its optimisers and schedules."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, field_validator, model_validator

from textnn.config.registry import registered_loss
from textnn.config.section import (
    RECORDED,
    Count,
    Flag,
    Length,
    Many,
    NonNegative,
    Positive,
    PositiveScale,
    Scale,
    Section,
    Share,
    default_type,
)

LabelMetric = Literal["accuracy", "macro_f1", "roc_auc", "average_precision"]
NumberMetric = Literal["rmse", "mae", "pearson", "spearman"]
LABEL_METRICS, NUMBER_METRICS = get_args(LabelMetric), get_args(NumberMetric)
HIGHER_IS_BETTER = (*LABEL_METRICS, "pearson", "spearman")
DEVICES = r"^(auto|cpu|mps|cuda(:\d+)?)$"
Factor = Annotated[float, Field(gt=0, le=1)]


class _Optimizer(Section):
    lr: PositiveScale = 1e-3
    """The learning rate."""
    weight_decay: Scale = 0.0
    """Adds this times each weight to its gradient. AdamW shrinks the weight by lr times this instead."""


class Sgd(_Optimizer):
    type: Literal["sgd"] = "sgd"
    lr: PositiveScale = 0.1
    """The learning rate."""
    momentum: Share = 0.0
    """How much of the last update is kept."""
    nesterov: Flag = False
    """Use Nesterov's momentum."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.momentum:
            self.refuse("nesterov", because="without momentum")
        return self


class Adagrad(_Optimizer):
    type: Literal["adagrad"] = "adagrad"
    lr: PositiveScale = 0.01
    """The learning rate."""
    eps: Positive = 1e-10
    """Added to the denominator."""
    rowwise: Flag = False
    """Keep one accumulator for each row of a matrix, not one for each number."""


class Rmsprop(_Optimizer):
    type: Literal["rmsprop"] = "rmsprop"
    rho: Share = 0.99
    """The decay of the mean squared gradient."""
    eps: Positive = 1e-8
    """Added to the denominator."""


class Adadelta(_Optimizer):
    type: Literal["adadelta"] = "adadelta"
    lr: PositiveScale = 1.0
    """The learning rate."""
    rho: Share = 0.95
    """The decay of the mean squared gradient and update."""
    eps: Positive = 1e-6
    """Added under both roots."""


class Adam(_Optimizer):
    type: Literal["adam", "adamw"] = "adam"
    betas: Annotated[Many[Share], Field(min_length=2, max_length=2)] = (0.9, 0.999)
    """The decays of the mean gradient and of the mean squared gradient."""
    eps: Positive = 1e-8
    """Added to the denominator."""


OptimizerConfig = Annotated[
    Sgd | Adagrad | Rmsprop | Adadelta | Adam, Field(discriminator="type"), default_type("adam")
]


class _Schedule(Section):
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    """The rate first rises in a straight line for this many steps."""


class Constant(_Schedule):
    type: Literal["constant"] = "constant"


class Step(_Schedule):
    type: Literal["step"] = "step"
    every: Count = 1
    """The rate falls after this many epochs, again and again."""
    factor: Factor = 0.5
    """What the rate is multiplied by each time."""


class Exponential(_Schedule):
    type: Literal["exponential"] = "exponential"
    factor: Factor = 0.9
    """What the rate is multiplied by, smoothly, over one epoch."""


class InverseTime(_Schedule):
    type: Literal["inverse_time"] = "inverse_time"
    decay: Positive = 1e-3
    """The rate is divided by 1 + decay * step."""


class Anneal(_Schedule):
    type: Literal["linear", "cosine"] = "linear"
    floor: Share = 0.0
    """The share of the rate that is left after `epochs`."""


class Plateau(_Schedule):
    type: Literal["plateau"] = "plateau"
    patience: Count = 1
    """The rate falls after this many epochs without a better validation metric."""
    factor: Factor = 0.5
    """What the rate is multiplied by each time."""


ScheduleConfig = Annotated[
    Constant | Step | Exponential | InverseTime | Anneal | Plateau,
    Field(discriminator="type"),
    default_type("constant"),
]


class TrainConfig(Section):
    epochs: Count = 10
    """Passes over the training rows."""
    batch_size: Length = 64
    """Texts in a step; for a language model, tokens."""
    optimizer: OptimizerConfig = Adam()
    """The update rule."""
    table_optimizer: OptimizerConfig | None = None
    """Another rule for the embedding tables."""
    sparse_updates: Flag = True
    """Update only the table rows that a batch reads. RMSprop and SGD with momentum always update all."""
    schedule: ScheduleConfig = Constant()
    """How the learning rates change."""
    clip_norm: Positive | None = None
    """Scale the whole gradient down to this length."""
    clip_value: PositiveScale | None = None
    """Clamp each number of the gradient to this size."""
    loss: Literal["cross_entropy", "hinge", "squared_hinge", "perceptron"] = "cross_entropy"
    """The loss on labels, or a registered one. The built-in loss on a number is the squared error."""
    softmax: Literal["exact", "sampled"] = "exact"
    """A language model's softmax in training. Whatever is reported uses the exact one."""
    negatives: Length = 256
    """About how many words the sampled softmax draws, beside the batch's own."""
    label_smoothing: Share = 0.0
    """The share of the target that is spread over all labels."""
    class_weights: Literal["balanced"] | dict[str, Positive] | None = None
    """Weights of labels in the loss, by name, or `balanced` for the inverse of their frequencies."""
    l2: Scale = 0.0
    """λ in the penalty λ‖θ‖² on weights, which is added to a batch's mean loss."""
    max_norm: Positive | None = None
    """The greatest length of the weights into one hidden or output unit."""
    metric: Literal["auto", "loss", LabelMetric, NumberMetric, "perplexity", "last"] = "auto"
    """The validation metric that picks the best epoch; `last` keeps the last weights."""
    patience: Count | None = None
    """Stop after this many epochs without a better metric."""
    max_steps: Count | None = None
    """Stop after this many steps, in each part and phase."""
    max_minutes: Positive | None = None
    """Stop after this much training, in each part and phase."""
    refit: Flag = False
    """Then train afresh on training and validation rows together, up to the best epoch."""
    refit_epochs: Count | None = None
    """In the refit, a classifier's network goes on from its validated weights for this many epochs, at low rates."""
    init_from: str | None = None
    """A finished run to start from. Its architecture is kept, and its vocabulary and labels extended."""
    teacher: str | None = None
    """A finished run that labels `data.unlabelled`, for this one to learn from; or an encoder to train one on."""
    transfer_texts: Annotated[int, Field(ge=0, le=10_000_000)] = 0
    """How many texts are made up from the training texts, for the teacher to label too."""
    device: Annotated[str, Field(pattern=DEVICES)] = "auto"
    """`auto` (CUDA if there is one, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the large matrix products in training. `auto` takes bfloat16 where the hardware has it."""
    table_storage: Literal["float32", "float16", "int8"] = "float32"
    """How embedding tables are saved. float16 halves their size; int8 halves it again, and holds the layers too."""
    max_mb: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Fit the run, without its checkpoint, into this many million bytes, with int8 and fewer words and n-grams."""
    checkpoint_seconds: NonNegative = 60.0
    """The least time between two checkpoints."""
    tensorboard: Flag = False
    """Write live curves to the run's `tensorboard` folder. Needs the extra of that name."""
    max_memory_gb: Positive | None = None
    """Refuse a model that needs more memory to train. By default, what the machine or its container has."""

    @field_validator("loss", mode="wrap")
    @classmethod
    def _check_loss(cls, name: Any, built_in: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        is_known = isinstance(name, str) and (info.context == RECORDED or registered_loss(name))
        return name.lower() if is_known else built_in(name)

    @property
    def limits(self) -> list[float | None]:
        """The keys that end training, and that a resumed run may raise."""
        return [self.epochs, self.max_steps, self.max_minutes, self.patience]

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.check_beside(self)
        return self

    def check_beside(self, whole: "TrainConfig", under: str = "") -> None:
        """Refuse those of these keys that have no effect in the `whole` section that they are part of."""
        if whole.loss != "cross_entropy":
            self.refuse("label_smoothing", under=under, because=f"on the {whole.loss} loss")
        if whole.softmax == "exact":
            self.refuse("negatives", under=under, because="unless softmax is sampled")
        if whole.metric == "last":
            self.refuse("patience", under=under, because="when metric is last")
            if whole.schedule.type == "plateau":
                raise ValueError(f"the plateau schedule needs a metric to watch. Change {under}metric from last.")


class PartTrainConfig(TrainConfig):
    """The keys in which a part of a mix differs. They are checked once they are merged with the run's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self


RUN_WIDE = (
    "refit",
    "refit_epochs",
    "init_from",
    "teacher",
    "transfer_texts",
    "device",
    "precision",
    "table_storage",
    "max_mb",
    "checkpoint_seconds",
    "tensorboard",
    "max_memory_gb",
)
"""The keys that a part of a mix can't set for itself."""
