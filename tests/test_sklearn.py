import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import InputTags, estimator_checks

from textnn.sklearn import TextClassifier, TextRegressor

SMALL = {"model.type": "linear", "train.epochs": 8, "train.optimizer.lr": 0.1}
COUNTED = {"model.type": "naive_bayes"}


@pytest.fixture
def texts(topics):
    return [text for text, _ in topics]


@pytest.mark.parametrize(
    "classes",
    [(10, 2, -1), ("a,b", "a", "b"), ("1", "1.0", ""), ("[1]", "nan", " nan"), (1.0, 2.0, 3.0), (True, False, False)],
)
def test_classes_come_back_as_they_were_given(texts, classes):
    y = np.array(classes * 40)
    model = TextClassifier(COUNTED).fit(texts, y)
    assert model.classes_.tolist() == sorted(set(classes))
    predicted = model.predict(texts)
    assert predicted.dtype == y.dtype
    assert predicted.tolist() == y.tolist() == model.classes_[model.predict_proba(texts).argmax(axis=1)].tolist()


def test_more_than_ten_classes_keep_their_columns():
    texts, y = [f"word{chr(97 + n)}" for n in range(12)] * 5, list(range(12)) * 5
    assert TextClassifier(COUNTED).fit(texts, y).predict_proba(texts).argmax(axis=1).tolist() == y


def test_a_matrix_is_several_labels_a_row(texts):
    y = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0]] * 40)
    model = TextClassifier(SMALL).fit(texts, y)
    assert model.score(texts, y) > 0.9
    assert model.predict_proba(texts).shape == y.shape


def test_weights_decide_between_rows_that_disagree(texts):
    X, y = texts * 2, [0, 1, 1] * 40 + [1, 0, 0] * 40
    for weights, expected in (([1] * 120 + [0.05] * 120, y[:120]), ([0.05] * 120 + [1] * 120, y[120:])):
        assert TextClassifier(SMALL).fit(X, y, sample_weight=weights).score(texts, expected) > 0.9


def test_the_default_recipe_pickles_and_leaves_nothing_behind(texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    y = [100, 200, 400] * 40
    model = TextRegressor().fit(texts, y)
    assert model.score(texts, y) > 0.8
    assert pickle.loads(pickle.dumps(model)).predict(texts).tolist() == model.predict(texts).tolist()
    assert not hasattr(clone(model), "model_")
    assert [path for path in tmp_path.iterdir() if not path.name.startswith("torchinductor")] == []


def test_in_a_pipeline_a_cross_validation_and_a_search_with_several_jobs(topics):
    table = pd.DataFrame(topics, columns=["body", "topic"])
    pipeline = make_pipeline(ColumnTransformer([("body", "passthrough", ["body"])]), TextClassifier(COUNTED))
    assert cross_val_score(pipeline, table, table["topic"], cv=2, scoring="roc_auc_ovr").min() > 0.95
    untrained = SMALL | {"train.epochs": 1, "train.optimizer.lr": 1e-12}
    search = GridSearchCV(
        pipeline, {"textclassifier__overrides": [untrained, SMALL]}, cv=2, n_jobs=2, error_score="raise"
    )
    search.set_params(scoring="neg_log_loss").fit(table, table["topic"])
    assert search.best_index_ == 1


@pytest.mark.parametrize(
    ("X", "y", "mention"),
    [("ab", [0, 1], "one string"), (["a", None], [0, 1], "text 2"), (np.ones((2, 2)), [0, 1], "2 columns")],
)
def test_what_is_not_texts_is_refused(X, y, mention):
    with pytest.raises(ValueError, match=mention):
        TextClassifier().fit(X, y)


def test_textnn_imports_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import textnn; textnn.load; import textnn.sklearn"
    assert (
        "needs the sklearn extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def as_words(X):
    """scikit-learn's checks give numbers, so each becomes a word."""
    return [
        " ".join(f"x{column}is{round(2 * value)}".replace("-", "m") for column, value in enumerate(row))
        for row in np.asarray(X)
    ]


class Numeric:
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags()
        return tags

    def fit(self, X, y, sample_weight=None):
        return super().fit(as_words(X), y, sample_weight)

    def predict(self, X):
        return super().predict(as_words(X))


class NumericClassifier(Numeric, TextClassifier):
    def predict_proba(self, X):
        return super().predict_proba(as_words(X))


class NumericRegressor(Numeric, TextRegressor):
    pass


BOTH = """estimator_cloneable estimator_repr valid_tag_types no_attributes_set_in_init mixin_order
get_params_invariance set_params parameters_default_constructible do_not_raise_errors_in_init_or_set_params
estimators_unfitted fit_score_takes_y estimators_overwrite_params estimators_fit_returns_self
dont_overwrite_parameters fit_check_is_fitted fit_idempotent estimators_pickle pipeline_consistency dict_unchanged
methods_subset_invariance methods_sample_order_invariance requires_y_none supervised_y_2d supervised_y_no_nan
sample_weights_list sample_weights_shape sample_weights_pandas_series sample_weights_not_an_array
sample_weights_not_overwritten readonly_memmap_input"""
CLASSIFIERS = """classifiers_classes classifiers_one_label classifiers_regression_target classifier_data_not_an_array
classifiers_multilabel_representation_invariance classifiers_multilabel_output_format_predict
classifiers_multilabel_output_format_predict_proba"""
REGRESSORS = "regressors_int regressor_data_not_an_array regressors_no_decision_function"


@pytest.mark.parametrize(
    ("kind", "check"),
    [(NumericClassifier, check) for check in f"{BOTH} {CLASSIFIERS}".split()]
    + [(NumericRegressor, check) for check in f"{BOTH} {REGRESSORS}".split()],
)
def test_scikit_learns_own_checks(kind, check):
    getattr(estimator_checks, f"check_{check}")(kind.__name__, kind(SMALL | {"train.epochs": 1}))


@pytest.mark.parametrize("classes", [(1, 2), ("spam", "ham")])
def test_class_weights_name_the_classes_of_y(texts, classes):
    X, y = texts * 2, [classes[0]] * 120 + [classes[1]] * 120
    for favoured in classes:
        model = TextClassifier(SMALL | {"train.class_weights": {favoured: 20}, "data.split.valid": 0}).fit(X, y)
        assert set(model.predict(texts)) == {favoured}


def test_overrides_whose_labels_would_miss_the_classes_are_refused(topics, texts):
    y = [label for _, label in topics]
    for overrides in ({"data.valid": topics[:9]}, ["train.class_weights={art: 2}"], ["train.class_weights.food=2"]):
        with pytest.raises(ValueError, match="class"):
            TextClassifier(overrides).fit(texts, y)


def test_a_label_map_is_refused(topics):
    texts, labels = zip(*topics, strict=True)
    with pytest.raises(ValueError, match="merge or drop the classes in y"):
        TextClassifier(overrides={"data.label_map": {"tech": "sport"}}).fit(texts, labels)
