"""Which rows each step gets."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from schuss.data.block import Block, Indices
from schuss.engines import sums, sweeps
from schuss.engines.protocol import Engine


class Draw(NamedTuple):
    """Consecutive slices of `order` are the batches. Only the last may be short."""

    block: Block
    order: Indices


class Batches:
    """An endless stream of batches. None spans two of an engine's blocks."""

    def __init__(self, draws: Iterator[Draw], size: int) -> None:
        self.draws, self.size = draws, size
        self.block: Block | None = None
        self.order: Indices = np.empty(0, np.intp)

    def current(self) -> Block:
        """The block of the next batch."""
        while self.block is None or not len(self.order):
            self.block, self.order = next(self.draws)
        return self.block

    def take(self, most: int) -> tuple[Indices, int]:
        """The positions in `current()` for at most `most` steps, and the number of those steps."""
        self.current()
        order, self.order = self.order[: most * self.size], self.order[most * self.size :]
        return order, math.ceil(len(order) / self.size)


def draws(engine: Engine, sampling: str, size: int, classes: int, rng: np.random.Generator) -> Iterator[Draw]:
    rows, first = engine.shape.rows, 0
    for _ in itertools.count():
        for block in engine.visit(None if sampling == "cycle" else int(rng.integers(1 << 31))):
            count = len(block)
            whole = count + -count % size  # Rows in as many full batches as cover the block.
            if not count:
                continue
            if sampling == "shuffle":
                yield Draw(block, sweeps.shuffled(count, rng))
            elif sampling == "sample":
                yield Draw(block, rng.integers(count, size=whole, dtype=np.intp))
            elif sampling == "stratified":
                yield _stratified(block, size, classes, rng)
            elif count == rows:
                yield Draw(block, np.arange(first, first + whole) % rows)
                first = (first + whole) % rows
            else:
                yield Draw(block, np.arange(count))


def quotas(counts: Indices, size: int) -> Indices:
    """Rows of each class in a batch: in proportion to `counts`, but at least one."""
    fair = counts * (size / counts.sum())
    given: Indices = np.maximum(fair.astype(np.intp), counts > 0)
    while given.sum() < size:
        given[np.argmax(fair - given)] += 1
    while given.sum() > size:
        given[np.argmax(np.where(given > 1, given - fair, -np.inf))] -= 1
    return given


def _stratified(block: Block, size: int, classes: int, rng: np.random.Generator) -> Draw:
    """Each class is dealt from its own shuffled pack, which is shuffled again when it runs short."""
    labels = sums.on_host(block.y)[:, 0].astype(np.intp)
    counts, size = np.bincount(labels, minlength=classes), min(size, len(block))
    steps, given = math.ceil(len(block) / size), quotas(counts, size)
    hands = []
    for members, quota in zip(np.split(np.argsort(labels, kind="stable"), counts.cumsum()), given, strict=False):
        if quota:
            per_pack = len(members) // quota
            packs = rng.permuted(np.tile(members, (math.ceil(steps / per_pack), 1)), axis=1)
            hands.append(packs[:, : per_pack * quota].reshape(-1, quota)[:steps])
    factors = counts * size / (np.maximum(given, 1) * len(block))  # These keep the gradient unbiased.
    return Draw(sums.reweighted_by_class(block, factors), np.hstack(hands).ravel())
