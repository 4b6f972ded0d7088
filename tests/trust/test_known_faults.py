"""Faults that users have reported in other linear-model libraries, each with a small input."""

from itertools import pairwise

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import schuss
from schuss import SGD, InputError, LinearClassifier, LinearRegressor
from schuss.solvers.registry import SOLVERS

ITERATIVE = [name for name in SOLVERS if name != "exact"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 6)) * (RNG.random((120, 6)) < 0.5)
Y = X @ RNG.normal(size=6) + 10 + RNG.normal(size=120) / 3
LABELS = (Y + RNG.logistic(size=120) > 10) * 1
IRIS = load_iris(return_X_y=True)


def assert_same(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(found.intercept_, expected.intercept_, rtol=tolerance, atol=tolerance)


def test_divergence_is_not_reported_as_convergence():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert LinearRegressor(solver="sgd").fit(X, y).score(X, y) == pytest.approx(0.518, abs=0.006)
    with pytest.raises(schuss.DivergenceError):
        LinearRegressor(solver=SGD(learning_rate=0.01)).fit(X, y)


def test_no_early_stop_far_from_the_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    model = LinearClassifier(alpha=1e-4, penalty_scale=None, solver="sgd").fit(scale(X), y)
    margins = (2 * y - 1) * model.decision_function(scale(X))
    objective = np.logaddexp(0, -margins).mean() + 1e-4 * (model.coef_**2).sum() / 2
    assert model.converged_
    assert objective == pytest.approx(0.0426, abs=0.01 * (0.6603 - 0.0426))


@pytest.mark.parametrize("solver", ITERATIVE)
def test_no_seed_stops_at_zero(solver):
    model = LinearRegressor(alpha=0.5, l1_ratio=0.3, penalty_scale=None, fit_intercept=False, tol=1e-7)
    for seed in range(5):
        model.set_params(solver=solver, random_state=seed).fit([[-1], [0], [1]], [-1, 0, 1])
        assert model.coef_[0] == pytest.approx(0.508197, abs=2e-4)


@pytest.mark.parametrize("solver", [*SOLVERS, SGD(learning_rate=0.05, max_epochs=9, record_every=100)], ids=str)
def test_storage_does_not_change_the_model(solver):
    dense, compressed = (LinearRegressor(solver=solver).fit(rows, Y) for rows in (X, sparse.csr_array(X)))
    assert_same(compressed, dense, 1e-3 if solver == "saga" else 1e-6)  # SAGA takes other steps on sparse rows.
    assert dense.intercept_ == pytest.approx(10, abs=0.2)
    if isinstance(solver, SGD):
        np.testing.assert_allclose(compressed.history_.coef, dense.history_.coef, atol=1e-10)


@pytest.mark.parametrize("alpha", [1e-4, 1, 100])
def test_lazy_sparse_updates_do_not_drift(alpha):
    solver = SGD(learning_rate=0.005, max_epochs=5)
    model = LinearRegressor(alpha=alpha, penalty_scale=None, solver=solver)
    assert_same(*(clone(model).fit(rows, Y) for rows in (X, sparse.csr_array(X))))


@pytest.mark.parametrize("solver", ITERATIVE)
def test_units_do_not_change_the_result(solver):
    mixed = np.column_stack((X[:, :3] > 0, 4e6 + 1e6 * X[:, 3:]))
    rescaled = mixed * [1, 1e3, 1e-3, 1e-6, 1, 1e6]
    found, expected = (
        LinearClassifier(solver=solver).fit(rows, LABELS).predict_proba(rows) for rows in (mixed, rescaled)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("solver", [*SOLVERS, SGD(learning_rate=0.05, max_epochs=3)], ids=str)
def test_weights_do_not_change_the_step_size(solver):
    weights = None, np.full(len(Y), 1e4)
    assert_same(*(LinearRegressor(alpha=0.1, solver=solver).fit(X, Y, weight) for weight in weights), 1e-6)


@pytest.mark.parametrize("solver", ITERATIVE)
def test_stopping_heeds_the_penalty(solver):
    """The start has the best loss already: only the penalty can tell the twin columns to cancel less."""
    twins, y = np.column_stack((X[:, 0], X[:, 0])), 2 * X[:, 0]
    model = LinearRegressor(alpha=1e-2, solver=solver, tol=1e-6)
    np.testing.assert_allclose(model.fit(twins, y, coef_init=[21, -19], intercept_init=0).coef_, 1, atol=0.03)


@pytest.mark.parametrize("loss", ["log_loss", "brier", "modified_huber"])
def test_probabilities_stay_finite(loss):
    chances = LinearClassifier(loss).fit(*IRIS).predict_proba(IRIS[0], offset=-1000)
    assert (chances >= 0).all()
    np.testing.assert_allclose(chances.sum(axis=1), 1)


@pytest.mark.parametrize("solver", ITERATIVE)
def test_probabilities_agree_with_the_coefficients(solver):
    model = LinearClassifier(solver=solver).fit(X, LABELS)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(X @ model.coef_[0] + model.intercept_))


def test_balanced_class_weights_count_sample_weights():
    y, weight = np.digitize(Y, np.quantile(Y, [0.1, 0.3, 0.6])), np.random.default_rng(1).integers(0, 4, 120)
    model = LinearClassifier(class_weight="balanced", tol=1e-12)
    repeated = clone(model).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_same(model.fit(X, y, weight), repeated, 1e-4)


@pytest.mark.parametrize("options", [{"solver": SGD(early_stopping=True)}, {"alpha": "cv", "alphas": 4}], ids=str)
def test_validation_uses_only_rows_with_weight(options):
    weight = np.arange(120) % 4 == 0
    model = LinearRegressor(**options).fit(X, np.where(weight, Y, -1e6), weight)
    assert model.score(X, Y) > 0.8


def test_the_hinge_does_not_stall_above_the_optimum():
    alpha, sign = 0.01, 2 * LABELS - 1
    ours = LinearClassifier("hinge", alpha=alpha, penalty_scale=None, fit_intercept=False, tol=1e-8)
    dual = LinearSVC(loss="hinge", C=1 / (alpha * 120), fit_intercept=False, tol=1e-10, max_iter=10**6)
    found, best = (
        np.maximum(1 - sign * (X @ coef), 0).mean() + alpha * coef @ coef / 2
        for coef in (ours.fit(X, LABELS).coef_[0], dual.fit(X, LABELS).coef_[0])
    )
    assert found - best <= (ours.gap_ + 1e-12) * (1 - best)
    assert ours.converged_


def test_offsets():
    zeros, offset = np.zeros((2, 1)), np.log([1, 3])
    model = LinearRegressor("poisson").fit(zeros, [2, 6], offset=offset)
    assert model.intercept_ == pytest.approx(np.log(2))
    np.testing.assert_allclose(model.predict(zeros, offset), [2, 6])


@pytest.mark.parametrize("rate", ["auto", 0.1])
def test_l1_with_averaging_is_sparse(rate):
    rng = np.random.default_rng(2)
    words = sparse.csr_array(rng.random((600, 200)) < 1 / np.arange(3, 203), dtype=float)
    y = words[:, :3] @ [4, -4, 4] + rng.logistic(size=600) > 0
    solver = SGD(average=True, learning_rate=rate, max_epochs=20)
    coef = LinearClassifier(alpha=0.02, l1_ratio=1, solver=solver).fit(words, y).coef_[0]
    assert coef[:3].all()
    assert np.count_nonzero(coef[3:]) < 10


def test_64_bit_sparse_indices_are_accepted():
    narrow, wide = sparse.csr_array(X), sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    model = LinearRegressor().fit(wide, Y)
    assert_same(model, LinearRegressor().fit(narrow, Y))
    np.testing.assert_allclose(model.predict(wide), model.predict(narrow))


def test_duplicate_and_unsorted_entries_are_read_correctly():
    clean = sparse.csr_array(X)
    rows = [slice(*pair) for pair in pairwise(clean.indptr)]
    data = np.concatenate([np.r_[0.25 * clean.data[row][::-1], 0.75 * clean.data[row]] for row in rows])
    indices = np.concatenate([np.r_[clean.indices[row][::-1], clean.indices[row]] for row in rows])
    split = sparse.csr_array((data.copy(), indices.copy(), 2 * clean.indptr), X.shape)
    model = LinearRegressor(alpha=0.1).fit(split, Y)
    assert_same(model, LinearRegressor(alpha=0.1).fit(clean, Y))
    np.testing.assert_allclose(model.predict(split), model.predict(clean))
    assert np.array_equal(split.data, data) and np.array_equal(split.indices, indices)


def test_predictions_are_not_clipped_to_the_targets_seen():
    x = np.arange(10.0)[:, None]
    assert LinearRegressor().fit(x, 2 * x[:, 0]).predict([[100]])[0] == pytest.approx(200)


@pytest.mark.parametrize("solver", ["auto", SGD(learning_rate=0.01, rule="adam", average=True)], ids=str)
def test_resuming_loses_no_state(solver, tmp_path):
    unbroken = LinearRegressor(solver=solver).partial_fit(X[:20], Y[:20])
    unbroken.save(tmp_path / "model")
    resumed = schuss.load(tmp_path / "model").partial_fit(X[20:21], Y[20:21])
    assert_same(resumed, unbroken.partial_fit(X[20:21], Y[20:21]), 0)


@pytest.mark.parametrize("solver", ["auto", SGD(learning_rate=0.01)], ids=str)
def test_chunk_size_does_not_set_the_number_of_updates(solver):
    one_by_one = LinearRegressor(solver=solver)
    for row in range(len(X)):
        one_by_one.partial_fit(X[row : row + 1], Y[row : row + 1])
    assert_same(one_by_one, LinearRegressor(solver=solver).partial_fit(X, Y))


@pytest.mark.parametrize("batch_size", [8, 32, 1000])
def test_defaults_do_not_underfit_small_data(batch_size):
    rows = X[:80]
    y = rows @ np.arange(6) + np.random.default_rng(3).normal(size=80) / 100
    assert LinearRegressor(solver=SGD(batch_size=batch_size)).fit(rows, y).score(rows, y) > 0.99


@pytest.mark.parametrize("store", [np.asarray, lambda X: da.from_array(X, chunks=(50, 4))], ids=["NumPy", "Dask"])
def test_three_classes_are_not_fitted_as_two(store):
    X, y = IRIS
    model = LinearClassifier(penalty_scale=None).fit(store(X), y)
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), softmax(X @ model.coef_.T + model.intercept_, axis=1))
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=3e-3)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = LinearRegressor().fit(frame, Y)
    np.testing.assert_allclose(model.predict(frame[list("bacdef")]), model.predict(frame))
    with pytest.raises(InputError, match="'a'"):
        model.predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize("blank", ["", " ", None, np.nan], ids=repr)
def test_an_all_empty_text_column_is_missing(blank):
    notes = [f"the {'good' if label else 'poor'} one, number {row}" for row, label in enumerate(LABELS)]
    frame = pd.DataFrame({"x": X[:, 0], "note": [None, *notes[1:]]})
    model = LinearClassifier().fit(frame, LABELS)
    assert "note has good" in model.coef_names_
    found = model.decision_function(pd.DataFrame({"x": X[:1, 0], "note": [blank]}))
    np.testing.assert_allclose(found, model.decision_function(frame)[:1])


@pytest.mark.parametrize("names", [(1, 2), (-1, 1), (False, True), (0.0, 1.0), ("no", "yes")], ids=str)
def test_every_spelling_of_a_binary_target_gives_the_same_model(names):
    model, plain = LinearClassifier().fit(X, np.array(names)[LABELS]), LinearClassifier().fit(X, LABELS)
    assert_same(model, plain, 0)
    np.testing.assert_array_equal(model.predict(X), np.array(names)[plain.predict(X)], strict=True)
