"""Numba's flags and disk cache, set in one place."""

import gc
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would drop the NaNs that reveal bad input. Kernels allocate nothing, so they run
# without reference counting, which also makes them quicker to compile.
_FLAGS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
# Read now: after an upgrade under a running process, its old code must not be cached as the new.
_SOURCES = {
    f"schuss.{folder}.{path.stem}": path.read_bytes()
    for folder in ("formulas", "kernels")
    for path in (Path(__file__).parents[1] / folder).glob("*.py")
}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that a full disk or a damaged file costs only a compilation."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba adds a pickle of the closure, which changes once there are .pyc files. The name covers that.
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import everything that it can compile, which takes longer than a small fit's imports.
        rtsys.initialize(target_context)
        with suppress(OSError):
            try:
                return self._load_overload(sig, target_context)
            except (EOFError, pickle.UnpicklingError):
                self.flush()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes so many objects that the garbage collector would take a tenth of the time."""
    with global_compiler_lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def once(factory: Function) -> Function:
    """Memoise a kernel factory. Threads that ask at the same moment get one kernel, and so one compilation."""
    built: dict[Any, Any] = {}

    @wraps(factory)
    def memoised(*variant: Any) -> Any:
        if variant not in built:
            with global_compiler_lock:
                if variant not in built:
                    built[variant] = factory(*variant)
        return built[variant]

    return cast(Function, memoised)


def helper(function: Function) -> Function:
    """Let kernels call a plain function. It is inlined, and stays callable from Python."""
    register_jitable(forceinline=True, **_FLAGS)(function)
    return function


@cache
def _source_digest(module: str) -> str:
    """Digest a module with the schuss modules that it takes functions from, directly or not."""
    seen, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in seen and name.startswith(("schuss.kernels.", "schuss.formulas.")):
            seen.add(name)
            for value in vars(sys.modules[name]).values():
                waiting.append(str(getattr(value, "__module__", None) or getattr(value, "__name__", "")))
    return hashlib.sha256(b"".join(_SOURCES[name] for name in sorted(seen))).hexdigest()


def kernel(function: Function, *variant: object) -> Function:
    """Compile `function` on first call, without the GIL, and cache it on disk where that is possible.

    `variant` names what a factory built the function for, such as the layout of `X`. Call each kernel
    with one set of argument types: it then has a cache file of its own, which processes that compile
    at the same time cannot mix up. The name carries a digest of the sources, because Numba would miss
    an edit to a helper in another file.
    """
    closed_over = [cell.cell_contents for cell in function.__closure__ or ()]
    modules = {function.__module__} | {part.__module__ for part in closed_over if callable(part)}
    identity = repr((variant, [_source_digest(name) for name in sorted(modules)], numba.config.BOUNDSCHECK))
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    compiled = numba.njit(nogil=True, **_FLAGS)(function)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _Cache(function)
    compiled.compile = _without_collection()(compiled.compile)
    return cast(Function, compiled)
