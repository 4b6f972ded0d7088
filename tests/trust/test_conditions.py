"""Fits under threads, forks and joblib, and what Ctrl-C or a kill leaves behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info

import schuss
from schuss import LinearClassifier, LinearRegressor
from schuss.engines import sums
from schuss.solvers.registry import SOLVERS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30_000, 20))  # Enough for a pass to be split over threads.
Y = (X[:, 0] + RNG.logistic(size=len(X)) > 0) * 1
MODELS = {name: LinearRegressor(solver=name, n_jobs=2) for name in SOLVERS} | {
    "hinge": LinearClassifier("hinge", n_jobs=2),
    "lasso": LinearRegressor(alpha=0.01, l1_ratio=1, n_jobs=2),
    "cv": LinearClassifier(alpha="cv", alphas=3, cv=2, n_jobs=2),
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def coefficients(name):
    return clone(MODELS[name]).fit(X, Y).coef_


@pytest.fixture(scope="module")
def expected():
    return {name: coefficients(name) for name in MODELS}


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def test_several_threads_fit_at_once(expected):
    before = blas_threads()
    with ThreadPoolExecutor(len(MODELS)) as pool:
        for name, found in zip(MODELS, pool.map(coefficients, MODELS), strict=True):
            np.testing.assert_array_equal(found, expected[name], name)
    assert blas_threads() == before


def test_several_threads_predict_with_one_model():
    model, parts = clone(MODELS["auto"]).fit(X, Y), [X[start:] for start in range(8)]
    with ThreadPoolExecutor(len(parts)) as pool:
        for part, found in zip(parts, pool.map(model.predict, parts), strict=True):
            np.testing.assert_allclose(found, part @ model.coef_ + model.intercept_, atol=1e-12)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_fits_while_its_parent_is_in_a_fit(expected):
    found = {}

    def fork(snapshot):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found.update(zip(MODELS, pool.map_async(coefficients, MODELS).get(timeout=120), strict=True))
        return True

    clone(MODELS["gd"]).fit(X, Y, callback=fork)
    np.testing.assert_equal(found, expected)


def test_joblib_workers_fit_read_only_memory_maps(expected):
    names = ["auto", "sgd", "hinge"]
    run = joblib.Parallel(2, max_nbytes=1000)
    for name, model in zip(names, run(joblib.delayed(clone(MODELS[n]).fit)(X, Y) for n in names), strict=True):
        np.testing.assert_allclose(model.coef_, expected[name], atol=1e-9, err_msg=name)
    joblib.externals.loky.get_reusable_executor().shutdown()


@posix
@pytest.mark.parametrize("name", MODELS)
def test_ctrl_c_in_any_pass_leaves_the_last_model(name, expected, monkeypatch):
    model = clone(MODELS[name]).fit(X[:200], Y[:200])
    before, threads, operations, calls, fatal = model.predict(X), blas_threads(), sums.operations, 0, None

    def counted(matrix):
        nonlocal calls
        if threading.current_thread() is threading.main_thread():
            calls += 1
            if calls == fatal:
                signal.raise_signal(signal.SIGINT)
        return operations(matrix)

    monkeypatch.setattr(sums, "operations", counted)
    coefficients(name)
    for fatal in np.linspace(1, calls, 4, dtype=int):  # noqa: B007  `counted` reads it.
        calls = 0
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
    monkeypatch.undo()
    np.testing.assert_array_equal(model.predict(X), before)
    assert blas_threads() == threads
    np.testing.assert_array_equal(model.fit(X, Y).coef_, expected[name])


@posix
def test_ctrl_c_does_not_wait_for_a_long_factorisation(monkeypatch):
    answered, finished = threading.Event(), []

    def endless(matrix, **options):
        assert threading.current_thread() is not threading.main_thread()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        finished.append(answered.wait(60))

    monkeypatch.setattr("schuss.engines.factorise._QUICK", 0)
    monkeypatch.setattr(np.linalg, "cholesky", endless)
    with pytest.raises(KeyboardInterrupt):
        LinearRegressor().fit(X, Y)
    assert not finished
    answered.set()


@posix
def test_a_kill_while_saving_leaves_the_old_model_whole(tmp_path):
    """The system ends the process, with no chance to tidy up, once the new file reaches half its size."""
    old, path = LinearRegressor().fit(X[:50], Y[:50]), tmp_path / "model"
    old.save(path)
    LinearRegressor().fit(X, Y).save(tmp_path / "new")
    script = f"""
import resource, signal
from schuss.model.file import load_model

model = load_model("new")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({path.stat().st_size // 2},) * 2)
model.save("model")
"""
    path.chmod(0o600)
    assert subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path).returncode == -signal.SIGXFSZ
    np.testing.assert_array_equal(schuss.load(path).coef_, old.coef_)
    (draft,) = tmp_path.glob(".*model")
    assert not draft.stat().st_mode & 0o077, "a draft must be as private as the file that it replaces"
