"""Everything that solvers add up over rows, as functions of one block. Results are NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from schuss.data.block import Array, Block, Csr, Floats, Indices
from schuss.data.checks import is_on_device
from schuss.data.moments import Moments
from schuss.engines import compiled
from schuss.formulas.links import MULTINOMIAL
from schuss.formulas.losses import Loss
from schuss.formulas.primitives import namespace

_SKETCHED_ROWS = 256


def operations(values: Array) -> Any:
    """The module of block operations that suits where `values` live."""
    return compiled if isinstance(values, np.ndarray | Csr) else import_module("schuss.engines.arrays")


def on_host(values: Array) -> Floats:
    """A device array in NumPy. Anything else is returned as it is."""
    return operations(values).on_host(values) if is_on_device(values) else values  # type: ignore[no-any-return]


def beside(values: Any, like: Array) -> Array:
    """NumPy `values` on the device of `like`."""
    return values if isinstance(like, np.ndarray) else operations(like).beside(values, like)


def loss_sums(block: Block, loss: Loss, params: Floats) -> Floats:
    """One row per output, of weighted sums: the gradient in `params`, then the loss.

    Two more entries serve a loss with a width: the loss without rounding, and the squared slope.
    """
    return operations(block.X).loss_sums(block, loss, params)  # type: ignore[no-any-return]


def moments(block: Block) -> Moments:
    return operations(block.X).moments(block)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Opening:
    moments: Moments
    totals: Floats

    def __add__(self, other: "Opening") -> "Opening":
        return Opening(self.moments + other.moments, self.totals + other.totals)


def opening(block: Block, loss: Loss, params: Floats) -> Opening:
    """`moments`, and `loss_sums` at `params` whose coefficients are zero."""
    return Opening(*operations(block.X).opening_sums(block, loss, params))


def scores(block: Block, params: Floats) -> Array:
    """Shape (rows, outputs), offset included."""
    z = operations(block.X).scores(block.X, block.rows, params)
    return z if block.offset is None else z + block.offset


def target_moments(block: Block) -> Moments:
    return moments(Block(block.y, range(len(block)), block.y, block.weight))


def class_weights(block: Block, n_classes: int) -> Floats:
    """The total weight of each class."""
    weight = None if block.weight is None else on_host(block.weight)
    if n_classes == 2 and weight is None:
        positives = float(namespace(block.y).sum(block.y))
        return np.array([len(block) - positives, positives])
    return np.bincount(on_host(block.y)[:, 0].astype(np.intp), weight, n_classes).astype(np.float64)


def by_class(block: Block, values: Floats) -> Array:
    """`values[class]` for each row."""
    xp = namespace(block.y)
    return xp.take(beside(values, block.y), xp.astype(block.y[:, 0], xp.int64))


def reweighted_by_class(block: Block, factors: Floats) -> Block:
    factor = by_class(block, factors)
    return replace(block, weight=factor if block.weight is None else block.weight * factor)


def constant_loss_sums(block: Block, loss: Loss, intercept: Floats) -> Floats:
    """`loss_sums` for a model that has only an intercept. It does not read `X`."""
    dtype = block.X.dtype if isinstance(block.X, np.ndarray) else block.y.dtype  # Reuses the dense kernel.
    empty = namespace(block.y).zeros((len(block), 0), dtype=dtype, device=block.y.device)
    return loss_sums(replace(block, X=empty, rows=range(len(block))), loss, intercept[:, None])


def one_output(block: Block, outputs: int, output: int) -> Block:
    """One target of several, or one class against the rest."""
    xp, column = namespace(block.y), slice(output, output + 1)
    y = block.y[:, column] * 1.0 if block.y.shape[1] == outputs else xp.astype(block.y == output, block.y.dtype)
    return replace(block, y=y, offset=None if block.offset is None else block.offset[:, column] * 1.0)


@dataclass(frozen=True)
class Bend:
    """Weights each row by the loss's curvature at `params`, summed over the outputs."""

    loss: Loss
    params: Floats

    def __call__(self, block: Block) -> Block:
        if self.loss.quadratic:
            return block
        weight = operations(block.X).curvatures(block, self.loss, self.params)
        return Block(block.X, block.rows, block.y, weight, block.offset, block.key)


def bent_moments(block: Block, bend: Bend) -> Moments:
    return moments(bend(block))


def class_products(block: Block, params: Floats, most_rows: int) -> Floats:
    """Σu·p·pᵀ for softmax probabilities p, from evenly spaced rows."""
    stride = max(1, len(block) // most_rows)
    block = block.take(beside(np.arange(0, len(block), stride), block.y), stride)
    p = MULTINOMIAL.to_mean(scores(block, params))
    return on_host(p.T @ (p * block.weights()[:, None]))


def _chunks(block: Block, width: int) -> Iterator[Block]:
    """Parts small enough to make dense, yet with enough rows to outweigh adding up their products."""
    size = max(operations(block.X).CHUNK_ENTRIES // max(width, 1), min(2 * width, 2048))
    if len(block) <= size:
        return iter([block] * bool(len(block)))
    return (block.part(start, start + size) for start in range(0, len(block), size))


@dataclass(frozen=True)
class Columns:
    """A view of `X` as (X[:, index] − shift)·scale. `index` is ascending."""

    index: Indices
    shift: Floats
    scale: Floats

    def design(self, block: Block, dtype: str = "float64") -> Array:
        """The block's rows in this view with a last column of ones, all times the roots of their weights."""
        return operations(block.X).design(block, self.index, self.shift, self.scale, dtype)


@dataclass(frozen=True)
class Projection:
    """A view of `X` as its scores under `directions`, which are laid out like parameters."""

    directions: Floats

    @property
    def index(self) -> Indices:
        return np.arange(len(self.directions))

    def design(self, block: Block, dtype: str = "float64") -> Array:
        z, size = operations(block.X).scores(block.X, block.rows, self.directions), len(self.directions)
        scored = replace(block, X=z, rows=range(len(block)))
        return Columns(self.index, np.zeros(size), np.ones(size)).design(scored, dtype)


def _products(designs: Iterator[Array], size: int) -> Floats:
    total = None
    for design in designs:
        if total is None:
            total = design.T @ design
        else:
            total += design.T @ design
    return np.zeros((size, size)) if total is None else on_host(total)


def gram(block: Block, columns: Columns, dtype: str = "float64", bend: Bend | None = None) -> Floats:
    """designᵀ·design, in `dtype` or better. Its last row holds the column sums and the total weight."""
    block = block if bend is None else bend(block)
    if len(columns.index) <= compiled.NARROW and operations(block.X) is compiled:
        return compiled.narrow_gram(block, columns.index, columns.shift, columns.scale)
    chunks = _chunks(block, len(columns.index))
    return _products((columns.design(chunk, dtype) for chunk in chunks), len(columns.index) + 1)


def projected_gram(block: Block, columns: Columns, bend: Bend, basis: Floats) -> Floats:
    """basisᵀ·gram·basis, without the rounding of squaring first."""
    designs = map(columns.design, _chunks(bend(block), len(columns.index)))
    return _products((design[:, :-1] @ beside(basis, design) for design in designs), basis.shape[1])


def gram_times(block: Block, columns: Columns, bend: Bend, basis: Floats) -> Floats:
    """gram·basis in single precision, without the column of ones and without forming the Gram matrix."""
    total, block = np.zeros_like(basis), bend(block)
    there = beside(basis, block.y)
    for start in range(0, len(block), _SKETCHED_ROWS):
        design = columns.design(block.part(start, start + _SKETCHED_ROWS), "float32")[:, :-1]
        total += on_host(design.T @ (design @ there))
    return total


def designs(block: Block, columns: Columns, bend: Bend, dtype: str) -> list[Floats]:
    return [on_host(columns.design(bend(block), dtype))]


def half_sparse_gram(block: Block, columns: Columns, bend: Bend | None = None) -> Floats:
    """A matrix whose sum with its transpose is `gram`. Only columns without zeros may be shifted."""
    return compiled.sparse_gram(block if bend is None else bend(block), columns.index, columns.shift, columns.scale)


def class_gram(block: Block, columns: Columns | Projection, dtype: str, params: Floats) -> Floats:
    """Σu·(p ⊗ x)·(p ⊗ x)ᵀ, for softmax probabilities p and rows x of the design."""
    xp, size = namespace(block.y), len(params) * (len(columns.index) + 1)

    def expanded(chunk: Block) -> Array:
        x = columns.design(chunk, dtype)
        p = xp.astype(MULTINOMIAL.to_mean(scores(chunk, params)), x.dtype)
        if dtype == "float32":
            p = p * xp.astype(p > 1e-12, x.dtype)  # Subnormal products are very slow.
        return xp.reshape(p[:, :, None] * x[:, None, :], (len(chunk), size))

    return _products(map(expanded, _chunks(block, size)), size)


@dataclass(frozen=True)
class Triangle:
    """The R of a QR factorisation. Adding two gives the R of their rows stacked."""

    pieces: tuple[Floats, ...]

    @property
    def R(self) -> Floats:
        from schuss.engines import factorise  # Predicting does without SciPy.

        return factorise.triangle(np.vstack(self.pieces))

    def __add__(self, other: "Triangle") -> "Triangle":
        """A factorisation costs the width cubed however few rows are new, so it waits for enough of them."""
        both = Triangle(self.pieces + other.pieces)
        return both if sum(map(len, both.pieces)) < 2 * both.pieces[0].shape[1] else Triangle((both.R,))


def triangle(block: Block, columns: Columns, y_shift: Floats) -> Triangle:
    """Factorise √u·[x, y − offset − y_shift]."""
    width = len(columns.index) + block.y.shape[1]
    result = Triangle((np.empty((0, width)),))
    size = max(compiled.CHUNK_ENTRIES // width, 8 * width)
    for start in range(0, len(block), size):
        chunk = block.part(start, start + size)
        y = on_host(chunk.y if chunk.offset is None else chunk.y - chunk.offset) - y_shift
        y *= np.sqrt(on_host(chunk.weights()))[:, None]
        result += Triangle((np.hstack((on_host(columns.design(chunk))[:, :-1], y)),))
    return result


def residual_products(block: Block, columns: Columns, params: Floats) -> Array:
    """Σu·(y − score)·[x, 1] per output, in the widest float that the platform has."""
    wide = np.longdouble
    size = len(columns.index)
    raw, total = (
        Columns(columns.index, np.zeros(size), np.ones(size)),
        np.zeros((len(params), size + 1), wide),
    )
    for chunk in _chunks(block, size):
        x = on_host(raw.design(replace(chunk, weight=None)))[:, :-1].astype(wide)
        residual = on_host(chunk.y) - x @ params[:, columns.index].T.astype(wide) - params[:, -1]
        if chunk.offset is not None:
            residual -= on_host(chunk.offset)
        residual *= on_host(chunk.weights())[:, None]
        total += np.column_stack((residual.T @ ((x - columns.shift) * columns.scale), residual.sum(axis=0)))
    return total


def residual_histogram(block: Block, params: Floats, edges: Floats) -> Floats:
    """The weight of the rows whose absolute residual lies in each bin. `edges` rise by a constant factor."""
    residual = np.clip(np.abs(on_host(block.y - scores(block, params))[:, 0]), edges[0], edges[-1])
    bins = np.log(residual / edges[0]) * ((len(edges) - 1) / np.log(edges[-1] / edges[0]))
    weight = None if block.weight is None else on_host(block.weight)
    return np.bincount(np.minimum(bins.astype(np.intp), len(edges) - 2), weight, len(edges) - 1).astype(float)
