"""Blocks that are stored apart from the process's memory, as layers of their fields.

The first layer has every field of a block. `Engine.map` adds a layer with only the fields that changed, so
new weights cost a number per row and no copy of `X`.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from schuss.data.block import Block, Csr, Matrix, Shape
from schuss.engines.local import LocalEngine

Layer = dict[str, Any]

BLOCK_BYTES = 16 << 20
_FIELDS = [field.name for field in fields(Block)]
_WORTH_COPYING = 0.25  # Below this share of the rows, a pass would spend its time skipping the others.


def as_layer(block: Block) -> Layer:
    return {name: getattr(block, name) for name in _FIELDS}


def as_block(layers: Iterable[Layer]) -> Block:
    return Block(**{name: value for layer in layers for name, value in layer.items()})


def mapped(block: Block, function: Callable[..., Block], args: tuple[Any, ...], passes: float) -> Layer:
    """The layer that turns `block` into `function(block, *args)`. A small sample gets its own `X`."""
    changed = LocalEngine(block).map(function, *args, passes=passes).block
    if len(changed) <= _WORTH_COPYING * block.X.shape[0]:
        return as_layer(copied(changed))
    return {name: value for name, value in as_layer(changed).items() if value is not getattr(block, name)}


def stands_alone(layer: Layer) -> bool:
    return len(layer) == len(_FIELDS)


def total_shape(shapes: Iterable[Shape]) -> Shape:
    rows, columns, stored, sparse = zip(*shapes, strict=True)
    return Shape(sum(rows), columns[0], sum(stored), any(sparse))


def size_of(value: Any) -> int:
    """The bytes in the arrays of a layer, a matrix or an array."""
    if isinstance(value, dict | tuple):
        return sum(map(size_of, value.values() if isinstance(value, dict) else value))
    return int(getattr(value, "nbytes", 0))


def owned(value: Any) -> Any:
    """A layer or field with memory of its own. A view keeps alive all that it looks into."""
    if isinstance(value, dict):
        return {name: owned(field) for name, field in value.items()}
    if isinstance(value, Csr):
        return Csr(*map(owned, value))
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.owndata else value


def in_scipy(X: Matrix) -> Any:
    """Sparse rows as a SciPy array over the same memory. A dense array stays as it is."""
    if not isinstance(X, Csr):
        return X
    from scipy.sparse import csr_array

    indices, indptr = (values.view(f"i{values.itemsize}") for values in (X.indices, X.indptr))
    return csr_array((X.data, indices, indptr), X.shape)


def trusted(X: Any) -> Csr:
    """A SciPy CSR array that was built from checked rows."""
    indices, indptr = (values.view(f"u{values.itemsize}") for values in (X.indices, X.indptr))
    return Csr(X.data, indices, indptr, X.shape)


def copied(block: Block) -> Block:
    """The block with an `X` of just its rows, and no reference to the arrays that it came from."""
    rows = block.rows
    picks = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    X = trusted(in_scipy(block.X)[picks]) if isinstance(block.X, Csr) else block.X.take(picks, axis=0)
    weight, offset = (None if values is None else values.copy() for values in (block.weight, block.offset))
    return Block(X, range(len(block)), block.y.copy(), weight, offset, block.key)


def stacked(blocks: list[Block]) -> Block:
    """Blocks that use every row of their `X`, as one. It empties the list, to free each as it is copied."""
    if len(blocks) == 1:
        return blocks.pop()
    y = np.concatenate([block.y for block in blocks])
    weighted = any(block.weight is not None for block in blocks)
    weight = np.concatenate([block.weights() for block in blocks]) if weighted else None
    offset = None if blocks[0].offset is None else np.concatenate([np.asarray(b.offset) for b in blocks])
    whole = Block(None, range(len(y)), y, weight, offset, blocks[0].key)
    matrices = [block.X for block in blocks]
    blocks.clear()
    return replace(whole, X=_stacked_matrices(matrices, len(y)))


def _stacked_matrices(matrices: list[Any], rows: int) -> Matrix:
    if isinstance(matrices[0], Csr):
        from scipy.sparse import vstack

        return trusted(vstack([in_scipy(matrix) for matrix in matrices], format="csr"))
    X = np.empty((rows, matrices[0].shape[1]), np.result_type(*{matrix.dtype for matrix in matrices}))
    while matrices:
        count = len(matrices[-1])
        X[rows - count : rows] = matrices.pop()
        rows -= count
    return X
