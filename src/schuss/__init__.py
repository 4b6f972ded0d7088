"""Linear and logistic models by gradient descent: fast, to the optimum, with no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from schuss import plot
    from schuss.errors import DivergenceError, InputError, ModelFileError, SchussError
    from schuss.estimators import LinearClassifier, LinearRegressor, load
    from schuss.plot.comparison import compare
    from schuss.solvers.steered import GD, SAGA, SGD
    from schuss.training.from_files.files import Files
    from schuss.training.spectrum import curvature

__version__ = "0.1.0"
__all__ = [
    "GD",
    "SAGA",
    "SGD",
    "DivergenceError",
    "Files",
    "InputError",
    "LinearClassifier",
    "LinearRegressor",
    "ModelFileError",
    "SchussError",
    "compare",
    "curvature",
    "load",
    "plot",
]  # fmt: skip

# Names are imported on first use, so that the command line starts without Numba or scikit-learn.
_HOMES = {
    "schuss.errors": ("DivergenceError", "InputError", "ModelFileError", "SchussError"),
    "schuss.estimators": ("LinearClassifier", "LinearRegressor", "load"),
    "schuss.plot.comparison": ("compare",),
    "schuss.training.from_files.files": ("Files",),
    "schuss.training.spectrum": ("curvature",),
    "schuss.solvers.steered": ("GD", "SAGA", "SGD"),
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("schuss.plot")
    for module, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(module), name))
    raise AttributeError(f"module 'schuss' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
