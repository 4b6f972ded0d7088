"""A random share of the rows set aside for testing, on any engine."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.data.block import Block, Floats
from schuss.engines import layers
from schuss.training.dataset import Dataset

_MOST_ROWS, _MOST_BYTES = 200_000, 100e6
_SALT = 0x401D  # Keeps the draws apart from data that was itself made with this seed.


class Held(NamedTuple):
    X: Any  # A NumPy or SciPy array of encoded rows.
    y: Floats
    weight: Floats | None
    offset: Floats | None


def hold_out(data: Dataset, share: float, seed: int) -> tuple[Dataset, Held]:
    """The data with about `share` of its rows at weight zero, and those rows, which have to fit in memory."""
    shape = data.engine.shape
    size = (12 if shape.sparse else 8) * shape.stored + 1
    share = min(share, _MOST_ROWS / shape.rows, _MOST_BYTES / size)
    held = layers.stacked(data.engine.sum(_chosen_rows, share, seed, passes=0))
    rest = replace(data, engine=data.engine.map(_without_chosen, share, seed))
    return rest, Held(layers.in_scipy(held.X), held.y, held.weight, held.offset)


def _is_chosen(block: Block, share: float, seed: int) -> NDArray[np.bool_]:
    """Row n gets the n-th number of one stream, so the choice does not depend on how rows are stored."""
    stream = np.random.PCG64((_SALT, seed)).advance(block.key)
    return np.random.Generator(stream).random(len(block)) < share


def _chosen_rows(block: Block, share: float, seed: int) -> list[Block]:
    chosen = layers.copied(block.take(np.flatnonzero(_is_chosen(block, share, seed))))
    return [chosen if block.weight is not None else replace(chosen, weight=None)]


def _without_chosen(block: Block, share: float, seed: int) -> Block:
    return replace(block, weight=block.weights() * ~_is_chosen(block, share, seed))
