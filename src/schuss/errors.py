"""The errors that schuss raises on purpose. The command line prints these without a traceback."""

import importlib
from types import ModuleType


class SchussError(Exception):
    """Something that the user can put right; the message says how."""


class InputError(SchussError, ValueError):
    """Data or a setting that cannot be used."""


class ModelFileError(InputError):
    """A model file that is damaged, foreign or from a newer release."""


class DivergenceError(SchussError, ArithmeticError):
    """A descent whose learning rate is too large for the data."""


class MissingExtraError(SchussError, ImportError):
    """An optional dependency that is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}. In your clone of schuss, run: pip install ".[{extra}]"'
        ) from error
