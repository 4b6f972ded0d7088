import re

import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn.linear_model import Ridge

from schuss import InputError, LinearRegressor

NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{i}" for i in range(1, 6))]


def read_nist(path):
    lines = path.read_text().splitlines()
    certified = np.array([float(line.split()[1]) for line in lines[:60] if re.match(r"\s*B\d+\s", line)])
    table = np.loadtxt(lines[60:])
    intercept = not path.stem.startswith("NoInt")
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified) + 1 - intercept)
    return X, table[:, 0], intercept, certified


def right_digits(found, certified):
    return -np.log10(max(np.max(np.abs(found / certified - 1)), 1e-15))


@pytest.mark.parametrize("name", NIST)
def test_nist_digits_match_lapack(name, shared_data):
    X, y, intercept, certified = read_nist(shared_data / "nist" / f"{name}.dat")
    model = LinearRegressor(solver="exact", fit_intercept=intercept).fit(X, y)
    design = np.column_stack((np.ones(len(X)), X)) if intercept else X
    norms = np.linalg.norm(design, axis=0)
    theirs = right_digits(linalg.lstsq(design / norms, y)[0] / norms, certified)
    assert right_digits(np.append(model.intercept_, model.coef_)[1 - intercept :], certified) >= theirs - 0.5


@pytest.mark.parametrize("name", NIST)
def test_the_default_solver_reaches_the_gap_on_nist(name, shared_data):
    X, y, intercept, _ = read_nist(shared_data / "nist" / f"{name}.dat")
    exact = LinearRegressor(solver="exact", fit_intercept=intercept).fit(X, y)
    model = LinearRegressor(fit_intercept=intercept, standard_errors=False).fit(X, y)
    assert model.converged_
    assert np.mean((model.predict(X) - exact.predict(X)) ** 2) <= 1e-6 * np.var(exact.predict(X))


@pytest.mark.parametrize("rows", [6, 200])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_singular_design_gets_the_minimum_norm(rows, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 8)) * np.logspace(-1, 2, 8)
    X = np.column_stack((X, 3 * X[:, 0] + X[:, 5], np.eye(3)[np.arange(rows) % 3], np.full(rows, 7.0)))
    y = rng.normal(size=rows)
    model = LinearRegressor(solver="exact").fit(storage(X), y)
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-12) @ (y - y.mean())
    np.testing.assert_allclose(model.coef_, expected, atol=1e-10)


@pytest.mark.parametrize("solver", ["exact", "auto"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(300, 6), (10, 40)])
def test_weighted_ridge_on_two_targets_matches_scikit_learn(solver, fit_intercept, shape):
    rng = np.random.default_rng(1)
    X, Y, weight = rng.normal(2, 1, shape), rng.normal(size=(shape[0], 2)), rng.random(shape[0])
    options = {"alpha": 0.3, "penalty_scale": None, "fit_intercept": fit_intercept}
    model = LinearRegressor(solver=solver, **options).fit(X, Y, weight)
    peer = Ridge(0.3 * weight.sum(), fit_intercept=fit_intercept, solver="svd").fit(X, Y, weight)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-9)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-9)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"alpha": 1, "l1_ratio": 0.5}])
def test_other_objectives_are_refused_with_alternatives(options):
    with pytest.raises(InputError, match="Use solver='auto'"):
        LinearRegressor(solver="exact", **options).fit(np.eye(3), [1, 2, 4])
