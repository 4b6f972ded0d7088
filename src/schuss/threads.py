"""Threads for work that releases the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from schuss.errors import InputError

_MOST_THREADS = 1024

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs`. None takes every core, or the share that joblib gave this worker."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(share))) if share.isdigit() else cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(4, os.cpu_count() or 1), thread_name_prefix="schuss")


def in_threads(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    """Yield `function(item)` in order, working on `threads` items at a time.

    The caller takes one item of each round, which saves a wake-up. Ctrl-C waits for one round at most.
    `function` must not call `in_threads` with several threads itself.
    """
    for first in range(0, len(items), threads):
        others = [_pool().submit(function, item) for item in items[first + 1 : first + threads]]
        yield function(items[first])
        while others:
            yield others.pop(0).result()


def interruptibly(function: Callable[..., Result], *args: Any, **options: Any) -> Result:
    """Wait for a long call that releases the GIL. After Ctrl-C it runs on to its end, unheeded."""
    if threading.current_thread() is not threading.main_thread():
        return function(*args, **options)
    call = _pool().submit(function, *args, **options)
    while not wait([call], timeout=0.05).done:  # One long wait can miss a signal.
        continue
    return call.result()


def in_order(function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """Map a stream on a pool of its own, reading only a few items ahead. `function` may use `in_threads`."""
    threads = threads or thread_count()
    if threads == 1:
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="schuss-read") as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _BlasLimit:
    """BLAS's thread count is global, so concurrent fits share one limit and the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None


_blas = _BlasLimit()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep NumPy's and SciPy's thread pools from spinning against ours."""
    with _blas.lock:
        if not _blas.holders:
            _blas.limit = _blas_libraries().limit(limits=1)
        _blas.holders += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.holders -= 1
            if not _blas.holders:
                _blas.limit.restore_original_limits()


def _forget_threads() -> None:
    _pool.cache_clear()
    _blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
