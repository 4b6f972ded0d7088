"""partial_fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from descent import naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss

import schuss
from schuss import GD, SGD, DivergenceError, InputError, LinearClassifier, LinearRegressor, ModelFileError
from schuss.formulas.losses import LOSSES

X, Y = naive.sample(n=3000, density=np.array([0.1, 0.1, 0.3, 0.5, 0.9, 1, 1]))
RAW = X * np.logspace(-3, 5, 7) + np.array([0, 0, 0, 0, 0, 0, 1.7e9])


def stream(model, X, y, size, **options):
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], **options)
    return model


def test_one_pass_over_adult_in_chunks_of_any_size(shared_data):
    parts = [shared_data / "tables" / name for name in ("adult.data.gz", "adult.test.gz")]
    table = pd.concat([pd.read_csv(part, header=None, skipinitialspace=True) for part in parts])
    y = table.pop(14).str.startswith(">").to_numpy()
    columns, train = pd.get_dummies(table).to_numpy(float), np.random.default_rng(0).permutation(32561)
    batch = LinearClassifier().fit(columns[train], y[train])
    one, hundred, many = (
        stream(LinearClassifier(), columns[train], y[train], size, classes=[False, True]) for size in (1, 100, 10_000)
    )
    losses = [log_loss(y[32561:], model.predict_proba(columns[32561:])) for model in (one, batch)]
    assert losses[0] < 1.03 * losses[1]
    assert list(one.coef_[0]) == list(hundred.coef_[0]) == list(many.coef_[0])


@pytest.mark.parametrize("loss", LOSSES)
def test_one_pass_comes_close_for_every_loss(loss):
    if LOSSES[loss].task == "regression":
        model, y, options = LinearRegressor(loss), np.column_stack((np.exp(Y / 2), 1e6 * np.exp(-Y / 3))), {}
    else:
        model, y, options = LinearClassifier(loss), np.digitize(Y, [0, 1.5]), {"classes": [0, 1, 2]}
    best = clone(model).fit(RAW, y).score(RAW, y)
    assert stream(model, RAW, y, 500, **options).score(RAW, y) > best - 0.05


def test_units_storage_and_the_scale_of_weights_change_nothing():
    expected = LinearRegressor(alpha=0.01).partial_fit(X, Y).predict(X)
    assert_allclose(LinearRegressor(alpha=0.01).partial_fit(RAW, Y).predict(RAW), expected, atol=1e-6)
    assert_allclose(stream(LinearRegressor(alpha=0.01), sparse.csr_array(X), Y, 1).predict(X), expected, atol=1e-9)
    heavy = LinearRegressor(alpha=0.01).partial_fit(X, 1e9 * Y, np.full(3000, 1e4))
    assert_allclose(heavy.predict(X) / 1e9, expected, atol=1e-9)


def test_very_unequal_weights():
    weight = 10 ** np.random.default_rng(0).uniform(-6, 6, 3000) * (np.arange(3000) % 5 > 0)
    y = (Y > 0.5) == (weight > 0)
    assert LinearClassifier().partial_fit(RAW, y, [False, True], weight).score(RAW, Y > 0.5) > 0.85


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1.0, 0), (0.3, 1)])
def test_the_penalty_is_the_batch_fits(alpha, l1_ratio):
    model = LinearRegressor(alpha=alpha, l1_ratio=l1_ratio)
    batch, online = clone(model).fit(X, Y), model.partial_fit(X, Y).partial_fit(X, Y)
    assert_allclose(online.coef_, batch.coef_, atol=0.1)
    assert_array_equal(online.coef_ == 0, batch.coef_ == 0)


def test_exposure():
    exposure = np.tile([1.0, 3.0], 500)
    model = LinearRegressor("poisson").partial_fit(np.zeros((1000, 1)), 2 * exposure, offset=np.log(exposure))
    assert model.intercept_ == pytest.approx(np.log(2), abs=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "huber"},
        {"solver": SGD(learning_rate=0.01, rule="adam", average=True, schedule="inverse_root")},
    ],
    ids=str,
)
def test_resuming_is_identical_to_the_unbroken_run(options, tmp_path):
    unbroken = LinearRegressor(alpha="auto", **options).partial_fit(X[:20], Y[:20])
    unbroken.save(tmp_path / "model")
    for resumed in (schuss.load(tmp_path / "model"), pickle.loads(pickle.dumps(unbroken))):
        whole = stream(clone(unbroken), X[:21], Y[:21], 20)
        assert_array_equal(naive.params(resumed.partial_fit(X[20:21], Y[20:21])), naive.params(whole))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
@pytest.mark.parametrize(("kind", "size", "rule"), [(SGD, 1, "plain"), (SGD, 5, "momentum"), (GD, 20, "adam")])
def test_a_numeric_rate_takes_textbook_steps(kind, size, rule, store):
    solver = kind(learning_rate=0.02, rule=rule, schedule="inverse_time", **{"batch_size": size} if kind is SGD else {})
    model = stream(LinearRegressor(alpha=0.1, penalty_scale=None, solver=solver), store(X[:100]), Y[:100], 20)
    steps = 100 // size
    rates = 0.02 / (1 + np.arange(steps))
    expected = naive.descend(X[:100], Y[:100, None], naive.cycle(100, size, steps), rates, l2=0.1, rule=rule)
    assert_allclose(naive.params(model), expected[-1], atol=1e-12)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
def test_it_goes_on_from_a_batch_fit(loss):
    y = np.exp(Y / 3)
    model = LinearRegressor(loss, alpha="auto").fit(RAW[:2000], y[:2000])
    before = model.score(RAW, y)
    assert model.partial_fit(RAW[2000:2001], y[2000:2001]).score(RAW, y) > before - 0.01
    assert model.partial_fit(RAW[2001:], y[2001:]).score(RAW, y) > before - 0.01
    assert model.alpha_ == pytest.approx(1 / 3000)
    assert_allclose(model.model_.spread, RAW.std(axis=0))


def test_frames_are_matched_by_name():
    frame = pd.DataFrame({"size": RAW[:, 5], "kind": np.where(X[:, 3] > 0, "a", "b"), "time": RAW[:, 6]})
    y = np.where(X[:, 5] + 2 * (X[:, 3] > 0) > 0.5, "yes", "no")
    model = LinearClassifier().partial_fit(frame[:200], y[:200], ["yes", "no"])
    assert stream(model, frame[frame.columns[::-1]][200:], y[200:], 700).score(frame, y) > 0.97
    numbers = stream(LinearRegressor(), pd.DataFrame(X[:300]), Y[:300], 1)
    assert_allclose(numbers.coef_, LinearRegressor().partial_fit(X[:300], Y[:300]).coef_)


def test_history_holds_copies_from_the_first_row_to_the_last():
    model = stream(LinearRegressor(), X, Y, 10)
    history, earlier = model.history_, model.coef_
    assert (history.step[0], history.step[-1]) == (0, 3000) and len(history) < 15
    assert_array_equal(history.coef[-1], model.coef_)
    assert_array_equal(history.coef[3], LinearRegressor().partial_fit(X[: history.step[3]], Y[: history.step[3]]).coef_)
    assert list(earlier) != list(model.partial_fit(X[:5], Y[:5]).coef_)


@pytest.mark.parametrize(
    ("rows", "y", "options", "message"),
    [
        (np.where(np.arange(14).reshape(2, 7) == 10, np.nan, 1), [0, 1], {}, "NaN at row 1, column 3"),
        (np.full((1, 7), 1e200), [0], {}, "too large"),
        (np.ones((1, 6)), [0], {}, "6 features"),
        (np.ones((2, 7)), np.array([0, 5]), {}, "label 5 at row 1"),
        (np.ones((1, 7)), [0], {"classes": [0, 1, 2]}, "not the same"),
        (np.ones((1, 7)), [0], {"sample_weight": [-1]}, "negative"),
    ],
)
def test_a_bad_chunk_loses_nothing(rows, y, options, message):
    labels = (Y > 0) * 1
    model = LinearClassifier().partial_fit(X[:50], labels[:50], [0, 1])
    with pytest.raises(InputError, match=message):
        model.partial_fit(rows, y, **options)
    expected = LinearClassifier().partial_fit(X[:99], labels[:99], [0, 1])
    assert_array_equal(model.partial_fit(X[50:99], labels[50:99]).coef_, expected.coef_)


def test_divergence_keeps_the_last_model():
    model = LinearRegressor(solver=SGD(learning_rate=0.01)).partial_fit(X, Y)
    before = naive.params(model)
    with pytest.raises(DivergenceError, match="safe rate"):
        model.partial_fit(RAW, Y)
    assert_array_equal(naive.params(model), before)


@pytest.mark.parametrize(
    "options",
    [{"solver": "saga"}, {"alpha": "cv"}, {"class_weight": "balanced"}, {"solver": SGD(early_stopping=True)}],
)
def test_what_needs_all_rows_is_refused(options):
    with pytest.raises(InputError, match="all rows at once"):
        LinearClassifier(**options).partial_fit(X, Y > 0, [False, True])


def test_classes_are_needed_first():
    with pytest.raises(InputError, match="classes must be passed"):
        LinearClassifier().partial_fit(X, Y > 0)


@pytest.mark.parametrize("name", ["table", "totals", "outputs"])
def test_state_of_the_wrong_shape_never_reaches_a_kernel(name, tmp_path):
    model = LinearRegressor().partial_fit(X[:9], Y[:9])
    model.model_.state[name] = np.zeros(2)
    model.save(tmp_path / "model")
    with pytest.raises(ModelFileError, match=name):
        schuss.load(tmp_path / "model").partial_fit(X[:1], Y[:1])
