"""Races of one `fit` to the gap, which most suites are made of."""

import tracemalloc
import zlib
from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks import cache, peers, tuning
from benchmarks.isolation import reserve_memory
from benchmarks.racing import Contender, Race, threads_text
from benchmarks.workloads import WORKLOADS, null_objective, objective

LOSS_NAMES = {"squared": "squared_error", "logistic": "log_loss", "softmax": "log_loss"}


def load(name, make=None, fresh=False):
    """A workload by name: one of the nine, or what `make` draws from a generator seeded by the name."""
    seed = 0 if name in WORKLOADS else zlib.crc32(name.encode())
    return cache.data(name, lambda: (make or WORKLOADS[name])(np.random.default_rng(seed)), fresh)


def estimator(work, **settings):
    """schuss, given only the objective."""
    import schuss

    kind = schuss.LinearRegressor if work.loss in ("squared", "poisson") else schuss.LinearClassifier
    stated = {"loss": LOSS_NAMES.get(work.loss, work.loss), "alpha": work.alpha, "l1_ratio": work.l1_ratio}
    return kind(**stated | settings, penalty_scale=None)


def describe(work):
    rows, columns = work.X.shape
    shape = f"{rows:,} × {columns:,}" + (" sparse" if sp.issparse(work.X) else "")
    return shape + (f", {work.y.max() + 1} classes" if work.loss == "softmax" else "")


def stored_bytes(X):
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sp.issparse(X) else X.nbytes


def as_is(X):
    return X


def fit_problem(name, work, solvers=None, convert=as_is):
    def prepare(peer, tol, threads):
        X = convert(work.X)
        return lambda: peers.fit(peer.make(work, tol, threads), X, work)

    def value(model):
        return objective(work, *peers.coefficients(model, work.X.shape[1]))

    every = peers.for_workload(work)
    target = 1e-4 if work.loss == "hinge" else 1e-6
    references = tuple(every[:1]) if solvers else ()
    scratch = 2 * stored_bytes(work.X) + 8 * work.y.nbytes + 80 * work.X.shape[1]
    return tuning.Problem(name, solvers or every, prepare, value, null_objective(work), target, references, scratch)


class Tuned:
    """A problem with its optimum and its peers' settings."""

    def __init__(self, problem, work, fresh=False):
        self.problem, self.work = problem, work
        self.found = tuning.tune(problem, fresh, partial(peers.warm_up, work=work))

    def gap_at(self, value):
        return (value - self.found["optimum"]) / (self.problem.null - self.found["optimum"])

    def gap(self, result):
        return self.gap_at(self.problem.objective(result))

    def peer(self, entry):
        return next(peer for peer in self.problem.peers if peer.name == entry["peer"])

    def contenders(self, options, most_threads=2):
        entries = [entry for entry in self.found["entries"] if entry["threads"] <= most_threads]
        if self.problem.forks:  # Otherwise the rough times are wall times, too noisy to choose by.
            threaded = {peer.name for peer in self.problem.peers if peer.threaded and most_threads > 1}
            entries = tuning.finalists(entries, threaded)
        return [self.contender(entry, options) for entry in entries]

    def contender(self, entry, options):
        peer, tol, threads = self.peer(entry), entry["tol"], entry["threads"]
        if not (options.only_schuss or options.tune_only):
            peers.warm_up(peer, self.work)
        label = peer.name + f", tol {tol:g}" * bool(tol) + f", {threads_text(threads)}" * self.problem.forks
        call = self.problem.prepare(peer, tol, threads)
        return Contender(label, call, threads if self.problem.forks else None, entry["seconds"])

    def drop_outs(self):
        return "; ".join(f"{peer} dropped out ({why})" for peer, why in self.found["dropped"].items())

    def race(self, options, ours, goal, most_threads=2, **more):
        finalists = self.contenders(options, most_threads)
        if not finalists or not self.problem.forks:
            more["note"] = lambda row: self.drop_outs()
        more["before_timing"] = partial(reserve_memory, self.problem.scratch_bytes * (not options.only_schuss))
        return Race(describe(self.work), ours, finalists, goal, self.gap, self.problem.target, **more)


def usual_goal(work):
    return 2 if work.l1_ratio or work.loss == "hinge" or len(work.y) < 10_000 else 3


def fit_case(name, make=None, *, data=None, convert=as_is, solvers=None, note=None, **settings):
    """The case that fits workload `data` (or `name`), held as `convert` makes it; `settings` go to schuss."""

    def case(options):
        work = load(data or name, make, options.retune)
        tuned = Tuned(fit_problem(name, work, solvers, convert), work, options.retune)
        X = convert(work.X)

        def ours():
            return peers.fit(estimator(work, **settings), X, work)

        goal = 3 if solvers else usual_goal(work)
        return tuned.race(options, ours, goal, settings.get("n_jobs", 2), note=note and partial(note, work))

    return case


def default_fit(work):
    return peers.fit(estimator(work), work.X, work)


def peak_bytes(call):
    """The most that `call` holds at once in Python objects and NumPy and Numba arrays."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def memory_note(work, row):
    row["extra_memory"] = peak_bytes(lambda: default_fit(work)) / stored_bytes(work.X)
    return f"extra memory {row['extra_memory']:.0%} of X"


CORE = {name: fit_case(name, note=memory_note if name in ("tall", "wide", "text") else None) for name in WORKLOADS}
