"""Row samples. Weights are scaled up so that every sum stays unbiased."""

from dataclasses import dataclass

import numpy as np

from schuss.data.block import Block, Floats, Indices
from schuss.engines.protocol import Engine
from schuss.engines.sums import Bend, beside, by_class, on_host, operations
from schuss.formulas.primitives import namespace

_RUN_ENTRIES, _FEWEST_RUNS = 512, 256


@dataclass(frozen=True)
class Importance:
    """What makes a row likelier to be drawn, besides its weight."""

    class_factors: Floats | None = None
    bend: Bend | None = None  # The loss's curvature in the row.
    # With these, a row far from the centre counts for more: it is an outlier or holds a rare column.
    centre: Floats | None = None
    precision: Floats | None = None


EVEN = Importance()


def drawn(engine: Engine, share: float, seed: int, importance: Importance = EVEN) -> Engine:
    """The engine of a `sample`."""
    reads_rows = importance.bend is not None or importance.centre is not None
    return engine.map(sample, share, seed, importance, passes=1.0 if reads_rows else 0.03)


def generator(*seeds: int) -> np.random.Generator:
    """A stream that differs from `default_rng(seed)`, with which the user may have made the data."""
    return np.random.default_rng((0x5C4055, *seeds))


def sample(block: Block, share: float, seed: int, importance: Importance) -> Block:
    """About `share` of the rows, spread over the whole block, since rows are often sorted."""
    rng, n = generator(seed, block.key), len(block)
    score = block.weight if importance.bend is None else importance.bend(block).weight
    if importance.class_factors is not None:
        score = block.weights() * by_class(block, importance.class_factors)
    if importance.centre is not None:
        distance = 1 + operations(block.X).distances(block, importance.centre, importance.precision)
        score = distance if score is None else score * distance
    if score is None:
        positions = _even_positions(n, share, block.shape.stored // max(n, 1), rng)
        return block.take(beside(positions, block.y), n / max(len(positions), 1))
    chance = _chances(on_host(score), share * n)
    positions = np.flatnonzero(rng.random(n, np.float32) < chance)
    return block.take(beside(positions, block.y), beside(1 / chance[positions], block.y))


def _even_positions(n: int, share: float, row_entries: int, rng: np.random.Generator) -> Indices:
    """One short run of rows from each of many equal stretches. Memory serves runs faster than single rows."""
    size = min(n, max(1, round(share * n)))
    run = max(1, min(_RUN_ENTRIES // max(row_entries, 1), size // _FEWEST_RUNS))
    count = size // run
    edges = np.arange(count + 1) * n // max(count, 1)
    starts = edges[:-1] + (rng.random(count) * (edges[1:] - edges[:-1] - run + 1)).astype(np.intp)
    return np.ravel(starts[:, None] + np.arange(run))


def _chances(score: Floats, size: float) -> Floats:
    """Chances in proportion to `score` and at most 1, which add up to nearly `size`."""
    chance = score * (size / (score.sum() or 1.0))
    for _ in range(20):
        expected = np.minimum(chance, 1.0, out=chance).sum()
        if expected > 0.8 * size or expected <= (count := np.count_nonzero(chance == 1)):
            break
        chance *= (size - count) / (expected - count)
    return np.minimum(chance, 1.0, out=chance)


def weighted_rows(block: Block) -> Block:
    """Leave out the rows whose weight is zero."""
    return block.take(namespace(block.y).nonzero(block.weights() > 0)[0])
