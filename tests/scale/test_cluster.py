"""Dask collections and files on a real cluster of two worker processes."""

import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
from scale.samples import assert_same_model, frame_of, numeric, raw_frame
from scipy import sparse
from sklearn.base import clone

from schuss import Files, InputError, LinearClassifier, LinearRegressor, SchussError
from schuss.engines import cluster
from schuss.engines.workers import Workers

distributed = pytest.importorskip("distributed")
dask, da, dd = map(pytest.importorskip, ("dask", "dask.array", "dask.dataframe"))

TIGHT = {"tol": 1e-11}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
UNEVEN = (0, 1, 9000, 0, 20, 3000, 2979, *[1500] * 10)  # Most hold a single class, and they need a tree.


@pytest.fixture(scope="module")
def running():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOOPBACK) as local:
        yield local


@pytest.fixture
def client(running):
    with distributed.Client(running) as client:
        yield client


@pytest.fixture
def small_tasks(monkeypatch):
    """Test data is so small that its partitions would otherwise be joined into one."""
    monkeypatch.setattr(cluster, "_SMALL_TASK", 100_000)


@pytest.mark.parametrize(("layout", "classes"), [(np.asarray, 3), (sparse.csr_array, 2)])
def test_empty_uneven_and_single_class_partitions(client, small_tasks, layout, classes):
    X, y = numeric(classes=classes)
    y = np.array(["ant", "bee", "cat"])[y]
    lazy = da.from_array(X, (UNEVEN, 6)).map_blocks(layout, meta=layout(X[:1]))
    model = LinearClassifier(**TIGHT).fit(lazy, da.from_array(y, 7000))
    assert_same_model(model, LinearClassifier(**TIGHT).fit(X, y), X)
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(X))
    assert model.score(lazy, y) == pytest.approx(model.score(X, y))


def test_a_raw_dataframe_whose_partitions_have_unknown_lengths(client, small_tasks):
    frame = raw_frame()
    lazy = dd.from_pandas(frame, npartitions=6)
    lazy, frame = (table[(table.index.to_series() >= 2500) & (table["town"] != "Cork")] for table in (lazy, frame))
    X, y = frame.drop(columns="bought"), frame["bought"]
    model = LinearClassifier(**TIGHT).fit(lazy.drop(columns="bought"), lazy["bought"])
    assert_same_model(model, LinearClassifier(**TIGHT).fit(X, y), X)
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    np.testing.assert_allclose(
        model.decision_function(lazy, y.index / 9).compute(), model.decision_function(X, y.index / 9)
    )


def test_the_workers_read_files_themselves(running, tmp_path, monkeypatch):
    frame = raw_frame()
    monkeypatch.chdir(tmp_path)
    for number, rows in enumerate((slice(5000), slice(0), slice(5000, None))):
        frame[rows].to_csv(f"{number}.csv", index=False)
    X, y = frame.drop(columns="bought"), frame["bought"]
    model = LinearClassifier(**TIGHT).fit(Files("*.csv", "bought", scheduler=running.scheduler_address))
    assert_same_model(model, LinearClassifier(**TIGHT).fit(X, y), X)


def test_the_data_stays_on_the_workers_and_goes_after_the_fit(client, monkeypatch):
    X, y = numeric(200_000)
    lazy = da.from_array(X, (100_000, 6)).persist()
    received, copies, add = [], [], Workers.add

    def measured(self, *arguments):
        total = add(self, *arguments)
        copies.extend(len(places) for key, places in client.who_has().items() if "encode" in str(key))
        received.append(len(distributed.protocol.pickle.dumps(total)))
        return total

    monkeypatch.setattr(Workers, "add", measured)
    assert LinearClassifier().fit(lazy, y).converged_
    assert max(received) < 5000
    assert len(received) < 40
    assert max(copies) == 1
    for _ in range(200):  # Releases go out in the background.
        if not (left := [key for key in client.who_has() if "schuss" in str(key)]):
            break
        time.sleep(0.05)
    assert not left


def test_bad_input_names_its_row(client):
    X, y = numeric(1000)
    X[700, 2] = np.nan
    with pytest.raises(InputError, match="NaN at row 700, column 2"):
        LinearClassifier().fit(da.from_array(X, (300, 6)), y)


def test_a_block_of_another_length_than_declared(client):
    X, y = numeric(1000)
    short = da.from_array(X, (500, 6)).map_blocks(lambda block: block[1:], dtype=float)
    for estimator in (LinearClassifier(), LinearRegressor()):
        with pytest.raises(InputError, match=r"block of X has shape \(499, 6\), but the Dask array declares"):
            estimator.fit(short, y)


def test_a_worker_killed_during_the_fit(client, small_tasks):
    X, y = numeric(60_000)
    victims = []

    def kill_one(snapshot):
        if snapshot.step and not victims:
            holdings = {worker: sum("schuss" in str(key) for key in keys) for worker, keys in client.has_what().items()}
            victims.append(client.run(os.getpid)[max(holdings, key=holdings.get)])
            os.kill(victims[0], signal.SIGKILL)

    model = LinearClassifier(class_weight="balanced", **TIGHT)
    expected = clone(model).fit(X, y)
    model.fit(da.from_array(X, (15_000, 6)), da.from_array(y, 15_000), callback=kill_one)
    assert victims
    assert victims[0] not in client.run(os.getpid).values()
    assert_same_model(model, expected, X)


def test_scattered_data_that_is_lost_is_an_error(client):
    X, y = numeric(3000)
    piece = client.scatter(X)
    client.cancel(piece)
    with pytest.raises(SchussError, match="cannot compute it again"):
        LinearClassifier().fit(da.from_delayed(piece, X.shape, meta=X[:0]), y)


def test_an_address_without_a_scheduler(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,0\n2,1\n")
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty:
        files = Files(tmp_path / "a.csv", "y", scheduler=empty.scheduler_address)
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            with pytest.raises(SchussError, match="has no workers"):
                LinearClassifier().fit(files)
            empty.close()
            with pytest.raises(SchussError, match="Cannot connect"):
                LinearClassifier().fit(files)


class TestWithoutACluster:
    """The same tasks run on Dask's threads."""

    @pytest.mark.parametrize(
        "estimator",
        [
            LinearRegressor(**TIGHT),
            LinearRegressor(solver="exact"),
            LinearRegressor(alpha=0.1, l1_ratio=0.5, **TIGHT),
        ],
        ids=repr,
    )
    def test_several_targets_with_weights_and_offsets(self, small_tasks, estimator):
        X, y = numeric()
        Y, weight, offset = np.column_stack((y, X[:, 0] ** 2)), np.arange(len(y)) // 9000, X[:, 1] ** 2
        lazy = da.from_array(X, (UNEVEN, 4))
        others = da.from_array(Y, (7000, 1)), weight, da.from_array(offset, 999)
        model = clone(estimator).fit(lazy, *others)
        assert_same_model(model, clone(estimator).fit(X, Y, weight, offset), X)
        np.testing.assert_allclose(model.predict(lazy, others[2]).compute(), model.predict(X, offset))
        assert model.score(lazy, *others) == pytest.approx(model.score(X, Y, weight, offset))

    def test_a_class_without_weight_empties_partitions(self, small_tasks):
        X, y = numeric(classes=3)
        model = LinearClassifier(class_weight={0: 0, 1: 1, 2: 2}, **TIGHT)
        assert_same_model(clone(model).fit(da.from_array(X, (UNEVEN, 6)), y), model.fit(X, y), X)

    def test_gd_runs_and_sgd_names_the_alternatives(self):
        X, y = numeric(3000)
        lazy, model = da.from_array(X, (1000, 6)), LinearClassifier(solver="gd", tol=1e-10)
        assert_same_model(model.fit(lazy, y), LinearClassifier(**TIGHT).fit(X, y), X)
        with pytest.raises(InputError, match="solver='auto', 'gd' or 'exact'"):
            LinearClassifier(solver="sgd").fit(lazy, y)

    def test_a_shuffled_dataframe_keeps_its_labels(self):
        X, y = numeric(4000)
        lazy = dd.from_pandas(frame_of(X, y=y), npartitions=4).shuffle("c0")
        model = LinearClassifier(**TIGHT).fit(lazy.drop(columns="y"), lazy["y"])
        assert_same_model(model, LinearClassifier(**TIGHT).fit(frame_of(X), y), frame_of(X))

    def test_predict_is_lazy(self):
        def fail(block):
            raise RuntimeError("computed")

        X, y = numeric(500)
        model = LinearClassifier().fit(X, y)
        predicted = model.predict_proba(da.from_array(X, (200, 6)).map_blocks(fail, meta=X[:0]))
        assert predicted.shape == (500, 2)
        with pytest.raises(RuntimeError, match="computed"):
            predicted.compute()
        with pytest.raises(InputError, match="X has 5 features"):
            model.predict(da.from_array(X[:, :5]))

    @pytest.mark.parametrize(
        ("X", "y", "message"),
        [
            (np.ones((9, 2)), np.arange(8) % 2, "X has 9 rows, but y has 8"),
            (np.ones(9), np.arange(9) % 2, "two dimensions"),
            (np.ones((0, 2)), np.ones(0), "no rows"),
            (np.ones((9, 2)), np.ones(9), "only one class"),
            (
                np.ones((9, 2)),
                np.where(np.arange(9) == 5, np.nan, 1),
                "starts at row 4: y contains NaN at row 1",
            ),
        ],
    )
    def test_bad_input(self, X, y, message):
        with pytest.raises(InputError, match=message):
            LinearClassifier().fit(da.from_array(X, 4), da.from_array(y, 4))

    def test_a_series_of_labels_in_memory(self):
        X, y = numeric(900)
        labels = pd.Series(np.array(["no", "yes"])[y], dtype="category")
        model = LinearClassifier(**TIGHT).fit(dd.from_pandas(frame_of(X), npartitions=3), labels)
        assert list(model.classes_) == ["no", "yes"]
        assert_same_model(model, LinearClassifier(**TIGHT).fit(frame_of(X), labels), frame_of(X))
