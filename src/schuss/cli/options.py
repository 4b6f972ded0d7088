"""Groups of options that several commands share. None always stands for the library's own default."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from schuss.formulas.losses import loss_names
from schuss.formulas.rules import RULES
from schuss.formulas.schedules import SCHEDULES
from schuss.solvers.registry import SOLVERS
from schuss.solvers.steered import INITS, SAMPLINGS

_WORDS = {"none": None, "true": True, "false": False}


def literal(text: str) -> Any:
    """The Python value that a word stands for. The library then checks it."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _WORDS.get(text.strip().lower(), text.strip())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(group: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(group).items() if value is not None}


def _panel(title: str) -> Callable[..., Any]:
    def option(metavar: str, help: str, *flags: str) -> Any:
        return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=title, show_default=False)

    return option


def _one_of(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}."


_role, _feature, _file = _panel("Columns"), _panel("Features"), _panel("Reading files")
_model, _solver, _descent = _panel("Model"), _panel("Solver"), _panel("GD, SGD and SAGA")
_large = _panel("Large data")


@dataclass(frozen=True)
class Roles:
    target: Annotated[
        str | None,
        _role("COL", "The column to predict: a name, or a position from 0 (-1: last).", "--target", "-t"),
    ] = None
    weight: Annotated[str | None, _role("COL", "A column of sample weights.", "--weight", "--sample-weight")] = None
    offset: Annotated[str | None, _role("COL", "A column that is added to the linear score as it is.")] = None
    exposure: Annotated[str | None, _role("COL", "A column whose logarithm is the offset, for rates.")] = None


@dataclass(frozen=True)
class Features:
    drop: Annotated[list[str] | None, _feature("COL", "Leave a column out. Repeat it for more.")] = None
    column_type: Annotated[
        list[str] | None,
        _feature("COL=TYPE", "Read a column as number, category, text, date, date-day-first or date-month-first."),
    ] = None


@dataclass(frozen=True)
class Reading:
    format: Annotated[str | None, _file("NAME", "csv, tsv, parquet, jsonl, xlsx or libsvm.")] = None
    separator: Annotated[str | None, _file("CHAR", "A character, or tab.")] = None
    header: Annotated[bool | None, _file("", "Whether the first row holds names.", "--header/--no-header")] = None
    skip_rows: Annotated[int | None, _file("N", "Lines above the table.")] = None
    decimal: Annotated[str | None, _file("CHAR", "The decimal mark: a point or a comma.")] = None
    date_order: Annotated[str | None, _file("ORDER", "day-first or month-first.")] = None
    quote: Annotated[str | None, _file("CHAR", "A character, or none.")] = None
    encoding: Annotated[str | None, _file("NAME", "Such as cp1252. Default: UTF-8.")] = None
    sheet: Annotated[str | None, _file("NAME", "The sheet of a workbook.")] = None
    first_index: Annotated[int | None, _file("0|1", "The index of a LIBSVM file's first column.")] = None
    memory: Annotated[str | None, _large("SIZE", "Such as 2GB; more data than that stays on disk.")] = None


@dataclass(frozen=True)
class Placement:
    cache_dir: Annotated[Path | None, _large("DIR", "Where data stays on disk. Default: the temp folder.")] = None
    scheduler: Annotated[str | None, _large("ADDRESS", "Read and fit on the workers of a Dask cluster.")] = None


@dataclass(frozen=True)
class ModelOptions:
    task: Annotated[str | None, _model("NAME", "regression or classification. Default: from the target.")] = None
    loss: Annotated[
        str | None,
        _model(
            "NAME",
            f"Regression: {_one_of(loss_names('regression'))} Classes: {_one_of(loss_names('classification'))}",
        ),
    ] = None
    alpha: Annotated[
        str | None,
        _model("X|auto|cv", "Penalty strength. Default: 0, or for classes auto (1/rows)."),
    ] = None
    l1_ratio: Annotated[float | None, _model("X", "From 0 (ridge, the default) to 1 (lasso).")] = None
    penalty_scale: Annotated[str | None, _model("auto|none", "none penalises coefficients in raw units.")] = None
    fit_intercept: Annotated[bool | None, _model("", "Default: with an intercept.")] = None
    class_weight: Annotated[str | None, _model("WEIGHTS", "balanced, or a list such as yes=5,no=1.")] = None
    epsilon: Annotated[float | None, _model("X", "For huber and epsilon_insensitive.")] = None
    quantile: Annotated[float | None, _model("X", "For quantile. Default: 0.5.")] = None
    power: Annotated[float | None, _model("X", "For tweedie. Default: 1.5.")] = None
    alphas: Annotated[str | None, _model("N|X,X", "How many values --alpha cv tries, or which.")] = None
    cv: Annotated[int | None, _model("N", "The folds of --alpha cv. Default: 5.")] = None
    standard_errors: Annotated[bool | None, _model("", "Default: where they are valid and cheap.")] = None
    solver: Annotated[str | None, _solver("NAME", _one_of(SOLVERS))] = None
    tol: Annotated[str | None, _solver("X|auto|none", "The gap to stop at.")] = None
    max_iter: Annotated[int | None, _solver("N", "The most iterations.")] = None
    random_state: Annotated[int | None, _solver("N", "Seeds sampling and the held-out rows. Default: 0.")] = None
    n_jobs: Annotated[int | None, _solver("N", "Threads. Default: every core.")] = None


@dataclass(frozen=True)
class Descent:
    """With no --solver, these choose GD, or SGD if one of them is its own."""

    learning_rate: Annotated[str | None, _descent("X|auto", "A number steps on the columns as given.")] = None
    batch_size: Annotated[str | None, _descent("N|auto", "Rows in each step of SGD.")] = None
    sampling: Annotated[str | None, _descent("NAME", _one_of(SAMPLINGS))] = None
    rule: Annotated[str | None, _descent("NAME", _one_of(RULES))] = None
    momentum: Annotated[float | None, _descent("X", "Default: 0.9.")] = None
    schedule: Annotated[str | None, _descent("NAME", _one_of(SCHEDULES))] = None
    decay: Annotated[float | None, _descent("X", "How quickly the schedule falls.")] = None
    average: Annotated[bool | None, _descent("", "Polyak averaging.", "--average")] = None
    average_from: Annotated[int | None, _descent("N", "Average from this step on.")] = None
    init: Annotated[str | None, _descent("NAME", _one_of(INITS))] = None
    max_steps: Annotated[int | None, _descent("N", "A budget of steps.")] = None
    max_epochs: Annotated[int | None, _descent("N", "A budget of passes over the rows.")] = None
    gradient_tol: Annotated[float | None, _descent("X", "Stop below this gradient norm.")] = None
    record_every: Annotated[int | None, _descent("N", "Steps between records of the history.")] = None
    early_stopping: Annotated[
        bool | None, _descent("", "Stop when a validation share no longer improves.", "--early-stopping")
    ] = None
    validation_fraction: Annotated[float | None, _descent("X", "That share. Default: 0.1.")] = None
    n_iter_no_change: Annotated[int | None, _descent("N", "Checks to wait for a gain. Default: 5.")] = None


@dataclass(frozen=True)
class Training:
    """Everything that `fit` and `compare` have in common."""

    roles: Roles
    features: Features
    model: ModelOptions
    descent: Descent
    reading: Reading
    placement: Placement


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer wants one flat signature, so spread out each parameter whose type is a dataclass."""

    @functools.wraps(command)
    def flat(**values: Any) -> None:
        _gathered(command, values)

    parameters = list(_spread(command))
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


def _spread(function: Any) -> Iterable[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _spread(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _gathered(function: Any, values: dict[str, Any]) -> Any:
    kinds = {name: parameter.annotation for name, parameter in inspect.signature(function).parameters.items()}
    return function(
        **{name: _gathered(kind, values) if is_dataclass(kind) else values[name] for name, kind in kinds.items()}
    )
