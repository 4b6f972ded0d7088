"""The default solver against an independent Newton solver, with nothing set but the objective."""

import numpy as np
import pytest
import reference
from hard_cases import CASES, CONTROLS, Problem
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from schuss import LinearClassifier, LinearRegressor, load

ROWS = 300_000


def fit(problem, alpha, **options):
    kind = LinearRegressor if problem.task == "regression" else LinearClassifier
    return kind(alpha=alpha, penalty_scale=None, **options).fit(problem.X, problem.y, problem.sample_weight)


def true_gap(problem, model, alpha):
    return reference.relative_gap(problem, model.coef_.T, model.intercept_, reference.solve(problem, alpha), alpha)


def assert_optimal(problem, alpha, **options):
    model = fit(problem, alpha, **options)
    gap = true_gap(problem, model, alpha)
    assert model.converged_
    assert gap <= 1e-6
    assert gap - 1e-11 <= model.gap_ <= 1e-6


@pytest.mark.parametrize("alpha", [1e-4, 1e-7, 1e-1])
@pytest.mark.parametrize("name", [*CONTROLS, *CASES])
def test_hard_case(name, alpha):
    assert_optimal({**CONTROLS, **CASES}[name](), alpha)


def enlarged(problem, rng):
    """The case at a size where samples matter: sorted, with two rare columns and some outlying rows."""
    rows = rng.integers(len(problem.y), size=ROWS)
    is_sparse = sparse.issparse(problem.X)
    X, y = (problem.X.toarray() if is_sparse else problem.X)[rows, :11], problem.y[rows]
    centre = np.median(X, axis=0)
    X += (0.1 * np.median(np.abs(X - centre), axis=0) * rng.normal(size=X.shape)).astype(X.dtype)
    far = rng.choice(ROWS, 3, replace=False)
    X[far] = centre + 1e3 * (X[far] - centre)
    rare = np.zeros((ROWS, 2), X.dtype)
    for column, count in enumerate((2, 25)):
        marked = rng.choice(ROWS, count, replace=False)
        rare[marked, column] = 1
        y[marked] = y.max() + (100 * np.ptp(y) if problem.task == "regression" else 0)
    order = np.argsort(X[:, 0] if problem.task == "regression" else y, kind="stable")
    X = np.hstack((X, rare))[order]
    weight = None if problem.sample_weight is None else problem.sample_weight[rows][order]
    return Problem(sparse.csr_matrix(X) if is_sparse else X, y[order], weight, problem.task)


@pytest.mark.parametrize("name", CASES)
def test_hard_case_at_a_size_where_samples_matter(name):
    problem = enlarged(CASES[name](), np.random.default_rng(0))
    model = fit(problem, 1e-6)
    best = reference.solve(problem, 1e-6, (model.coef_.T, model.intercept_))
    assert model.converged_
    assert reference.relative_gap(problem, model.coef_.T, model.intercept_, best, 1e-6) <= 1e-6


@pytest.mark.parametrize(("seed", "count"), [(1, 4), (2, 12), (7, 40), (33, 12), (35, 100)])
@pytest.mark.parametrize(
    ("task", "alpha"), [("regression", 0), ("regression", 1e-9), ("binary", 1e-9), ("binary", 1e-13)]
)
def test_two_columns_that_differ_in_a_few_rows(task, alpha, seed, count):
    """No column is rare, so only the difference shows that a sample missed something."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, 5))
    X[:, 1] = X[:, 0]
    marked = rng.choice(ROWS, count, replace=False)
    X[marked, 1] += 1
    z = X[:, 0] + 0.1 * X[:, 2] + 30 * (X[:, 1] - X[:, 0])
    y = z + rng.normal(size=ROWS) if task == "regression" else (z + rng.logistic(size=ROWS) > 0) * 1
    assert_optimal(Problem(X, y, None, task), alpha)


@pytest.mark.parametrize("factor", [1e4, 1e6, 1e9])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_an_outlying_row_does_not_fake_convergence(task, seed, factor):
    """Newton's step is tiny while such a row holds all the curvature. Dropping it bounds the optimum from above."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 4))
    Z = X @ rng.normal(size=(4, 3 if task == "multiclass" else 2))
    y = (Z + rng.gumbel(size=Z.shape)).argmax(axis=1)
    clean = Problem(X[1:], y[1:], None, task)
    best = reference.solve(clean, 1e-6)
    scores = X[0] @ best.coef
    y[0] = scores.argmax() if task == "multiclass" else scores[0] > 0
    X[0] *= factor
    problem = Problem(X, y, None, task)
    model = fit(problem, 1e-6)
    reachable = reference.objective(problem, best.coef, best.intercept, 1e-6)
    reached = reference.objective(problem, model.coef_.T, model.intercept_, 1e-6)
    assert model.converged_
    assert reached - reachable <= 1e-6 * (best.f_null - best.f_star)


@pytest.mark.parametrize(("rows", "columns"), [(60, 700), (900, 600)])
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_many_correlated_dense_columns(task, rows, columns, monkeypatch):
    monkeypatch.setattr("schuss.solvers.default.plans.LARGEST_HEAD", 256)  # As if there were thousands.
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, columns)) + rng.normal(size=(rows, columns)) + 3
    z = X[:, :20].sum(axis=1) - 60 + rng.normal(size=rows)
    assert_optimal(Problem(X, z if task == "regression" else (z > 0) * 1, None, task), 1e-2)


@pytest.mark.parametrize("targets", [1, 2])
def test_every_record_of_a_long_least_squares_descent_is_true(targets, monkeypatch):
    """Its points are interpolated, not evaluated."""
    monkeypatch.setattr("schuss.solvers.default.plans.LARGEST_HEAD", 256)  # No whole Hessian ends it early.
    rng, rows = np.random.default_rng(0), 2500
    X = rng.normal(size=(rows, 900)) / np.arange(1, 901) ** 0.7 @ rng.normal(size=(900, 900)) + 5
    Y = (X @ rng.normal(size=(900, targets)) + rng.normal(size=(rows, targets))) * [1, 1e-3][:targets]
    model = LinearRegressor(alpha=1e-3, penalty_scale=None).fit(X, Y)
    history, problems = model.history_, [Problem(X, y, None, "regression") for y in Y.T]
    assert len(history.step) > 8
    for coef, intercept, value in zip(history.coef, history.intercept, history.objective, strict=True):
        assert value == pytest.approx(
            0.5 * ((X @ coef.T + intercept - Y) ** 2).sum() / rows + 5e-4 * (coef**2).sum(), 1e-9
        )
    for problem, coef, intercept in zip(problems, model.coef_, model.intercept_, strict=True):
        assert reference.relative_gap(problem, coef, intercept, reference.solve(problem, 1e-3), 1e-3) <= 1e-6


@pytest.mark.parametrize("solver", ["auto", "exact"])
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("regression")])
def test_factorisations_that_are_too_slow_to_wait_for(name, solver, monkeypatch):
    monkeypatch.setattr("schuss.engines.factorise._QUICK", 0)
    assert_optimal(CASES[name](), 1e-7, solver=solver)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_sparse_columns_beyond_the_dense_block(task, monkeypatch):
    monkeypatch.setattr("schuss.solvers.default.plans.LARGEST_HEAD", 64)
    monkeypatch.setattr("schuss.solvers.default.plans.LARGEST_CLASS_HEAD", 64)
    rng = np.random.default_rng(3)
    levels = [np.minimum(rng.zipf(1.3, 4000), size) - 1 for size in (3, 20, 100, 150)]
    X = sparse.hstack([sparse.eye(level.max() + 1, format="csr")[level] for level in levels], format="csr")
    Z = X @ rng.normal(size=(X.shape[1], 3))
    y = {"regression": Z[:, 0], "binary": (Z[:, 0] + rng.logistic(size=4000) > 0) * 1}
    assert_optimal(Problem(X, y.get(task, (Z + rng.gumbel(size=Z.shape)).argmax(1)), None, task), 1e-5)


@pytest.mark.parametrize("rows", [20_000, 100_000])
@pytest.mark.parametrize("seed", range(3))
def test_least_squares_with_an_outlying_row_that_samples_miss(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 40))
    X[:, ::2] = rng.standard_cauchy((rows, 20))
    y = X @ rng.normal(size=40) + rng.normal(size=rows)
    X[rows // 3] *= 1e6
    assert_optimal(Problem(X, y, None, "regression"), 5e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_few_separable_rows_in_huge_units(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(8, 40)) + 1e5 * (rng.random(40) < 0.3)) * 10 ** rng.uniform(-4, 5, 40)
    assert_optimal(Problem(X, np.arange(8) % 2, 10 ** rng.uniform(-2, 2, 8), "binary"), 10.0)


def test_softmax_with_too_many_columns_for_every_pair_of_classes(monkeypatch):
    monkeypatch.setattr("schuss.solvers.default.plans.LARGEST_CLASS_HEAD", 0)
    rng = np.random.default_rng(5)
    X = rng.lognormal(size=(6000, 30))
    Z = (X - X.mean(axis=0)) @ rng.normal(0, 0.4, (30, 5))
    assert_optimal(Problem(X, (Z + rng.gumbel(size=Z.shape)).argmax(axis=1), None, "multiclass"), 1e-6)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_a_sparse_matrix_of_mostly_empty_columns(task):
    """One of the others is constant, and the history has room for only a few records."""
    problem = CASES[f"{task}_one_hot_and_constant"]()
    places = np.sort(np.random.default_rng(0).choice(200_000, problem.X.shape[1], replace=False))
    X = sparse.csr_matrix(problem.X)
    model = fit(problem._replace(X=sparse.csr_matrix((X.data, places[X.indices], X.indptr), (2000, 200_000))), 1e-4)
    best = reference.solve(problem, 1e-4)
    assert reference.relative_gap(problem, model.coef_.T[places], model.intercept_, best, 1e-4) <= 1e-6
    assert np.count_nonzero(model.coef_) == np.count_nonzero(model.coef_.T[places])
    assert np.array_equal(model.history_.coef[-1], model.coef_)


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": "cv", "alphas": 4}, {"solver": "exact"}, {"alpha": 0.1, "l1_ratio": 1.0, "penalty_scale": 1}],
    ids=str,
)
def test_empty_columns_change_nothing_in_a_model(options, tmp_path):
    rng = np.random.default_rng(0)
    X, places, width = rng.normal(size=(80, 3)), [2, 50, 199], 300
    y, wide, scale = X @ [1, -2, 0] + rng.normal(size=80), np.zeros((80, width)), rng.uniform(1, 2, width)
    wide[:, places] = X
    options = options | ({"penalty_scale": scale} if "penalty_scale" in options else {})
    seen = []
    model = LinearRegressor(**options).fit(sparse.csr_array(wide), y, coef_init=scale, callback=seen.append)
    model.save(tmp_path / "model")
    model, dense = load(tmp_path / "model"), LinearRegressor(**options).fit(wide, y, coef_init=scale)
    np.testing.assert_allclose(model.coef_, dense.coef_, atol=1e-8)
    np.testing.assert_allclose(seen[-1].coef, dense.coef_, atol=1e-8)
    np.testing.assert_allclose(model.history_.coef[-1], dense.coef_, atol=1e-8)
    if "alphas" in options:
        np.testing.assert_allclose(model.coef_path_, dense.coef_path_, atol=1e-8)
    elif "alpha" not in options:
        np.testing.assert_allclose(model.summary().std_error, dense.summary().std_error)
    if "solver" not in options:
        np.testing.assert_allclose(model.partial_fit(wide, y).coef_, dense.partial_fit(wide, y).coef_, atol=1e-6)


def test_an_error_names_the_column_among_empty_ones():
    X = sparse.csr_array(([1.0, np.nan], ([0, 1], [3, 700])), (2, 1000))
    with pytest.raises(ValueError, match="NaN at row 1, column 700"):
        LinearRegressor().fit(X, [0, 1])


def test_a_fit_that_falls_short_says_so():
    problem = CASES["binary_separable"]()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = fit(problem, 1e-4, max_iter=2)
    assert not model.converged_
    assert 1e-6 < true_gap(problem, model, 1e-4) <= model.gap_


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3, 1e-4])
def test_a_looser_tolerance_is_as_truthful(tol):
    for name, make in CASES.items():
        problem = make()
        model = fit(problem, 1e-4, tol=tol)
        assert true_gap(problem, model, 1e-4) - 1e-11 <= model.gap_ <= tol, name


def test_a_tighter_tolerance_is_met():
    problem = CASES["binary_timestamp"]()
    assert true_gap(problem, fit(problem, 1e-4, tol=1e-11), 1e-4) <= 1e-11


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_the_same_input_gives_the_same_model(n_jobs):
    problem = enlarged(CONTROLS["binary_easy"](), np.random.default_rng(0))
    first, second = (fit(problem, 1e-6, n_jobs=n_jobs) for _ in range(2))
    assert np.array_equal(first.coef_, second.coef_)


def test_a_category_with_one_class_and_no_penalty_reaches_the_infimum():
    rng = np.random.default_rng(4)
    x, flag = rng.normal(size=3000), np.arange(3000) < 20
    y = np.where(flag, 1, x + rng.logistic(size=3000) > 0)
    model = LinearClassifier(alpha=0).fit(np.column_stack((x, flag)), y)
    rest = reference.solve(Problem(x[20:, None], y[20:], None, "binary"), 1e-12)
    problem = Problem(np.column_stack((x, flag)), y, None, "binary")
    assert model.converged_
    assert reference.objective(problem, model.coef_.T, model.intercept_, 0) - rest.f_star * 2980 / 3000 < 1e-7
