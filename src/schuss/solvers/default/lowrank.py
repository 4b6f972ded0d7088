"""For many dense columns: the Hessian as a diagonal plus a few factors, and solving with it."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

from schuss.data.block import Array, Floats
from schuss.engines import factorise, sums
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import Engine
from schuss.engines.sampling import generator
from schuss.engines.sums import Bend, Columns
from schuss.threads import in_threads

_SINGLE_PRECISION_TRACE = 3e5  # Woodbury's formula cancels by this factor at most.
_WEAKEST_RIDGE = 1e-11
_WORTH_THREADS, _MOST_SLABS = 1 << 18, 4  # Entries. Each thread holds a matrix of products.


class Factors(NamedTuple):
    """The matrix (rows / scale)ᵀ·(rows / scale), over the coefficients."""

    rows: Floats
    scale: Floats
    products: Floats | None = None  # rows·rowsᵀ, where the scale makes the rest of the Hessian the identity.
    doubt: float = 1.0  # How far that overstates the penalty.

    def times(self, step: Floats) -> Floats:
        return (step / self.scale).astype(self.rows.dtype) @ self.rows.T @ self.rows / self.scale


def all_rows(engine: LocalEngine, bend: Bend, columns: Columns, diagonal: Floats, l2: Floats, weight: float) -> Factors:
    """With fewer rows than columns, the rows themselves are the factors, and nothing is left for a diagonal."""
    scale = 1 / np.sqrt(np.maximum(l2, _WEAKEST_RIDGE * np.where(diagonal > 0, diagonal, columns.scale**-2)))
    dtype = "float32" if diagonal @ scale**2 < _SINGLE_PRECISION_TRACE else "float64"
    scaled = Columns(columns.index, columns.shift, scale / np.sqrt(weight))
    (design,) = engine.sum(sums.designs, scaled, bend, dtype, passes=0)
    rows, threads = design[:, :-1], min(engine.threads, _MOST_SLABS)
    slabs = np.array_split(rows, threads if rows.size > _WORTH_THREADS else 1, axis=1)
    products = reduce(operator.iadd, in_threads(factorise.squared, slabs, threads))
    return Factors(rows, scale, products.astype(np.float64), 1 / max((l2 * scale**2).min(), 1e-6))


def sketch(sample: Engine, bend: Bend, columns: Columns, rank: int, weight: float, seed: int) -> Factors:
    """The Nyström approximation after one power iteration (Frangella, Tropp and Udell, 2023)."""
    probes: Array = generator(seed).standard_normal((len(columns.index), rank), np.float32)
    for _ in range(2):
        basis = probes @ _inverse_root(probes.T @ probes)
        probes = sample.sum(sums.gram_times, columns, bend, basis, passes=3 + rank / 8) / np.float32(weight)
    return Factors(np.ascontiguousarray((probes @ _inverse_root(basis.T @ probes)).T), columns.scale)


def _inverse_root(matrix: Array) -> Array:
    """Leaves out the directions that single precision does not resolve."""
    values, vectors = factorise.eigh(matrix.astype(np.float64))
    kept = values > 1e-6 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


def woodbury(factors: Factors, strength: float, diagonal: Floats) -> Callable[[Floats], Floats]:
    """A function that solves, row by row, with diag(diagonal) + strength·factors."""
    rows, scale, products, _ = factors
    inverse = np.ones(len(scale)) if products is not None else 1 / (diagonal * scale**2)
    core = (rows * inverse) @ rows.T if products is None else products.copy()
    core.flat[:: len(core) + 1] += 1 / strength + 10 * np.finfo(rows.dtype).eps * core.diagonal()
    factor, failed = factorise.cholesky(core)
    if failed:
        raise np.linalg.LinAlgError("The factors' products are not positive definite.")

    def solve(gradient: Floats) -> Floats:
        plain = gradient * (scale * inverse)
        size = np.abs(plain).max() or 1.0  # Keeps single precision in range.
        along = linalg.cho_solve((factor, True), rows @ (plain / size).astype(rows.dtype).T, check_finite=False)
        return (plain - (along.T.astype(rows.dtype) @ rows) * (size * inverse)) * scale  # type: ignore[no-any-return]

    return solve
