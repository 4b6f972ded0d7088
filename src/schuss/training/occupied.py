"""Where most columns of a sparse `X` are empty, as after hashing, a fit works on the others alone."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Csr, Floats, Indices
from schuss.engines.local import LocalEngine
from schuss.model.fitted import Model, Record
from schuss.model.settings import Settings
from schuss.training.dataset import Dataset
from schuss.training.problem import given_scale

_ORDINARY = 1e-100, 1e100  # Other values may be refused, by a message that needs the column's own number.


class Occupied(NamedTuple):
    columns: Indices
    width: int  # Of `X`.

    @classmethod
    def of(cls, data: Dataset) -> "Occupied | None":
        """None unless leaving out the empty columns is worth a copy of the indices."""
        X = data.engine.block.X if isinstance(data.engine, LocalEngine) else None
        if not isinstance(X, Csr) or X.shape[1] < len(X.data) / 4:
            return None
        is_stored = np.zeros(X.shape[1], bool)
        is_stored[X.indices] = True
        if not 0 < np.count_nonzero(is_stored) < X.shape[1] / 4:
            return None
        sizes = np.abs(X.data, dtype=np.float64)
        is_ordinary = _ORDINARY[0] < sizes.min(where=sizes != 0, initial=1.0) and sizes.max() < _ORDINARY[1]
        return cls(np.flatnonzero(is_stored), X.shape[1]) if is_ordinary else None

    def narrow(self, data: Dataset, settings: Settings) -> tuple[Dataset, Settings]:
        assert isinstance(data.engine, LocalEngine)
        block, X = data.engine.block, data.engine.block.X
        number = np.empty(self.width, X.indices.dtype)
        number[self.columns] = np.arange(len(self.columns))
        X = Csr(X.data, number.take(X.indices), X.indptr, (X.shape[0], len(self.columns)))
        if not isinstance(settings.penalty_scale, str | None):
            settings = replace(settings, penalty_scale=given_scale(settings.penalty_scale, self.width)[self.columns])
        return replace(data, engine=LocalEngine(replace(block, X=X), data.engine.threads)), settings

    def narrow_params(self, params: Floats) -> Floats:
        return params[:, np.append(self.columns, -1)]

    def widen(self, values: Any, empty: float = 0) -> Any:
        """The last axis has an entry per occupied column, and may end in one for the intercept."""
        shape = *values.shape[:-1], self.width + values.shape[-1] - len(self.columns)
        wide = np.full(shape, empty) if empty else np.zeros(shape, values.dtype)
        for row, narrow in zip(wide.reshape(-1, shape[-1]), values.reshape(-1, values.shape[-1]), strict=True):
            row[self.columns], row[self.width :] = narrow[: len(self.columns)], narrow[len(self.columns) :]
        return wide

    def widen_model(self, model: Model) -> Model:
        def widened(record: Record | None, **empties: float) -> Record | None:
            return record and record | {n: self.widen(record[n], e) for n, e in empties.items() if n in record}

        return replace(
            model,
            params=self.widen(model.params),
            records=model.records._replace(params=self.widen(model.records.params)),
            spread=self.widen(model.spread),
            state=widened(model.state, mean=0, present=0),
            search=widened(model.search, params=0),
            inference=widened(model.inference, std_error=np.nan, status=0),
        )
