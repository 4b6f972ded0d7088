import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, sparse

import schuss
from schuss import GD, InputError, LinearClassifier, LinearRegressor
from schuss.training.statistics import inference

rng = np.random.default_rng(7)
X = rng.normal(1, 1, (400, 4)) * (rng.random((400, 4)) < 0.7) * [1, 1000, 0.001, 5]
DESIGN = sm.add_constant(X)
signal = (X - X.mean(axis=0)) / X.std(axis=0) @ [0.6, -0.4, 0.0, 0.2]
y = signal + rng.normal(size=400)
WEIGHT, OFFSET, LEVEL = rng.integers(0, 4, 400), rng.normal(0, 0.3, 400), rng.integers(0, 3, 400)
FAMILIES = {
    "squared_error": (LinearRegressor(), y, sm.families.Gaussian()),
    "log_loss": (LinearClassifier(alpha=0), (y > 0) * 1.0, sm.families.Binomial()),
    "poisson": (LinearRegressor("poisson"), rng.poisson(np.exp(signal)) * 1.0, sm.families.Poisson()),
}


def peer_fit(loss, design, rows=slice(None), **extra):
    _, target, family = FAMILIES[loss]
    return sm.GLM(target[rows], design[rows], family, **extra).fit(tol=1e-13, use_t=loss == "squared_error")


def assert_agrees(table, peer, confidence=0.95):
    np.testing.assert_allclose(table.coef, peer.params, rtol=1e-7)
    np.testing.assert_allclose(table.std_error, peer.bse, rtol=1e-5)
    np.testing.assert_allclose(table.p_value, peer.pvalues, rtol=1e-3)
    np.testing.assert_allclose(np.column_stack((table.lower, table.upper)), peer.conf_int(1 - confidence), 1e-4)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", FAMILIES)
def test_agrees_with_statsmodels(loss, storage):
    estimator, target, _ = FAMILIES[loss]
    assert_agrees(estimator.fit(storage(X), target).summary(), peer_fit(loss, DESIGN))
    np.testing.assert_array_equal(estimator.history_.coef[-1], estimator.coef_)
    repeated = np.repeat(np.arange(400), WEIGHT)
    peer = peer_fit(loss, DESIGN, repeated, offset=OFFSET[repeated])
    assert_agrees(estimator.fit(storage(X), target, WEIGHT, OFFSET).summary(0.9), peer, 0.9)


def test_without_an_intercept_or_with_a_column_for_it():
    for design in (X, DESIGN * 2):
        table = LinearRegressor(fit_intercept=False).fit(design, y).summary()
        assert_agrees(table, sm.OLS(y, design).fit())


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_several_targets(loss):
    target = FAMILIES[loss][1]
    both = LinearRegressor(loss).fit(X, np.column_stack((1e4 * target[::-1], target))).summary().to_frame()
    np.testing.assert_allclose(both.loc[1, "std_error"], peer_fit(loss, DESIGN).bse, rtol=1e-5)


def test_softmax_agrees_with_statsmodels():
    labels = np.digitize(y, [-0.5, 0.5])
    peer = sm.MNLogit(labels, DESIGN).fit(disp=0, tol=1e-12)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(5))
    table = LinearClassifier(alpha=0).fit(X, labels).summary()
    np.testing.assert_allclose(table.coef, centring @ peer.params.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(table.std_error**2, np.diag(centring @ peer.cov_params() @ centring.T), rtol=1e-4)


NIST_DIGITS = {"Norris": 11, "Pontius": 10, "NoInt1": 13, "NoInt2": 13, "Filip": 7, "Longley": 10}
NIST_DIGITS |= {f"Wampler{k}": 8 for k in range(1, 6)}


@pytest.mark.parametrize("solver", ["auto", "exact"])
@pytest.mark.parametrize("name", NIST_DIGITS)
def test_nist_certified_values(shared_data, name, solver):
    text = (shared_data / "nist" / f"{name}.dat").read_text()
    coef, error = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)\s*$", text, re.M), float).T
    rows, intercept = np.loadtxt(text.splitlines()[60:]), not name.startswith("NoInt")
    columns = rows[:, 1:] if name == "Longley" else rows[:, 1:] ** np.arange(1, len(coef) + 1 - intercept)
    model = LinearRegressor(solver=solver, fit_intercept=intercept).fit(columns, rows[:, 0])
    table, tolerance = model.summary(), 10.0 ** -NIST_DIGITS[name]
    assert model.converged_
    np.testing.assert_allclose(table.coef, coef, rtol=tolerance)
    np.testing.assert_allclose(table.std_error, error, rtol=tolerance, atol=0 if error.any() else 1e-8)


@pytest.mark.parametrize("loss", FAMILIES)
def test_all_levels_of_a_category_get_sum_to_zero_coding(loss):
    estimator, target, _ = FAMILIES[loss]
    indicators, contrasts = np.eye(3)[LEVEL], linalg.block_diag(np.eye(5), [[1, 0], [0, 1], [-1, -1]])
    table = estimator.fit(np.hstack((X, indicators)), target).summary()
    peer = peer_fit(loss, np.hstack((DESIGN, indicators)) @ contrasts).t_test(contrasts)
    np.testing.assert_allclose(table.coef, peer.effect, rtol=1e-6)
    np.testing.assert_allclose(table.std_error, peer.sd, rtol=1e-5)
    assert table.remarks == [""] * 5 + ["level"] * 3


@pytest.mark.parametrize("loss", FAMILIES)
def test_aliased_and_constant_columns_get_no_error(loss):
    estimator, target, _ = FAMILIES[loss]
    table = estimator.fit(np.column_stack((X, 1e6 * X[:, 0] - X[:, 3], np.ones(400))), target).summary()
    assert table.remarks == ["", "aliased", "", "", "aliased", "aliased", "constant"]
    assert np.isnan(table.p_value[[1, 4, 5, 6]]).all()
    np.testing.assert_allclose(table.std_error[[0, 2, 3]], peer_fit(loss, DESIGN).bse[[0, 2, 3]], rtol=1e-5)
    shifted = estimator.fit(np.column_stack((X, X[:, 0] + 32)), target).summary()
    assert shifted.remarks == ["aliased", "aliased", "", "", "", "aliased"]


@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_a_column_that_separates_some_rows(loss):
    estimator, target, _ = FAMILIES[loss]
    flag = (target == 0) & (np.arange(400) < 20)
    table = estimator.fit(np.column_stack((X, flag)), target).summary()
    assert table.remarks == [""] * 5 + ["separated"] and np.isnan(table.std_error[-1])
    np.testing.assert_allclose(table.std_error[:5], peer_fit(loss, DESIGN, ~flag).bse, rtol=1e-5)


def test_a_separated_level_leaves_the_others_their_errors():
    estimator, target, _ = FAMILIES["log_loss"]
    flag = (target == 0) & (np.arange(400) < 20)
    table = estimator.fit(np.hstack((X, np.eye(4)[np.where(flag, 3, LEVEL)])), target).summary()
    without = estimator.fit(np.hstack((X, np.eye(3)[LEVEL]))[~flag], target[~flag]).summary()
    assert table.remarks == [*without.remarks, "separated"]
    np.testing.assert_allclose(table.coef[:-1], without.coef, rtol=1e-5)
    np.testing.assert_allclose(table.std_error[:-1], without.std_error, rtol=1e-5)


def test_a_perfect_fit_says_that_its_errors_are_rounding():
    assert "only rounding" in str(LinearRegressor().fit(X, 2 * X[:, 0]).summary())
    assert "only rounding" not in str(LinearRegressor().fit(X, 2 * X[:, 0] + 1e-8 * y).summary())


def test_complete_separation():
    table = LinearClassifier(alpha=0).fit(X, signal > 0).summary()
    assert np.isnan(table.p_value).all() and "predicted perfectly" in str(table)


def test_another_solver_keeps_its_coefficients():
    model = LinearRegressor(solver="gd").fit(X, y)
    np.testing.assert_array_equal(model.coef_, LinearRegressor(solver="gd", standard_errors=False).fit(X, y).coef_)
    np.testing.assert_allclose(model.summary().std_error, peer_fit("squared_error", DESIGN).bse, rtol=1e-8)


@pytest.mark.parametrize(
    ("settings", "rows", "words"),
    [
        ({"alpha": 0.1}, 400, "alpha=0"),
        ({"loss": "huber"}, 400, "only for the losses"),
        ({"standard_errors": False}, 400, "standard_errors=True"),
        ({"solver": GD(learning_rate=1e-8, max_steps=2)}, 400, "stopped short"),
        ({}, 5, "more rows"),
    ],
)
def test_it_says_why_there_are_no_errors(settings, rows, words):
    model = LinearRegressor(**settings).fit(X[:rows], y[:rows])
    table = model.summary()
    assert table.std_error is None and words in str(table)
    assert table.to_frame()["coef"].tolist() == [model.intercept_, *model.coef_]


def test_large_data_get_them_on_request(monkeypatch):
    monkeypatch.setattr(inference, "CHEAP_PRODUCTS", 100)
    assert "standard_errors=True" in str(LinearRegressor().fit(X, y).summary())
    assert_agrees(LinearRegressor(standard_errors=True).fit(X, y).summary(), sm.OLS(y, DESIGN).fit())


def test_names_are_inert_and_the_table_survives_a_file(tmp_path):
    names = ["<b>x</b>", "\x1b[31mred\n", "c", "d"]
    model = LinearRegressor().fit(pd.DataFrame(X, columns=names), y)
    model.save(tmp_path / "model")
    table = schuss.load(tmp_path / "model").summary()
    assert str(table) == str(model.summary())
    assert f"R² {sm.OLS(y, DESIGN).fit().rsquared:.6g}" in str(table)
    assert "\x1b" not in str(table) and r"\x1b[31mred\n" in str(table)
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;" in table._repr_html_()
    assert table.to_frame().index.tolist() == ["(intercept)", *names]
    with pytest.raises(InputError, match="confidence"):
        model.summary(95)
