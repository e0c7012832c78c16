"""scikit-learn and fastText. The SVMs and fastText are tuned on a tenth of the training rows, then refitted on all."""

import random
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

Rows = Sequence[tuple[str, str]]
Predict = Callable[[Sequence[str]], Sequence[str]]
Fit = Callable[[Rows, dict[str, Any]], Predict]

_WORDS = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|[^\w\s]")


def words(text: str) -> list[str]:
    return _WORDS.findall(text.lower())


def accuracy(predict: Predict, rows: Rows) -> float:
    labels, texts = zip(*rows, strict=True)
    return mean(float(given == label) for given, label in zip(predict(texts), labels, strict=True))


def tuned(fit: Fit, grid: Sequence[dict[str, Any]], rows: Rows) -> Predict:
    rows, held = random.Random(0).sample(rows, len(rows)), len(rows) // 10
    return fit(rows, max(grid, key=lambda options: accuracy(fit(rows[held:], options), rows[:held])))


def _is_short(rows: Rows) -> bool:
    return mean(len(text) for _, text in rows) < 500


def _tfidf(longest: int, characters: bool) -> Any:
    """Sublinear TF-IDF of n-grams of up to so many words, and perhaps of 2 to 5 characters."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    features = [TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, longest), sublinear_tf=True)]
    if characters:
        features.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))
    return make_union(*features)


def _fitted(features: Any, model: Any, rows: Sequence[tuple[Any, str]]) -> Any:
    from sklearn.pipeline import make_pipeline

    labels, texts = zip(*rows, strict=True)
    return make_pipeline(features, model).fit(texts, labels)


def fit_svm(rows: Rows, options: dict[str, Any]) -> Predict:
    from sklearn.svm import LinearSVC

    model = LinearSVC(C=options["C"], class_weight=options.get("class_weight"))
    return _fitted(_tfidf(options["words"], options.get("characters", False)), model, rows).predict


def balanced_svm(rows: Rows) -> Predict:
    return tuned(fit_svm, [{"words": 1, "class_weight": "balanced", "C": c} for c in (0.1, 0.3, 1)], rows)


def character_bayes(rows: Rows) -> Predict:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB

    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), min_df=2, sublinear_tf=True)
    return _fitted(features, MultinomialNB(alpha=0.003), rows).predict


def rare_label_figures(train: Rows, test: Rows) -> dict[str, float]:
    """Of balanced logistic regression, for the rarer of two labels, in per cent."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score, roc_auc_score

    model = _fitted(_tfidf(2, True), LogisticRegression(class_weight="balanced"), train)
    labels, texts = zip(*test, strict=True)
    rarer = min(model.classes_, key=labels.count)
    truth = [label == rarer for label in labels]
    scores = model.predict_proba(texts)[:, list(model.classes_).index(rarer)]
    return {
        "average_precision": 100 * average_precision_score(truth, scores),
        "roc_auc": 100 * roc_auc_score(truth, scores),
    }


def ridge_spearman(train: Rows, test: Rows) -> float:
    from scipy.stats import spearmanr
    from sklearn.linear_model import Ridge

    model = _fitted(_tfidf(2, True), Ridge(2), [(float(value), text) for value, text in train])
    return spearmanr([float(value) for value, _ in test], model.predict([text for _, text in test])).statistic


def train_fasttext(rows: Rows, options: dict[str, Any]) -> Any:
    import fasttext

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        lines = (f"__label__{label} {' '.join(words(text))}\n" for label, text in rows)
        path.write_text("".join(lines), encoding="utf-8")
        # With fewer than 11 threads it leaves part of its matrix uninitialised, and may stop on NaN.
        return fasttext.train_supervised(str(path), lr=0.5, dim=50, bucket=500_000, thread=11, verbose=0, **options)


def fit_fasttext(rows: Rows, options: dict[str, Any]) -> Predict:
    model = train_fasttext(rows, options)

    def predict(texts: Sequence[str]) -> list[str]:
        found, _ = model.predict([" ".join(words(text)) for text in texts])
        return [labels[0].removeprefix("__label__") for labels in found]

    return predict


def svm(rows: Rows) -> Predict:
    return tuned(fit_svm, [{"words": 2, "characters": _is_short(rows), "C": c} for c in (0.1, 0.3, 1)], rows)


def fasttext(rows: Rows) -> Predict:
    features = [{}, {"wordNgrams": 2}] + [{"wordNgrams": 2, "minn": 3, "maxn": 5}] * _is_short(rows)
    return tuned(fit_fasttext, [own | {"epoch": epochs} for own in features for epochs in (10, 30)], rows)
