import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.special import expit

from schuss import GD, SGD, InputError, LinearClassifier, LinearRegressor, compare, curvature, plot

rng = np.random.default_rng(2)
X = rng.normal(1, 1, (150, 3))
y = X @ [1.0, -2.0, 0.5] + 3 + rng.normal(size=150)
LABELS = np.where(y > 2.5, "yes", "no")


def drawn(ax):
    """The lines by label, once the picture has rendered with its axes labelled and a legend."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert ax.get_xlabel() and ax.get_ylabel() and ax.get_legend() is not None
    return {line.get_label(): line for line in ax.lines}


def descent(columns=3, **options):
    return LinearRegressor(solver=GD(learning_rate=0.1, max_steps=25, **options)).fit(X[:, :columns], y)


def test_fitted_line():
    model = descent(1)
    x, line = drawn(plot.fitted_line(model, sparse.csr_array(X[:, :1]), y))["fit"].get_data()
    np.testing.assert_allclose(line, model.coef_ * x + model.intercept_)
    model = LinearClassifier().fit(X[:, :1], LABELS)
    x, line = drawn(plot.fitted_line(model, X[:, :1], LABELS))["fit"].get_data()
    np.testing.assert_allclose(line, expit(model.coef_[0] * x + model.intercept_))
    ax = plot.fitted_line(descent(), X, y)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.column_stack((descent().predict(X), y)))


def test_the_boundary_is_where_the_score_is_zero_and_names_stay_text():
    frame, labels = pd.DataFrame(X[:, :2], columns=[r"$\bad{$", "b"]), np.where(y > 2.5, "_$x^$", "no")
    model = LinearClassifier().fit(frame, labels)
    ax = plot.decision_boundary(model, frame, labels)
    drawn(ax)
    assert len(ax.get_legend().get_texts()) == 2
    edge = next(c for c in ax.collections if not getattr(c, "filled", True)).get_paths()[0].vertices
    np.testing.assert_allclose(model.decision_function(edge), 0, atol=1e-9)


@pytest.mark.parametrize("against", ["step", "epoch", "seconds"])
def test_loss_draws_the_history_on_the_given_axes(against):
    model, ax = descent(), Figure().add_subplot()
    assert plot.loss({"mine": model.model_, "lost": None}, against, ax=ax) is ax
    lines = drawn(ax)
    np.testing.assert_array_equal(
        lines["mine"].get_data(), (getattr(model.history_, against), model.history_.objective)
    )
    assert "lost (diverged)" in lines


def test_excess_loss_and_its_bound():
    shape = curvature(X, y)
    model = LinearRegressor(solver=GD(learning_rate=shape.learning_rate, max_steps=25)).fit(X, y)
    ax = plot.excess_loss(model, X, y)
    excess, bound = (line.get_ydata() for line in drawn(ax).values())
    best = np.linalg.lstsq(np.column_stack((X, np.ones(150))), y)[1][0] / 300
    np.testing.assert_allclose(excess, model.history_.objective - best)
    np.testing.assert_allclose(bound, shape.bound(range(26)))
    assert ax.get_yscale() == "log"


def test_metric_takes_a_table_or_its_encoding():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 1, "p", "q")})
    model = LinearClassifier().fit(frame, LABELS)
    lines = drawn(plot.metric(model, (frame, LABELS), (model.model_.matrix(frame[:50]), LABELS[:50]), "accuracy"))
    assert lines["train"].get_ydata()[-1] == model.score(frame, LABELS)
    assert lines["test"].get_ydata()[-1] == model.score(frame[:50], LABELS[:50])


def test_with_two_parameters_the_surface_holds_the_true_path():
    model = descent(1)
    history = model.history_
    path = drawn(plot.surface(model, X[:, :1], y))["descent"].get_data_3d()
    np.testing.assert_allclose(path, (history.intercept, history.coef[:, 0], history.objective))
    np.testing.assert_allclose(drawn(plot.contours(model, X[:, :1], y))["descent"].get_data(), path[:2])


@pytest.mark.parametrize("solver", ["exact", GD(learning_rate=0.1, max_steps=2)])
def test_a_path_that_lies_in_a_plane_keeps_its_heights(solver):
    model = LinearRegressor(solver=solver).fit(X, y)
    heights = drawn(plot.surface(model, X, y))["descent"].get_data_3d()[2]
    np.testing.assert_allclose(heights, model.history_.objective, rtol=1e-6)


def test_surfaces_of_softmax_and_of_a_fit_that_never_moved():
    three = np.digitize(y, [1, 4])
    model = LinearClassifier(l1_ratio=0.5, class_weight="balanced").fit(X, three)
    end = drawn(plot.surface(model, X, three))["end"].get_data_3d()
    np.testing.assert_allclose(np.ravel(end), [0, 0, model.history_.objective[-1]])
    still = LinearRegressor().fit(X, np.ones(150))
    assert not np.any(drawn(plot.contours(still, X, np.ones(150)))["descent"].get_data())


@pytest.mark.parametrize("alphas", [6, [0.0, 0.1, 1.0]])
def test_the_search(alphas):
    model = LinearRegressor(alpha="cv", alphas=alphas, l1_ratio=1.0).fit(X, y)
    path = drawn(plot.coefficient_path(model))["x1"].get_data()
    np.testing.assert_allclose(path, (model.alphas_, model.coef_path_[:, 1] * X[:, 1].std()))
    np.testing.assert_allclose(drawn(plot.validation_curve(model))["mean"].get_ydata(), model.cv_scores_.mean(0))


def test_compare_runs_every_combination_from_one_start():
    estimator = LinearRegressor(solver=SGD(init="uniform", max_steps=200), random_state=np.random.default_rng(0))
    found = compare(estimator, X, y, learning_rate=[0.01, 50.0], solver__batch_size=(2, 30), rule="plain")
    assert list(found.models) == ["learning_rate=0.01, batch_size=2", "learning_rate=0.01, batch_size=30"]
    assert len(found.diverged) == 2 and len(drawn(found.ax)) == 4 and "diverged" in repr(found)
    first, second = found.models.values()
    np.testing.assert_array_equal(first.history_.params[0], second.history_.params[0])
    assert first.history_.params[0].all() and not hasattr(estimator, "model_")
    alone = LinearRegressor(**second.get_params(deep=False)).fit(X, y)
    np.testing.assert_array_equal(alone.coef_, second.coef_)


def test_compare_solvers_and_starts():
    runs = compare(LinearClassifier(), X, LABELS, solver=["gd", "auto", SGD(batch_size=4)]).models
    assert list(runs) == ["solver=gd", "solver=auto", "solver=SGD(batch_size=4)"]
    assert np.ptp([model.history_.objective[0] for model in runs.values()]) < 1e-12
    runs = compare(descent(), X, y, init=["zeros", "uniform"]).models
    assert [model.history_.coef[0].any() for model in runs.values()] == [False, True]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: plot.loss(LinearRegressor()), "Call fit"),
        (lambda: plot.loss(descent(), "time"), "against must be"),
        (lambda: plot.metric(descent(), X, y), "pair"),
        (lambda: plot.decision_boundary(LinearClassifier().fit(X, LABELS), X, LABELS), "two columns"),
        (lambda: plot.surface(descent(), X, y, ax=Figure().add_subplot()), "projection='3d'"),
        (lambda: plot.contours(descent(), X[:, :2], y), "expecting 3"),
        (lambda: plot.validation_curve(descent()), "alpha='cv'"),
        (lambda: compare(descent(), X, y), "variants"),
        (lambda: compare(descent(), X, y, learning_rat=[1, 2]), "no option 'learning_rat'"),
        (lambda: compare(LinearRegressor(), X, y, batch_size=[1, 2]), "Set solver"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(InputError, match=words):
        call()
