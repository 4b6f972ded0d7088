"""Run one race: the finalists and schuss, interleaved, for the medians."""

import json
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from benchmarks import cache
from benchmarks.isolation import reserve_memory, timed


class Options(NamedTuple):
    retune: bool = False
    only_schuss: bool = False
    tune_only: bool = False
    rounds: int | None = None
    cleanup: ExitStack | None = None  # Closed when the case ends.


class Contender(NamedTuple):
    label: str
    call: Callable
    threads: int | None = None
    rough_seconds: float | None = None


class Race(NamedTuple):
    shape: str
    ours: Callable
    peers: list
    goal: float | None = None  # The ratio that the project aims for.
    gap: Callable | None = None  # of the result of any contender's call
    target: float | None = None  # The gap that the race is run to.
    note: Callable | None = None  # (row) -> text, after the timings
    rounds: int | None = None
    before_timing: Callable = partial(reserve_memory, 0)
    peers_converge: bool = True
    warm_peers: bool = False
    warm_ours: Callable | None = None  # A quicker call that loads the same kernels.


def on_threads(label, call):
    return [Contender(f"{label}, {threads_text(threads)}", call, threads) for threads in (1, 2)]


def threads_text(threads):
    return "1 thread" if threads == 1 else f"{threads} threads"


def run(name, case, options):
    """The row of results for `case`, a function from the options to a `Race`."""
    with ExitStack() as cleanup:
        race = case(options._replace(cleanup=cleanup))
        row = {"shape": race.shape, "goal": race.goal, "target": race.target}
        row["peer_target"] = race.target if race.peers_converge else None
        if options.only_schuss or options.tune_only:
            row |= remembered(name, race.peers)
        if not options.tune_only:
            row |= compete(race, [] if options.only_schuss else race.peers, options.rounds or race.rounds)
            row["note"] = race.note(row) if race.note else ""
        if "peer" in row and not row.get("peer_cached"):
            kept = json.dumps({key: row[key] for key in ("peer", "peer_seconds")})
            cache.file(f"{name}.raced", lambda path: path.write_text(kept), fresh=True)
        return row


def remembered(name, peers):
    """The peer's time in the last race, or else its rough time from tuning."""
    path = cache.folder() / f"{name}.raced"
    if path.exists():
        return json.loads(path.read_text()) | {"peer_cached": True}
    if peers and peers[0].rough_seconds:
        return {"peer": peers[0].label, "peer_seconds": peers[0].rough_seconds, "peer_cached": True}
    return {}


def compete(race, peers, rounds):
    ours = Contender("schuss", race.ours)
    race.before_timing()
    timed(race.warm_ours or race.ours)
    for peer in peers * race.warm_peers:
        timed(peer.call, peer.threads)
    seconds, results = {contender.label: [] for contender in (ours, *peers)}, {}

    def median(contender):
        return statistics.median(seconds[contender.label])

    for _ in range(rounds or 3):
        for contender in (*peers, ours):
            race.before_timing()
            timing = timed(contender.call, contender.threads)
            seconds[contender.label].append(timing.seconds)
            results[contender.label] = timing.result
        # A slow peer that is clearly behind is not worth more of the machine's time.
        fastest = min(map(median, peers), default=0)
        peers = [peer for peer in peers if median(peer) <= max(1.15 * fastest, min(2 * fastest, 1.0))]

    row = {"seconds": median(ours), "samples": seconds}
    if race.gap:
        row["gap"] = race.gap(results[ours.label])
    if peers:
        best = min(peers, key=median)
        row |= {"peer": best.label, "peer_seconds": median(best)}
        if race.gap:
            row["peer_gap"] = race.gap(results[best.label])
    return row
