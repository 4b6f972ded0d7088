"""A fitted model, and its predictions."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from schuss.data import checks, labels
from schuss.data.block import Array, Floats
from schuss.data.labels import Labels
from schuss.engines.matrices import checked_scores
from schuss.engines.sums import beside, on_host
from schuss.errors import InputError
from schuss.formulas.links import LOGIT, log_expit, log_softmax
from schuss.formulas.losses import Loss
from schuss.formulas.primitives import log, namespace, where
from schuss.model.history import History, Records
from schuss.model.settings import Settings
from schuss.tables.schema import Schema, is_frame
from schuss.threads import in_threads, thread_count

_PIECE_ENTRIES = 1 << 15  # Temporaries of this size stay in cache.

Record = dict[str, Any]  # Arrays and JSON values, nested at will. The model file keeps them as they are.


@dataclass
class Model:
    settings: Settings
    params: Floats  # One row per output: the coefficients, then the intercept.
    classes: Labels | None
    schema: Schema | None  # Set if it was fitted on a table.
    flat: bool  # A regression on a one-dimensional y.
    alpha: float
    converged: bool
    gap: float
    iterations: int
    reason: str
    records: Records
    baseline: Floats  # The intercepts of the best model without coefficients.
    spread: Floats  # Each column's weighted standard deviation.
    thresholds: Floats | None = None  # Huber's, per output, where they were estimated.
    state: Record | None = None  # What `partial_fit` goes on from.
    search: Record | None = None  # What alpha="cv" found.
    inference: Record | None = None  # What `summary` needs.
    notes: Record = field(default_factory=dict)  # What the command line needs to read further files.

    @cached_property
    def loss(self) -> Loss:
        return self.settings.find_loss(0 if self.classes is None else len(self.classes))

    def losses(self) -> list[Loss]:
        """The one loss of all outputs, or one per output where their thresholds differ."""
        if self.thresholds is None:
            return [self.loss]
        return [replace(self.loss, shape=float(threshold)) for threshold in self.thresholds]

    @property
    def n_features(self) -> int:
        return int(self.params.shape[1]) - 1

    @property
    def feature_names(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_features)] if self.schema is None else list(self.schema.feature_names)

    @property
    def history(self) -> History:
        return History(*self.records, self)

    def matrix(self, X: Any) -> Any:
        """`X` as an array or sparse matrix of the model's width. Its values are not checked yet."""
        if is_frame(X) and self.schema is not None:
            return self.schema.encode(X)
        if not (isinstance(X, np.ndarray) or checks.is_sparse(X) or checks.is_on_device(X)):
            X = checks.numbers(X, "X")
        checks.check_shape(X.shape)
        if self.schema is not None and not self.schema.is_plain:
            raise InputError("This model encodes the columns of a table, so X must be a DataFrame with those columns.")
        self.check_width(X.shape[1])
        return X

    def check_width(self, width: int) -> None:
        if width != self.n_features:
            name = "LinearRegressor" if self.classes is None else "LinearClassifier"
            raise InputError(f"X has {width} features, but {name} is expecting {self.n_features} features as input.")

    def targets(self, y: Any, rows: int, unknown: float | None = None) -> Floats:
        """`y` as blocks hold it: a column per target, or one of class numbers, with `unknown` for others."""
        y = on_host(y)
        if self.classes is not None:
            encoded = labels.numbers_in(self.classes, labels.as_labels(y), unknown)
            checks.check_length("y", len(encoded), rows)
            return encoded
        encoded = checks.per_row(y, "y", rows)
        if encoded.shape[1] != len(self.params):
            raise InputError(f"y has {encoded.shape[1]} columns, but the model has {len(self.params)} target(s).")
        return encoded

    def scores_with(self, matrix: Any, params: Floats) -> Array:
        self.check_width(matrix.shape[1])
        return checked_scores(matrix, params, self.settings.n_jobs)

    def scores(self, X: Any, offset: Any = None) -> Array:
        """X·coef + intercept + offset, of shape (rows, outputs)."""
        return self.matrix_scores(self.matrix(X), offset)

    def matrix_scores(self, matrix: Any, offset: Any = None) -> Array:
        """`scores`, for rows that are already encoded."""
        z = self.scores_with(matrix, self.params)
        if offset is None:
            return z
        return z + beside(checks.offsets(on_host(offset), *z.shape), z)

    def decisions(self, z: Array) -> Array:
        return z[:, 0] if z.shape[1] == 1 else z

    def class_numbers(self, z: Array) -> Array:
        xp = namespace(z)
        return xp.astype(z[:, 0] > 0, xp.int64) if z.shape[1] == 1 else xp.argmax(z, axis=1)

    def predictions(self, z: Array) -> Array:
        """Labels, or the means of the targets. Labels that a device cannot hold come back in NumPy."""
        if self.classes is None:
            means = self.loss.link.to_mean(z)
            return means[:, 0] if self.flat else means
        numbers = self.class_numbers(z)
        if isinstance(z, np.ndarray) or self.classes.dtype.kind not in "fiub":
            return self.classes.take(on_host(numbers))  # type: ignore[arg-type]
        return namespace(z).take(beside(self.classes, z), numbers)

    def _class_scores(self, z: Array) -> Array:
        if not self.loss.probabilistic:
            raise InputError(f"loss={self.loss.name!r} gives no probabilities. Use log_loss or modified_huber.")
        return namespace(z).concat((-z, z), axis=1) if z.shape[1] == 1 else z

    def probabilities(self, z: Array) -> Array:
        """One column per class. One-against-the-rest outputs are scaled to add up to 1."""
        size = max(_PIECE_ENTRIES // z.shape[1], 1)
        if not isinstance(z, np.ndarray) or len(z) <= size:
            return self._probabilities(z)
        out = np.empty((len(z), max(z.shape[1], 2)))

        def fill(top: int) -> None:
            out[top : top + size] = self._probabilities(z[top : top + size])

        list(in_threads(fill, range(0, len(z), size), thread_count(self.settings.n_jobs)))
        return out

    def _probabilities(self, z: Array) -> Array:
        xp = namespace(z)
        if z.shape[1] == 1 or self.loss.normalised:
            return self.loss.link.to_mean(self._class_scores(z))
        if self.loss.link == LOGIT:
            return xp.exp(self.log_probabilities(z))
        shares = self.loss.link.to_mean(self._class_scores(z))
        shares = where(xp.any(shares > 0, axis=1, keepdims=True), shares, 1.0)
        return shares / xp.sum(shares, axis=1, keepdims=True)

    def log_probabilities(self, z: Array) -> Array:
        if self.loss.normalised:
            return log_softmax(z)
        if self.loss.link == LOGIT:
            logs = log_expit(self._class_scores(z))
            return logs if z.shape[1] == 1 else log_softmax(logs)
        with np.errstate(divide="ignore"):
            return log(self.probabilities(z))

    def save(self, path: str | os.PathLike[str]) -> None:
        from schuss.model.file import save_model

        save_model(self, path)
