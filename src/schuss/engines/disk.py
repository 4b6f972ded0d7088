"""Rows in a spill cache, summed a few blocks at a time."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Block, Shape
from schuss.engines import layers
from schuss.engines.layers import Layer
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import Engine, Total
from schuss.tables.spill import Cache, Shelf, Slot
from schuss.threads import in_order, in_threads

# Shares of the memory budget. The cache holds the data up to the first and samples up to the second.
# The rest is for the blocks in use.
DATA_SHARE, SAMPLE_SHARE = 0.3, 0.5
_SMALLEST_BLOCK = 1 << 14
_WINDOW_SHARE, _LARGEST_WINDOW = 0.1, 128 << 20
_RUNS_PER_WINDOW = 128


def block_bytes(budget: int) -> int:
    return min(max(budget // 32, _SMALLEST_BLOCK), layers.BLOCK_BYTES)


def lanes(budget: int, threads: int) -> int:
    """How many blocks may be worked on at once. Each needs a few times its size."""
    return min(threads, max(2, budget // (24 * block_bytes(budget))))


class Part(NamedTuple):
    """A stored block."""

    slots: tuple[Slot, ...]  # Its layers.
    shape: Shape

    def load(self) -> Block:
        return layers.as_block(slot.get() for slot in self.slots)

    def in_memory(self) -> Block:
        """The block without any tie to the cache's files."""
        return layers.as_block(layers.owned(slot.get()) for slot in self.slots)


def _grouped(changed: Iterator[Part | Layer], enough: int) -> Iterator[Part | list[Block]]:
    """Pass parts on, and collect the samples between them until they have `enough` bytes."""
    waiting: list[Block] = []
    size = 0
    for item in changed:
        if waiting and (isinstance(item, Part) or size >= enough):
            yield waiting
            waiting, size = [], 0
        if isinstance(item, Part):
            yield item
        else:
            waiting.append(layers.as_block([item]))
            size += layers.size_of(item)
    if waiting:
        yield waiting


class DiskEngine:
    latency = 0.0

    def __init__(self, parts: Sequence[Part], cache: Cache, threads: int) -> None:
        self.parts, self.cache, self.threads = parts, cache, threads
        self.lanes = lanes(cache.budget, threads)
        self.shape = layers.total_shape(part.shape for part in parts)

    def _each(self, function: Callable[[Part], Total]) -> Iterator[Total]:
        return in_threads(function, self.parts, self.lanes)

    def sum(self, function: Callable[..., Total], *args: Any, passes: float = 1.0) -> Total:
        totals = self._each(lambda part: LocalEngine(part.load()).sum(function, *args, passes=passes))
        return reduce(operator.iadd, totals)

    def map(self, function: Callable[..., Block], *args: Any, passes: float = 1.0) -> Engine:
        """Samples are gathered into full blocks, so that a pass over them does not read all the data."""
        shelf = Shelf(self.cache, SAMPLE_SHARE)

        def change(part: Part) -> Part | Layer:
            block = part.load()
            layer = layers.mapped(block, function, args, passes)
            if layers.stands_alone(layer):
                return layer
            shape = layers.as_block([layers.as_layer(block), layer]).shape
            return Part((*part.slots, shelf.put(layer)), shape)

        def store(group: Part | list[Block]) -> Part:
            if isinstance(group, Part):
                return group
            block = layers.stacked(group)
            return Part((shelf.put(layers.as_layer(block)),), block.shape)

        groups = _grouped(self._each(change), block_bytes(self.cache.budget))
        parts = list(in_order(store, groups, self.lanes))
        if len(parts) == 1 and len(parts[0].slots) == 1:
            return LocalEngine(parts[0].in_memory(), self.threads)
        return DiskEngine(parts, self.cache, self.threads)

    def visit(self, seed: int | None) -> Iterator[Block]:
        return map(Part.load, self.parts) if seed is None else self._windows(np.random.default_rng(seed))

    def _windows(self, rng: np.random.Generator) -> Iterator[Block]:
        """Every row once, in windows that fit in memory.

        The data is cut into stretches, and a window takes a random run of rows from every stretch. So each
        window is a fair sample even if the rows are sorted, and the disk still reads long runs.
        """
        rows = self.shape.rows
        size = (12 if self.shape.sparse else 8) * self.shape.stored + 32 * rows
        windows = min(math.ceil(size / min(_WINDOW_SHARE * self.cache.budget, _LARGEST_WINDOW)), rows)
        stretches = min(_RUNS_PER_WINDOW, rows // windows)
        runs = rng.permuted(np.arange(stretches * windows).reshape(stretches, windows), axis=1)
        edges = np.cumsum([0, *(part.shape.rows for part in self.parts)])
        for window in runs.T.tolist():
            bounds = ((rows * run // runs.size, rows * (run + 1) // runs.size) for run in window)
            yield layers.stacked([piece for bound in bounds for piece in self._copies(*bound, edges)])

    def _copies(self, start: int, stop: int, edges: Any) -> Iterator[Block]:
        """The rows from `start` to `stop`, counted over all parts."""
        for number in range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)):
            first = int(edges[number])
            yield layers.copied(self.parts[number].load().part(max(start - first, 0), stop - first))
