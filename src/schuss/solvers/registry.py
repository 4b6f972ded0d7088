"""Solvers by name. Each is imported only when it is asked for."""

import dataclasses
from importlib import import_module
from typing import Any

from schuss.errors import InputError
from schuss.solvers.protocol import Solver

SOLVERS = {
    "auto": "schuss.solvers.auto:Auto",
    "exact": "schuss.solvers.exact:Exact",
    "gd": "schuss.solvers.steered:GD",
    "sgd": "schuss.solvers.steered:SGD",
    "saga": "schuss.solvers.steered:SAGA",
}


def solver_class(name: str) -> Any:
    if name not in SOLVERS:
        raise InputError(f"solver must be one of {', '.join(SOLVERS)}, or a GD, SGD or SAGA object, not {name!r}.")
    module, attribute = SOLVERS[name].split(":")
    return getattr(import_module(module), attribute)


def solver_name(solver: Any) -> str | None:
    """The name of a solver object's class, or None for anything else."""
    path = f"{type(solver).__module__}:{type(solver).__name__}"
    return next((name for name, known in SOLVERS.items() if known == path), None)


def with_options(solver: Any, options: dict[str, Any]) -> Any:
    """A copy of a solver object with some options changed."""
    known = [field.name for field in dataclasses.fields(solver)]
    for name in options.keys() - set(known):
        choices = f"Its options are {', '.join(known)}." if known else "Set solver to 'gd', 'sgd' or 'saga' first."
        raise InputError(f"solver={solver_name(solver)!r} has no option {name!r}. {choices}")
    return dataclasses.replace(solver, **options)


def find_solver(solver: str | Solver) -> Solver:
    if not isinstance(solver, str) and solver_name(solver):
        return solver
    return solver_class(solver if isinstance(solver, str) else repr(solver))()  # type: ignore[no-any-return]
