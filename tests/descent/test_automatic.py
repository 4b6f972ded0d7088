"""learning_rate="auto" reaches its gap on unscaled data, and says truly where it is."""

import numpy as np
import pytest
from descent import naive
from hard_cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.linear_model import Lasso, LogisticRegression

from schuss import GD, SAGA, SGD, LinearClassifier, LinearRegressor
from schuss.formulas.losses import LOSSES

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
AIMS = {"gd": 1e-6, "sgd": 1e-2, "saga": 1e-6}
SOLVERS = pytest.mark.parametrize("solver", AIMS)


def true_gap(model, X, y, **data):
    """Against the default solver and the intercept-only model."""
    best = type(model)(**model.get_params(deep=False) | {"solver": "auto", "tol": "auto"}).fit(X, y, **data)
    last = best.history_.objective[-1]
    first = best.fit(X, y, **data, intercept_init=best.model_.baseline, callback=lambda _: True).history_.objective[0]
    return (model.history_.objective[-1] - last) / (first - last)


@SOLVERS
@pytest.mark.parametrize("penalty", [{}, {"alpha": 1e-4, "penalty_scale": None}, {"alpha": 1e-3, "l1_ratio": 0.5}])
def test_hard_cases(solver, penalty):
    for name, make in CASES.items():
        X, y, weight, task = make()
        kind = LinearRegressor if task == "regression" else LinearClassifier
        model = kind(solver=solver, **penalty).fit(X, y, weight)
        assert model.converged_, name
        if "tiny" not in name:  # There the L1 penalty leaves nothing to gain.
            assert true_gap(model, X, y, sample_weight=weight) <= model.gap_ + 1e-7, name


@SOLVERS
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_on_unscaled_columns_with_weights_and_offsets(solver, loss):
    if solver == "saga" and LOSSES[loss].kinked:
        pytest.skip("refused")
    X, z = naive.sample(n=400)
    X = X * np.logspace(-3, 5, 7) + np.array([0, 0, 0, 0, 0, 1e6, 0])
    data = {"sample_weight": np.arange(400) % 3, "offset": np.linspace(-0.5, 0.5, 400)}
    if LOSSES[loss].task == "regression":
        y, kind = np.column_stack((np.exp(z / 2), 1e4 * np.exp(-z / 3))), LinearRegressor
    else:
        y, kind = np.digitize(z + np.random.default_rng(1).normal(size=400), [0, 1.5]), LinearClassifier
    model = kind(loss, alpha="auto", solver=solver).fit(X, y, **data)
    assert model.converged_
    assert true_gap(model, X, y, **data) <= max(AIMS[solver], LOSSES[loss].default_tol) + 1e-6


@pytest.mark.parametrize(
    "solver",
    [SGD(rule=rule) for rule in ("momentum", "nesterov", "adagrad", "adam")]
    + [SGD(sampling=name, batch_size=8) for name in ("cycle", "sample")]
    + [SGD(batch_size=size) for size in (441, 442, 10_000)]
    + [SGD(average=True), SGD(schedule="inverse_root"), SGD(schedule="constant", average=True)]
    + [kind(init="uniform") for kind in (GD, SGD, SAGA)]
    + [GD(rule="adam"), GD(rule="nesterov"), GD(schedule="constant"), SGD()],
    ids=repr,
)
def test_unscaled_diabetes(solver):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert LinearRegressor(solver=solver).fit(X, y).score(X, y) > 0.518 * 0.989


@SOLVERS
def test_no_early_stop_far_from_the_optimum(solver):
    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = LinearClassifier(alpha=1e-4, penalty_scale=None, solver=solver).fit(X, y)
    assert model.history_.objective[-1] == pytest.approx(0.0426, abs=1e-4 + 0.62 * AIMS[solver])


@pytest.mark.parametrize("solver", ["gd", "saga"])
def test_softmax_agrees_with_scikit_learn(solver):
    X, y = load_iris(return_X_y=True)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = LinearClassifier(penalty_scale=None, solver=solver, tol=1e-10).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)


@SOLVERS
@pytest.mark.parametrize("seed", range(5))
def test_no_seed_stops_at_zero(solver, seed):
    x = np.array([-1.0, 0.0, 1.0])
    options = {"alpha": 0.5, "l1_ratio": 0.3, "penalty_scale": None, "fit_intercept": False, "tol": 1e-6}
    model = LinearRegressor(solver=solver, random_state=seed, **options).fit(x[:, None], x)
    assert model.coef_[0] == pytest.approx(0.508197, abs=1e-3)


@pytest.mark.parametrize("solver", [GD(), SAGA(), SGD(), SGD(batch_size=5), SGD(rule="adam")], ids=repr)
@pytest.mark.parametrize("alpha", [1e-3, 100])
def test_storage_does_not_change_the_model(solver, alpha):
    X, y = naive.sample(n=200, density=np.array([0.1, 0.1, 0.3, 0.5, 0.9, 0.95, 1]))
    X[:, -1] += 1000
    dense, csr = (LinearRegressor(alpha=alpha, solver=solver).fit(M, y + 10) for M in (X, sparse.csr_array(X)))
    assert_allclose(csr.predict(X), dense.predict(X), atol=2e-2 if isinstance(solver, SAGA) else 1e-7)


def test_stored_zeros_and_long_indices_are_like_any_other():
    X, y = naive.sample(n=200, density=0.3)
    odd = sparse.csr_array(np.where((X == 0) & (np.arange(200) % 2 == 0)[:, None], 7.0, X))
    odd.data[odd.data == 7] = 0
    odd.indices, odd.indptr = odd.indices.astype(np.int64), odd.indptr.astype(np.int64)
    plain, other = (LinearRegressor(alpha=0.1, solver="saga").fit(M, y) for M in (sparse.csr_array(X), odd))
    assert_allclose(other.coef_, plain.coef_, atol=1e-12)


@SOLVERS
def test_units_and_the_scale_of_weights_change_nothing(solver):
    X, y = naive.sample(n=200)
    units = np.logspace(-6, 6, 7)
    expected = LinearRegressor(alpha=0.01, solver=solver).fit(X, y).predict(X)
    model = LinearRegressor(alpha=0.01, solver=solver).fit(X * units, 1e9 * y, np.full(200, 1e4))
    assert_allclose(model.predict(X * units) / 1e9, expected, atol=1e-6)


def test_a_weight_of_zero_is_a_dropped_row():
    X, y = naive.sample(n=200)
    kept = np.arange(200) % 3 > 0
    weighted = LinearRegressor(solver="sgd").fit(X, np.where(kept, y, 1e30), kept)
    assert_allclose(weighted.coef_, LinearRegressor(solver="sgd").fit(X[kept], y[kept]).coef_, atol=1e-10)


@pytest.mark.parametrize(
    "solver",
    [GD(), SAGA(), SGD(), SGD(average=True), SGD(rule="adam"), SGD(learning_rate=0.01, average=True)],
    ids=repr,
)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
def test_l1_gives_exact_zeros(solver, store):
    X = naive.sample(n=2000, d=60, density=0.2)[0]
    y = X[:, :5] @ np.arange(1.0, 6.0) + np.random.default_rng(1).normal(size=2000)
    model = LinearRegressor(alpha=0.05, l1_ratio=1, penalty_scale=None, solver=solver).fit(store(X), y)
    assert_array_equal(model.coef_ != 0, Lasso(alpha=0.05).fit(X, y).coef_ != 0)


def test_mini_batches_fit_small_data():
    X = np.random.default_rng(0).normal(size=(80, 5))
    y = X @ np.arange(5.0) + 0.01 * np.sin(np.arange(80))
    assert LinearRegressor(solver=SGD(batch_size=32)).fit(X, y).score(X, y) > 0.99


@SOLVERS
def test_a_start_that_overflows_is_left_behind(solver):
    X, z = naive.sample(n=200)
    model = LinearRegressor("poisson", solver=solver).fit(1e3 * X, np.exp(z / 2), coef_init=np.ones(7))
    assert model.converged_


@SOLVERS
def test_nothing_to_learn(solver):
    X = np.column_stack((np.ones(20), np.zeros(20), np.arange(20.0)))
    assert_allclose(naive.params(LinearRegressor(solver=solver).fit(X, np.full(20, 3.0))), [[0, 0, 0, 3]], atol=1e-9)
    assert LinearRegressor(solver=solver).fit(X[:, :2], X[:, 2]).intercept_ == pytest.approx(9.5)


def test_a_start_on_the_kink_of_every_class():
    X, y = load_iris(return_X_y=True)
    assert LinearClassifier("hinge", solver="sgd").fit(X, y).converged_


def test_gd_never_climbs():
    X, y = load_breast_cancer(return_X_y=True)
    assert (np.diff(LinearClassifier(solver="gd").fit(X, y).history_.objective) <= 0).all()
