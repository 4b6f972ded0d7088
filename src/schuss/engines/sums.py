"""Everything that solvers add up over rows, as functions of one block. Results are NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from schuss.data.block import Array, Block, Csr, Floats, Indices
from schuss.data.moments import Moments
from schuss.engines import compiled
from schuss.formulas.links import MULTINOMIAL
from schuss.formulas.losses import Loss
from schuss.formulas.primitives import maximum, namespace

_CHUNK_ENTRIES = 1 << 16  # A dense chunk of this size stays in the second-level cache.
_DAMPING = 0.003


def operations(values: Array) -> Any:
    """The module of block operations that suits where `values` live."""
    return compiled if isinstance(values, np.ndarray | Csr) else import_module("schuss.engines.arrays")


def on_host(values: Array) -> Floats:
    return values if isinstance(values, np.ndarray | np.generic) else operations(values).on_host(values)  # type: ignore[return-value]


def beside(values: Any, like: Array) -> Array:
    """NumPy `values` on the device of `like`."""
    return values if isinstance(like, np.ndarray) else namespace(like).asarray(values, device=like.device)


def loss_sums(block: Block, loss: Loss, params: Floats) -> Floats:
    """One row per output, of weighted sums: the gradient in `params`, then the loss.

    Two more entries serve a loss with a width: the loss without rounding, and the squared slope.
    """
    return operations(block.X).loss_sums(block, loss, params)  # type: ignore[no-any-return]


def moments(block: Block) -> Moments:
    return operations(block.X).moments(block)  # type: ignore[no-any-return]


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
    y = (
        block.y[:, column] * 1.0
        if block.y.shape[1] == outputs
        else xp.astype(block.y == output, block.y.dtype)
    )
    return replace(block, y=y, offset=None if block.offset is None else block.offset[:, column] * 1.0)


def curvature_weighted(block: Block, loss: Loss, params: Floats, damped: bool = True) -> Block:
    """Multiply each row's weight by the loss's curvature there, summed over the outputs.

    Damping gives a row on a straight stretch of the loss a little curvature, in inverse proportion to its
    distance from the bend. Without it a Newton step along such rows would have no length.
    """
    xp = namespace(block.y)
    with np.errstate(all="ignore"):
        value, slope, curvature = loss.terms(block.targets(len(params)), scores(block, params))
        if damped and not loss.normalised:
            value = maximum(
                value, 1e-300 if loss.rounded else 1e-12
            )  # A deviance near zero is rounding noise.
            curvature = maximum(curvature, _DAMPING * slope * slope / value)
        weight = curvature[:, 0] if len(params) == 1 else xp.sum(curvature, axis=1)
        if block.weight is not None:
            weight = xp.where(block.weight > 0, weight * block.weight, block.weight)
    return replace(block, weight=weight)


def _class_spread(block: Block, params: Floats) -> tuple[Array, Array]:
    """Softmax probabilities p, and the trace 1 − ‖p‖² of each row's curvature diag(p) − p·pᵀ."""
    p = MULTINOMIAL.to_mean(scores(block, params))
    return p, maximum(namespace(p).sum(p * (1 - p), axis=1), 1e-15)


def class_products(block: Block, params: Floats) -> Floats:
    """Σu·p·pᵀ, from a block that is already curvature weighted."""
    p, trace = _class_spread(block, params)
    return on_host(p.T @ (p * (block.weights() / trace)[:, None]))


def _chunks(block: Block, width: int) -> Iterator[Block]:
    """Parts small enough to make dense, yet with enough rows to outweigh adding up their products."""
    size = max(_CHUNK_ENTRIES // max(width, 1), min(2 * width, 2048))
    return (block.part(start, start + size) for start in range(0, len(block), size))


@dataclass(frozen=True)
class Columns:
    """A view of `X` as (X[:, index] − shift)·scale."""

    index: Indices
    shift: Floats
    scale: Floats

    def design(self, block: Block, dtype: str = "float64") -> Array:
        """The block's rows in this view, times the roots of their weights."""
        return operations(block.X).design(block, self.index, self.shift, self.scale, dtype)


def _products(designs: Iterator[Array], size: int) -> Floats:
    total = np.zeros((size, size))
    for design in designs:
        total += on_host(design.T @ design)
    return total


def gram(block: Block, columns: Columns, dtype: str = "float64", basis: Floats | None = None) -> Floats:
    """Σu·x·xᵀ in the view `columns`, or of that view times `basis`."""
    designs = (columns.design(chunk, dtype) for chunk in _chunks(block, len(columns.index)))
    if basis is None:
        return _products(designs, len(columns.index))
    return _products((design @ beside(basis, design) for design in designs), basis.shape[1])


def half_sparse_gram(block: Block, columns: Columns) -> Floats:
    """A matrix whose sum with its transpose is `gram`. Only columns without zeros may be shifted."""
    return compiled.sparse_gram(block, columns.index, columns.shift, columns.scale)


def class_gram(block: Block, columns: Columns, dtype: str, params: Floats, intercept: bool) -> Floats:
    """Σu·(p ⊗ x)·(p ⊗ x)ᵀ, with a last entry of x for the intercept, from a curvature-weighted block."""
    xp, size = namespace(block.y), len(params) * (len(columns.index) + 1)

    def expanded(chunk: Block) -> Array:
        p, trace = _class_spread(chunk, params)
        x = columns.design(chunk, dtype)
        ones = xp.astype(xp.sqrt(chunk.weights()[:, None]) * float(intercept), x.dtype)
        shares = xp.astype(p / xp.sqrt(trace[:, None]), x.dtype)
        shares = shares * xp.astype(shares > 1e-12, x.dtype)  # Subnormal products are very slow.
        return xp.reshape(shares[:, :, None] * xp.concat((x, ones), axis=1)[:, None, :], (len(chunk), size))

    return _products(map(expanded, _chunks(block, size)), size)


@dataclass(frozen=True)
class Triangle:
    """The R of a QR factorisation. Adding two gives the R of their rows stacked."""

    R: Floats

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle(np.linalg.qr(np.vstack((self.R, other.R)), mode="r"))


def triangle(block: Block, columns: Columns, y_shift: Floats) -> Triangle:
    """Factorise √u·[x, y − offset − y_shift]."""
    width = len(columns.index) + block.y.shape[1]
    result = Triangle(np.empty((0, width)))
    size = max(_CHUNK_ENTRIES // width, 8 * width)
    for start in range(0, len(block), size):
        chunk = block.part(start, start + size)
        y = on_host(chunk.y if chunk.offset is None else chunk.y - chunk.offset) - y_shift
        y *= np.sqrt(on_host(chunk.weights()))[:, None]
        result += Triangle(np.hstack((on_host(columns.design(chunk)), y)))
    return result


def residual_products(block: Block, columns: Columns, params: Floats) -> Floats:
    """Σu·(y − score)·[x, 1] per output, in the widest float that the platform has."""
    wide = np.longdouble
    size = len(columns.index)
    raw, total = (
        Columns(columns.index, np.zeros(size), np.ones(size)),
        np.zeros((len(params), size + 1), wide),
    )
    for chunk in _chunks(block, size):
        x = on_host(raw.design(replace(chunk, weight=None))).astype(wide)
        residual = on_host(chunk.y) - x @ params[:, columns.index].T.astype(wide) - params[:, -1]
        if chunk.offset is not None:
            residual -= on_host(chunk.offset)
        residual *= on_host(chunk.weights())[:, None]
        total += np.column_stack((residual.T @ ((x - columns.shift) * columns.scale), residual.sum(axis=0)))
    return total  # type: ignore[return-value]


def residual_histogram(block: Block, params: Floats, edges: Floats) -> Floats:
    """The weight of the rows whose absolute residual lies in each bin. `edges` rise by a constant factor."""
    residual = np.clip(np.abs(on_host(block.y - scores(block, params))[:, 0]), edges[0], edges[-1])
    bins = np.log(residual / edges[0]) * ((len(edges) - 1) / np.log(edges[-1] / edges[0]))
    weight = None if block.weight is None else on_host(block.weight)
    return np.bincount(np.minimum(bins.astype(np.intp), len(edges) - 2), weight, len(edges) - 1) * 1.0
