"""The unit of data that every sum runs over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.formulas.primitives import namespace

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Array = Any  # A NumPy array, or an array on a device.


class Csr(NamedTuple):
    """Checked sparse rows. Indices are unsigned, in range and unique within a row, in any order."""

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]


Matrix = Csr | Array  # A NumPy array here is C-ordered float32 or float64.


class Shape(NamedTuple):
    rows: int
    columns: int
    stored: int  # Entries that a pass reads.
    sparse: bool


@dataclass(frozen=True, slots=True)
class Block:
    """Some rows of `X`, with a target, weight and offset for each of those rows.

    `X` is never cut or copied: `rows` points into it. `y` has one column per target; a classifier's single
    column holds the class number. `key` tells the blocks of one data set apart, to seed their samples.
    """

    X: Matrix
    rows: range | Indices
    y: Array
    weight: Array | None = None
    offset: Array | None = None
    key: int = 0

    def __len__(self) -> int:
        return len(self.rows) if isinstance(self.rows, range) else int(self.rows.shape[0])

    @property
    def shape(self) -> Shape:
        all_rows, columns = self.X.shape
        if isinstance(self.X, Csr):
            return Shape(len(self), columns, len(self.X.data) * len(self) // max(all_rows, 1), True)
        return Shape(len(self), columns, len(self) * columns, False)

    def weights(self) -> Array:
        """`weight`, spelt out as ones where there is none."""
        return namespace(self.y).ones_like(self.y[:, 0]) if self.weight is None else self.weight

    def targets(self, outputs: int) -> Array:
        """`y` with one column per output: class numbers become indicators."""
        if outputs == self.y.shape[1]:
            return self.y
        xp = namespace(self.y)
        return xp.astype(self.y == xp.arange(outputs, dtype=self.y.dtype, device=self.y.device), self.y.dtype)

    def part(self, start: int, stop: int) -> "Block":
        cut = slice(start, min(stop, len(self)))
        weight = None if self.weight is None else self.weight[cut]
        offset = None if self.offset is None else self.offset[cut, :]
        return Block(self.X, self.rows[cut], self.y[cut, :], weight, offset, self.key + start)

    def take(self, positions: Array, scale: Array | float = 1.0) -> "Block":
        """The rows at `positions`, with their weights multiplied by `scale`."""
        xp = namespace(self.y)
        rows = positions + self.rows.start if isinstance(self.rows, range) else xp.take(self.rows, positions)
        y = xp.take(self.y, positions, axis=0)
        weight = xp.ones_like(y[:, 0]) if self.weight is None else xp.take(self.weight, positions)
        offset = None if self.offset is None else xp.take(self.offset, positions, axis=0)
        return Block(self.X, rows, y, weight * scale, offset, self.key)


def join(whole: Block, parts: Sequence[Block], changed: Sequence[Block]) -> Block:
    """Put the parts of `whole` together again, after one function has changed each of them."""
    xp = namespace(whole.y)

    def joined(name: str) -> Any:
        pieces = [getattr(block, name) for block in changed]
        if all(piece is getattr(part, name) for piece, part in zip(pieces, parts, strict=True)):
            return getattr(whole, name)
        return None if pieces[0] is None else xp.concat(pieces)

    return Block(whole.X, joined("rows"), joined("y"), joined("weight"), joined("offset"), whole.key)
