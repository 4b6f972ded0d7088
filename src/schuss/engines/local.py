"""Rows in this process's memory, summed on threads."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from schuss.data.block import Block, join
from schuss.data.checks import is_on_device
from schuss.engines.protocol import Total, pass_cost
from schuss.threads import in_threads, interruptibly

_WORTH_A_THREAD = 3e5  # Nanoseconds of work; waking a thread takes about a quarter of this.
_LONGEST_CALL = 4e7  # Ctrl-C waits for a kernel to return.
_FEWEST_ROWS = 4096  # With fewer, adding up the parts of a wide Gram matrix takes longer than making them.
_MAPPED_ROWS = 65_536  # Keeps the temporaries of array code in cache.


class LocalEngine:
    latency = 0.0

    def __init__(self, block: Block, threads: int = 1) -> None:
        self.block, self.threads, self.shape = block, threads, block.shape

    def _parts(self, cost: float, at_least: int = 1) -> list[Block]:
        rows = len(self.block)
        if cost < 2 * _WORTH_A_THREAD and at_least <= 1:
            return [self.block]
        if is_on_device(self.block.X):  # The device runs its own threads.
            return [self.block]
        # Each part also pays for a result with an entry per column.
        threads = max(1, min(self.threads, int(cost / (_WORTH_A_THREAD + 4 * self.shape.columns))))
        count = max(at_least, min(math.ceil(cost / _LONGEST_CALL), math.ceil(rows / _FEWEST_ROWS)), 1)
        count = min(count + -count % threads, rows)
        if count <= 1:
            return [self.block]
        return [self.block.part(rows * i // count, rows * (i + 1) // count) for i in range(count)]

    def sum(self, function: Callable[..., Total], *args: Any, passes: float = 1.0) -> Total:
        cost = passes * pass_cost(self.shape)
        parts = self._parts(cost)
        if cost > 2 * _LONGEST_CALL * len(parts) and not is_on_device(self.block.X):
            function = partial(interruptibly, function)
        if len(parts) == 1:
            return function(self.block, *args)
        return reduce(operator.add, in_threads(lambda part: function(part, *args), parts, self.threads))

    def visit(self, seed: int | None) -> Iterator[Block]:
        yield self.block

    def map(self, function: Callable[..., Block], *args: Any, passes: float = 1.0) -> "LocalEngine":
        parts = self._parts(passes * pass_cost(self.shape), math.ceil(passes * len(self.block) / _MAPPED_ROWS))
        changed = list(in_threads(lambda part: function(part, *args), parts, self.threads))
        return LocalEngine(changed[0] if len(parts) == 1 else join(self.block, parts, changed), self.threads)
