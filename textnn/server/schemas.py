"""What each route takes and gives. Requests are checked by these classes, and OpenAPI describes answers by them."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

MOST_TEXTS = 1_000
MOST_PROMPT = 2_000

Task = Literal["classify", "number", "lm"]
Result = TypeVar("Result")


class Body(BaseModel, strict=True, extra="forbid"):
    def options(self) -> dict[str, Any]:
        """The fields that the request gave."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class PredictBody(Body):
    texts: Annotated[list[str], Field(max_length=MOST_TEXTS, fail_fast=True)] | None = None
    rows: Annotated[list[dict[str, Any]], Field(max_length=MOST_TEXTS, fail_fast=True)] | None = None
    top_k: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    reject: Annotated[float, Field(ge=0, le=1)] | None = None
    explain: bool = False
    tags: Annotated[list[str], Field(max_length=MOST_TEXTS, fail_fast=True)] | None = None


class ScoreBody(Body):
    texts: Annotated[list[str], Field(max_length=MOST_TEXTS, fail_fast=True)]
    per_token: bool = False
    spelling: bool = True
    fluency: bool = False
    fast: bool = False


class SampleBody(Body):
    prompt: Annotated[str, Field(max_length=MOST_PROMPT)] = ""
    n: Annotated[int, Field(ge=1)] = 1
    lines: Annotated[int, Field(ge=1)] = 1
    max_tokens: Annotated[int, Field(ge=1, le=1_000)] = 200
    temperature: Annotated[float, Field(ge=0)] = 1.0
    top_k: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None


class NextWordsBody(Body):
    prefix: Annotated[str, Field(max_length=MOST_PROMPT)]
    top_k: Annotated[int, Field(ge=1, le=1_000)] = 10
    complete: bool = False
    unknown: bool = True


class _Answer(BaseModel, extra="forbid", use_attribute_docstrings=True):
    pass


class Results(_Answer, Generic[Result]):
    results: list[Result]


class Evidence(_Answer):
    text: str
    start: int
    """Where the word begins, in code points."""
    end: int
    weight: float
    """Above 0, the word speaks for the answer."""
    column: str | None = None
    """The one that holds it, where the model reads several."""


class Prediction(_Answer):
    label: str | None
    """The likeliest label. It is null under the threshold, and for a number."""
    probability: float | None = None
    probabilities: dict[str, float] | None = None
    """With `top_k`: the likeliest labels, best first."""
    labels: list[str] | None = None
    """From a multi-label head: all the labels that reach their thresholds, best first."""
    value: float | None = None
    """From a model that gives a number."""
    explanation: list[Evidence] | None = None
    """With `explain`: the words for and against the answer, the strongest for it first."""
    heads: dict[str, "Prediction"] | None = None
    """With several label columns: a prediction for each. The other fields are then those of the first."""
    familiarity: float | None = None
    """With `reject`: the share of the model's validation rows that were stranger than this one."""
    deferred: bool | None = None
    """With --fallback: whether this is the other model's answer."""


class TokenScore(_Answer):
    text: str
    log_prob: float
    unknown: bool


class Score(_Answer):
    log_prob: float
    """The natural logarithm of the text's probability."""
    tokens: int
    oov: int
    """How many of the tokens are unknown words."""
    perplexity: float
    fluency: float | None = None
    """With `fluency`: the mean log of how much likelier a token is in its context than out of any."""
    per_token: list[TokenScore] | None = None


class Sample(_Answer):
    text: str


class NextWord(_Answer):
    text: str
    probability: float


class Health(_Answer):
    status: Literal["ok"]
    task: Task
    model: str
    """The model in a few words."""
    labels: list[str]
    """Those of the first label column. A language model has none, and nor has a model that gives a number."""
    columns: list[str]
    """Those of a row, where the model reads several."""
    fields: list[str]
    """Those of the columns that hold a category or a number."""
    id: str
    """The checksum of the run, which every answer also has as the header X-Textnn-Model."""
    trained: str | None
    """In ISO 8601 and UTC. It is null for a run that did not record it."""


class Error(_Answer):
    detail: str
    """What was wrong, and what to do."""
