"""Sums that share a kernel, against plain NumPy."""

import numpy as np
import pytest
from scipy import sparse

from schuss.data.block import Block
from schuss.engines import sums
from schuss.engines.matrices import as_matrix
from schuss.formulas.losses import LOSSES

STORAGE = {"float64": np.asarray, "float32": lambda X: X.astype(np.float32), "csr": sparse.csr_array}
layouts = pytest.mark.parametrize("storage", STORAGE)


def drawn_block(storage, width):
    """The block, and its rows as an array."""
    rng = np.random.default_rng(width)
    X = (rng.normal(3, 1, (150, width)) * (rng.random((150, width)) < 0.7)).astype(np.float32).astype(float)
    rows = np.sort(rng.choice(150, 77, replace=False))
    return Block(as_matrix(STORAGE[storage](X), 1), rows, rng.normal(size=(77, 1)), rng.random(77)), X[rows]


@layouts
@pytest.mark.parametrize("every", [1, 2])
@pytest.mark.parametrize("width", [1, 7, 8, 9, 31, 127, 128, 300])
def test_gram(storage, width, every):
    (block, X), index = drawn_block(storage, width), np.arange(0, width, every)
    shift, scale = np.sin(index), 2 + np.cos(index)
    design = np.column_stack(((X[:, index] - shift) * scale, np.ones(len(X))))
    found = sums.gram(block, sums.Columns(index, shift, scale))
    np.testing.assert_allclose(found, design.T @ (design * block.weight[:, None]), atol=1e-10)


@layouts
@pytest.mark.parametrize("width", [1, 8, 13])
def test_the_opening_pass(storage, width):
    block, X = drawn_block(storage, width)
    found, u = sums.opening(block, LOSSES["squared_error"], np.append(np.zeros(width), 0.3)[None]), block.weight
    residual, mean = 0.3 - block.y[:, 0], u @ X / u.sum()
    np.testing.assert_allclose(found.totals[0, :-2], [*(u * residual) @ X, u @ residual, 0.5 * u @ residual**2])
    np.testing.assert_allclose(found.moments.mean, mean)
    np.testing.assert_allclose(found.moments.squares, u @ (X - mean) ** 2)
    np.testing.assert_allclose(found.moments.present, u @ (X != 0))
