"""A fit on files gives the model of the same rows in memory, whatever the budget."""

import numpy as np
import pandas as pd
import pytest
from scale.samples import assert_same_model, frame_of, numeric, raw_frame
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, r2_score

import schuss
from schuss import Files, InputError, LinearClassifier, LinearRegressor
from schuss.training.from_files.holdout import hold_out
from schuss.training.from_files.loading import load_files

TIGHT = {"tol": 1e-11}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False, compression={"method": "gzip", "compresslevel": 1}),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, double_precision=15),
}


def write(frame, folder, suffix="parquet", count=5):
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        WRITERS[suffix](frame.iloc[rows], folder / f"part{number}.{suffix}")
    return str(folder / f"part*.{suffix}")


def place(files):
    with load_files(files) as loaded:
        return loaded.place


@pytest.fixture(scope="module")
def sorted_rows(tmp_path_factory):
    X, y = numeric(120_000)
    return X, y, write(frame_of(X, y=y), tmp_path_factory.mktemp("sorted"), count=9)


@pytest.mark.parametrize(("memory", "expected"), [("1MB", "disk"), ("12MB", "disk"), (None, "memory")])
def test_it_switches_by_itself_and_matches_scikit_learn(sorted_rows, memory, expected):
    X, y, pattern = sorted_rows
    files = Files(pattern, "y", memory=memory)
    assert place(files) == expected
    model = LinearClassifier(penalty_scale=None, **TIGHT).fit(files)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=1e-4)
    np.testing.assert_allclose(model.predict_proba(files), peer.predict_proba(X), atol=1e-4)
    assert model.score(files) == pytest.approx(accuracy_score(y, model.predict(frame_of(X))), abs=1e-12)


@pytest.mark.parametrize("suffix", WRITERS)
def test_raw_columns_in_every_format(tmp_path, suffix):
    frame = raw_frame()
    files = Files(write(frame, tmp_path, suffix), -1, memory="1MB")
    X, y = frame.drop(columns="bought"), frame["bought"]
    model, expected = LinearClassifier(**TIGHT).fit(files), LinearClassifier(**TIGHT).fit(X, y)
    assert_same_model(model, expected, X)
    np.testing.assert_array_equal(model.predict(files), model.predict(X))


@pytest.mark.parametrize(
    "estimator",
    [
        LinearClassifier(class_weight="balanced", **TIGHT),
        LinearClassifier(class_weight={0: 1, 1: 0, 2: 3}, **TIGHT),
        LinearClassifier(alpha=0.02, l1_ratio=1.0, **TIGHT),
        LinearClassifier("squared_hinge", **TIGHT),
        LinearRegressor(**TIGHT),
        LinearRegressor(solver="exact"),
        LinearRegressor("poisson", **TIGHT),
        LinearRegressor("huber", epsilon=0.5, **TIGHT),
    ],
    ids=repr,
)
def test_losses_and_solvers_with_weights_and_offsets(tmp_path, estimator):
    X, y = numeric(classes=3)
    rng = np.random.default_rng(1)
    weight, offset = rng.integers(0, 4, len(y)), rng.normal(size=len(y)) / 10
    files = Files(write(frame_of(X, y=y, w=weight, o=offset), tmp_path), "y", weight="w", offset="o", memory="1MB")
    expected = type(estimator)(**estimator.get_params()).fit(frame_of(X), y, weight, offset)
    assert_same_model(estimator.fit(files), expected, frame_of(X))
    if isinstance(estimator, LinearRegressor):
        predicted = estimator.predict(frame_of(X), offset)
        np.testing.assert_allclose(estimator.predict(files), predicted)
        assert estimator.score(files) == pytest.approx(r2_score(y, predicted, sample_weight=weight))


@pytest.mark.parametrize("memory", ["1MB", None])
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_files_of_different_widths(tmp_path, zero_based, memory):
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 300), density=0.03, rng=rng, format="lil")
    X[:10_000, 250:] = 0
    X = sparse.csr_matrix(X)
    y = np.where(X @ rng.normal(size=300) + rng.logistic(size=20_000) > 0, 1, -1)
    for number, rows in enumerate((slice(10_000), slice(10_000, None))):
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / f"{number}.txt"), zero_based=zero_based)
    files = Files(tmp_path / "*.txt", memory=memory)
    model = LinearClassifier(**TIGHT).fit(files)
    assert_same_model(model, LinearClassifier(**TIGHT).fit(X, y), X)
    np.testing.assert_array_equal(model.predict(Files(tmp_path / "0.txt")), model.predict(X[:10_000]))
    assert model.score(files) == pytest.approx(model.score(X, y))


def test_gaps_and_an_identifier_that_show_only_in_the_last_file(tmp_path):
    X, y = numeric()
    X[-50:, 2] = np.nan
    files = Files(write(frame_of(X, index=np.arange(len(y)), y=y), tmp_path), "y", memory="1MB")
    model = LinearClassifier(**TIGHT).fit(files)
    assert_same_model(model, LinearClassifier(**TIGHT).fit(frame_of(X), y), frame_of(X))
    assert "c2 is missing" in model.coef_names_


def test_a_column_of_numbers_that_turns_into_labels(tmp_path):
    X, y = numeric(8000, 2)
    grade = np.where(np.arange(8000) < 1600, np.arange(8000) % 3, np.array(["A", "B"])[np.arange(8000) % 2])
    frame = frame_of(X, grade=grade)
    model = LinearClassifier(**TIGHT).fit(Files(write(frame.assign(y=y), tmp_path, "csv"), -1, memory="1MB"))
    assert_same_model(model, LinearClassifier(**TIGHT).fit(frame, y), frame)


@pytest.mark.parametrize("gap", ["", "unknown"])
def test_rows_without_a_target_count_for_nothing(tmp_path, gap):
    X, y = numeric(5000, 2)
    X[::7, 0] = np.nan
    X[:1000, 0] += 50  # It would move the mean that fills the gaps.
    target = np.where(np.arange(5000) < 1000, gap, (y + X[:, 1] / 100).astype(str))
    files = Files(write(frame_of(X, y=target), tmp_path, "csv"), -1, memory="1MB")
    with load_files(files) as loaded:
        assert (loaded.unlabelled, loaded.data.engine.shape.rows) == (1000, 4000)
    expected = LinearRegressor().fit(frame_of(X[1000:]), target[1000:].astype(float))
    model = LinearRegressor().fit(files)
    assert_same_model(model, expected, frame_of(X))
    assert len(model.predict(files)) == 5000


def test_dropped_and_typed_columns_by_position_in_the_file(tmp_path):
    X, y = numeric(3000, 3)
    frame = frame_of(X, floor=np.arange(3000) % 4)
    files = Files(write(pd.concat([pd.DataFrame({"y": y}), frame], axis=1), tmp_path, "csv"), 0, memory="1MB")
    model = LinearClassifier(drop=[1], column_types={-1: "category"}, **TIGHT).fit(files)
    expected = LinearClassifier(drop="c0", column_types={"floor": "category"}, **TIGHT).fit(frame, y)
    assert_same_model(model, expected, frame)


def test_a_saved_model_remembers_its_columns(tmp_path):
    X, y = numeric(2000)
    frame = frame_of(X, y=y, w=1 + y)
    LinearClassifier().fit(Files(write(frame, tmp_path, "csv"), "y", weight="w")).save(tmp_path / "model")
    model = schuss.load(tmp_path / "model")
    frame.iloc[:, ::-1].drop(columns="w").to_csv(tmp_path / "test.csv", index=False)
    assert model.score(Files(tmp_path / "test.csv")) == pytest.approx(model.score(frame_of(X), y))


def test_an_exposure_is_an_offset_of_its_logarithm(tmp_path):
    (tmp_path / "a.csv").write_text("x,years,claims\n0,1,2\n0,3,6\n1,2,2\n1,0,\n")
    model = LinearRegressor("poisson", **TIGHT).fit(Files(tmp_path / "a.csv", "claims", exposure="years"))
    assert (model.intercept_, model.coef_[0]) == pytest.approx((np.log(2), -np.log(2)), abs=1e-5)
    (tmp_path / "b.csv").write_text("x,years\n0,10\n")
    assert model.predict(Files(tmp_path / "b.csv")) == pytest.approx([20], rel=1e-4)
    with pytest.raises(InputError, match="Row 4 of column 'years' has an exposure of 0"):
        model.predict(Files(tmp_path / "a.csv"))


@pytest.mark.parametrize("solver", ["sgd", "saga", "gd"])
def test_descents_train_on_a_file_sorted_by_label(sorted_rows, solver):
    X, y, pattern = sorted_rows
    model = LinearClassifier(solver=solver).fit(Files(pattern, -1, memory="4MB"))
    best = log_loss(y, LogisticRegression(solver="newton-cholesky").fit(X, y).predict_proba(X))
    constant = log_loss(y, np.full(len(y), y.mean()))
    assert (log_loss(y, model.predict_proba(frame_of(X))) - best) / (constant - best) < 0.01


def test_the_search_for_alpha_and_standard_errors(tmp_path):
    X, y = numeric(20_000)
    files = Files(write(frame_of(X, y=y), tmp_path), -1, memory="1MB")
    searched = LinearClassifier(alpha="cv", alphas=4, cv=3, **TIGHT).fit(files)
    assert_same_model(searched, LinearClassifier(alpha=searched.alpha_, **TIGHT).fit(frame_of(X), y), frame_of(X))
    assert searched.cv_scores_.mean(axis=0).min() == pytest.approx(log_loss(y, searched.predict_proba(files)), rel=0.01)
    assert str(LinearRegressor().fit(files).summary()) == str(LinearRegressor().fit(frame_of(X), y).summary())


def test_a_model_of_an_array_scores_a_file(tmp_path):
    X, y = numeric(2000)
    model, files = LinearClassifier().fit(X, y), Files(write(frame_of(X, y=y), tmp_path))
    np.testing.assert_array_equal(model.predict(files), model.predict(X))
    assert model.score(files) == pytest.approx(model.score(X, y))


def test_errors_give_the_row_in_the_whole_table(tmp_path):
    X, y = numeric()
    weight = np.ones(len(y))
    weight[25_000] = -1
    with pytest.raises(InputError, match="Row 25001 of column 'w'"):
        LinearClassifier().fit(Files(write(frame_of(X, y=y, w=weight), tmp_path), "y", weight="w", memory="1MB"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: LinearClassifier().fit(Files(path), [0, 1]), "target="),
        (lambda path: LinearClassifier().fit(Files(path, "z")), "'z'"),
        (lambda path: LinearClassifier(drop="y").fit(Files(path, "y")), "is the target"),
        (lambda path: LinearClassifier().fit(Files(path)), "--target.*The columns are 'x', 'y'"),
        (lambda path: Files(path, seperator=";"), "no option 'seperator'"),
        (lambda path: LinearClassifier().fit(Files(path, "y", format="libsvm")), "no names"),
    ],
)
def test_bad_calls(tmp_path, call, message):
    (tmp_path / "a.csv").write_text("x,y\n1,0\n2,1\n")
    with pytest.raises(InputError, match=message):
        call(tmp_path / "a.csv")


def test_the_rows_held_out_do_not_depend_on_the_budget(sorted_rows):
    X, y, pattern = sorted_rows
    choices = []
    for memory in ("1MB", None):
        with load_files(Files(pattern, -1, memory=memory)) as loaded:
            rest, held = hold_out(loaded.data, 0.2, 3)
            chosen = np.concatenate(rest.engine.sum(lambda block: [block.weight == 0]))
        np.testing.assert_array_equal(held.X, X[chosen])
        np.testing.assert_array_equal(held.y[:, 0], y[chosen])
        choices.append(chosen)
    np.testing.assert_array_equal(*choices)
    assert choices[0].mean() == pytest.approx(0.2, abs=0.01)


def test_windows_hold_every_row_once_and_mix_the_labels(sorted_rows):
    X, y, pattern = sorted_rows
    with load_files(Files(pattern, -1, memory="8MB")) as loaded:
        windows = list(loaded.data.engine.visit(0))
    assert len(windows) > 10
    assert all(abs(window.y.mean() - y.mean()) < 0.01 for window in windows)
    rows = np.concatenate([np.column_stack((window.X, window.y)) for window in windows])
    np.testing.assert_array_equal(rows[rows[:, 0].argsort()], np.column_stack((X, y))[X[:, 0].argsort()])
