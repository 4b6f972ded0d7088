"""Block operations on the CPU: each prepares arguments for one kernel. arrays.py mirrors these functions."""

import math
from typing import Any

import numpy as np

from schuss.data.block import Block, Csr, Floats, Indices, Matrix
from schuss.data.moments import Moments
from schuss.formulas.losses import Loss
from schuss.kernels import passes
from schuss.kernels.lanes import WIDTH
from schuss.kernels.passes import Layout

CHUNK_ENTRIES = 1 << 16  # A dense chunk of this size stays in the second-level cache.
NARROW, _GRAM_TILE_ROWS = 127, 32
_TILE_ENTRIES = 2048  # A tile is read twice, so it stays in the first-level cache.


def read_only(array: Any) -> Any:
    """Numba compiles once more for a writable array, so kernels get every input read-only."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = False
    return view


_NO_INDEX, _NO_WEIGHT = read_only(np.empty(0, np.intp)), read_only(np.empty(0))
_NO_OFFSET = read_only(np.empty((0, 0)))
_NO_BENDS, _NO_TABLE = np.empty(0), np.empty((0, 0))


def layout_of(X: Matrix, outputs: int = 1) -> Layout:
    if isinstance(X, Csr):
        return Layout((X.data.dtype.char, X.indices.dtype.char, X.indptr.dtype.char), outputs > 1)
    return Layout((X.dtype.char,), outputs > 1)


def storage(X: Matrix) -> Any:
    """`X` as row primitives take it."""
    return (read_only(X.data), read_only(X.indices), read_only(X.indptr)) if isinstance(X, Csr) else read_only(X)


def _rows(X: Matrix, rows: range | Indices) -> tuple[Any, Indices, int]:
    return (storage(X), _NO_INDEX, rows.start) if isinstance(rows, range) else (storage(X), read_only(rows), 0)


def _weight(block: Block) -> Floats:
    return _NO_WEIGHT if block.weight is None else read_only(block.weight)  # type: ignore[no-any-return]


def _offset(block: Block) -> Floats:
    return _NO_OFFSET if block.offset is None else read_only(block.offset)  # type: ignore[no-any-return]


def per_row(block: Block) -> tuple[Floats, Floats, Floats]:
    """Targets, weights and offsets as kernels take them."""
    return read_only(block.y), _weight(block), _offset(block)


def _tile_rows(X: Matrix, n: int) -> int:
    wanted = 32 if isinstance(X, Csr) else min(max(_TILE_ENTRIES // max(X.shape[1], 1), 8), 128)
    return min(wanted + -wanted % 8, n + -n % 4) or 4


def aligned_zeros(*shape: int) -> Floats:
    """A vector that straddles two cache lines takes twice as long to load."""
    size = math.prod(shape)
    room = np.zeros(size + WIDTH)
    start = -room.__array_interface__["data"][0] // room.itemsize % WIDTH
    return room[start : start + size].reshape(shape)


def _padded(X: Matrix, outputs: int) -> tuple[Floats, Floats]:
    """Zeros in the layout that the primitives use, and the view of them as (outputs, columns)."""
    d = X.shape[1]
    if isinstance(X, Csr) and outputs > 1:
        padded = aligned_zeros(d, outputs + -outputs % WIDTH)
        return padded, padded[:, :outputs].T
    width = d + -d % WIDTH  # One row is not worth aligning.
    padded = np.zeros((1, width)) if outputs == 1 else aligned_zeros(outputs + outputs % 2, width)
    return padded, padded[:outputs, :d]


def _coefficients(X: Matrix, params: Floats) -> tuple[Floats, Floats]:
    if isinstance(X, Csr) and len(params) == 1 and params.flags.c_contiguous:
        return read_only(params), params[:, -1].copy()
    padded, view = _padded(X, len(params))
    view[:] = params[:, :-1]
    return read_only(padded), params[:, -1].copy()


def scores(X: Matrix, rows: range | Indices, params: Floats, out: Floats | None = None) -> Floats:
    """Shape (rows, outputs). `params` has one row per output: the coefficients, then the intercept."""
    outputs, size = len(params), _tile_rows(X, len(rows))
    out = np.empty((len(rows), outputs)) if out is None else out
    scratch = np.empty(2 * size, np.intp), np.empty((outputs, size))
    passes.score_pass(layout_of(X, outputs))(*_rows(X, rows), *_coefficients(X, params), out.reshape(-1), *scratch)
    return out


def _loss_pass(block: Block, loss: Loss, params: Floats, gradient: Floats, bends: Floats, table: Floats) -> Floats:
    X, outputs, size = block.X, len(params), _tile_rows(block.X, len(block))
    sums = np.zeros((4, outputs))
    passes.loss_pass(layout_of(X, outputs), loss.formula, loss.normalised, loss.rounded)(
        *_rows(X, block.rows),
        read_only(block.y.ravel()),
        block.y.shape[1],
        _weight(block),
        _offset(block),
        *_coefficients(X, params),
        loss.shape,
        loss.width,
        gradient,
        sums,
        bends,
        table,
        np.empty(2 * size, np.intp),
        np.empty((outputs + 3, size)),
    )
    return sums


def loss_sums(block: Block, loss: Loss, params: Floats, table: Floats = _NO_TABLE) -> Floats:
    """See `sums.loss_sums`."""
    outputs, width = params.shape
    if outputs == 1:  # The kernel writes straight into the result.
        result = np.zeros((1, width + WIDTH))
        result[0, width - 1 : width + 3] = _loss_pass(block, loss, params, result, _NO_BENDS, table)[:, 0]
        return result[:, : width + 3]
    padded, gradient = _padded(block.X, outputs)
    sums = _loss_pass(block, loss, params, padded, _NO_BENDS, table)
    return np.concatenate((gradient, sums.T), axis=1)


def curvatures(block: Block, loss: Loss, params: Floats) -> Floats:
    """Each row's weight times its working curvature, summed over the outputs."""
    bends = np.zeros(len(block))
    _loss_pass(block, loss, params, _NO_TABLE, bends, _NO_TABLE)
    return bends


class _MomentTable:
    """The table that `add_moments` fills, about the block's heaviest row."""

    def __init__(self, block: Block) -> None:
        X, d = block.X, block.X.shape[1]
        self.block, self.held = block, _NO_INDEX
        self.table = aligned_zeros(d, 4) if isinstance(X, Csr) else np.zeros((4, d + -d % WIDTH))
        self.columns = self.table.T if isinstance(X, Csr) else self.table[:, :d]
        if len(block):
            heaviest = block.rows[0 if block.weight is None else int(block.weight.argmax())]
            if isinstance(X, Csr):
                entries = slice(X.indptr[heaviest], X.indptr[heaviest + 1])
                self.held = X.indices[entries]
                self.columns[0, self.held] = X.data[entries]
            else:
                self.columns[0] = X[heaviest]

    def moments(self) -> Moments:
        (reference, first, second, present), held = self.columns, self.held
        weight = float(len(self.block) if self.block.weight is None else self.block.weight.sum())
        if len(held):  # Zeros were left out, and differ from the reference.
            absent = weight - present[held]
            absent[absent < 1e-12 * weight] = 0  # Two orders of summing the same weights.
            first[held] -= absent * reference[held]
            second[held] += absent * reference[held] ** 2
        return Moments.about(reference, weight, first, second, present.copy())


def moments(block: Block) -> Moments:
    X, size = block.X, _tile_rows(block.X, len(block))
    sums, scratch = _MomentTable(block), (np.empty(2 * size, np.intp), np.empty(size))
    passes.moment_pass(layout_of(X))(*_rows(X, block.rows), len(block), _weight(block), sums.table, *scratch)
    return sums.moments()


def opening_sums(block: Block, loss: Loss, params: Floats) -> tuple[Moments, Floats]:
    """`moments` and `loss_sums` in one read, where all coefficients are zero."""
    sums = _MomentTable(block)
    totals = loss_sums(block, loss, params, sums.table)
    return sums.moments(), totals


def distances(block: Block, centre: Floats, precision: Floats) -> Floats:
    """Σⱼ precisionⱼ·(xⱼ − centreⱼ)² per row, accurate enough to sample by."""
    out = np.empty(len(block))
    passes.distance_pass(layout_of(block.X))(*_rows(block.X, block.rows), centre, precision, out)
    return np.maximum(out + (centre * centre) @ precision, 0.0)


def _slots(X: Matrix, columns: Indices) -> Any:
    if not isinstance(X, Csr):
        return columns.astype(np.uint32)
    slots = np.full(X.shape[1], len(columns), np.uint32)
    slots[columns] = np.arange(len(columns))
    return slots


def design(block: Block, columns: Indices, shift: Floats, scale: Floats, dtype: str = "float64") -> Floats:
    """The dense array √u·[(X[:, columns] − shift)·scale, 1]."""
    out = np.empty((len(block), len(columns) + 1), dtype)
    if len(block):
        _spread(block, columns, shift, scale, out, _NO_TABLE)
    return out


def _spread(block: Block, columns: Indices, shift: Floats, scale: Floats, out: Floats, gram: Floats) -> None:
    passes.spread_pass(layout_of(block.X), out.dtype.char)(
        *_rows(block.X, block.rows),
        len(block),
        _weight(block),
        _slots(block.X, columns),
        np.ascontiguousarray(shift),
        np.ascontiguousarray(scale),
        out,
        gram,
    )


def narrow_gram(block: Block, columns: Indices, shift: Floats, scale: Floats) -> Floats:
    """designᵀ·design in one kernel. Up to `NARROW` columns, BLAS spends longer on copying rows than on them."""
    size = len(columns) + 1
    padded = size + -size % WIDTH
    room = aligned_zeros(padded + _GRAM_TILE_ROWS, padded)
    _spread(block, columns, shift, scale, room[padded:], room[:padded])
    return room[:size, :size]


def sparse_gram(block: Block, columns: Indices, shift: Floats, scale: Floats) -> Floats:
    """A matrix whose sum with its transpose is designᵀ·design. Only columns without zeros may be shifted."""
    size = len(columns)
    half = np.zeros((size + 1, size + 1))
    passes.sparse_gram_pass(layout_of(block.X))(
        *_rows(block.X, block.rows),
        len(block),
        _weight(block),
        _slots(block.X, columns),
        shift,
        scale,
        half,
        np.empty(size + 1, np.uint32),
        np.empty(size + 1),
    )
    return half


def first_irregular_row(X: Csr, rows: range) -> int:
    """The first row with a column that is out of range or repeated, or −1."""
    last_seen = np.zeros(X.shape[1], np.int64)
    return int(passes.structure_pass(layout_of(X))(storage(X), rows.start, len(rows), last_seen))
