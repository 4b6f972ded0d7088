import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from schuss import GD, InputError, LinearClassifier, LinearRegressor, curvature
from schuss.training import spectrum


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    X = rng.normal(0.5, 1, (300, 12)) * (rng.random((300, 12)) < 0.5) * rng.uniform(0.5, 2, 12)
    return X, X @ rng.normal(size=12) + 2 + rng.normal(size=300)


def gram(X, weight=None, intercept=True):
    A = np.column_stack((X, np.ones(len(X)))) if intercept else X
    weight = np.ones(len(X)) if weight is None else weight
    return A.T @ (A * weight[:, None]) / weight.sum()


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "intercept"), [(0.0, True), (0.3, True), (0.3, False)])
def test_eigenvalues_are_those_of_the_hessian(rows, monkeypatch, iterative, storage, alpha, intercept):
    if iterative:
        monkeypatch.setattr(spectrum, "MOST_DIRECT_COLUMNS", 0)
    X, weight = rows[0], np.arange(300) % 4
    hessian = gram(X, weight, intercept)
    hessian[range(12), range(12)] += alpha
    mu, *_, L = np.linalg.eigvalsh(hessian)
    found = curvature(storage(X), alpha=alpha, penalty_scale=None, fit_intercept=intercept, sample_weight=weight)
    assert (found.mu, found.L) == pytest.approx((mu, L), rel=1e-5 if iterative else 1e-11)
    assert found.exact and found.strongly_convex
    assert (found.condition_number, found.learning_rate) == pytest.approx((L / mu, 1 / L), rel=1e-5)
    assert found.bound([0, 7]) == pytest.approx([1, (1 - mu / L) ** 14], rel=1e-4)


def test_mu_survives_mixed_units():
    rng = np.random.default_rng(0)
    Q = np.linalg.qr(np.column_stack((np.ones(64), rng.normal(size=(64, 3)))))[0][:, 1:] * 8
    found = curvature(Q * [1e9, 1, 1e-6])
    assert (found.mu, found.L) == pytest.approx((1e-12, 1e18), rel=1e-8, abs=0)


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("extra", ["repeat", "constant", "zero", "wide"])
def test_a_singular_design_is_not_strongly_convex(rows, monkeypatch, extra, iterative):
    if iterative:
        monkeypatch.setattr(spectrum, "MOST_DIRECT_COLUMNS", 0)
    X = rows[0]
    column = {"repeat": 3 * X[:, 0], "constant": np.full(300, 2.0)}.get(extra, np.zeros(300))
    found = curvature(X[:8] if extra == "wide" else np.column_stack((X, column)))
    assert found.mu == 0 and not found.strongly_convex and found.condition_number == np.inf


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "squared_error", "alpha": 0.0},
        {"loss": "squared_error", "alpha": 0.1, "l1_ratio": 0.5},
        {"loss": "huber", "alpha": 0.0, "epsilon": 1.0},
        {"loss": "log_loss", "alpha": 0.01},
        {"loss": "squared_hinge", "alpha": 0.1, "fit_intercept": False},
    ],
)
def test_gradient_descent_keeps_within_the_bound(rows, settings):
    X, y = rows
    regression = settings["loss"] in ("squared_error", "huber")
    estimator, y = (LinearRegressor, y) if regression else (LinearClassifier, y > 2)
    found = curvature(X, y, **settings)
    history = estimator(solver=GD(learning_rate=found.learning_rate, max_steps=60), **settings).fit(X, y).history_
    excess = history.objective - estimator(tol=1e-12, **settings).fit(X, y).history_.objective[-1]
    assert found.bound(0) == pytest.approx(excess[0])
    assert (excess <= found.bound(history.step) * (1 + 1e-9)).all()
    assert found.bound(60) < found.bound(0)


def test_other_losses_get_bounds():
    X, y = load_iris(return_X_y=True)
    L = np.linalg.eigvalsh(gram(X))[-1]
    binary = curvature(X, loss="log_loss")
    assert (binary.mu, binary.L, binary.exact) == (0, pytest.approx(L / 4), False)
    assert pytest.approx(L / 2) == curvature(X, y, "log_loss", 0.1, penalty_scale=np.zeros(4) + 1e-6).L
    assert curvature(X, None, "log_loss", 0.1, penalty_scale=None, fit_intercept=False).mu == pytest.approx(0.1)
    unlimited = curvature(X, y, "poisson")
    assert (unlimited.L, unlimited.learning_rate, unlimited.bound(3)) == (np.inf, 0, np.inf)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda X: curvature(X, loss="mse"), "loss must be"),
        (lambda X: curvature(X, alpha="cv"), "number for alpha"),
        (lambda X: curvature(X * np.nan), "NaN"),
        (lambda X: curvature(X).bound(-1), "steps"),
    ],
)
def test_bad_input(rows, call, words):
    with pytest.raises(InputError, match=words):
        call(rows[0])
