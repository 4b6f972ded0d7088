"""One chunk of a stream as a checked block. It may be a single row, so the usual cases take short cuts."""

from dataclasses import replace
from typing import Any

import numpy as np

from schuss.data import checks, labels
from schuss.data.block import Block, Csr, Floats, Matrix
from schuss.data.labels import Labels
from schuss.engines import sums
from schuss.engines.matrices import as_matrix, check_finite
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.training.problem import check_targets, class_factors

_FEW_ROWS = 16
_LARGEST = 1e100  # Squares of such values can still be multiplied by each other.


def declared_classes(classes: Any) -> Labels:
    if classes is None:
        raise InputError("classes must be passed on the first call to partial_fit: every label that may occur.")
    found = labels.encode(labels.as_labels(classes))[0]
    if len(found) < 2:
        raise InputError(f"classes has only {len(found)} class. A classifier needs two or more.")
    return found


def matrix_of(model: Model, X: Any) -> Matrix:
    if checks.is_sparse(X) and X.shape == (1, model.n_features) and model.schema is None:
        row = checks.compressed_rows(X)  # The general test of its columns costs a table of them all.
        columns = row.indices.tolist()
        if len(set(columns)) == len(columns) and max(columns, default=0) < model.n_features:
            return row
    X = model.matrix(X)
    if checks.is_on_device(X):
        raise InputError("partial_fit takes one row at a time, which a GPU array cannot serve. Use fit.")
    return as_matrix(X, 1)


def as_block(model: Model, X: Matrix, y: Any, sample_weight: Any, offset: Any) -> Block:
    rows = X.shape[0]
    weight, shift = checks.weights(sample_weight, rows), checks.offsets(offset, rows, len(model.params))
    block = Block(X, range(rows), _targets(model, y, rows), weight, shift)
    if _is_too_large(X.data if isinstance(X, Csr) else X):
        check_finite(block)
        raise InputError("X has values too large to square. Rescale it.")
    if model.classes is None:
        check_targets(block, model.loss)
        if _is_too_large(block.y):
            raise InputError("y has values too large to square. Rescale it.")
    elif model.settings.class_weight is not None:
        factors = class_factors(model.settings.class_weight, model.classes, np.ones(len(model.classes)))
        block = replace(block, weight=sums.reweighted_by_class(block, factors).weight)
    return block


def _is_too_large(values: Any) -> bool:
    """Or NaN. The product is the quickest test, but may overflow in single precision."""
    return not (float(np.vdot(values, values)) < _LARGEST or float(np.abs(values).max()) < _LARGEST)


def _targets(model: Model, y: Any, rows: int) -> Floats:
    classes = model.classes
    if classes is not None and isinstance(y, np.ndarray) and y.shape == (rows,) and rows <= _FEW_ROWS:
        known, given = classes.tolist(), y.tolist()
        if y.dtype.kind != "O" and all(label in known for label in given):
            return np.array([[known.index(label)] for label in given], np.float64)
    return model.targets(y, rows)
