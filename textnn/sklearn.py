"""Estimators for scikit-learn, which take raw texts."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from textnn import api
from textnn.pipeline.request import Overrides, as_settings
from textnn.runtime.errors import TextnnError, missing_extra
from textnn.runtime.inputs import as_strings
from textnn.runtime.progress import listing
from textnn.runtime.ragged import Array

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted
except ImportError as error:
    raise ImportError(str(missing_extra("textnn.sklearn", "sklearn"))) from error

__all__ = ["TextClassifier", "TextRegressor"]

_WITH_OWN_LABELS = {"data.valid", "data.test", "train.teacher", "train.init_from"}


class _Refusal(TextnnError, ValueError):
    """scikit-learn's users catch a ValueError."""


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except TextnnError as error:
        raise _Refusal(str(error)) from None


class _TextEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        overrides: Overrides = None,
        *,
        pretrained: str | None = None,
        encoder: str | None = None,
        max_mb: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.overrides = overrides
        self.pretrained = pretrained
        self.encoder = encoder
        self.max_mb = max_mb
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _train(self, X: Any, labels: list[Any], label_type: str, sample_weight: Any, classes: Any = ()) -> None:
        """Every column and the labels' type are stated, so the reader guesses nothing."""
        columns = {"text": _texts(X), "label": labels}
        keys: dict[str, Any] = {"data.text": "text", "data.label": "label", "data.label_type": label_type}
        if sample_weight is not None:
            weights = np.full(len(labels), sample_weight) if np.isscalar(sample_weight) else sample_weight
            columns["weight"] = column_or_1d(check_array(weights, ensure_2d=False, input_name="sample_weight")).tolist()
            keys["data.weight"] = "weight"
        check_consistent_length(*columns.values())
        if self.random_state is not None:
            keys["seed"] = int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))
        options: dict[str, Any] = {"pretrained": self.pretrained, "encoder": self.encoder, "max_mb": self.max_mb}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        with _refusing(), tempfile.TemporaryDirectory(prefix="textnn-") as folder:
            own = _by_place(as_settings(self.overrides), list(classes))
            settings = {"data.cache": False, **own, **keys, "data.label_separator": ""}
            self.model_: Any = api.train(rows, folder, overrides=settings, task="classify", quiet=True, **options)


class TextClassifier(ClassifierMixin, _TextEstimator):  # type: ignore[misc]
    """Trains as `textnn.train` does, with its arguments. `y` is a class for each text, or a matrix of 0 and 1."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The model knows each class by its place in `classes_`, so no spelling of one can be misread."""
        y = check_array(
            y.toarray() if hasattr(y, "toarray") else _given(y), ensure_2d=False, dtype=None, input_name="y"
        )
        check_classification_targets(y)
        self._several = type_of_target(y) == "multilabel-indicator"
        if self._several:
            classes, labels = np.arange(y.shape[1]), [[str(i) for i in np.flatnonzero(row)] for row in y]
            self._train(X, labels, "multi", sample_weight)
        else:
            classes, places = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            if len(classes) < 2:
                raise _Refusal("y has only one class. Give texts of at least two.")
            self._train(X, list(map(str, places)), "single", sample_weight, classes)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        known = self.model_.probabilities(_texts(X))
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, list(map(int, self.model_.labels))] = known
        return probabilities

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        fields = self.model_.predict_columns(_texts(X))
        if not self._several:
            return self.classes_[list(map(int, fields.get("label", [])))]
        chosen = np.zeros((len(fields.get("labels", [])), len(self.classes_)), int)
        for row, labels in zip(chosen, fields.get("labels", []), strict=True):
            row[list(map(int, labels))] = 1
        return chosen


class TextRegressor(RegressorMixin, _TextEstimator):  # type: ignore[misc]
    """Trains as `textnn.train` does, with its arguments. `y` is a real number for each text."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        values = check_array(_given(y), ensure_2d=False, dtype=np.float64, input_name="y")
        self._train(X, column_or_1d(values, warn=True).tolist(), "number", sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.probabilities(_texts(X))[:, 0]


def _by_place(overrides: dict[str, Any], classes: list[Any]) -> dict[str, Any]:
    """The overrides for a model that knows each class by its place."""
    places = {key: str(place) for place, name in enumerate(classes) for key in (name, str(name))}
    if all(str(name) == place for name, place in places.items()):
        return overrides
    renamed = {}
    for key, value in overrides.items():
        if key in _WITH_OWN_LABELS and value is not None:
            raise TextnnError(f"the labels of {key} can't be matched to classes_. Remove it, or use textnn.train.")
        if ".class_weights." in key:
            raise TextnnError(f"{key}: give class_weights whole, as a dictionary from class to weight.")
        if key.endswith(".class_weights") and isinstance(value, Mapping):
            if unknown := [name for name in value if name not in places]:
                raise TextnnError(f"{key} names {listing(unknown)}, and the classes are {listing(classes)}.")
            value = {places[name]: weight for name, weight in value.items()}
        renamed[key] = value
    return renamed


def _given(y: Any) -> Any:
    if y is None:
        raise _Refusal("fit requires y to be passed, but the target y is None.")
    return y


def _texts(X: Any) -> list[str]:
    """A table of one column is what a ColumnTransformer passes on."""
    if isinstance(X, str | bytes | os.PathLike):
        raise _Refusal("X is one string. Give a list of texts.")
    if len(getattr(X, "shape", ())) == 2:
        if X.shape[1] != 1:
            raise _Refusal(f"X has {X.shape[1]:,} columns. Give the raw texts, as one column.")
        X = np.asarray(X, object)[:, 0]
    with _refusing():
        return list(map(str, as_strings(X)))
