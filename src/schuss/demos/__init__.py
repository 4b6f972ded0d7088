"""Three worked examples, which `schuss demo` and the scripts under examples/ run."""

import os
from collections.abc import Collection
from importlib import import_module
from typing import TYPE_CHECKING

from schuss.errors import InputError

if TYPE_CHECKING:
    from schuss.demos.demo import Demo

DEMOS = {
    "regression": "A line through 100 points: the closed form, gradient descent, and the learning rate",
    "logistic": "Logistic regression by stochastic gradient descent: batch sizes, cycling and sampling",
    "iris": "Setosa against the other irises, by stratified mini-batches",
}


def check_demo(name: str | None, data: object, others: Collection[str | None] = ()) -> None:
    """`others` are the further names that the caller knows."""
    if name not in (*DEMOS, *others):
        raise InputError(f"There is no demo {name!r}. Choose {', '.join([*DEMOS, *filter(None, others)])}.")
    if data is not None and name != "logistic":
        raise InputError("Only the logistic demo takes a file.")


def run_demo(name: str, data: str | os.PathLike[str] | None = None) -> "Demo":
    """`data` is the path of the logistic example's MATLAB file."""
    check_demo(name, data)
    run = import_module(f"schuss.demos.{name}").run
    return run() if data is None else run(data)  # type: ignore[no-any-return]
