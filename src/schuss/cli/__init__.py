"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from schuss.cli.terminal import say
from schuss.errors import SchussError


def main() -> None:
    """The `schuss` program."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Fits hold BLAS to one thread; idle ones would spin.
    gc.set_threshold(200_000)  # Imports make many objects and little garbage.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Unwinding removes drafts.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # Already reported, or a closed pipe. Python would try again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())  # type: ignore[union-attr]
    gc.freeze()  # Exit then spends no time on collecting.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        from schuss.cli.commands import app

        try:
            app(list(arguments), prog_name="schuss")
        except SystemExit as stop:
            sys.stdout.flush()
            return int(stop.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        pass
    except (SchussError, OSError, MemoryError) as error:
        say(" ".join([f"Error: {_cause(error)}", *getattr(error, "__notes__", [])]))
    return 1


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Set a lower --memory, so that the rows stay on disk."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
