"""Estimators for scikit-learn, which take raw texts, or a DataFrame with the columns that `overrides` names."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from textnn import api
from textnn.pipeline.request import Overrides, as_settings
from textnn.runtime.errors import TextnnError, missing_extra
from textnn.runtime.inputs import as_strings, typed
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
_COLUMN_KEYS = {"data.text", "data.pair", "data.fields"}
_OURS = "textnn_"  # before the names of the columns that are added to a table
_LABEL, _WEIGHT = f"{_OURS}label", f"{_OURS}weight"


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
        """The labels' column and type are stated, so the reader guesses neither."""
        own = as_settings(self.overrides)
        self._reads_records = _is_a_table(X) and (X.shape[1] > 1 or not _COLUMN_KEYS.isdisjoint(own))
        keys: dict[str, Any] = {"data.label": _LABEL, "data.label_type": label_type, "data.label_separator": ""}
        if self._reads_records:
            columns = {str(name): [typed(cell) for cell in X[name]] for name in X.columns}
        else:
            columns, keys["data.text"] = {"text": _texts(X)}, "text"
        added: dict[str, list[Any]] = {_LABEL: labels}
        if sample_weight is not None:
            weights = np.full(len(labels), sample_weight) if np.isscalar(sample_weight) else sample_weight
            added[_WEIGHT] = column_or_1d(check_array(weights, ensure_2d=False, input_name="sample_weight")).tolist()
            keys["data.weight"] = _WEIGHT
        if not self._reads_records:  # as data.valid and data.test name them
            added = {name.removeprefix(_OURS): cells for name, cells in added.items()}
            keys = {key: value.removeprefix(_OURS) for key, value in keys.items()}
        whole = columns | added
        check_consistent_length(*whole.values())
        if self.random_state is not None:
            keys["seed"] = int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))
        options: dict[str, Any] = {"pretrained": self.pretrained, "encoder": self.encoder, "max_mb": self.max_mb}
        rows = [dict(zip(whole, row, strict=True)) for row in zip(*whole.values(), strict=True)]
        with _refusing(), tempfile.TemporaryDirectory(prefix="textnn-") as folder:
            settings = {"data.cache": False, **_by_place(own, list(classes)), **keys}
            model = api.train(rows, folder, overrides=settings, task="classify", quiet=True, **options)
        self.model_: Any = api.model_of(replace(model._run, folder=None))

    def _probabilities(self, X: Any) -> Array:
        check_is_fitted(self)
        with _refusing():
            return self.model_.probabilities(X if self._reads_records else _texts(X))


class TextClassifier(ClassifierMixin, _TextEstimator):  # type: ignore[misc]
    """Trains as `textnn.train` does, with its arguments. `y` is a class for each text, or a matrix of 0 and 1."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The model learns each class by its place in `classes_`, so no spelling of one can be misread."""
        y = check_array(
            y.toarray() if hasattr(y, "toarray") else _given(y), ensure_2d=False, dtype=None, input_name="y"
        )
        check_classification_targets(y)
        self._several = type_of_target(y) == "multilabel-indicator"
        if self._several:
            self._no_and_yes = np.unique(y) if np.ptp(y.astype(int)) else np.arange(2)
            names, labels = (
                np.arange(y.shape[1]),
                [[str(i) for i in np.flatnonzero(row)] for row in y == self._no_and_yes[1]],
            )
            self._train(X, labels, "multi", sample_weight)
        else:
            names, places = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            if len(names) < 2:
                raise _Refusal("y has only one class. Give texts of at least two.")
            self._train(X, list(map(str, places)), "single", sample_weight, names)
        # A scorer would take two columns for the classes of one, unless each lists its own.
        self.classes_ = np.array([self._no_and_yes] * 2) if self._several and len(names) == 2 else names
        run = self.model_._run
        self._places = np.array(list(map(int, run.heads[0].labels)))
        self.model_ = api.model_of(
            replace(run, heads=[replace(run.heads[0], labels=list(map(str, names[self._places])))])
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        known = self._probabilities(X)
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, self._places] = known
        return probabilities

    def predict(self, X: Any) -> Array:
        known = self._probabilities(X)
        head = self.model_._run.heads[0]
        if not self._several:
            return self.classes_[self._places[head.best(known)]]
        chosen = np.zeros((len(known), len(self.classes_)), int)
        chosen[:, self._places] = head.chosen(known)
        return self._no_and_yes[chosen]


class TextRegressor(RegressorMixin, _TextEstimator):  # type: ignore[misc]
    """Trains as `textnn.train` does, with its arguments. `y` is a real number for each text."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        values = check_array(_given(y), ensure_2d=False, dtype=np.float64, input_name="y")
        self._train(X, column_or_1d(values, warn=True).tolist(), "number", sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        return self._probabilities(X)[:, 0]


def _by_place(overrides: dict[str, Any], classes: list[Any]) -> dict[str, Any]:
    """The overrides for a model that knows each class by its place."""
    if any(key.startswith("data.label_map") and value for key, value in overrides.items()):
        raise TextnnError("data.label_map would change classes_. Remove it, and merge or drop the classes in y.")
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


def _is_a_table(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def _texts(X: Any) -> list[str]:
    """A table of one column is what a ColumnTransformer passes on."""
    if isinstance(X, str | bytes | os.PathLike):
        raise _Refusal("X is one string. Give a list of texts.")
    if len(getattr(X, "shape", ())) == 2:
        if X.shape[1] != 1:
            raise _Refusal(f"X has {X.shape[1]:,} columns. Give the raw texts as one column, or a DataFrame.")
        X = np.asarray(X, object)[:, 0]
    with _refusing():
        return list(map(str, as_strings(X)))
