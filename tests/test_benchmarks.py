"""The harness must be right for its figures to mean anything. Nothing here depends on a timing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_svmlight_file
from sklearn.dummy import DummyClassifier

from benchmarks import cache, command, models, peers, processes, racing, real, report, shapes, tuning
from benchmarks.isolation import Failure, Skip, isolated, timed
from benchmarks.suites import SUITES
from benchmarks.workloads import null_objective, objective

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="the harness forks"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

SMALL = {
    "logistic": shapes.binary(400, 5, 1e-2),
    "softmax": shapes.classes(400, 5, 3),
    "ridge": shapes.regression(400, 5, 1e-1),
    "lasso": shapes.regression(400, 5, 1e-1, 1.0),
    "poisson": lambda rng: SMALL["ridge"](rng)._replace(loss="poisson", y=rng.poisson(2, 400).astype(float)),
    "weights": lambda rng: SMALL["logistic"](rng)._replace(weights=rng.lognormal(size=400)),
}


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def small(kind):
    return SMALL[kind](np.random.default_rng(0))


@pytest.mark.parametrize("kind", ["logistic", "softmax", "weights"])
def test_objectives_agree_with_scikit_learns_log_loss(kind):
    work = small(kind)
    model = peers.fit(peers.NEWTON.make(work, 1e-3, 1), work.X, work)
    prior = peers.fit(DummyClassifier(), work.X, work)
    fitted, null = (
        metrics.log_loss(work.y, m.predict_proba(work.X), sample_weight=work.weights) for m in (model, prior)
    )
    penalty = work.alpha / 2 * (model.coef_**2).sum()
    assert objective(work, model.coef_, model.intercept_) == pytest.approx(fitted + penalty, rel=1e-12)
    assert null_objective(work) == pytest.approx(null, rel=1e-12)


@pytest.mark.parametrize("kind", ["ridge", "poisson", "hinge"])
def test_null_objective_is_the_best_over_intercepts(kind):
    work = models.hinge(SMALL["logistic"])(np.random.default_rng(0)) if kind == "hinge" else small(kind)
    best = min(objective(work, np.zeros(5), b) for b in np.arange(-200, 1200) / 100)
    assert best - 1e-4 <= null_objective(work) <= best + 1e-12


@pytest.mark.parametrize("kind", SMALL)
def test_scikit_learns_solvers_are_set_to_the_harness_objective(kind):
    work, rng = small(kind), np.random.default_rng(1)
    for peer in peers.for_workload(work):
        if peer.package == "scikit-learn" and "liblinear" not in peer.solver:
            model = peers.fit(peer.make(work, peer.tight, 1), work.X, work)
            coef, intercept = peers.coefficients(model, 5)
            nearby = [objective(work, coef + rng.normal(0, 1e-3, coef.shape), intercept) for _ in range(20)]
            assert objective(work, coef, intercept) < min(nearby), peer.name


def ladder(**gaps):
    """A problem with optimum 1 and null objective 2, whose peers reach `gap(tol)`."""
    made = [peers.Peer("scikit-learn", name, gap) for name, gap in gaps.items()]
    return tuning.Problem("ladder", made, lambda p, tol, _: lambda: 1 + p.make(tol), float, 2.0, 1e-6)


def test_tuning_finds_the_loosest_tolerance_and_says_why_peers_dropped_out(monkeypatch):
    monkeypatch.setattr(tuning, "timed", lambda call, *_: tuning_timing(call))
    found = tuning.tune(
        ladder(
            stalls=lambda tol: 1e-4,
            usual=lambda tol: tol / 50,
            easy=lambda tol: tol / 2e5,
            raises=lambda tol: 1 / 0,
            crashes=lambda tol: os._exit(3),
        )
    )
    assert found["optimum"] == pytest.approx(1, abs=1e-8)
    assert {(e["peer"].split()[1], e["tol"]) for e in found["entries"]} == {("usual", 3e-5), ("easy", 0.1)}
    reasons = [found["dropped"][f"scikit-learn {name}"] for name in ("stalls", "raises", "crashes")]
    assert [reason.split()[0] for reason in reasons] == ["gap", "ZeroDivisionError:", "crashed"]


def test_a_finalist_races_on_two_threads_even_if_tuning_never_tried_them():
    entries = [{"peer": name, "threads": 1, "seconds": s} for name, s in (("a", 0.2), ("b", 0.25), ("c", 0.9))]
    chosen = tuning.finalists(entries, threaded={"a", "c"})
    assert [(entry["peer"], entry["threads"]) for entry in chosen] == [("a", 1), ("a", 2), ("b", 1)]


def tuning_timing(call):
    return timed(call)._replace(seconds=1.0, undisturbed=1.0)


def test_a_call_that_never_ends_is_cut_off():
    def forever():
        while True:
            pass

    with pytest.raises(Failure, match="cut off"):
        isolated(timed, forever, None, 0.01)


def test_results_are_cached_by_key_and_a_failure_leaves_nothing():
    assert cache.result("case", "1.0", lambda: 1) == cache.result("case", "1.0", lambda: 2) == 1
    assert cache.result("case", "1.1", lambda: 3) == 3
    assert cache.result("case", "1.0", lambda: 4, fresh=True) == 4
    with pytest.raises(ZeroDivisionError):
        cache.data("broken", lambda: 1 / 0)
    assert not list(cache.folder().glob("*broken*"))


def test_failed_and_skipped_cases_become_rows(monkeypatch, tmp_path):
    monkeypatch.setattr(real, "DATA", tmp_path / "absent")
    failed = command.run_case("broken", lambda options: 1 / 0, racing.Options())
    skipped = command.run_case("a9a", SUITES["real"]["a9a"], racing.Options())
    assert "failed: ZeroDivisionError" in report.table_row(failed)
    assert "skipped: ../shared/data/libsvm/a9a.gz is not present" in report.table_row(skipped)
    with pytest.raises(Skip):
        real.path("anything")


def test_a_fit_short_of_the_gap_earns_no_ratio():
    row = {"case": "c", "seconds": 1.0, "peer": "p", "target": 1e-6, "goal": 3}
    rows = [row | {"peer_seconds": s, "gap": g} for s, g in ((2, 1e-7), (8, 0), (99, 2e-6), (99, np.nan))]
    assert "2 of 4 cases: **4.0**" in report.summary(rows)
    assert "| 2.00 | 3 missed |" in report.table_row(rows[0])
    assert "stopped short" in report.table_row(rows[2])


def test_selection():
    assert {k: list(v) for k, v in command.select(["tall", "gpu"]).items()} == {
        "core": ["tall"],
        "gpu": ["tensors"],
    }
    with pytest.raises(ValueError, match="named tal;"):
        command.select(["tal"])


def test_libsvm_file_holds_the_workload(tmp_path):
    work = shapes.binary(50, 30, columns=shapes.words)(np.random.default_rng(0))
    processes.write_libsvm(work, tmp_path / "data")
    X, y = load_svmlight_file(str(tmp_path / "data"), n_features=30, zero_based=False)
    np.testing.assert_allclose(X.toarray(), work.X.toarray(), atol=1e-7)
    np.testing.assert_array_equal(y, work.y)


def test_the_command_races_and_then_remembers_the_peer(tmp_path):
    def run(*flags):
        arguments = [
            sys.executable,
            "-m",
            "benchmarks",
            "ridge_small",
            "--json",
            tmp_path / "rows.json",
            *flags,
        ]
        done = subprocess.run(arguments, cwd=Path(__file__).parents[1], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done, json.loads((tmp_path / "rows.json").read_text())["suites"]["shapes"][0]

    first, raced = run()
    assert "| ridge_small | 1,000 × 20 |" in first.stdout
    assert abs(raced["gap"]) <= 1e-6
    assert abs(raced["peer_gap"]) <= 1e-6
    second, alone = run("--only-schuss")
    assert "(cached)" in second.stdout
    assert "tuning" not in second.stderr
    assert alone["peer_seconds"] == raced["peer_seconds"]
    assert list(alone["samples"]) == ["schuss"]
