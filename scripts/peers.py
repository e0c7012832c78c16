"""scikit-learn and fastText, each tuned on a tenth of the training rows and then refitted on all."""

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


def fit_svm(rows: Rows, options: dict[str, Any]) -> Predict:
    """A linear SVM on sublinear TF-IDF of n-grams of up to so many `words`, and perhaps of 2 to 5 `characters`."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    sizes = 1, options["words"]
    features = [TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=sizes, sublinear_tf=True)]
    if options.get("characters"):
        features.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))
    labels, texts = zip(*rows, strict=True)
    return make_pipeline(make_union(*features), LinearSVC(C=options["C"])).fit(texts, labels).predict


def fit_fasttext(rows: Rows, options: dict[str, Any]) -> Predict:
    import fasttext

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        lines = (f"__label__{label} {' '.join(words(text))}\n" for label, text in rows)
        path.write_text("".join(lines), encoding="utf-8")
        # With fewer than 11 threads it leaves part of its matrix uninitialised, and may stop on NaN.
        model = fasttext.train_supervised(str(path), lr=0.5, dim=50, bucket=500_000, thread=11, verbose=0, **options)

    def predict(texts: Sequence[str]) -> list[str]:
        found, _ = model.predict([" ".join(words(text)) for text in texts])
        return [labels[0].removeprefix("__label__") for labels in found]

    return predict


def svm(rows: Rows) -> Predict:
    return tuned(fit_svm, [{"words": 2, "characters": _is_short(rows), "C": c} for c in (0.1, 0.3, 1)], rows)


def fasttext(rows: Rows) -> Predict:
    features = [{}, {"wordNgrams": 2}] + [{"wordNgrams": 2, "minn": 3, "maxn": 5}] * _is_short(rows)
    return tuned(fit_fasttext, [own | {"epoch": epochs} for own in features for epochs in (10, 30)], rows)
