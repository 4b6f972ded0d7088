"""What must hold for every registered loss and solver, under every kind of penalty.

A change that leaves the objective alone must leave its optimum alone. So each changed fit is mapped back and
judged on the unchanged problem, against an optimum from SciPy. SCHUSS_EXAMPLES=50 searches harder.
"""

import os
from dataclasses import dataclass, replace
from itertools import product

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

import schuss
from schuss import Files, LinearClassifier, LinearRegressor
from schuss.engines import disk
from schuss.formulas.losses import LOSSES
from schuss.solvers.registry import SOLVERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EXAMPLES = int(os.environ.get("SCHUSS_EXAMPLES", "2"))
QUICK = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, phases=[Phase.generate])
ROW_SOLVERS = ("sgd", "saga")
DEFAULT_LOSSES = ("squared_error", "log_loss")
PAIRINGS = [
    (name, solver)
    for name, loss in LOSSES.items()
    for solver in SOLVERS
    if (solver != "exact" or loss.quadratic) and (solver != "saga" or not loss.kinked)
]


@dataclass(frozen=True)
class Case:
    loss: str
    solver: str
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray

    def estimator(self):
        kind = LinearRegressor if LOSSES[self.loss].task == "regression" else LinearClassifier
        penalty = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "fit_intercept": self.fit_intercept}
        # First-order steps crawl at a kink. Cut short, they must still report their gap truly.
        limit = 50 if LOSSES[self.loss].kinked and self.solver != "auto" else None
        return kind(self.loss, solver=self.solver, max_iter=limit, **penalty)

    def fit(self):
        return self.estimator().fit(self.X, self.y, self.weight, self.offset)

    def rows(self, picks):
        return replace(self, **{name: getattr(self, name)[picks] for name in ("X", "y", "weight", "offset")})


@st.composite
def cases(draw, loss, solver):
    # Hypothesis starts with the simplest draws, which would be the same for every pairing.
    rng = np.random.default_rng([draw(st.integers(0, 2**32)), PAIRINGS.index((loss, solver))])
    rows, columns = draw(st.integers(40, 90)), draw(st.integers(3, 9))
    X = (rng.normal(size=(rows, columns)) + rng.normal(size=columns)) * (rng.random((rows, columns)) < 0.7)
    z = 0.7 * (X - X.mean(axis=0)) @ rng.normal(size=columns) / np.sqrt(columns)
    if LOSSES[loss].task == "classification":
        classes = draw(st.sampled_from([2, 3])) if loss in DEFAULT_LOSSES else 2
        y = np.argsort(np.argsort(z + rng.logistic(size=rows))) * classes // rows
    else:
        y = rng.gamma(3, np.exp(z)) if LOSSES[loss].targets else 2 + z + rng.standard_t(4, rows)
    penalties = [(0.05, 0.0), (0.0, 0.0)] + [(0.03, 0.4), (0.02, 1.0)] * (solver != "exact")
    alpha, l1_ratio = penalties[(draw(st.integers(0, 3)) + rng.integers(4)) % len(penalties)]
    if not alpha and LOSSES[loss].task == "classification":
        alpha = 0.005  # Separable classes would have no optimum.
    weight, offset = rng.integers(0, 4, rows).astype(float), rng.normal(size=rows) / 4
    return Case(loss, solver, alpha, l1_ratio, not draw(st.booleans()), X, y, weight, offset)


class Judge:
    """The documented objective in plain NumPy, and its optimum by L-BFGS-B on positive and negative parts."""

    def __init__(self, case, model):
        self.case, (self.loss,) = case, model.model_.losses()
        self.shape, self.share = model.model_.params.shape, case.weight / case.weight.sum()
        self.design = np.column_stack((case.X, np.full(len(case.X), case.fit_intercept)))
        self.y = case.y[:, None].astype(float) if self.shape[0] == 1 else np.eye(self.shape[0])[case.y]
        variance = self.share @ (case.X - self.share @ case.X) ** 2
        scale = np.append(np.sqrt(variance / (self.share @ (case.X != 0))), 0)
        self.l1, self.l2 = case.alpha * case.l1_ratio * scale, case.alpha * (1 - case.l1_ratio) * scale**2
        self.best, self.constant = self._minimum(None), self._minimum(0)

    def _smooth_part(self, params, loss):
        value, slope, _ = loss.terms(self.y, self.design @ params.T + self.case.offset[:, None])
        total = self.share @ value.sum(axis=1) + (self.l2 * params**2).sum() / 2
        return total, (slope.T * self.share) @ self.design + self.l2 * params

    def _value(self, params):
        return self._smooth_part(params, self.loss)[0] + (self.l1 * abs(params)).sum()

    def _minimum(self, largest_coefficient):
        def split(parts, loss):
            up, down = parts.reshape(2, *self.shape)
            value, gradient = self._smooth_part(up - down, loss)
            return value + (self.l1 * (up + down)).sum(), np.ravel([self.l1 + gradient, self.l1 - gradient])

        bounds = ([(0, largest_coefficient)] * (self.shape[1] - 1) + [(0, None)]) * 2 * self.shape[0]
        parts, options = np.zeros(len(bounds)), {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 150, "maxcor": 30}
        for width in (1e-1, 1e-3, 1e-5) if self.loss.kinked else (self.loss.width,):
            rounded = (replace(self.loss, width=width),)
            parts = optimize.minimize(split, parts, rounded, jac=True, bounds=bounds, options=options).x
        return self._value(np.subtract(*parts.reshape(2, *self.shape)))

    def check(self, change, model, to_original=lambda coef: coef):
        params = np.column_stack((to_original(np.atleast_2d(model.coef_)), np.atleast_1d(model.intercept_)))
        excess, room = self._value(params) - self.best, self.constant - self.best
        tol = 1e-2 if self.case.solver == "sgd" else self.loss.default_tol
        assert excess >= -1e-4 * room, "SciPy fell short, and would let a poor fit pass"
        assert model.converged_ or model.max_iter, change
        assert excess <= model.gap_ * room * 1.001 + 1e-10, change
        assert not model.converged_ or model.gap_ <= tol, change


@pytest.mark.parametrize(("loss", "solver"), PAIRINGS)
@QUICK
@given(data=st.data())
def test_order_units_and_repeated_rows_leave_the_optimum_alone(loss, solver, data):
    case = data.draw(cases(loss, solver))
    rows, columns = case.X.shape
    model = case.fit()
    judge = Judge(case, model)
    judge.check("nothing", model)

    repeated = case.rows(np.repeat(np.arange(rows), case.weight.astype(int)))
    judge.check("repeated rows", replace(repeated, weight=None).fit())

    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    order, units = (
        rng.permutation(columns),
        10.0 ** rng.integers(-6, 7, columns) * rng.choice([-1, 1], columns),
    )
    changed = replace(case, X=(case.X * units)[:, order]).rows(rng.permutation(rows))
    judge.check("order and units", changed.fit(), lambda coef: coef[:, np.argsort(order)] * units)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def streamed_fit(case, folder):
    table = pd.DataFrame(case.X).add_prefix("x").assign(y=case.y, weight=case.weight, offset=case.offset)
    for part in range(2):
        table[part::2].to_parquet(folder / f"{part}.parquet", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "DATA_SHARE", 0)  # Even these few rows go to disk.
        return case.estimator().fit(Files(folder / "*.parquet", "y", weight="weight", offset="offset"))


@pytest.mark.parametrize(("loss", "solver"), [p for p in PAIRINGS if p[1] == "auto" or p[0] in DEFAULT_LOSSES])
@QUICK
@given(data=st.data())
def test_sparse_streamed_and_dask_input_reach_the_same_optimum(folder, loss, solver, data):
    """Only sums know the storage, so every loss and every solver is enough, without every pairing."""
    case = data.draw(cases(loss, solver))
    judge = Judge(case, case.fit())
    judge.check("sparse", replace(case, X=sparse.csr_array(case.X)).fit())
    judge.check("streamed", streamed_fit(case, folder))
    if solver not in ROW_SOLVERS:
        judge.check("Dask", replace(case, X=da.from_array(case.X, chunks=(37, -1))).fit())


@pytest.mark.parametrize(("loss", "solver"), PAIRINGS)
@settings(QUICK, max_examples=EXAMPLES // 2)
@given(data=st.data())
def test_saving_changes_nothing_and_the_input_is_untouched(folder, loss, solver, data):
    case = data.draw(cases(loss, solver))
    inputs = case.X, case.y, case.weight, case.offset
    before = [array.copy() for array in inputs]
    model = case.fit()
    model.save(folder / "model.safetensors")
    loaded = schuss.load(folder / "model.safetensors")
    assert loaded.get_params() == model.get_params()
    for name in ("coef_", "intercept_", "alpha_", "converged_", "gap_", "n_iter_", "stop_reason_"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    np.testing.assert_array_equal(loaded.history_.score(case.X, case.y), model.history_.score(case.X, case.y))
    for method in filter(lambda name: hasattr(model, name), ("predict", "decision_function", "predict_proba")):
        found, expected = (getattr(m, method)(case.X, case.offset) for m in (loaded, model))
        np.testing.assert_array_equal(found, expected, strict=True)
    assert all(map(np.array_equal, inputs, before))


@pytest.mark.parametrize(("loss", "solver"), sorted(set(product(LOSSES, SOLVERS)) - set(PAIRINGS)))
def test_every_other_pairing_is_refused_with_an_alternative(loss, solver):
    kind = LinearRegressor if LOSSES[loss].task == "regression" else LinearClassifier
    with pytest.raises(schuss.InputError, match="solver='auto'"):
        kind(loss, solver=solver).fit(np.arange(8.0)[:, None], [1, 2, 1, 1, 2, 1, 2, 2])
