"""A numeric learning rate is the textbook update, step for step."""

import re
import warnings

import numpy as np
import pytest
from descent import naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris, make_regression
from sklearn.model_selection import train_test_split

from schuss import GD, SAGA, SGD, DivergenceError, LinearClassifier, LinearRegressor
from schuss.formulas.rules import RULES

STORAGES = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
STEPS = 150


def cycling(size, steps=STEPS, **options):
    options = {"learning_rate": 0.05, "record_every": 1} | options
    return SGD(batch_size=size, sampling="cycle", max_steps=steps, **options)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [7, 60])
def test_rules_with_weights_offsets_and_elastic_net(rule, size):
    X, y = naive.sample()
    weight, offset = np.linspace(0.5, 3, 60), np.linspace(-1, 1, 60)
    solver = cycling(size, rule=rule) if size < 60 else GD(learning_rate=0.05, max_steps=STEPS, rule=rule)
    model = LinearRegressor(alpha=0.1, l1_ratio=0.4, penalty_scale=None, solver=solver)
    batches, rates = naive.cycle(60, size, STEPS), [0.05] * STEPS
    expected = naive.descend(X, y[:, None], batches, rates, "squared_error", 0.04, 0.06, rule, weight, offset[:, None])
    assert_allclose(model.fit(X, y, weight, offset).history_.params, expected, atol=1e-9)


@STORAGES
@pytest.mark.parametrize("alpha", [0, 1e-4, 0.1, 100])
@pytest.mark.parametrize(("size", "l1_ratio"), [(1, 0), (1, 0.3), (7, 1), (7, 0.001)])
@pytest.mark.parametrize("record_every", [1, 1000])
def test_lazy_sparse_steps_do_not_drift(store, alpha, size, l1_ratio, record_every):
    X, y = naive.sample(d=30, density=0.1)
    scale, rate = np.linspace(0, 2, 30), min(0.05, 0.4 / max(alpha, 1e-9))
    solver = cycling(size, learning_rate=rate, schedule="inverse_root", decay=0.1, record_every=record_every)
    model = LinearRegressor(alpha=alpha, l1_ratio=l1_ratio, penalty_scale=scale, solver=solver).fit(store(X), y)
    rates = rate / np.sqrt(1 + 0.1 * np.arange(STEPS))
    penalty = {"l1": alpha * l1_ratio * scale, "l2": alpha * (1 - l1_ratio) * scale**2}
    expected = naive.descend(X, y[:, None], naive.cycle(60, size, STEPS), rates, **penalty)
    assert_allclose(model.history_.params, expected[model.history_.step], rtol=1e-9, atol=1e-12)
    assert_array_equal(model.coef_ == 0, expected[-1, 0, :-1] == 0)


@pytest.mark.parametrize("columns", [1, 8, 300])
def test_single_rows_of_any_width(columns):
    X, y = naive.sample(d=columns)
    model = LinearRegressor(solver=cycling(1, learning_rate=0.002, record_every=50), tol=None).fit(X, y)
    expected = naive.descend(X, y[:, None], naive.cycle(60, 1, STEPS), [0.002] * STEPS)
    assert_allclose(model.history_.params, expected[::50], atol=1e-12)


@pytest.mark.parametrize(("loss", "classes"), [("log_loss", 2), ("log_loss", 3), ("hinge", 3), ("brier", 2)])
def test_classifiers(loss, classes):
    X, z = naive.sample()
    y = np.digitize(z, [0.0, 1.0][: classes - 1])
    Y = y[:, None] if classes == 2 else np.eye(3)[y]
    model = LinearClassifier(loss, alpha=0.0, solver=cycling(4, learning_rate=0.0513), tol=None).fit(X, y)
    expected = naive.descend(X, Y, naive.cycle(60, 4, STEPS), [0.0513] * STEPS, loss)
    assert_allclose(model.history_.params, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant", lambda t: 1 + 0 * t),
        ("inverse_time", lambda t: 1 / (1 + t)),
        ("inverse_root", lambda t: (1 + t) ** -0.5),
        ("cosine", lambda t: np.cos(np.pi * t / (2 * STEPS)) ** 2),
        (lambda step: 0.5 ** (step // 20), lambda t: 0.5 ** (t // 20)),
    ],
)
def test_schedules(schedule, factors):
    X, y = naive.sample()
    model = LinearRegressor(solver=cycling(7, schedule=schedule)).fit(X, y)
    expected = naive.descend(X, y[:, None], naive.cycle(60, 7, STEPS), 0.05 * factors(np.arange(STEPS)))
    assert_allclose(model.history_.params, expected, atol=1e-10)


def test_plateau_gets_below_the_noise_of_a_constant_rate():
    X, y = naive.sample(n=200)
    constant, plateau = (
        LinearRegressor(solver=SGD(learning_rate=0.1, schedule=name, max_epochs=200)).fit(X, y).gap_
        for name in ("constant", "plateau")
    )
    assert plateau < 1e-5 < 1e-3 < constant


@STORAGES
@pytest.mark.parametrize(("size", "alpha", "average"), [(1, 0, True), (7, 0.1, True), (60, 0, 100)])
def test_polyak_averaging(store, size, alpha, average):
    X, y = naive.sample()
    model = LinearRegressor(alpha=alpha, penalty_scale=None, solver=cycling(size, average=average))
    iterates = naive.descend(X, y[:, None], naive.cycle(60, size, STEPS), [0.05] * STEPS, l2=alpha)
    assert_allclose(naive.params(model.fit(store(X), y)), iterates[int(average) :].mean(axis=0), atol=1e-10)


def test_large_batches_take_the_same_steps_on_arrays(monkeypatch):
    monkeypatch.setattr("schuss.solvers.stochastic.solve._LARGE_BATCH", 0)
    X, y = naive.sample(n=1000)
    model = LinearRegressor(solver=cycling(300, 20, rule="adam")).fit(X, y)
    expected = naive.descend(X, y[:, None], naive.cycle(1000, 300, 20), [0.05] * 20, rule="adam")
    assert_allclose(model.history_.params, expected, atol=1e-10)


def test_the_regression_example():
    X, y = make_regression(n_samples=100, n_features=1, n_informative=1, noise=20, random_state=0)
    with warnings.catch_warnings(action="error"):
        model = LinearRegressor(solver=GD(learning_rate=0.1, max_steps=30)).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [-1.20486527, 41.10361152], atol=1e-8)
    assert_array_equal(model.history_.step, np.arange(31))
    assert not model.converged_


@pytest.mark.parametrize(("loss", "train", "test"), [("log_loss", 0.992, 1.0), ("brier", 0.333, 0.333)])
def test_the_iris_example(loss, train, test):
    X, species = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, species == 0, test_size=0.2, random_state=10)
    solver = SGD(batch_size=12, sampling="stratified", learning_rate=0.02, max_steps=100, record_every=1)
    start = [0.05837806, 0.91017305, 0.71097702, 0.91990355]
    model = LinearClassifier(loss, alpha=0.0, solver=solver)
    history = model.fit(X_train, y_train, coef_init=start, intercept_init=0.71139191).history_
    assert_array_equal(history.coef[0, 0], start)
    assert_allclose(history.score(X_train, y_train, "accuracy")[[0, -1]], [0.333, train], atol=1e-3)
    assert model.score(X_test, y_test) == pytest.approx(test, abs=1e-3)
    assert ("not convex" in model.stop_reason_) == (loss == "brier")


@pytest.mark.parametrize("kind", [GD, SGD, SAGA])
def test_divergence_names_a_rate_that_is_safe(kind):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    with pytest.raises(DivergenceError, match="largest safe rate") as error:
        LinearRegressor(solver=kind(learning_rate=0.01)).fit(X, y)
    safe = float(re.search(r"columns is (\S+)\. ", str(error.value))[1])
    objective = LinearRegressor(solver=kind(learning_rate=safe, max_epochs=200)).fit(X, y).history_.objective
    assert objective[-1] < objective[0]


def test_a_rate_just_too_large_is_caught_and_the_limit_is_two_over_l():
    X, y = naive.sample()
    A = np.column_stack((X, np.ones(60)))
    limit = 2 / np.linalg.eigvalsh(A.T @ A / 60)[-1]
    with pytest.raises(DivergenceError, match=f"is {np.floor(limit * 100) / 100:.3g}"):
        LinearRegressor(solver=GD(learning_rate=1.02 * limit, max_steps=30)).fit(X, y)
