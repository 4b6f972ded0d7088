"""Row samples, as functions of one block. Weights are scaled up so that every sum stays unbiased."""

from dataclasses import dataclass

import numpy as np

from schuss.data.block import Block, Floats
from schuss.engines.sums import beside, by_class, on_host, operations
from schuss.formulas.primitives import namespace


@dataclass(frozen=True)
class Importance:
    """What makes a row likelier to be drawn, besides its weight."""

    class_factors: Floats | None = None
    # With these, a row far from the centre counts for more: it is an outlier or holds a rare column.
    centre: Floats | None = None
    precision: Floats | None = None


def sample(block: Block, share: float, seed: int, importance: Importance) -> Block:
    """About `share` of the rows, spread over the whole block, since rows are often sorted."""
    rng, n = np.random.default_rng((seed, block.key)), len(block)
    score = block.weight
    if importance.class_factors is not None:
        score = block.weights() * by_class(block, importance.class_factors)
    if importance.centre is not None:
        distance = operations(block.X).distances(block, importance.centre, importance.precision)
        score = (block.weights() if score is None else score) * (1 + distance)
    if score is None:
        size = min(n, max(1, round(share * n)))
        edges = np.arange(size + 1) * n // max(size, 1)
        positions = edges[:-1] + (rng.random(size) * np.diff(edges)).astype(np.intp)
        return block.take(beside(positions, block.y), n / max(size, 1))
    chance = _chances(on_host(score), share * n)
    positions = np.flatnonzero(rng.random(n, np.float32) < chance)
    return block.take(beside(positions, block.y), beside(1 / chance[positions], block.y))


def _chances(score: Floats, size: float) -> Floats:
    """Chances in proportion to `score` and at most 1, which add up to nearly `size`."""
    chance = score * (size / (score.sum() or 1.0))
    for _ in range(20):
        certain = chance >= 1
        np.minimum(chance, 1.0, out=chance)
        expected, count = chance.sum(), np.count_nonzero(certain)
        if expected > 0.9 * size or expected <= count:
            break
        chance *= (size - count) / (expected - count)
    return np.minimum(chance, 1.0, out=chance)


def weighted_rows(block: Block) -> Block:
    """Leave out the rows whose weight is zero."""
    return block.take(namespace(block.y).nonzero(block.weights() > 0)[0])
