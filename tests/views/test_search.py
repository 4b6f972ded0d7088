import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

import schuss
from schuss import SGD, InputError, LinearClassifier, LinearRegressor
from schuss.model.settings import Settings
from schuss.training.dataset import in_memory
from schuss.training.selection import folds

ALPHAS = [1.0, 0.1, 0.01, 0.001]
rng = np.random.default_rng(4)
X = rng.normal(1, 1, (240, 8)) * (rng.random((240, 8)) < 0.6) * rng.lognormal(0, 1, 8)
signal = (X - X.mean(axis=0)) / X.std(axis=0) @ np.append(rng.normal(0, 0.5, 4), np.zeros(4))
y = signal + rng.normal(size=240)
WEIGHT = rng.integers(0, 4, 240).astype(float)
THREE = np.array(["a", "b", "c"])[np.digitize(y, [-0.5, 1])]
COUNTS = rng.poisson(np.exp(0.5 * signal))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (LinearRegressor(), y),
        (LinearRegressor(l1_ratio=1.0), np.column_stack((y, signal))),
        (LinearRegressor("poisson", l1_ratio=0.5), COUNTS),
        (LinearRegressor("huber", epsilon=0.7, fit_intercept=False), y),
        (LinearClassifier(), y > 0),
        (LinearClassifier(class_weight={"a": 3.0}), THREE),
        (LinearClassifier("squared_hinge"), THREE),
    ],
)
def test_scores_and_path_are_those_of_separate_fits(estimator, target, storage):
    offset = 0.1 * signal if target is COUNTS else None
    pairs = list(KFold(3).split(X))
    found = clone(estimator).set_params(alpha="cv", alphas=ALPHAS[::-1], cv=pairs)
    found.fit(storage(X), target, WEIGHT, offset)
    scored = WEIGHT * np.where(THREE == "a", 3, 1) if getattr(estimator, "class_weight", None) else WEIGHT

    def fit(alpha, rows):
        shift = None if offset is None else offset[rows]
        return clone(estimator).set_params(alpha=alpha, tol=1e-10).fit(X[rows], target[rows], WEIGHT[rows], shift)

    def score(model, rows):
        shift = None if offset is None else offset[rows]
        return model.history_.score(X[rows], target[rows], "loss", scored[rows], shift)[-1]

    expected = np.array([[score(fit(alpha, train), test) for alpha in ALPHAS] for train, test in pairs])
    assert found.alphas_.tolist() == ALPHAS
    np.testing.assert_allclose(found.cv_scores_, expected, rtol=2e-3)
    assert found.alpha_ == ALPHAS[np.average(expected, 0, [scored[test].sum() for _, test in pairs]).argmin()]
    path = [fit(alpha, slice(None)).coef_ for alpha in ALPHAS]
    np.testing.assert_allclose(found.coef_path_ * X.std(axis=0), path * X.std(axis=0), atol=5e-3)
    assert found.converged_
    np.testing.assert_allclose(found.coef_, path[ALPHAS.index(found.alpha_)], atol=5e-3)


def test_an_outlying_row_does_not_stall_the_path():
    rows, labels = X.copy(), y > 0
    rows[labels.argmax(), :2] = 1e6 * np.sign(np.corrcoef(X[:, :2].T, y)[-1, :2])
    found = LinearClassifier(alpha="cv", l1_ratio=1.0, alphas=np.geomspace(1e-2, 1e-8, 10), cv=2).fit(rows, labels)
    alone = LinearClassifier(alpha=1e-8, l1_ratio=1.0).fit(rows, labels)
    np.testing.assert_allclose(found.coef_path_[-1], alone.coef_, atol=0.01)


def test_agrees_with_scikit_learn():
    peer = LassoCV(alphas=20, eps=1e-4, cv=KFold(4), tol=1e-10, max_iter=100_000).fit(X, y)
    ours = LinearRegressor(alpha="cv", alphas=peer.alphas_, l1_ratio=1, penalty_scale=None, cv=KFold(4)).fit(X, y)
    assert ours.alpha_ == peer.alpha_
    np.testing.assert_allclose(2 * ours.cv_scores_.T, peer.mse_path_, rtol=2e-3)

    Cs, splitter = 1 / (np.array(ALPHAS) * 180), StratifiedKFold(4)
    peer = LogisticRegressionCV(Cs=Cs, cv=splitter, scoring="neg_log_loss", solver="newton-cholesky", tol=1e-10)
    is_recent = "use_legacy_attributes" in peer.get_params()
    peer.set_params(**{"l1_ratios": (0.0,), "use_legacy_attributes": False} if is_recent else {}).fit(X, y > 0)
    ours = LinearClassifier(alpha="cv", alphas=ALPHAS, penalty_scale=None, cv=splitter).fit(X, y > 0)
    np.testing.assert_allclose(ours.cv_scores_, -(peer.scores_[:, 0] if is_recent else peer.scores_[True]), rtol=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_the_default_grid_follows_the_units(loss, l1_ratio):
    estimator = LinearRegressor(loss, alpha="cv", l1_ratio=l1_ratio, alphas=8, cv=3)
    plain, scaled = clone(estimator).fit(X, y), clone(estimator).fit(X * 10.0 ** np.arange(-4, 4), 1e5 * y)
    np.testing.assert_allclose(scaled.predict(X * 10.0 ** np.arange(-4, 4)) / 1e5, plain.predict(X), atol=0.05)
    assert np.abs(plain.coef_path_[0]).sum() < 0.1 * np.abs(plain.coef_path_[-1]).sum()
    free = LinearRegressor(loss).fit(X, y)
    assert plain.history_.score(X, y)[-1] < 1.1 * free.history_.score(X, y)[-1]


def test_the_lasso_grid_starts_where_every_coefficient_is_zero():
    path = LinearClassifier(alpha="cv", l1_ratio=1.0).fit(X, THREE).coef_path_
    assert path.shape == (20, 3, 8) and not path[0].any() and path[1].any()


def parts(labels, cv, weight=None):
    data = in_memory(np.ones((len(labels), 1)), labels, Settings.for_task("classification"), weight)
    return [[part(data.engine.block).rows for part in split] for split in folds.splits(data, cv, 0)]


def test_folds_are_stratified_on_sorted_rows():
    labels = np.repeat([0, 1, 2], [50, 45, 5])
    for train, test in parts(labels, 5):
        assert np.bincount(labels[test]).tolist() == [10, 9, 1]
        assert sorted([*train, *test]) == list(range(100))


def test_folds_of_many_rows_need_no_list(monkeypatch):
    monkeypatch.setattr(folds, "MOST_DEALT_ROWS", 10)
    found = parts(np.arange(30_000) % 3, 3)
    assert sorted(np.concatenate([test for _, test in found])) == list(range(30_000))
    for train, test in found:
        assert len(np.union1d(train, test)) == len(train) + len(test) == 30_000
        np.testing.assert_allclose(np.bincount(test % 3), 10_000 / 3, rtol=0.06)


def test_a_weight_of_zero_is_a_dropped_row():
    weight = np.zeros(240)
    weight[:30] = 1
    weighted = LinearClassifier(alpha="cv").fit(X, y > 0, weight)
    dropped = LinearClassifier(alpha="cv").fit(X[:30], y[:30] > 0)
    np.testing.assert_allclose(weighted.cv_scores_, dropped.cv_scores_, rtol=0.02)
    assert weighted.alpha_ == pytest.approx(dropped.alpha_)
    mostly_empty = LinearRegressor(alpha="cv", cv=KFold(16)).fit(X, y, weight)
    assert np.isfinite(mostly_empty.cv_scores_[:2]).all() and np.isnan(mostly_empty.cv_scores_[2:]).all()
    assert mostly_empty.converged_


@pytest.mark.parametrize("labels", [THREE, np.where(y > 0, "a", "b")])
def test_a_class_of_one_row(labels):
    model = LinearClassifier(alpha="cv", alphas=ALPHAS).fit(X, np.append(labels[:-1], "rare"))
    assert model.classes_[-1] == "rare" and model.cv_scores_.max() < 1.5


def test_every_kind_of_cv():
    pairs = list(TimeSeriesSplit(3).split(X))
    masks = [[np.isin(np.arange(240), part) for part in pair] for pair in pairs]
    lists = [(train.tolist()[::-1], (test - 240).tolist()) for train, test in pairs]
    scores = [
        LinearRegressor(alpha="cv", cv=cv).fit(X, y).cv_scores_
        for cv in (TimeSeriesSplit(3), iter(pairs), masks, lists)
    ]
    for other in scores[1:]:
        np.testing.assert_array_equal(other, scores[0])
    assert LinearRegressor(alpha="cv", cv=None).fit(X, y).cv_scores_.shape == (5, 20)


def test_dask_gets_the_same_folds():
    array = pytest.importorskip("dask.array")
    local = LinearClassifier(alpha="cv", alphas=ALPHAS, cv=2).fit(X, y > 0)
    lazy = clone(local).fit(array.from_array(X, (100, 8)), array.from_array(y > 0, 100))
    np.testing.assert_allclose(lazy.cv_scores_, local.cv_scores_, rtol=1e-3)


def test_x_is_not_copied():
    large = np.random.default_rng(0).normal(size=(20_000, 150))
    model = LinearRegressor(alpha="cv", alphas=3, cv=3).fit(X, y)
    tracemalloc.start()
    model.fit(large, large[:, 0] + large[::-1, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.35 * large.nbytes


def test_another_solver_fits_the_final_model_and_the_search_is_saved(tmp_path):
    model = LinearClassifier(alpha="cv", cv=StratifiedKFold(3), solver=SGD(max_steps=7)).fit(X, y > 0)
    assert model.history_.step[-1] == 7
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(schuss.load(tmp_path / "model").cv_scores_, model.cv_scores_)
    assert not hasattr(model.set_params(alpha=0.1).fit(X, y > 0), "alphas_")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cv": 1}, "cv must be"),
        ({"cv": 2.5}, "cv must be"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": 241}, "only n_samples=240"),
        ({"cv": []}, "no split"),
        ({"cv": [1, 2]}, "split 0"),
        ({"cv": [([0, 1], [240])]}, "row 240"),
        ({"cv": [([0.5], [2])]}, "float64"),
        ({"cv": GroupKFold(3)}, "splitter.split"),
        ({"alphas": 0}, "alphas must be"),
        ({"alphas": 0.1}, "alphas must be"),
        ({"alphas": [1, -1]}, "alphas must be"),
        ({"alphas": [np.nan]}, "alphas"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(InputError, match=words):
        LinearRegressor(alpha="cv", **settings).fit(X, y)
