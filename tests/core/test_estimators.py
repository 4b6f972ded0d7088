"""The estimators as scikit-learn's users meet them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from schuss import LinearClassifier, LinearRegressor

IRIS, SPECIES = load_iris(return_X_y=True)


@parametrize_with_checks([LinearRegressor(), LinearRegressor(solver="exact", alpha=0.01), LinearClassifier()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_raw_penalty_is_scikit_learns_model(load):
    X, y = load(return_X_y=True)
    model = LinearClassifier(penalty_scale=None, tol=1e-12).fit(X, y)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert model.alpha_ == 1 / len(y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X), rtol=1e-12)


def test_the_default_penalty_scale_is_the_documented_one():
    X = np.column_stack((IRIS, np.arange(150) % 30 == 0, np.full(150, 3.0)))
    weight = np.arange(150) % 4
    variance = np.average((X - np.average(X, 0, weight)) ** 2, 0, weight)
    scale = np.sqrt(variance / np.average(X != 0, 0, weight))
    default, spelt = (LinearClassifier(penalty_scale=s, tol=1e-12).fit(X, SPECIES, weight) for s in ("auto", scale))
    np.testing.assert_allclose(default.coef_, spelt.coef_, atol=1e-5)
    assert not default.coef_[:, -1].any()


def test_a_constant_column_stands_in_for_the_intercept():
    X = np.column_stack((np.full(150, 2.0), IRIS))
    model, usual = (
        LinearClassifier(fit_intercept=False).fit(X, SPECIES),
        LinearClassifier().fit(IRIS, SPECIES),
    )
    np.testing.assert_allclose(2 * model.coef_[:, 0], usual.intercept_, atol=1e-6)
    assert not model.intercept_.any()


def test_pipeline_search_clone_and_pickle():
    pipeline = make_pipeline(PolynomialFeatures(), LinearClassifier())
    search = GridSearchCV(pipeline, {"linearclassifier__alpha": [1e-3, 1e3]}, scoring="neg_log_loss").fit(IRIS, SPECIES)
    assert search.best_params_ == {"linearclassifier__alpha": 1e-3}
    best = search.best_estimator_
    assert np.array_equal(pickle.loads(pickle.dumps(best)).predict_proba(IRIS), best.predict_proba(IRIS))
    assert np.array_equal(clone(best).fit(IRIS, SPECIES).predict_proba(IRIS), best.predict_proba(IRIS))


def test_a_solver_option_can_be_searched_by_name():
    search = GridSearchCV(LinearClassifier(solver="sgd"), {"solver__batch_size": [1, 8]}, cv=2).fit(IRIS, SPECIES)
    assert search.best_estimator_.solver.batch_size == search.best_params_["solver__batch_size"]


def unsorted(X):
    X = sparse.csr_array(X)
    order = np.concatenate([np.arange(a, b)[::-1] for a, b in zip(X.indptr[:-1], X.indptr[1:], strict=True)])
    return sparse.csr_array((X.data[order], X.indices[order], X.indptr), X.shape)


def split_entries(X):
    X = sparse.csr_array(X)
    return sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "unsorted": unsorted,
    "duplicates": split_entries,
    "int64-indices": wide_indices,
    "csr_matrix": sparse.csr_matrix,
    **{kind: getattr(sparse, f"{kind}_array") for kind in ("csc", "coo", "lil", "dok", "bsr")},
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_storage_does_not_change_the_model_or_get_changed(container):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (200, 5)) * (rng.random((200, 5)) < 0.5) * 1.0
    y = X @ rng.normal(size=5) + 10 + rng.normal(size=200)
    given = CONTAINERS[container](X)
    before = pickle.dumps(given)
    model, plain = LinearRegressor(alpha=0.1).fit(given, y), LinearRegressor(alpha=0.1).fit(X, y)
    np.testing.assert_allclose(model.predict(given), plain.predict(X), rtol=1e-10)
    assert model.intercept_ == pytest.approx(10, abs=0.3)
    assert container in ("pandas", "dok") or pickle.dumps(given) == before


def test_large_layouts_are_converted_correctly(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 300))
    y = X[:, 0] + rng.normal(size=1500)
    np.save(tmp_path / "X.npy", X)
    plain = LinearRegressor(alpha=1).fit(X, y)
    for other in (np.asfortranarray(X), np.load(tmp_path / "X.npy", mmap_mode="r")):
        model = LinearRegressor(alpha=1).fit(other, y)
        assert np.array_equal(model.coef_, plain.coef_)
        np.testing.assert_allclose(model.predict(other), X @ model.coef_ + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_float_rows_are_not_copied(storage):
    rng = np.random.default_rng(0)
    X = storage(rng.random((100_000, 60), np.float32))
    y = rng.integers(2, size=100_000) * 1.0
    LinearClassifier().fit(X[:20_000], y[:20_000])
    tracemalloc.start()
    LinearClassifier(n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 60 * 4 / 2


@pytest.mark.parametrize(
    "names",
    [
        (0, 1), (1, 2), (-1, 1), (False, True), (0.5, 1.5), ("no", "yes"), (b"a", b"b"), (10**12, 10**15),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"), np.array(["a", "b"], object),
    ],
)  # fmt: skip
def test_any_spelling_of_the_labels_gives_the_same_model(names):
    is_last = (SPECIES == 2) * 1
    model, plain = (
        LinearClassifier().fit(IRIS, np.asarray(names)[is_last]),
        LinearClassifier().fit(IRIS, is_last),
    )
    assert np.array_equal(model.coef_, plain.coef_)
    assert np.array_equal(model.predict(IRIS), np.asarray(names)[plain.predict(IRIS)])
    np.testing.assert_allclose(model.predict_proba(IRIS)[:, 1], special.expit(IRIS @ model.coef_[0] + model.intercept_))


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_of_many_rows(classes):
    model, X = LinearClassifier().fit(IRIS, SPECIES % classes), np.random.default_rng(0).normal(3, 2, (70_001, 4))
    z = X @ model.coef_.T + model.intercept_
    expected = special.softmax(z if classes > 2 else np.column_stack((0 * z, z)), axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=1e-11)


def test_warm_start_goes_on_from_the_last_fit():
    X, y = load_breast_cancer(return_X_y=True)
    model = LinearClassifier(warm_start=True).fit(X, y)
    first, cold = model.coef_.copy(), model.n_iter_
    model.fit(X, y)
    assert np.array_equal(model.history_.coef[0], first)
    assert model.n_iter_ < cold / 2
    with pytest.raises(ValueError, match="warm_start needs the same columns"):
        model.fit(X[:, :3], y)


def test_history_holds_true_snapshots():
    X, y = load_breast_cancer(return_X_y=True)
    model = LinearClassifier(penalty_scale=None).fit(X, y)
    history = model.history_
    z = history.coef[:, 0] @ X.T + history.intercept
    losses = np.mean(np.logaddexp(0, z) - y * z, axis=1)
    assert history.step[0] == 0
    assert not history.coef[0].any()
    assert np.array_equal(history.coef[-1], model.coef_)
    np.testing.assert_allclose(history.objective, losses + model.alpha_ / 2 * (history.coef[:, 0] ** 2).sum(axis=1))
    np.testing.assert_allclose(history.score(X, y, "loss"), losses)
    np.testing.assert_allclose(history.score(X, y, "accuracy"), np.mean((z > 0) == y, axis=1))
    np.testing.assert_allclose(history.score(X, y, "brier"), np.mean((special.expit(z) - y) ** 2, axis=1))


def test_a_callback_can_stop_a_fit_without_a_warning(recwarn, capsys):
    model = LinearClassifier(verbose=1).fit(IRIS, SPECIES, callback=lambda snapshot: snapshot.step >= 2)
    assert model.history_.step.tolist() == [0, 1, 2]
    assert not model.converged_
    assert not recwarn.list
    assert "step 2" in capsys.readouterr().err


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson"])
def test_several_targets_in_any_units_match_separate_fits(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000 if loss == "squared_error" else 500, 6))
    Y = np.exp(X @ rng.normal(0, 0.3, (6, 3)) + rng.normal(0, 0.3, (len(X), 3))) * [1e9, 1, 1e-9]
    model = LinearRegressor(loss, standard_errors=False).fit(X, Y)
    assert model.converged_
    for target, predicted in zip(Y.T, model.predict(X).T, strict=True):
        alone = LinearRegressor(loss).fit(X, target).predict(X)
        assert np.std(predicted - alone) <= 2e-3 * np.std(alone)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "modified_huber", "brier"])
def test_other_losses_fit_each_class_against_the_rest(loss):
    model = LinearClassifier(loss).fit(IRIS, SPECIES)
    alone = [LinearClassifier(loss).fit(IRIS, label == SPECIES).coef_[0] for label in range(3)]
    np.testing.assert_allclose(model.coef_, alone, atol=1e-9)
    assert hasattr(model, "predict_proba") == (loss in ("modified_huber", "brier"))
    assert ("not convex" in model.stop_reason_) == (loss == "brier")
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(IRIS * 1e3).sum(axis=1), 1)
