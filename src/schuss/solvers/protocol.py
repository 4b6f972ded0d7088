"""What a solver is given and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from schuss.data.block import Floats
    from schuss.solvers.objective import Objective


class Progress(NamedTuple):
    """One true point of a descent: `objective` is the whole objective, on all rows, at `params()`."""

    step: int
    epoch: float
    objective: float
    params: "Callable[[], Floats]"  # Called at once or never, so it may return a live array.
    gap: float = float("nan")
    done: float = float("nan")  # The share of the run that is over, where the solver knows it.
    keep: bool = False  # The user asked for this record, so it is never thinned out.
    interim: bool = False  # Another report is sure to follow.


@dataclass(frozen=True)
class Controls:
    tol: float | Literal["auto"] | None = "auto"
    max_iter: int | None = None
    seed: int = 0
    threads: int = 1
    report: Callable[[Progress], bool] = lambda progress: False  # True asks the solver to stop.
    certify: bool = True  # False lets the default solver stop on a guess, for a result that is only a means.

    def gap_wanted(self, default: float) -> float:
        return default if self.tol is None or self.tol == "auto" else self.tol


@dataclass(frozen=True)
class Result:
    """The solver has reported `params` as its last progress."""

    params: "Floats"
    gap: float
    converged: bool
    iterations: int
    reason: str  # Why it stopped, as a sentence.
    shortfall: str | None = None  # What to do about a fit that fell short; the shells warn with it.
    state: dict[str, Any] | None = None  # Arrays and JSON values that `partial_fit` goes on from.


class Solver(Protocol):
    def solve(self, objective: "Objective", start: "Floats | None", controls: Controls) -> Result:
        """Minimise from `start`, or from the solver's own choice. Refuse what it cannot serve before any work."""
