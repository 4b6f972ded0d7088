"""Options, sampling, stopping, records and engines."""

import pickle
import warnings

import numpy as np
import pytest
from descent import naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import schuss
from schuss import GD, SAGA, SGD, InputError, LinearClassifier, LinearRegressor
from schuss.data.block import Block
from schuss.engines import sweeps
from schuss.engines.local import LocalEngine
from schuss.solvers.stochastic import batches

X, Y = naive.sample(n=200)


@pytest.mark.parametrize(
    "option",
    [
        {"learning_rate": 0}, {"learning_rate": "fast"}, {"learning_rate": np.nan}, {"batch_size": 0},
        {"batch_size": 2.5}, {"sampling": "any"}, {"rule": "sgd"}, {"schedule": "optimal"}, {"momentum": 1},
        {"init": "normal"}, {"max_steps": True}, {"record_every": -1}, {"validation_fraction": 1},
    ],
    ids=str,
)  # fmt: skip
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        SGD(**option)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearClassifier("hinge", solver="saga"), "kink. Use solver='auto', 'gd' or 'sgd'"),
        (LinearRegressor("quantile", solver="saga"), "loss='huber'"),
        (LinearRegressor(solver=SGD(sampling="stratified")), "needs classes"),
        (LinearClassifier(solver=SGD(sampling="stratified", batch_size=1)), "at least 2"),
        (LinearRegressor(solver=GD(schedule=lambda step: None)), "gave None at step 0"),
        (LinearRegressor(solver=GD(early_stopping=True, validation_fraction=1e-4)), "none to validate"),
    ],
)
def test_pairings_that_cannot_work(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y > 0)


@pytest.mark.parametrize("solver", [GD(rule="adam"), SGD(batch_size=5, average=True), SAGA(max_epochs=9)], ids=repr)
def test_solvers_survive_cloning_pickling_and_the_model_file(solver, tmp_path):
    model = LinearRegressor(solver=solver)
    clone(model).fit(X, Y).save(tmp_path / "model")
    assert schuss.load(tmp_path / "model").solver == pickle.loads(pickle.dumps(model)).solver == solver


def test_a_grid_search_over_options():
    search = GridSearchCV(
        LinearRegressor(solver=SGD(learning_rate=0.01, max_epochs=3)), {"solver__batch_size": [1, 64]}
    )
    assert search.fit(X, Y).best_estimator_.solver.batch_size == 1


def test_every_permutation_is_as_likely():
    rng = np.random.default_rng(0)
    seen, counts = np.unique([sweeps.shuffled(4, rng) for _ in range(6000)], axis=0, return_counts=True)
    assert_array_equal(np.sort(seen), np.tile(np.arange(4), (24, 1)))
    assert chisquare(counts).pvalue > 1e-3


def drawn(labels, sampling, size, epochs):
    engine = LocalEngine(Block(np.zeros((len(labels), 1)), range(len(labels)), labels[:, None] * 1.0))
    stream = batches.draws(engine, sampling, size, labels.max() + 1, np.random.default_rng(0))
    return [next(stream) for _ in range(epochs)]


def test_shuffling_differs_by_epoch_and_sampling_repeats_rows():
    first, second = (draw.order for draw in drawn(np.zeros(50, int), "shuffle", 5, 2))
    assert sorted(first) == sorted(second) == list(range(50)) != list(first) != list(second)
    assert len(set(drawn(np.zeros(50, int), "sample", 5, 1)[0].order)) < 50


def test_stratified_batches_keep_proportions_and_stay_unbiased():
    labels = np.repeat([0, 1, 2], [600, 397, 3])
    total = np.zeros(1000)
    for block, order in drawn(labels, "stratified", 10, 200):
        assert (np.sort(labels[order.reshape(-1, 10)]) == [0] * 6 + [1] * 3 + [2]).all()
        assert (np.diff(np.sort(order.reshape(-1, 10))) > 0).all()
        total += np.bincount(order, block.weight[order], 1000)
    assert_allclose(total / 200, 1, atol=0.15)
    assert_allclose(np.bincount(labels, total) / 200, [600, 397, 3])


@pytest.mark.parametrize("kind", [GD, SGD, SAGA])
def test_starts(kind):
    zeros, uniform = (LinearRegressor(solver=kind(init=init, max_steps=1)).fit(X, Y) for init in ("zeros", "uniform"))
    assert not zeros.history_.params[0].any()
    assert ((uniform.history_.params[0] > 0) & (uniform.history_.params[0] < 1)).all()
    assert_array_equal(uniform.fit(X, Y, coef_init=np.arange(7)).history_.coef[0], np.arange(7))


@pytest.mark.parametrize("rate", [0.01, "auto"])
@pytest.mark.parametrize("kind", [GD, SGD, SAGA])
def test_records_are_true_and_do_not_move_the_descent(kind, rate):
    def fitted(**options):
        return LinearRegressor(alpha=0.1, solver=kind(learning_rate=rate, max_steps=700, **options)).fit(X, Y)

    with warnings.catch_warnings(action="error"):
        model = fitted(record_every=30)
    history = model.history_
    assert_array_equal(history.step, [*range(0, 700, 30), 700])
    assert_allclose(history.params[-1], naive.params(fitted()), atol=1e-12)
    squared_scale = X.var(axis=0) / (X != 0).mean(axis=0)
    assert_allclose(history.objective, history.score(X, Y) + 0.05 * history.coef**2 @ squared_scale)


def test_the_seed_decides_the_model():
    first, again, other = (LinearRegressor(solver="sgd", random_state=seed).fit(X, Y).coef_ for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)


def test_gradient_tol():
    history = LinearRegressor(solver=GD(learning_rate=0.5, gradient_tol=1e-5)).fit(X, Y).history_
    A = np.column_stack((X, np.ones(200)))
    norms = np.linalg.norm((history.params[:, 0] @ A.T - Y) @ A / 200, axis=1)
    assert norms[-1] <= 1e-5 < norms[-2]


def test_a_numeric_tol_ends_a_budget_early_and_none_measures_nothing():
    solver = GD(learning_rate=0.5, max_steps=500)
    assert LinearRegressor(solver=solver, tol=1e-3).fit(X, Y).n_iter_ < 50
    model = LinearRegressor(solver=solver, tol=None).fit(X, Y)
    assert (model.n_iter_, model.converged_, np.isnan(model.gap_)) == (500, False, True)


def test_falling_short_of_the_default_aim_warns():
    with pytest.warns(ConvergenceWarning, match="gap of up to"):
        assert not LinearRegressor(solver=GD(learning_rate=1e-6)).fit(X, Y).converged_


def test_a_callback_stops_the_fit_where_it_is():
    seen = []
    model = LinearRegressor(solver=SGD(learning_rate=0.01, record_every=10))
    model.fit(X, Y, callback=lambda snapshot: seen.append(snapshot) or snapshot.step == 30)
    assert [snapshot.step for snapshot in seen] == [0, 10, 20, 30]
    assert_array_equal(model.coef_, seen[-1].coef)


def test_early_stopping_beats_overfitting_and_ignores_weightless_rows():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(3000, 90))
    y = wide[:, 0] + 2 * rng.normal(size=3000)
    solver = SGD(learning_rate=0.002, early_stopping=True, validation_fraction=0.2)
    model = LinearRegressor(solver=solver).fit(wide, y, np.arange(3000) < 120)
    assert "validation" in model.stop_reason_
    assert model.score(wide, y) > LinearRegressor().fit(wide[:120], y[:120]).score(wide, y) + 0.5


@pytest.mark.parametrize("solver", [SGD(), SGD(sampling="stratified"), SGD(sampling="cycle"), SAGA()], ids=repr)
@pytest.mark.parametrize("blocks", [1, 3])
def test_rows_that_arrive_in_blocks(solver, blocks, monkeypatch):
    def visit(engine, seed):
        rows = np.arange(200) if seed is None else np.random.default_rng(seed).permutation(200)
        return (engine.block.take(part) for part in np.array_split(rows, blocks))

    monkeypatch.setattr(LocalEngine, "visit", visit)
    assert LinearClassifier(solver=solver).fit(X, Y > 0).converged_


@pytest.mark.parametrize(
    "solver",
    [GD(), GD(learning_rate=0.1, max_steps=9), SGD(batch_size=50, learning_rate=0.1, max_epochs=3)],
    ids=repr,
)
def test_device_arrays_take_the_same_steps(solver):
    xp = pytest.importorskip("array_api_strict")
    on_device = LinearClassifier(solver=solver).fit(xp.asarray(X), xp.asarray(Y > 0))
    assert_allclose(on_device.coef_, LinearClassifier(solver=solver).fit(X, Y > 0).coef_, atol=1e-6)


def test_automatic_sgd_runs_on_a_device_and_saga_is_refused():
    xp = pytest.importorskip("array_api_strict")
    assert LinearClassifier(solver=SGD(batch_size=50)).fit(xp.asarray(X), xp.asarray(Y > 0)).converged_
    with pytest.raises(InputError, match="GPU"):
        LinearClassifier(solver="saga").fit(xp.asarray(X), xp.asarray(Y > 0))
