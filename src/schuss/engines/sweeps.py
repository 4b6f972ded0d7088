"""What GD, SGD and SAGA do with a block: view it in other coordinates, weigh it, split it, order it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from schuss.data.block import Array, Block, Csr, Floats, Indices, Matrix
from schuss.engines import sums
from schuss.engines.compiled import aligned_zeros, layout_of, read_only, storage
from schuss.engines.sampling import generator
from schuss.formulas.losses import LOSSES, Loss
from schuss.formulas.primitives import maximum, namespace
from schuss.kernels import sweep_rows
from schuss.kernels.lanes import WIDTH

_TILE_ENTRIES = 1 << 17


def shuffled(count: int, rng: np.random.Generator) -> Indices:
    order = np.empty(count, np.intp)
    sweep_rows.shuffle_pass()(order, int(rng.integers(1 << 63)))
    return order


def uniform_start(shape: tuple[int, ...], intercept: bool, seed: int) -> Floats:
    params = generator(seed, 0, 2).random(shape)
    params[:, -1] *= intercept
    return params


def padded(*shape: int) -> Floats:
    """Zeros for coefficients, then a vector that ends in the intercept. Rows start on a cache line."""
    return aligned_zeros(*shape[:-1], shape[-1] + -shape[-1] % WIDTH + WIDTH)


def pad(values: Floats, out: Floats | None = None) -> Floats:
    out = padded(*values.shape[:-1], values.shape[-1] - 1) if out is None else out
    out[..., : values.shape[-1] - 1], out[..., -1] = values[..., :-1], values[..., -1]
    return out


def unpad(values: Floats, columns: int) -> Floats:
    return np.concatenate((values[..., :columns], values[..., -1:]), axis=-1)


@dataclass(frozen=True)
class View:
    """The rows as (x − centre)·basis. No copy of `X` is made, only of a few rows at a time."""

    centre: Floats
    basis: Floats | None = None

    @cached_property
    def centred(self) -> Indices:
        return np.flatnonzero(self.centre)

    @cached_property
    def _slots(self) -> Array:
        slots = np.full(len(self.centre), len(self.centred), np.uint32)
        slots[self.centred] = np.arange(len(self.centred))
        return slots

    @property
    def left_to_centre(self) -> Floats:
        """What a kernel must still take from the dense rows of `rows`, with a 0 for the intercept."""
        return np.append(self.centre * (self.basis is None), 0.0)

    def most_rows(self, block: Block) -> int:
        """How many rows to ask of `rows` at once."""
        if self.basis is not None:
            return max(_TILE_ENTRIES // len(self.basis), 256)
        if isinstance(block.X, Csr) and len(self.centred):
            return max(_TILE_ENTRIES * len(block) // max(block.shape.stored, 1), 1)
        return len(block) + _TILE_ENTRIES

    def rows(self, block: Block, order: Indices) -> tuple[Matrix, Indices]:
        """A matrix, and where in it the rows at the positions `order` are."""
        X, rows = block.X, block.rows
        ids = (order + rows.start if rows.start else order) if isinstance(rows, range) else rows[order]
        if self.basis is not None:
            return self._rotated(Block(X, ids, block.y)), np.arange(len(ids))
        if isinstance(X, Csr) and len(self.centred):
            return self._centred_sparse(X, ids), np.arange(len(ids))
        return X, ids

    def _rotated(self, block: Block) -> Array:
        size = len(self.centre)
        design = sums.Columns(np.arange(size), self.centre, np.ones(size)).design(replace(block, weight=None))
        return design[:, :-1] @ sums.beside(self.basis, design)

    def _centred_sparse(self, X: Csr, ids: Indices) -> Csr:
        room = int((X.indptr[ids + 1] - X.indptr[ids]).sum()) + len(ids) * len(self.centred)
        parts = np.empty(room), np.empty(room, X.indices.dtype), np.zeros(len(ids) + 1, X.indptr.dtype)
        sweep_rows.centring_pass(layout_of(X))(
            storage(X), read_only(ids), self.centred, self._slots, self.centre, *parts
        )
        return Csr(*parts, (len(ids), X.shape[1]))

    def lengths(self, block: Block, precision: Floats) -> Floats:
        """Each row's squared length under `precision`, whose last entry is the intercept's."""
        if self.basis is None:
            lengths = sums.operations(block.X).distances(block, self.centre, precision[:-1].copy())
            return sums.on_host(lengths) + precision[-1]  # type: ignore[no-any-return]
        size = self.most_rows(block)
        tiles = (self._rotated(block.part(start, start + size)) for start in range(0, len(block), size))
        parts = [sums.on_host(tile * tile) @ precision[:-1] + precision[-1] for tile in tiles]
        return np.concatenate([[], *parts])


def bends(block: Block, loss: Loss, params: Floats, typical: float) -> Array:
    """How sharply each row's loss bends near its score, for the output where that is most.

    On a straight stretch this is the curvature of a parabola that falls to zero from there. At a kink that
    has no limit, so `typical`, the mean loss, stands in for the row's own.
    """
    xp = namespace(block.y)
    with np.errstate(all="ignore"):
        value, slope, curvature = loss.terms(block.targets(len(params)), sums.scores(block, params))
        if loss.kinked:
            curvature = slope * slope / max(typical, 1e-300)
        elif not loss.normalised:
            floor = 1e-300 if loss.rounded else 1e-12  # A deviance near zero is rounding noise.
            curvature = maximum(curvature, 0.5 * slope * slope / maximum(value, floor))
        return curvature[:, 0] if len(params) == 1 else xp.max(curvature, axis=1)


def bend_weighted(block: Block, loss: Loss, params: Floats, typical: float) -> Block:
    bend = bends(block, loss, params, typical)
    return replace(block, weight=bend if block.weight is None else bend * block.weight)


def slopes(block: Block, loss: Loss, params: Floats) -> Floats:
    z = sums.scores(block, params)
    return np.ascontiguousarray(loss.terms(block.targets(len(params)), z)[1])


def loss_totals(block: Block, loss: Loss, params: Floats) -> Floats:
    """Each output's weighted sum of losses."""
    scored = replace(block, offset=sums.scores(block, params))
    return sums.constant_loss_sums(scored, loss, np.zeros(len(params)))[:, 1]


def gram_product(block: Block, direction: Floats) -> Floats:
    """Σu·x·xᵀ times one row of parameters, where x ends in a 1 for the intercept."""
    blank = replace(block, y=namespace(block.y).zeros_like(block.y[:, :1]), offset=None)
    return sums.loss_sums(blank, LOSSES["squared_error"], direction)[:, :-3]


def longest_row(block: Block, view: View, precision: Floats) -> list[float]:
    """The largest weight times squared length. Engines add lists up by joining them."""
    return [float((view.lengths(block, precision) * sums.on_host(block.weights())).max(initial=0.0))]


def weightless_rows(block: Block) -> int:
    return 0 if block.weight is None else int(np.count_nonzero(sums.on_host(block.weight) == 0))


def split(block: Block, share: float, seed: int, by_class: bool, held_out: bool) -> Block:
    """A random `share` of the rows, of each class if `by_class`, or else the other rows."""
    rng = generator(seed, block.key, 1)
    order = rng.permutation(len(block))
    if by_class:
        order = order[np.argsort(sums.on_host(block.y)[order, 0], kind="stable")]
    chosen = np.zeros(len(block), bool)
    chosen[order] = np.diff(np.floor(np.arange(len(block) + 1) * share + 0.5)) > 0
    return block.take(sums.beside(np.flatnonzero(chosen == held_out), block.y))
