"""What a solver may ask of the data."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from schuss.data.block import Block, Shape

Total = TypeVar("Total")


class Engine(Protocol):
    """Rows, held as blocks somewhere. Functions are those of sums.py and sampling.py, and can be pickled."""

    latency: float  # Rough nanoseconds that a sum takes however few the rows.

    @property
    def shape(self) -> Shape: ...

    def sum(self, function: Callable[..., Total], *args: Any, passes: float = 1.0) -> Total:
        """Add `function(block, *args)` over all blocks with `+`, in a fixed order.

        `passes` is the work as a multiple of one gradient pass, for deciding how to split it.
        """

    def map(self, function: Callable[..., Block], *args: Any, passes: float = 1.0) -> "Engine":
        """The engine whose blocks are `function(block, *args)`: other weights or fewer rows of the same `X`."""

    def visit(self, seed: int | None) -> Iterator[Block]:
        """Every row once, as blocks in this process: in stored order, or with a seed in a well-mixed order."""


def pass_cost(shape: Shape) -> float:
    """Rough nanoseconds of one core for a gradient pass. Plans use this, not a clock, so that fits repeat."""
    return (1.5 if shape.sparse else 0.35) * shape.stored + 5.0 * shape.rows
