"""Rows on Dask workers. A sum sends its arguments to the data, and adds the results up a tree."""

import operator
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

from schuss.data.block import Block, Shape
from schuss.engines import layers
from schuss.engines.layers import Layer
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import Total
from schuss.errors import InputError, SchussError, import_extra
from schuss.threads import single_threaded_blas

Remote = Any  # A future, or without a cluster the value itself.
Graph = dict[Any, tuple[Any, ...]]

FAN_IN = 8
_SMALL_TASK = 4 << 20  # Bytes of rows. Below this, a task takes longer to schedule than to run.


class ClusterError(SchussError, RuntimeError):
    """A cluster that cannot be reached, or that lost data for good."""


class Workers:
    """A `distributed.Client`, or this process's threads where there is none."""

    def __init__(self, client: Any = None) -> None:
        self.client = client
        self._futures: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()

    def close(self) -> None:
        """Free the workers' memory now, whatever still refers to it, such as a traceback."""
        for future in list(self._futures.values()):
            future.release()

    @classmethod
    def current(cls) -> "Workers":
        """Whatever Dask itself would compute with."""
        from dask.base import get_scheduler

        owner = getattr(get_scheduler(), "__self__", None)
        return cls(owner if hasattr(owner, "gather") else None)

    def _get(self, graph: Graph, keys: list[Any], wait: bool) -> list[Any]:
        if self.client is None:
            from dask.threaded import get

            return list(get(graph, keys))
        from distributed import KilledWorker

        try:
            return list(self.client.get(graph, keys, sync=wait))
        except KilledWorker as error:
            raise ClusterError(
                "Several workers died on one partition, most likely for lack of memory. "
                "Use smaller partitions, or more workers."
            ) from error
        except CancelledError as error:
            raise ClusterError(
                "The cluster lost some of the data and cannot compute it again, as happens to scattered data "
                f"or when the scheduler stops: {error}"
            ) from error

    def start(self, name: str, tasks: Sequence[tuple[Any, ...]]) -> list[Remote]:
        """Run each (function, *inputs), and leave the results where they are. It does not wait."""
        graph = _named(name, tasks)
        results = self._get(graph, list(graph), wait=False)
        if self.client is not None:
            self._futures.update(zip(graph, results, strict=True))
        return results

    def compute(self, name: str, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        graph = _named(name, tasks)
        return self._get(graph, list(graph), wait=True)

    def add(self, name: str, tasks: Sequence[tuple[Any, ...]]) -> Any:
        """The sum of the tasks' results, in one round trip. The root of the tree is here, which saves a hop."""
        graph = _named(name, tasks)
        keys = list(graph)
        while len(keys) > FAN_IN:
            level = _named("add", [(_added, *keys[i : i + FAN_IN]) for i in range(0, len(keys), FAN_IN)])
            graph |= level
            keys = list(level)
        return _added(*self._get(graph, keys, wait=True))


@contextmanager
def connected(address: str) -> Iterator[Workers]:
    """The workers of a running scheduler."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"Cannot connect to a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=client._timeout)
        except TimeoutError as error:
            raise ClusterError(f"The Dask scheduler at {address} has no workers.") from error
        yield Workers(client)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say in which file or partition a task met bad input, since its rows count from there."""
    try:
        yield
    except InputError as error:
        if place in str(error):
            raise
        raise InputError(f"In {place}: {error}") from None


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _named(name: str, tasks: Sequence[tuple[Any, ...]]) -> Graph:
    group = f"schuss_{name.strip('_')}-{uuid.uuid4().hex}"
    return {(group, number): task for number, task in enumerate(tasks)}


def _added(*totals: Any) -> Any:
    return reduce(operator.add, totals)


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
    """A worker runs a task per core already. Trial steps may overflow, and the solver then rejects them."""
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        yield


def _summed(
    function: Callable[..., Total], args: tuple[Any, ...], passes: float, *held: Held
) -> "_WithShapes":
    with _as_in_a_fit():
        block = _block(held)
        return _WithShapes(LocalEngine(block).sum(function, *args, passes=passes), [block.shape])


def _mapped(function: Callable[..., Block], args: tuple[Any, ...], *held: Held) -> Held:
    with _as_in_a_fit():
        return Held(layers.mapped(_block(held), function, args))


def _stacked(*parts: Sequence[Held]) -> Held:
    return Held(layers.as_layer(layers.stacked([layers.copied(_block(held)) for held in parts])))


def _nothing(block: Block) -> int:
    return 0


class _WithShapes:
    """Every sum brings back the shapes of its blocks, which saves a round trip for them."""

    def __init__(self, total: Any, shapes: list[Shape]) -> None:
        self.total, self.shapes = total, shapes

    def __add__(self, other: "_WithShapes") -> "_WithShapes":
        return _WithShapes(self.total + other.total, self.shapes + other.shapes)


class ClusterEngine:
    """Each part is the `Held` layers of one block. All are results of tasks, so Dask can rebuild a lost one."""

    def __init__(self, workers: Workers, parts: Sequence[Sequence[Remote]]) -> None:
        self.workers, self.parts = workers, parts
        self.shapes: list[Shape] | None = None

    @property
    def shape(self) -> Shape:
        if self.shapes is None:
            self.sum(_nothing, passes=0)
        return layers.total_shape(self.shapes or ())

    def sum(self, function: Callable[..., Total], *args: Any, passes: float = 1.0) -> Total:
        task = partial(_summed, function, args, passes)
        result = self.workers.add(_name(function), [(task, *part) for part in self.parts])
        if self.shapes is None:
            self.shapes = result.shapes
            self._gather_small_parts(result.shapes)
        return result.total  # type: ignore[no-any-return]

    def map(self, function: Callable[..., Block], *args: Any) -> "ClusterEngine":
        task = partial(_mapped, function, args)
        changed = self.workers.start(_name(function), [(task, *part) for part in self.parts])
        parts = [(*part, layer) for part, layer in zip(self.parts, changed, strict=True)]
        return ClusterEngine(self.workers, parts)

    def visit(self, seed: int | None) -> Iterator[Block]:
        raise InputError(
            "SGD and SAGA take one step after another, which would leave all workers but one idle. On Dask use "
            "solver='auto', 'gd' or 'exact'. To run them on large data, fit the files without a scheduler."
        )

    def _gather_small_parts(self, shapes: list[Shape]) -> None:
        """Join neighbouring pieces of a sample, so that a pass over it takes few tasks."""
        groups: list[list[int]] = []
        room = 0
        for number, shape in enumerate(shapes):
            size = 8 * (shape.stored + 2 * shape.rows)
            if size > room or not groups:
                groups.append([])
                room = _SMALL_TASK
            groups[-1].append(number)
            room -= size
        tasks = [(_stacked, *(list(self.parts[n]) for n in group)) for group in groups if len(group) > 1]
        if tasks:
            joined = iter(self.workers.start("stack", tasks))
            self.parts = [(next(joined),) if len(group) > 1 else self.parts[group[0]] for group in groups]
            self.shapes = [layers.total_shape(shapes[n] for n in group) for group in groups]
