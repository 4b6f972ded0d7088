"""Bad input gets an error that names the argument and the place, and never reaches a kernel."""

import numpy as np
import pytest
from scipy import sparse

from schuss import InputError, LinearClassifier, LinearRegressor

X = np.random.default_rng(0).normal(size=(12, 3))
Y = np.arange(12) % 2


def with_value(array, place, value):
    array = np.array(array, object if value is None or isinstance(value, str) else float)
    array[place] = value
    return array


@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": with_value(X, (4, 2), np.nan)}, "X contains NaN at row 4, column 2"),
        ({"X": with_value(X, (4, 2), -np.inf)}, "X contains infinity at row 4, column 2"),
        ({"X": sparse.csc_array(with_value(X, (11, 1), np.inf))}, "X contains infinity at row 11, column 1"),
        ({"X": np.ma.masked_array(X, X[3, 0] == X)}, "X contains NaN at row 3, column 0"),
        ({"X": with_value(X, (5, 0), np.nan), "sample_weight": np.arange(12) != 5}, "NaN at row 5, column 0"),
        ({"X": with_value(X, (1, 1), "a")}, "X must hold numbers, but row 1, column 1"),
        ({"X": with_value(X, (0, 1), 1e200)}, "too large to square in column 1"),
        ({"X": X * [1, 1, 1e-170]}, "too small to square in column 2"),
        ({"X": X[:0], "y": Y[:0]}, "X has no rows"),
        ({"X": {1, 2}}, "X must be an array here, not set"),
        ({"X": X[:, 0]}, "X must have two dimensions"),
        ({"y": with_value(Y, 7, np.nan)}, "y contains NaN at row 7"),
        ({"y": with_value(Y, 7, None)}, "y contains NaN.* at row 7"),
        ({"y": Y[1:]}, "X has 12 rows, but y has 11"),
        ({"sample_weight": with_value(Y, 3, -1)}, "sample_weight must not be negative, but is -1 at row 3"),
        ({"sample_weight": np.zeros(12)}, "sample_weight .* every row has a weight of zero"),
        ({"sample_weight": np.ones(3)}, "sample_weight has 3"),
        ({"offset": with_value(Y, 2, np.inf)}, "offset contains infinity at row 2"),
        ({"offset": np.ones((12, 4))}, "offset has 4 columns"),
        ({"coef_init": np.ones(4)}, r"coef_init must have shape \(1, 3\)"),
    ],
)
def test_bad_data_is_named_and_the_last_model_is_kept(kind, arguments, message):
    model = kind().fit(X, Y)
    before = model.coef_.copy()
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": X, "y": Y, **arguments})
    assert np.array_equal(model.coef_, before)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (LinearClassifier(), np.ones(12), "only one class"),
        (LinearClassifier(), X[:, 0], "looks continuous"),
        (LinearClassifier(), ["a"] * 11 + [np.nan], "missing label at row 11"),
        (LinearClassifier(class_weight={"1": 2}), Y, "class_weight names '1'"),
        (LinearClassifier("huber"), Y, "loss must be one of log_loss"),
        (
            LinearRegressor("poisson"),
            with_value(Y, 9, -2),
            "zero or more for loss='poisson', but is -2 at row 9",
        ),
        (LinearRegressor("gamma"), Y, "above zero for loss='gamma', but is 0 at row 0"),
        (LinearRegressor("poisson"), 0 * Y, "zero in every row"),
        (LinearRegressor("quantile", quantile=1), Y, "quantile must be between 0 and 1"),
        (LinearRegressor("tweedie", power=3), Y, "power must be from 1 to 2"),
        (LinearRegressor(), 1e-170 * Y, "y has values too small"),
        (LinearRegressor(alpha=-1), Y, "alpha must be"),
        (LinearRegressor(l1_ratio=np.nan), Y, "l1_ratio must be"),
        (LinearRegressor(penalty_scale=[1, 1]), Y, "each of the 3 columns"),
        (LinearRegressor(solver="lbfgs"), Y, "solver must be one of auto"),
        (LinearRegressor(n_jobs=0), Y, "n_jobs must be"),
    ],
)
def test_bad_targets_and_settings(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("order", ["C", "F"])
def test_bad_rows_at_predict_time_even_under_a_zero_coefficient(order):
    model = LinearRegressor().fit(np.column_stack((X, np.ones(12))), Y)
    with pytest.raises(InputError, match="X contains NaN at row 19000, column 3"):
        model.predict(np.asarray(with_value(np.ones((20_000, 4)), (19_000, 3), np.nan), order=order))
    with pytest.raises(InputError, match="X has 3 features, but LinearRegressor is expecting 4"):
        model.predict(X)


@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.csc_array, sparse.bsr_array])
@pytest.mark.parametrize(
    ("part", "place", "value"),
    [("indices", 1, 99), ("indices", 0, -1), ("indices", -1, 2**31 - 1),
     ("indptr", 1, 999), ("indptr", 1, -4), ("indptr", 0, 1), ("indptr", -1, 10**6)],
)  # fmt: skip
def test_a_damaged_sparse_matrix_is_refused(storage, part, place, value):
    damaged = storage(X, blocksize=(1, 1)) if storage is sparse.bsr_array else storage(X)
    getattr(damaged, part)[place] = value
    model = LinearRegressor().fit(X, Y)
    for use in (model.predict, lambda X: model.fit(X, Y), lambda X: LinearRegressor().partial_fit(X, Y)):
        with pytest.raises(InputError, match="damaged sparse matrix"):
            use(damaged)


@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
def test_a_score_needs_some_weight(kind):
    with pytest.raises(InputError, match="nothing to score"):
        kind().fit(X, Y).score(X, Y, np.zeros(12))


def test_damaged_coordinates_and_short_arrays_are_refused():
    coordinates, short = sparse.coo_array(X), sparse.csr_array(X)
    coordinates.row[3], short.data = 12, short.data[:5]
    for damaged in (coordinates, short):
        with pytest.raises(InputError, match="damaged sparse matrix"):
            LinearRegressor().fit(damaged, Y)
