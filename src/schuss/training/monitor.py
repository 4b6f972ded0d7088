"""Watches a descent: keeps its history within a memory budget, draws the progress bar, calls the callback."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.model.history import Records
from schuss.solvers.protocol import Progress

_MOST_RECORDS = 1000
_LEAST_BUDGET = 1 << 19  # Numbers that a history may hold, however small the data.


class Snapshot(NamedTuple):
    """What a callback sees. `coef` and `intercept` are its own copies, shaped like the fitted attributes."""

    step: int
    epoch: float
    seconds: float
    objective: float
    gap: float
    coef: Floats
    intercept: Any


Callback = Callable[[Snapshot], Any]


class Monitor:
    def __init__(
        self,
        shape: tuple[int, int],
        stored: int,
        flat: bool,
        callback: Callback | None,
        own_copy: Callable[[Floats], Floats],
    ) -> None:
        """`own_copy` turns a solver's parameters into new ones of that `shape`, for the callback."""
        self.flat, self.callback, self.own_copy = flat, callback, own_copy
        self.room = min(max(max(_LEAST_BUDGET, stored // 40) // math.prod(shape), 2), _MOST_RECORDS)
        self.rows: list[tuple[int, float, float, float, Floats]] = []
        self.started, self.seen, self.stride, self.last_is_spare = time.perf_counter(), 0, 1, False
        self.draw: Callable[[Progress], None] | None = None

    def report(self, progress: Progress) -> bool:
        """Keep the first record, the latest, and every `stride`-th between them."""
        seconds = time.perf_counter() - self.started
        is_repeat = bool(self.rows) and self.rows[-1][0] == progress.step
        if self.last_is_spare or is_repeat:
            self.rows.pop()
        if not is_repeat:
            if len(self.rows) >= self.room and not progress.keep:
                self.rows, self.stride = self.rows[::2], 2 * self.stride
            self.last_is_spare = bool(self.seen % self.stride) and not progress.keep
            self.seen += 1
        # A spare record that is sure to be replaced is not worth a copy of the parameters.
        unused = progress.interim and self.last_is_spare and self.callback is None
        params = np.empty(0) if unused else np.array(progress.params(), np.float64)
        self.rows.append((progress.step, progress.epoch, seconds, progress.objective, params))
        if self.draw is not None:
            self.draw(progress)
        if self.callback is None or is_repeat:
            return False
        own = self.own_copy(params[0] if self.flat else params)
        stop = self.callback(Snapshot(*self.rows[-1][:4], progress.gap, own[..., :-1], own[..., -1][()]))
        return isinstance(stop, bool | np.bool_) and bool(stop)

    def amend(self, params: Floats, objective: float) -> None:
        """Make the last record the polished model."""
        self.rows[-1] = (*self.rows[-1][:3], objective, params.copy())

    def records(self) -> Records:
        step, epoch, seconds, objective = (np.array([row[i] for row in self.rows], np.float64) for i in range(4))
        params = np.array([row[4] for row in self.rows])
        return Records(step.astype(np.intp), epoch, seconds, objective, params)

    @contextmanager
    def progress_bar(self) -> Iterator[None]:
        from rich import progress as bars
        from rich.console import Console

        columns = bars.BarColumn(), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}")
        with bars.Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task("", total=1.0)

            def draw(progress: Progress) -> None:
                gap = f", gap {progress.gap:.1e}" if math.isfinite(progress.gap) else ""
                text = f"step {progress.step}, epoch {progress.epoch:.1f}, objective {progress.objective:.6g}{gap}"
                bar.update(task, description=text, completed=progress.done if progress.done >= 0 else None)

            self.draw = draw
            yield
            bar.update(task, completed=1.0)
