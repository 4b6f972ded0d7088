"""Several fits of one data set that differ in a few settings, and share their start and their seed."""

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from schuss.engines import sampling
from schuss.errors import DivergenceError, InputError, SchussError
from schuss.model.settings import Settings
from schuss.solvers.registry import find_solver, solver_name, with_options
from schuss.training.dataset import Dataset
from schuss.training.fit import Fitted, train
from schuss.training.monitor import Snapshot

MOST_VARIANTS = 200
_REHEARSAL_ROWS = 500
_FIXED = "task", "drop", "column_types"  # These decide what the data are.


def variant_settings(settings: Settings, values: Mapping[str, Any]) -> dict[str, Settings]:
    """The settings of every combination, by label. A single value applies to all, and is not labelled."""
    choices = {name: _as_list(given) for name, given in values.items()}
    if not choices or not 0 < math.prod(map(len, choices.values())) <= MOST_VARIANTS:
        raise InputError(f"Give from 1 to {MOST_VARIANTS} variants to compare, such as batch_size=[1, 10, 100].")
    varied = [name for name, options in choices.items() if len(options) > 1] or list(choices)
    settings, variants = replace(settings, random_state=settings.seed()), {}
    for number, combination in enumerate(itertools.product(*choices.values()), 1):
        chosen = dict(zip(choices, combination, strict=True))
        label = ", ".join(f"{name.removeprefix('solver__')}={_worded(chosen[name])}" for name in varied)
        variants[f"{label} (#{number})" if label in variants else label] = _changed(settings, chosen)
    return variants


def _as_list(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str | Mapping) else [given]


def _worded(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    if solver_name(value):
        own = (field.name for field in fields(value) if getattr(value, field.name) != field.default)
        return f"{type(value).__name__}({', '.join(f'{name}={_worded(getattr(value, name))}' for name in own)})"
    return str(getattr(value, "__name__", value))


def _changed(settings: Settings, chosen: dict[str, Any]) -> Settings:
    for name in chosen.keys() & _FIXED:
        raise InputError(f"{name} cannot be compared, as the variants would not share their data.")
    known = {field.name for field in fields(Settings)}
    settings = replace(settings, **{name: value for name, value in chosen.items() if name in known})
    options = {name.removeprefix("solver__"): value for name, value in chosen.items() if name not in known}
    solver = find_solver(settings.solver)
    return replace(settings, solver=with_options(solver, options)) if options else settings


def run_variants(data: Dataset, settings: Settings, values: Mapping[str, Any]) -> dict[str, Fitted | DivergenceError]:
    """All start where the first one does, unless `init` itself is compared."""
    variants = variant_settings(settings, values)
    own_starts = any(name.removeprefix("solver__") == "init" for name in values)
    start = () if own_starts else _first_start(data, next(iter(variants.values())))
    results: dict[str, Fitted | DivergenceError] = {}
    for label, variant in variants.items():
        _rehearse(data, variant)
        try:
            results[label] = train(data, variant, *start)
        except DivergenceError as error:
            results[label] = error.with_traceback(None)
    return results


def _rehearse(data: Dataset, settings: Settings) -> None:
    """A step on a few rows loads or compiles the kernels, which would else count as the run's seconds."""
    rows = sampling.drawn(data.engine, _REHEARSAL_ROWS / data.engine.shape.rows, 0)
    with suppress(SchussError):  # The sample may lack a class. Any other error comes again in the real run.
        train(replace(data, engine=rows), _brief(settings), callback=lambda snapshot: snapshot.step > 0)


def _brief(settings: Settings) -> Settings:
    alpha = "auto" if settings.alpha == "cv" else settings.alpha
    return replace(settings, alpha=alpha, verbose=0, standard_errors=False)


def _first_start(data: Dataset, settings: Settings) -> tuple[Any, ...]:
    """Stopping a fit at step 0 shows its start."""
    seen: list[Snapshot] = []

    def stop(snapshot: Snapshot) -> bool:
        seen.append(snapshot)
        return True

    train(data, _brief(settings), callback=stop)
    return seen[0].coef, seen[0].intercept
