import numpy as np
import pytest
from scipy import optimize, sparse

import textnn
from textnn import TextnnError
from textnn.runtime import native
from textnn.trainer import svm
from textnn.trainer.svm import BIAS_FEATURE, LeastSquares, solve

SVM = {"model": {"type": "linear", "cost": 1.0}, "data": {"split": {"valid": 0}}}


def solved(rows, folder, *overrides):
    path = folder / "rows.csv"
    path.write_text("text,label,weight\n" + "".join(",".join(map(str, (*row, 1)[:3])) + "\n" for row in rows))
    keys = [f"data.train={path}", "data.text=text", "data.label=label", *overrides]
    return textnn.train(SVM, folder / "run", overrides=keys, overwrite=True, quiet=True)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_solver_and_its_twin_find_the_minimum_that_a_general_optimiser_finds(compiled, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-6)
    monkeypatch.setattr(native, "kernels", native.kernels if compiled else None)
    random = np.random.default_rng(0)
    x = (random.normal(size=(30, 8)) * (random.random((30, 8)) < 0.4)).astype(np.float32) / 2
    signs = np.sign(random.normal(size=(30, 2)))
    targets = np.column_stack([signs, random.normal(size=30)]).astype(np.float32)
    sides = np.column_stack([signs, np.zeros(30)]).astype(np.float32)
    costs = (random.random((30, 3)) * (random.random((30, 3)) < 0.9)).astype(np.float32)
    start = random.normal(size=(9, 3)).astype(np.float32)

    def objective(flat):
        moved = flat.reshape(9, 3)
        errors = targets - x @ moved[:8] - moved[8]
        penalty = np.square(moved - start)[:8].sum() + np.square(moved - start)[8].sum() / BIAS_FEATURE
        return (costs * np.where(errors * sides < 0, 0, errors) ** 2).sum() + penalty / 2

    found = start.copy()
    solve(sparse.csr_array(x), LeastSquares(targets, costs, sides), found[:8], found[8])
    assert found.ravel() == pytest.approx(optimize.minimize(objective, np.zeros(27)).x, abs=2e-3)


def test_row_weights_and_class_weights_decide_a_tie(tmp_path):
    rows = [("same", "a", 1), ("same", "b", 3), ("left", "a", 1), ("right", "b", 1)]
    assert solved(rows, tmp_path, "data.weight=weight").predict("same")[0].label == "b"
    assert solved(rows, tmp_path, "data.weight=weight", "train.class_weights={a: 9}").predict("same")[0].label == "a"


def test_a_number_is_solved_as_ridge_regression(tmp_path):
    rows = [("good " * good + "bad " * bad, 2.0 * good - bad) for good in range(1, 6) for bad in range(6)]
    model = solved(rows, tmp_path, "data.label_type=number")
    assert model.predict("bad good " * 2 + "good good")[0].value == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("key", ["train.epochs=3", "model.word_dropout=0.1"])
def test_keys_that_only_steps_would_read_are_refused(key, topics, tmp_path):
    with pytest.raises(TextnnError, match=f"{key.split('=')[0].split('.')[1]} has no effect beside"):
        solved(topics, tmp_path, key)
