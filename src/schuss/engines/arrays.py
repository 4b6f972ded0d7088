"""Block operations on a device, through the array API. They mirror those in compiled.py.

Rows stay on the device; parameters go there and sums come back. Single-precision rows are widened a chunk
at a time, so that sums are taken in double precision as on the CPU.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from schuss.data import checks
from schuss.data.block import Array, Block, Floats, Indices
from schuss.data.moments import Moments
from schuss.errors import InputError
from schuss.formulas.links import log_softmax
from schuss.formulas.losses import SHARP, Loss, working_curvature
from schuss.formulas.primitives import namespace, where

CHUNK_ENTRIES = 1 << 25  # Large enough to keep a GPU busy between launches; 256 MB when widened.


def on_host(values: Array) -> Floats:
    if is_torch_array(values):
        return values.detach().cpu().numpy()  # type: ignore[no-any-return]
    if is_cupy_array(values):
        return values.get()  # type: ignore[no-any-return]
    default = namespace(values).__array_namespace_info__().default_device()
    return np.array(np.from_dlpack(namespace(values).asarray(values, device=default)))


def beside(values: Any, like: Array) -> Array:
    return namespace(like).asarray(np.array(values), device=like.device)


def as_matrix(X: Array) -> Array:
    checks.check_shape(X.shape)
    xp = namespace(X)
    if xp.isdtype(X.dtype, "complex floating"):
        raise InputError("Complex data not supported: X must hold real numbers.")
    if "float64" not in xp.__array_namespace_info__().dtypes(device=X.device):
        raise InputError(f"X is on {X.device}, which has no float64 for sums. Move X to the CPU.")
    if is_torch_array(X):
        if str(X.layout) != "torch.strided":
            raise InputError("X is a sparse tensor. Pass a dense tensor, or a SciPy sparse matrix.")
        return X.detach()
    return X


def _spans(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    size = max(CHUNK_ENTRIES // max(columns, 1), 1)
    return ((start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def _rows(X: Array, rows: range | Array) -> Array:
    xp = namespace(X)
    picked = X[rows.start : rows.stop, :] if isinstance(rows, range) else xp.take(X, rows, axis=0)
    return xp.astype(picked, xp.float64, copy=False)


def _chunks(block: Block, outputs: int = 1) -> Iterator[tuple[Block, Array]]:
    for start, stop in _spans(len(block), block.X.shape[1] + 8 * outputs):
        chunk = block.part(start, stop)
        yield chunk, _rows(chunk.X, chunk.rows)


def _product(x: Array, params: Array) -> Array:
    return x @ params[:, :-1].T + params[:, -1]


def scores(X: Array, rows: range | Array, params: Floats) -> Array:
    there, count = beside(params, X), len(rows) if isinstance(rows, range) else rows.shape[0]
    return namespace(X).concat([_product(_rows(X, rows[a:b]), there) for a, b in _spans(count, X.shape[1])])


def _terms(chunk: Block, x: Array, loss: Loss, params: Array) -> tuple[Array, Array, Array, Array]:
    """The loss's value, slope and curvature, and its value without rounding."""
    y, z = chunk.targets(params.shape[0]), _product(x, params)
    z = z if chunk.offset is None else z + chunk.offset
    z = log_softmax(z) if loss.normalised else z
    value, slope, curvature = loss.formula(y, z, loss.shape, loss.width)
    return value, slope, curvature, loss.formula(y, z, loss.shape, SHARP)[0] if loss.rounded else value


def _weighted(chunk: Block, values: Array) -> Array:
    """A row without weight may overflow, and must still count for nothing."""
    if chunk.weight is None:
        return values
    return where(chunk.weight[:, None] > 0, values * chunk.weight[:, None], 0.0)


def loss_sums(block: Block, loss: Loss, params: Floats) -> Floats:
    xp, there, total = namespace(block.X), beside(params, block.X), 0.0
    for chunk, x in _chunks(block, len(params)):
        value, slope, _, sharp = _terms(chunk, x, loss, there)
        pull = _weighted(chunk, slope)
        rest = pull, _weighted(chunk, value), _weighted(chunk, sharp), _weighted(chunk, slope * slope)
        total = total + xp.concat([pull.T @ x, xp.stack([xp.sum(part, axis=0) for part in rest], axis=1)], axis=1)
    return on_host(total)


def curvatures(block: Block, loss: Loss, params: Floats) -> Array:
    xp, there, pieces = namespace(block.X), beside(params, block.X), []
    for chunk, x in _chunks(block, len(params)):
        value, slope, curvature, _ = _terms(chunk, x, loss, there)
        bend = curvature if loss.normalised else working_curvature(value, slope, curvature, loss.rounded)
        pieces.append(xp.sum(_weighted(chunk, bend), axis=1))
    return xp.concat(pieces)


def moments(block: Block) -> Moments:
    xp, total = namespace(block.X), Moments(0.0, *np.zeros((3, block.X.shape[1])))
    for chunk, x in _chunks(block) if len(block) else ():
        weight = chunk.weights()
        reference = x[int(xp.argmax(weight)), :]
        deviation = x - reference
        sums = weight @ deviation, weight @ (deviation * deviation), weight @ xp.astype(x != 0, x.dtype)
        reference, first, second, present = on_host(xp.stack((reference, *sums)))
        total += Moments.about(reference, float(xp.sum(weight)), first, second, present)
    return total


def opening_sums(block: Block, loss: Loss, params: Floats) -> tuple[Moments, Floats]:
    return moments(block), loss_sums(block, loss, params)


def distances(block: Block, centre: Floats, precision: Floats) -> Array:
    middle, weight = beside(centre, block.X), beside(precision, block.X)
    return namespace(block.X).concat([(x - middle) ** 2 @ weight for _, x in _chunks(block)])


def design(block: Block, columns: Indices, shift: Floats, scale: Floats, dtype: str = "float64") -> Array:
    xp, x = namespace(block.X), _rows(block.X, block.rows)
    if len(columns) < x.shape[1]:
        x = xp.take(x, beside(columns, x), axis=1)
    root = xp.sqrt(block.weights())[:, None]
    return xp.astype(xp.concat(((x - beside(shift, x)) * beside(scale, x) * root, root), axis=1), getattr(xp, dtype))
