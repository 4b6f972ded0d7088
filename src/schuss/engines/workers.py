"""Running one function over many partitions with Dask."""

import operator
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from schuss.errors import InputError, SchussError, import_extra

Remote = Any  # A future or a started task, or without a cluster the value itself.
Inputs = Sequence[Sequence[Any]]  # Per task: remote values, numbers or None.
Graph = dict[Any, tuple[Any, ...]]

FAN_IN = 8
_RELEASE_SECONDS = 0.5


class ClusterError(SchussError, RuntimeError):
    """A cluster that cannot be reached, or that lost data for good."""


class _Started:
    """The result of a task, which goes to the scheduler with the next sum."""

    def __init__(self, key: Any) -> None:
        self.key, self.future = key, None


class Workers:
    """A `distributed.Client`, or this process's threads where there is none.

    A client waits 10 ms after each message before it sends another. So a sum is one message: it takes along the
    tasks started since the last, and its results are released only now and then.
    """

    def __init__(self, client: Any = None) -> None:
        self.client = client
        self._started: weakref.WeakValueDictionary[Any, _Started] = weakref.WeakValueDictionary()
        self._unsent: Graph = {}
        self._spent: list[Any] = []
        self._checks: list[Remote] = []
        self._released_at = time.monotonic()

    def close(self) -> None:
        """Free the workers' memory now, whatever still refers to it, such as a traceback."""
        self._unsent = {}
        for future in filter(None, [*self._spent, *(started.future for started in self._started.values())]):
            future.release()

    @classmethod
    def current(cls) -> "Workers":
        """Whatever Dask itself would compute with."""
        from dask.base import get_scheduler

        owner = getattr(get_scheduler(), "__self__", None)
        return cls(owner if hasattr(owner, "gather") else None)

    def _compute(self, graph: Graph, keys: list[Any]) -> list[Any]:
        if self.client is None:
            from dask.threaded import get

            return list(get(graph, keys))
        from distributed import KilledWorker

        try:
            results = self._gather(self._submit(graph, keys))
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
        if time.monotonic() > self._released_at + _RELEASE_SECONDS:
            self._spent, self._released_at = [], time.monotonic()
        return results

    def _gather(self, futures: list[Any]) -> list[Any]:
        checks, self._checks = [check.future for check in self._checks], []
        self._spent += checks
        try:
            return list(self.client.gather(futures + checks)[: len(futures)])
        except Exception:
            self.client.gather(checks)  # A failed check names the cause of other errors.
            raise

    def _submit(self, graph: Graph, keys: list[Any]) -> list[Any]:
        graph, self._unsent = self._unsent | graph, {}
        kept = [started for key in graph if (started := self._started.get(key))]
        futures = self.client.get(graph, keys + [started.key for started in kept], sync=False)
        for started, future in zip(kept, futures[len(keys) :], strict=True):
            started.future = future
        self._spent += futures[: len(keys)]
        return list(futures[: len(keys)])

    def _graph(self, name: str, function: Callable[..., Any], inputs: Inputs) -> Graph:
        """With many tasks, the function and its arguments go to each worker once, and not with each task."""
        call: tuple[Any, ...] = (function,)
        if self.client is not None and len(inputs) > FAN_IN:
            call = operator.call, *self.send([function])
        return _named(name, [tuple(map(_in_graph, (*call, *arguments))) for arguments in inputs])

    def start(self, name: str, function: Callable[..., Any], inputs: Inputs) -> list[Remote]:
        """Call `function` on each tuple of inputs, and leave the results where they are. It does not wait."""
        return self._launch(self._graph(name, function, inputs))

    def check(self, name: str, function: Callable[..., None], inputs: Inputs) -> None:
        """Like `start`, for a function that only raises. The next sum passes its error on."""
        self._checks += self.start(name, function, inputs)

    def _launch(self, graph: Graph) -> list[Remote]:
        if self.client is None:
            return self._compute(graph, list(graph)) if graph else []
        results = [_Started(key) for key in graph]
        self._unsent |= graph
        self._started.update(zip(graph, results, strict=True))
        return results

    def send(self, values: Sequence[Any]) -> list[Remote]:
        """The values go inside tasks and are not scattered, so that a lost one can be sent again."""
        return self._launch(_named("send", [(partial(_same, value),) for value in values]))

    def add(self, name: str, function: Callable[..., Any], inputs: Inputs) -> Any:
        """The sum of those results, in one round trip. The tree's root is here, which saves a hop."""
        graph = self._graph(name, function, inputs)
        keys = list(graph)
        while len(keys) > FAN_IN:
            level = _named("add", [(_added, *keys[i : i + FAN_IN]) for i in range(0, len(keys), FAN_IN)])
            graph |= level
            keys = list(level)
        return _added(*self._compute(graph, keys))


@contextmanager
def connected(address: str) -> Iterator[Workers]:
    """The workers of a running scheduler."""
    distributed = import_extra("distributed", "dask")
    from dask.config import get
    from dask.utils import parse_timedelta

    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"Cannot connect to a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=parse_timedelta(get("distributed.comm.timeouts.connect")))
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


def _same(value: Any) -> Any:
    return value


def _in_graph(value: Any) -> Any:
    return (value.future or value.key) if isinstance(value, _Started) else value


def _named(name: str, tasks: Sequence[tuple[Any, ...]]) -> Graph:
    group = f"schuss_{name.strip('_')}-{uuid.uuid4().hex}"
    return {(group, number): task for number, task in enumerate(tasks)}


def _added(*totals: Any) -> Any:
    return reduce(operator.add, totals)
