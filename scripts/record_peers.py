"""Careful scikit-learn pipelines for pairs, fields and nested labels.

For pairs and fields, gradient boosting reads some numbers and the out-of-fold scores of a linear model on TF-IDF.
"""

from typing import Any

import numpy as np
import pandas as pd
from peers import words
from scipy.stats import spearmanr
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

_VIEWS: list[dict[str, Any]] = [
    {"tokenizer": words, "token_pattern": None},
    {"tokenizer": words, "token_pattern": None, "ngram_range": (2, 2)},
    {"analyzer": "char_wb", "ngram_range": (3, 4)},
]


def pair_figure(train: pd.DataFrame, test: pd.DataFrame, metric: str) -> float:
    both = pd.concat([train, test])
    sets = [(set(words(first)), set(words(second))) for first, second in zip(both.text_a, both.text_b, strict=True)]
    marked = [_marked(*pair) for pair in sets]
    bags = TfidfVectorizer(analyzer=list, min_df=2).fit(marked[: len(train)]).transform(marked)
    numbers = np.column_stack([*(_overlaps(view, train, both) for view in _VIEWS), [_counts(*pair) for pair in sets]])
    return _stacked(bags, numbers, train.label, test.label, metric)


def fields_figure(train: pd.DataFrame, test: pd.DataFrame, fields: list[str]) -> float:
    both = pd.concat([train, test]).assign(text=lambda rows: rows.title + " " + rows.text)
    categories = [name for name in fields if not pd.api.types.is_numeric_dtype(both[name])]
    features = make_column_transformer(
        (TfidfVectorizer(**_VIEWS[0], ngram_range=(1, 2), min_df=2, sublinear_tf=True), "text"),
        (OneHotEncoder(handle_unknown="ignore"), categories),
    )
    bags = features.fit(both[: len(train)]).transform(both)
    numbers = np.column_stack([both[name].factorize()[0] if name in categories else both[name] for name in fields])
    return _stacked(bags, numbers, train.label, test.label, "average_precision")


def path_accuracy(train: pd.DataFrame, test: pd.DataFrame, levels: list[str]) -> float:
    features = make_column_transformer(
        (TfidfVectorizer(**_VIEWS[0], ngram_range=(1, 2), sublinear_tf=True), "text"),
        (TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True), "text"),
        (OneHotEncoder(handle_unknown="ignore"), ["brand"]),
    )
    known, asked = (rows[levels].agg("/".join, axis=1) for rows in (train, test))
    return make_pipeline(features, LinearSVC(C=0.5)).fit(train, known).score(test, asked)


def _marked(first: set[str], second: set[str]) -> list[str]:
    groups = {"both": first & second, "one": first ^ second, "first": first - second, "second": second - first}
    return [f"{mark} {word}" for mark, group in groups.items() for word in group]


def _overlaps(view: dict[str, Any], train: pd.DataFrame, both: pd.DataFrame) -> np.ndarray:
    """The cosine, and the share of each side's weight that the other has."""
    tfidf = TfidfVectorizer(**view).fit([*train.text_a, *train.text_b])
    first, second = tfidf.transform(both.text_a), tfidf.transform(both.text_b)
    products = first.multiply(second), first.power(2).multiply(second > 0), second.power(2).multiply(first > 0)
    return np.column_stack([np.asarray(product.sum(axis=1)) for product in products])


def _counts(first: set[str], second: set[str]) -> list[float]:
    groups = first & second, first - second, second - first
    with_digits = [sum(any(map(str.isdigit, word)) for word in group) for group in groups]
    return [len(groups[0]) / max(1, len(first | second)), len(groups[1]), len(groups[2]), *with_digits]


def _stacked(bags: Any, numbers: np.ndarray, known: pd.Series, asked: pd.Series, metric: str) -> float:
    train, test, is_number = slice(len(known)), slice(len(known), None), metric == "spearman"
    linear, method = (Ridge(), "predict") if is_number else (LogisticRegression(max_iter=1000), "decision_function")
    scores = cross_val_predict(linear, bags[train], known, method=method)
    scores = np.append(scores, getattr(linear.fit(bags[train], known), method)(bags[test]))
    numbers = np.column_stack([numbers, scores])
    boosting = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
    model = boosting(learning_rate=0.05, max_iter=500, early_stopping=True, random_state=0).fit(numbers[train], known)
    if is_number:
        return spearmanr(asked, model.predict(numbers[test])).statistic
    if metric == "accuracy":
        return model.score(numbers[test], asked)
    rarer = known.value_counts().idxmin()
    return average_precision_score(
        asked == rarer, model.predict_proba(numbers[test])[:, list(model.classes_).index(rarer)]
    )
