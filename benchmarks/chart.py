"""Gap against time: schuss from its history, each peer from its ladder of tolerances."""

import math
from types import SimpleNamespace

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks import fits, peers
from benchmarks.isolation import isolated, reserve_memory, timed

FLOOR = 1e-9
PEERS_SHOWN = 3


def curves(name):
    """Points (seconds, gap) by label. The ladders are timed afresh, so that all share one run."""
    work = fits.load(name)
    tuned = fits.Tuned(fits.fit_problem(name, work), work)
    reserve_memory(tuned.problem.scratch_bytes)
    fits.default_fit(work)
    timing = timed(lambda: fits.default_fit(work))
    history = timing.result.history_
    # The history's clock misses the input checks, so the curve is moved to end when `fit` returned.
    seconds = history.seconds + max(0, timing.seconds - history.seconds[-1])
    models = [SimpleNamespace(coef_=w, intercept_=b) for w, b in zip(history.coef, history.intercept, strict=True)]
    found = {"schuss": list(zip(seconds, map(tuned.gap, models), strict=True))}

    fastest = {}
    for entry in tuned.found["entries"]:
        fastest.setdefault(entry["peer"], entry)
    for label, entry in list(fastest.items())[:PEERS_SHOWN]:
        peer, threads = tuned.peer(entry), entry["threads"]
        peers.warm_up(peer, work)
        runs = [timed(tuned.problem.prepare(peer, entry["tol"] * 10**k, threads), threads) for k in (3, 2, 1, 0)]
        # Tolerances that stop at the same iterate are one point, at the best of their times.
        quickest = {tuned.gap(run.result): run.seconds for run in sorted(runs, key=lambda run: -run.seconds)}
        found[label] = [(quickest[gap], gap) for gap in sorted(quickest, reverse=True)]
    return fits.describe(work), found


def draw(names, path):
    columns = min(3, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(4.2 * columns, 3.4 * rows), layout="constrained")
    colours = {"schuss": "black"}
    for place, name in enumerate(names, 1):
        shape, found = isolated(curves, name)
        axes = figure.add_subplot(rows, columns, place)
        for label, points in found.items():
            seconds, gaps = zip(*points, strict=True)
            colour = colours.setdefault(label, f"C{len(colours) - 1}")
            axes.semilogy(seconds, [max(gap, FLOOR) for gap in gaps], ".-", color=colour)
        axes.axhline(1e-6, color="grey", linestyle=":")
        axes.set(title=f"{name}: {shape}", xlabel="seconds", ylabel="gap", xlim=(0, None), ylim=(FLOOR / 2, 2))
    lines = [Line2D([], [], marker=".", color=colour) for colour in colours.values()]
    figure.legend(lines, list(colours), loc="outside lower center", ncols=columns + 1, frameon=False)
    figure.savefig(path, dpi=110)
