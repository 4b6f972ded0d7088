"""The array engine on array-api-strict, on a device that NumPy cannot read, against the compiled engine."""

import array_api_strict as xp
import numpy as np
import pytest

from schuss import GD, SGD, InputError, LinearClassifier, LinearRegressor
from schuss.engines.arrays import on_host
from schuss.formulas.losses import LOSSES

DEVICE = xp.Device("device1")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("schuss.engines.arrays.CHUNK_ENTRIES", 1 << 16)


def there(values):
    return xp.asarray(values, device=DEVICE)


def problem(rows, task, classes=2):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(rows, 6)) * [1, 1, 100, 1e-3, 0, 1] + [0, 1e3, 0, 0, 2, 0]).astype(np.float32)
    X[3:, 5] = 0
    Z = np.outer(X[:, 0], np.arange(classes)) + rng.gumbel(size=(rows, classes))
    return X, np.exp(Z[:, 1] / 3) if task == "regression" else Z.argmax(axis=1), rng.random(rows)


def assert_same_fit(model, X, y, weight, tolerance, **more):
    expected = model.fit(X, y, weight, **more).history_.objective
    predicted = model.predict(X)
    assert model.predict(there(X)).device == DEVICE
    np.testing.assert_allclose(on_host(model.predict(there(X))), predicted, rtol=1e-9)
    found = model.fit(there(X), there(y), there(weight), **more).history_.objective
    assert abs(found[-1] - expected[-1]) <= tolerance * max(expected[0] - expected[-1], 0.1 * expected[-1])


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_reaches_the_same_optimum(name):
    loss = LOSSES[name]
    model = (LinearRegressor if loss.task == "regression" else LinearClassifier)(name, alpha=1e-3)
    assert_same_fit(model, *problem(400, loss.task), loss.default_tol, offset=np.linspace(0, 0.2, 400))
    assert model.converged_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1, "class_weight": "balanced"}])
def test_samples_are_drawn_on_the_device(classes, options):
    X, y, weight = problem(60_000, "classification", classes)
    model = LinearClassifier(**options)
    assert_same_fit(model, X, y, weight, 1e-6)
    np.testing.assert_allclose(on_host(model.predict_proba(there(X))), model.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(on_host(model.predict_log_proba(there(X))), model.predict_log_proba(X), atol=1e-9)
    assert model.score(there(X), there(y)) == model.score(X, y)


@pytest.mark.parametrize("solver", [GD(max_steps=20), SGD(learning_rate=1e-7, batch_size=256, max_epochs=2)])
def test_steered_solvers_take_the_same_steps(solver):
    assert_same_fit(LinearRegressor(solver=solver), *problem(1000, "regression"), 1e-8)


def test_nan_on_the_device_is_found():
    X, y, _ = problem(50, "regression")
    X[7, 1] = np.nan
    with pytest.raises(InputError, match="NaN at row 7, column 1"):
        LinearRegressor().fit(there(X), there(y))
