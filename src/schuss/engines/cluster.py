"""Rows on Dask workers. A sum sends its arguments to the data, and adds the results up a tree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Block, Shape
from schuss.engines import layers
from schuss.engines.layers import Layer
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import Total
from schuss.engines.workers import Remote, Workers
from schuss.errors import InputError
from schuss.threads import single_threaded_blas

_ROUND_TRIP = 1e7  # Nanoseconds.
_SMALL_TASK = 4 << 20  # Bytes of rows. Below this, a task takes longer to schedule than to run.


class Held:
    """A layer on a worker. Dask places tasks by the size of their inputs, so it has to know that size."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer

    def __sizeof__(self) -> int:
        return layers.size_of(self.layer)


def _block(held: Sequence[Held]) -> Block:
    return layers.as_block(one.layer for one in held)


@contextmanager
def _as_in_a_fit() -> Iterator[None]:
    """A worker runs a task per core already. Trial steps may overflow, and are then rejected."""
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        yield


class _Layout(NamedTuple):
    shape: Shape
    stands_alone: bool  # The part's last layer needs none of the others.


@dataclass(frozen=True)
class _Reply:
    """Every sum brings back the layout of its parts, which saves a round trip for that."""

    total: Any
    layouts: list[_Layout]

    def __add__(self, other: "_Reply") -> "_Reply":
        return _Reply(self.total + other.total, self.layouts + other.layouts)


def _summed(function: Callable[..., Any], args: tuple[Any, ...], passes: float, *held: Held) -> _Reply:
    with _as_in_a_fit():
        block = _block(held)
        total = LocalEngine(block).sum(function, *args, passes=passes)
    return _Reply(total, [_Layout(block.shape, layers.stands_alone(held[-1].layer))])


def _mapped(function: Callable[..., Block], args: tuple[Any, ...], passes: float, *held: Held) -> Held:
    with _as_in_a_fit():
        return Held(layers.mapped(_block(held), function, args, passes))


def _stacked(*parts: Held) -> Held:
    return Held(layers.as_layer(layers.stacked([_block([held]) for held in parts])))


def _nothing(block: Block) -> int:
    return 0


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


class ClusterEngine:
    """Each part is the `Held` layers of a block. All come from tasks, so Dask can rebuild a lost one."""

    def __init__(self, workers: Workers, parts: Sequence[Sequence[Remote]]) -> None:
        self.workers, self.parts = workers, parts
        self.latency = 0.0 if workers.client is None else _ROUND_TRIP
        self._shape: Shape | None = None

    @property
    def shape(self) -> Shape:
        if self._shape is None:
            self.sum(_nothing, passes=0)
        assert self._shape is not None
        return self._shape

    def sum(self, function: Callable[..., Total], *args: Any, passes: float = 1.0) -> Total:
        reply = self.workers.add(_name(function), partial(_summed, function, args, passes), self.parts)
        if self._shape is None:
            self._shape = layers.total_shape(layout.shape for layout in reply.layouts)
            self._tidy(reply.layouts)
        return reply.total  # type: ignore[no-any-return]

    def map(self, function: Callable[..., Block], *args: Any, passes: float = 1.0) -> "ClusterEngine":
        changed = self.workers.start(_name(function), partial(_mapped, function, args, passes), self.parts)
        parts = [(*part, layer) for part, layer in zip(self.parts, changed, strict=True)]
        return ClusterEngine(self.workers, parts)

    def visit(self, seed: int | None) -> Iterator[Block]:
        raise InputError(
            "SGD and SAGA take one step after another, which would leave all workers but one idle. On Dask "
            "use solver='auto', 'gd' or 'exact'. SGD and SAGA can fit large files without a scheduler."
        )

    def _tidy(self, layouts: list[_Layout]) -> None:
        """Cut samples loose from their source, and join small neighbours to save tasks."""
        groups: list[list[Sequence[Remote]]] = []
        room = 0
        for part, (shape, stands_alone) in zip(self.parts, layouts, strict=True):
            size = 8 * (shape.stored + 2 * shape.rows) + 1 if stands_alone else _SMALL_TASK + 1
            if size > room:
                groups.append([])
                room = _SMALL_TASK
            groups[-1].append(part[-1:] if stands_alone else part)
            room -= size
        several = [[layer for (layer,) in group] for group in groups if len(group) > 1]
        joined = iter(self.workers.start("stack", _stacked, several))
        self.parts = [(next(joined),) if len(group) > 1 else group[0] for group in groups]
