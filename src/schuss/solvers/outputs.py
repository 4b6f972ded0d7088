"""Outputs that do not depend on each other, solved one after another and reported as one fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from schuss.data.block import Floats
from schuss.solvers.objective import Objective
from schuss.solvers.protocol import Controls, Progress, Result, Solver


def solve_separately(solver: Solver, parts: Sequence[Objective], start: Floats | None, controls: Controls) -> Result:
    params = np.vstack([part.start() for part in parts]) if start is None else start.copy()
    values = [part.evaluate(row[None]).value for part, row in zip(parts, params, strict=True)]
    results: list[Result] = []
    before = last = Progress(0, 0.0, 0.0, lambda: params)
    stopped = False

    def report(progress: Progress) -> bool:
        nonlocal last, stopped
        output = len(results)
        params[output], values[output] = progress.params()[0], progress.objective
        last = progress._replace(
            step=before.step + progress.step,
            epoch=before.epoch + progress.epoch,
            objective=sum(values),
            params=lambda: params,
            done=(output + progress.done) / len(parts),
        )
        stopped = controls.report(last) or stopped
        return stopped

    for output, part in enumerate(parts):
        own_start = None if start is None else start[output : output + 1]
        results.append(solver.solve(part, own_start, replace(controls, report=report)))
        before = last
    worst = max(results, key=lambda result: (not result.converged, result.gap))
    iterations = max(result.iterations for result in results)
    return replace(worst, params=np.vstack([result.params for result in results]), iterations=iterations, state=None)
