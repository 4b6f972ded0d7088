"""From options, which are text, to the library's settings."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from schuss.cli.options import Training, flag, given, literal
from schuss.data.labels import Labels
from schuss.errors import InputError
from schuss.formulas.losses import LOSSES, Task
from schuss.model.settings import Settings
from schuss.report.findings import label_text
from schuss.solvers.registry import solver_class
from schuss.tables.names import listed

_LOSS_PARAMETERS = {loss.parameter.name for loss in LOSSES.values() if loss.parameter}


@dataclass(frozen=True)
class Request:
    """What the options ask for, before the data is known."""

    task: Task | None
    parameters: dict[str, Any]
    class_weight: str | None

    @property
    def penalised(self) -> bool | None:
        return self.parameters["alpha"] != 0 if "alpha" in self.parameters else None

    def settings(self, task: Task, classes: Labels | None) -> Settings:
        weights = None if self.class_weight is None else _class_weights(self.class_weight, classes)
        return Settings.for_task(task, class_weight=weights, **self.parameters)


def read_request(options: Training, varied: Collection[str] = ()) -> Request:
    """Check what can be checked before data is read. `varied` names the options that `compare` will set."""
    parameters = {name: value_of(name, text) for name, text in given(options.model).items()}
    task, class_weight = parameters.pop("task", None), parameters.pop("class_weight", None)
    if task not in (None, "regression", "classification"):
        raise InputError(f"--task must be regression or classification, not {task!r}.")
    if "loss" in parameters and parameters["loss"] not in LOSSES:
        raise InputError(f"--loss must be one of {', '.join(LOSSES)}, not {parameters['loss']!r}.")
    if task is None and "loss" in parameters:
        task = LOSSES[parameters["loss"]].task
    if "loss" not in varied:
        _check_loss_options(parameters, [*parameters, *varied], options.roles.exposure)
    if "alpha" not in varied:
        _complete_penalty(parameters, [*parameters, *varied])
    try:
        parameters["solver"] = _solver(parameters.get("solver"), given(options.descent), varied)
        Settings.for_task(task or "regression", **parameters)
    except InputError as error:
        name, _, rest = str(error).partition(" must ")
        raise InputError(f"{flag(name)} must {rest}" if name.isidentifier() else str(error)) from error
    return Request(task, parameters, class_weight)


def value_of(name: str, text: Any) -> Any:
    """An option's value in Python. Names may be spelt with hyphens, as in `--loss squared-hinge`."""
    if not isinstance(text, str) or name == "class_weight":
        return text
    if name in ("alphas", "penalty_scale") and "," in text:
        return numbers(text, name)
    value = literal(text)
    return value.lower().replace("-", "_") if isinstance(value, str) else value


def numbers(text: str | None, name: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag(name)} takes numbers with commas between them, not {text!r}.") from None


def _check_loss_options(parameters: dict[str, Any], named: list[str], exposure: str | None) -> None:
    """An option that the loss would ignore is more likely a forgotten --loss."""
    for name in _LOSS_PARAMETERS.intersection(named):
        users = [loss.name for loss in LOSSES.values() if loss.parameter and loss.parameter.name == name]
        if parameters.get("loss") not in users:
            raise InputError(f"{flag(name)} needs --loss {' or '.join(users)}.")
    rates = [loss.name for loss in LOSSES.values() if loss.link == LOSSES["poisson"].link]
    if exposure is not None and parameters.get("loss") not in rates:
        raise InputError(f"--exposure needs --loss {' or '.join(rates)}.")


def _complete_penalty(parameters: dict[str, Any], named: list[str]) -> None:
    if "alphas" in named or "cv" in named:
        if parameters.setdefault("alpha", "cv") != "cv":
            raise InputError("--alphas and --cv belong to --alpha cv.")
    elif "l1_ratio" in named:  # Regression has no penalty by default, and the ratio would do nothing.
        parameters.setdefault("alpha", "auto")


def _solver(name: str | None, options: dict[str, Any], varied: Collection[str]) -> Any:
    options = {option: value_of(option, text) for option, text in options.items()}
    if "average_from" in options:
        options["average"] = options.pop("average_from")
    wanted = {*options, *(_options_of("sgd") & set(varied))}
    if name is None:
        name = "auto" if not wanted else "gd" if wanted <= _options_of("gd") else "sgd"
    for option in sorted(wanted - _options_of(name)):
        users = [other for other in ("gd", "sgd", "saga") if option in _options_of(other)]
        raise InputError(f"{flag(option)} needs --solver {' or '.join(users)}, not {name}.")
    return solver_class(name)(**options) if wanted else name


def _options_of(solver: str) -> set[str]:
    return set() if solver in ("auto", "exact") else {field.name for field in fields(solver_class(solver))}


def _class_weights(text: str, classes: Labels | None) -> Any:
    if classes is None:
        raise InputError("--class-weight is for classes, but the task is regression. Add --task classification.")
    if text == "balanced":
        return text
    labels, weights = {label_text(label): label for label in classes.tolist()}, {}
    for entry in text.split(","):
        name, _, weight = entry.rpartition("=")
        known = next((key for key in (name.strip(), label_text(literal(name))) if key in labels), None)
        if known is None:
            raise InputError(
                f"--class-weight takes 'balanced' or LABEL=WEIGHT,..., not {entry!r}. "
                f"The labels are {listed(list(labels))}."
            )
        weights[labels[known]] = literal(weight)
    return weights
