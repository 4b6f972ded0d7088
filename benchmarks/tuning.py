"""Find the optimum, and each peer's loosest tolerance that reaches the gap.

Ladders run on one thread and are pruned on CPU time, so a busy machine gives the same choices.
The times here only pick the finalists; reported times come from the race.
"""

import math
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks import cache, peers
from benchmarks.isolation import Failure, isolated, reserve_memory, timed

FIRST_LIMIT = 60.0  # CPU seconds for a run while no peer has reached the gap.
THREAD_GAIN = 1.7  # A peer this much slower on one thread is taken not to win on two.
RUNGS = 10
SLOW_SECONDS = 1.0


class Problem(NamedTuple):
    name: str
    peers: list
    prepare: Callable  # (peer, tol, threads) -> the call to time
    objective: Callable  # of that call's result
    null: float
    target: float
    references: tuple = ()  # Solvers for the optimum, where the peers are too slow or too loose for it.
    scratch_bytes: int = 0  # About what a peer allocates.
    forks: bool = True  # A cluster's client or a GPU's context does not survive a fork.


class Tuner:
    def __init__(self, problem):
        self.problem = problem
        self.optimum = problem.null
        self.trials = {}
        self.dropped = {}

    def gap(self, trial):
        return (trial["objective"] - self.optimum) / (self.problem.null - self.optimum or math.nan)

    def reaches(self, trial):
        return self.gap(trial) <= self.problem.target

    def measure(self, peer, tol, threads, limit):
        call = self.problem.prepare(peer, tol, threads)
        reserve_memory(self.problem.scratch_bytes)
        if not self.problem.forks:
            run = timed(call, os.cpu_count())
            return {"seconds": run.seconds, "objective": self.problem.objective(run.result)}
        # One thread is inherited; asking for it again would wake the pools that the fork ended.
        run = timed(call, threads if threads > 1 else None, limit * threads)
        return {"seconds": run.undisturbed, "objective": self.problem.objective(run.result)}

    def trial(self, peer, tol, threads, limit):
        key = (peer.name, float(f"{tol:.0e}"), threads)
        if key not in self.trials:
            measure = partial(self.measure, peer, key[1], threads, limit)
            measured = isolated(measure) if self.problem.forks else measure()
            self.trials[key] = dict(zip(("peer", "tol", "threads"), key, strict=True)) | measured
            if math.isfinite(measured["objective"]):
                self.optimum = min(self.optimum, measured["objective"])
        return self.trials[key]

    def climb(self, peer, tol, threads, limit):
        """Tighten the tolerance tenfold until the gap is reached or the peer is too slow to win."""
        spent = 0.0
        for rung in range(RUNGS):
            trial = self.trial(peer, tol / 10**rung, threads, limit)
            if self.reaches(trial):
                return self.loosen(peer, trial, limit)
            spent += trial["seconds"]
            far = self.gap(trial) > math.sqrt(self.problem.target)
            if trial["seconds"] > limit * (0.6 if far else 0.9) or spent > 5 * limit:
                break
        raise Failure(f"gap {self.gap(trial):.0e} after {trial['seconds']:.3g} s")

    def loosen(self, peer, passed, limit):
        for factor in (3, 10 / 3, 3, 10 / 3):
            looser = self.trial(peer, factor * passed["tol"], passed["threads"], 2 * limit)
            if not self.reaches(looser):
                break
            passed = looser
        return passed

    def tighten(self, peer):
        try:
            return self.trial(peer, peer.tight, 1, FIRST_LIMIT)
        except Failure:
            return None

    def finishers(self):
        """Each peer's loosest passing trial on one thread, fastest first."""
        found, self.dropped = [], {}
        for peer in self.problem.peers:
            best = min((trial["seconds"] for trial, _ in found), default=FIRST_LIMIT / THREAD_GAIN)
            limit = best * (THREAD_GAIN if peer.threaded else 1.2)
            try:
                found.append((self.climb(peer, peer.loosest, 1, limit), peer))
            except Failure as failure:
                self.dropped[peer.name] = str(failure)[:200]
        return sorted(found, key=lambda pair: pair[0]["seconds"])

    def on_two_threads(self, found):
        """Quick peers are left out: the race tries their second thread at little cost."""
        for trial, peer in found:
            close = trial["seconds"] <= THREAD_GAIN * found[0][0]["seconds"]
            # snapml's threads change its iterates, and so its tolerance.
            if peer.threaded and close and (trial["seconds"] >= SLOW_SECONDS or peer.package == "snapml"):
                try:
                    yield self.climb(peer, trial["tol"], 2, 3 * trial["seconds"]), peer
                except Failure as failure:
                    self.dropped[f"{peer.name}, 2 threads"] = str(failure)[:200]

    def play_off(self, entries):
        """Time the close entries once more, back to back, and keep the better time."""
        fastest = min(trial["seconds"] for trial, _ in entries)
        close = [(trial, peer) for trial, peer in entries if trial["seconds"] < 1.5 * fastest]

        def again():
            return [self.measure(peer, trial["tol"], trial["threads"], 0) for trial, peer in close]

        for (trial, _), repeat in zip(close, isolated(again), strict=True):
            trial["seconds"] = min(trial["seconds"], repeat["seconds"])

    def run(self):
        if not any(self.tighten(peer) for peer in (*self.problem.references, *self.problem.peers)):
            raise Failure("no peer finished a tight run")
        while True:
            before = self.optimum
            found = self.finishers()
            if found and not self.problem.references:
                self.tighten(found[0][1])
            if before - self.optimum <= 0.05 * self.problem.target * (self.problem.null - self.optimum):
                break
        entries = found + list(self.on_two_threads(found))
        if entries and self.problem.forks:
            self.play_off(entries)
        return {
            "optimum": self.optimum,
            "entries": sorted((trial for trial, _ in entries), key=lambda trial: trial["seconds"]),
            "trials": list(self.trials.values()),
            "dropped": self.dropped,
        }


def tune(problem, fresh=False, warm_up=lambda peer: None):
    """The optimum, the passing `entries` fastest first, all `trials`, and why peers were `dropped`."""
    problem = problem._replace(peers=[peer for peer in problem.peers if peers.version(peer.package)])

    def compute():
        print(f"tuning {problem.name}", file=sys.stderr, flush=True)
        for peer in problem.peers:
            warm_up(peer)
        with threadpool_limits(1):
            return Tuner(problem).run()

    versions = [(peer.name, peers.version(peer.package)) for peer in problem.peers]
    return cache.result(problem.name, repr((versions, f"{problem.null:.9g}", problem.target)), compute, fresh)


def finalists(entries, threaded):
    """The fastest peers on either number of threads: the quicker the case, the more of them can race."""
    fastest = entries[0]["seconds"] if entries else 0.0
    slack, places = (3, 4) if fastest < 0.05 else (1.5, 3) if fastest < SLOW_SECONDS else (1.2, 2)
    names = dict.fromkeys(entry["peer"] for entry in entries if entry["seconds"] <= slack * fastest)
    chosen = []
    for name in list(names)[:places]:
        own = [entry for entry in entries if entry["peer"] == name]
        if len(own) == 1 and name in threaded:
            own.append(own[0] | {"threads": 2})
        chosen += own[:1] if chosen and fastest >= SLOW_SECONDS else own
    return chosen
