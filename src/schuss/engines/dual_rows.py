"""The row-by-row half of the bounds in solvers/default/certificate.py and duality.py, as functions of one block."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from schuss.data.block import Array, Block, Floats
from schuss.engines.sums import Bend, on_host, operations, scores
from schuss.formulas.losses import Loss, working_curvature
from schuss.formulas.primitives import maximum, namespace, where

_REACH = 4.0  # How many steps further on a row's slope may be found.
_MARGIN = 2.0  # Rows are set aside for a step this much longer, so that the next step finds no new ones.
_FROZEN = 1e-9  # Not zero, so that a direction without other curvature gives a huge bound and is not ignored.
_BARRED = -1e30


def _changes(block: Block, step: Floats) -> Array:
    return operations(block.X).scores(block.X, block.rows, step)


def largest_change(block: Block, step: Floats) -> list[float]:
    """The most that `step` moves a score, in a list so that adding the blocks' results keeps them all."""
    return [float(namespace(block.y).max(abs(_changes(block, step))))] if len(block) else []


def largest_stand_in(block: Block, bend: Bend, step: Floats, plain_weight: float) -> list[float]:
    """The most curvature along `step` that one sampled row claims for rows that were not drawn."""
    xp, weight = namespace(block.y), block.weights()
    for_others = maximum(1 - plain_weight / maximum(weight, 1e-300), 0.0)
    claimed = xp.sum(_changes(block, step) ** 2, axis=1) * bend(block).weights() * for_others
    return [float(xp.max(claimed))] if len(block) else []


def _unreachable(block: Block, loss: Loss, params: Floats, step: Floats) -> tuple[Array, Array, Array]:
    """Where the slope that `step` predicts is one that the loss does not take nearby.

    Also where that is because the term is about to vanish, and each term's slope times its change.
    """
    xp, y, z, change = (
        namespace(block.y),
        block.targets(len(params)),
        scores(block, params),
        _changes(block, step),
    )
    value, slope, curvature = loss.terms(y, z)
    if loss.normalised:
        p = slope + y
        relative = change - xp.sum(p * change, axis=1, keepdims=True)
        return (relative < -1) & (p > 1e-20), y == 0, slope * change
    predicted = abs(working_curvature(value, slope, curvature, loss.rounded) * change)
    found = abs(loss.terms(y, z + _REACH * change)[1] - slope)
    noise = 1e-14 * (abs(slope) + curvature * abs(z))
    return (
        predicted > found + noise,
        value <= -_REACH * slope * change,
        where(curvature > 0, slope * change, 0.0),
    )


def _set_aside(block: Block, loss: Loss, params: Floats, steps: Sequence[Floats]) -> tuple[Block, Array]:
    """The block without its vanishing terms, and which of its rows must keep their slope."""
    xp = namespace(block.y)
    frozen = xp.zeros_like(block.y[:, 0]) > 0
    for step in steps:
        unreachable, vanishing, _ = _unreachable(block, loss, params, _MARGIN * step)
        unreachable = unreachable & ~frozen[:, None]
        frozen = frozen | xp.any(unreachable & ~vanishing, axis=1)
        dropped = xp.astype(unreachable & vanishing, block.y.dtype)
        if loss.normalised:
            block = replace(block, offset=_BARRED * dropped + (0.0 if block.offset is None else block.offset))
        else:
            block = replace(block, weight=block.weights() * (1 - dropped[:, 0]))
    return block, frozen


def relieved(block: Block, loss: Loss, params: Floats, steps: Sequence[Floats], freeze: bool) -> Block:
    """Drop the terms that `steps` would exhaust. With `freeze`, also the rows whose curvature they cannot use."""
    with np.errstate(all="ignore"):
        block, frozen = _set_aside(block, loss, params, steps)
    return replace(block, weight=where(frozen, _FROZEN * block.weights(), block.weights())) if freeze else block


def objections(block: Block, loss: Loss, params: Floats, steps: Sequence[Floats], step: Floats) -> Floats:
    """How many of the remaining rows cannot follow `step`, and their Σu·slope·change where the loss is curved."""
    xp = namespace(block.y)
    with np.errstate(all="ignore"):
        block, frozen = _set_aside(block, loss, params, steps)
        unreachable, _, work = _unreachable(block, loss, params, step)
        weight = where(~frozen, block.weights(), 0.0)
        count = xp.count_nonzero(xp.any(unreachable, axis=1) & (weight > 0))
        return np.array([int(count), on_host(xp.sum(where(weight > 0, weight * work[:, 0], 0.0)))])
