"""Training data behind an engine, with what is needed to read predictions back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from schuss.data import checks, labels
from schuss.data.block import Block, Floats
from schuss.data.labels import Labels
from schuss.engines.local import LocalEngine
from schuss.engines.matrices import as_matrix
from schuss.engines.protocol import Engine
from schuss.engines.sums import beside, on_host
from schuss.errors import InputError
from schuss.model.settings import Settings
from schuss.tables.schema import Schema, encode_training_frame, is_frame
from schuss.threads import thread_count


@dataclass(frozen=True)
class Dataset:
    engine: Engine
    classes: Labels | None
    targets: int = 1  # Columns of y.
    flat: bool = False  # A regression on a one-dimensional y.
    has_offset: bool = False
    schema: Schema | None = None

    @property
    def outputs(self) -> int:
        return self.targets if self.classes is None else class_outputs(len(self.classes))


def class_outputs(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


def refuse_column_settings(settings: Settings) -> None:
    """For an `X` that is not a table."""
    if settings.drop is not None or settings.column_types is not None:
        raise InputError("drop and column_types name the columns of a DataFrame, but X is not one.")


def encoded(X: Any, settings: Settings, penalised: bool) -> tuple[Schema | None, Any]:
    """A DataFrame's schema and matrix. Anything else has no schema, and stays as it is."""
    if not is_frame(X):
        refuse_column_settings(settings)
        return None, X
    drop = [settings.drop] if isinstance(settings.drop, str) else () if settings.drop is None else settings.drop
    return encode_training_frame(X, drop=drop, column_types=settings.column_types, penalised=penalised)


def in_memory(
    X: Any,
    y: Any,
    settings: Settings,
    sample_weight: Any = None,
    offset: Any = None,
    schema: Schema | None = None,
) -> Dataset:
    """Check and encode an array, sparse matrix or DataFrame. Give `schema` with a table that it has encoded."""
    checks.check_target_given(y)
    if schema is None:
        schema, X = encoded(X, settings, penalised=settings.alpha != 0)
    threads = thread_count(settings.n_jobs)
    X = as_matrix(X, threads)
    y, sample_weight, offset = map(on_host, (y, sample_weight, offset))
    rows, classes, flat = X.shape[0], None, False
    if settings.task == "classification":
        classes, targets = labels.encode(labels.as_labels(y))
        checks.check_length("y", len(targets), rows)
    else:
        y = checks.numbers(y, "y")
        targets, flat = checks.per_row(y, "y", rows), y.ndim == 1
    outputs = targets.shape[1] if classes is None else class_outputs(len(classes))
    per_row: list[Floats | None] = [
        targets,
        checks.weights(sample_weight, rows),
        checks.offsets(offset, rows, outputs),
    ]
    if checks.is_on_device(X):
        per_row = [None if values is None else beside(np.array(values), X) for values in per_row]
    engine = LocalEngine(Block(X, range(rows), per_row[0], per_row[1], per_row[2]), threads)
    return Dataset(engine, classes, targets.shape[1], flat, offset is not None, schema)
