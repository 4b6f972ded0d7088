"""Predictions on Dask collections."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Floats
from schuss.model.fitted import Model
from schuss.model.history import Records
from schuss.model.settings import Settings
from schuss.training.on_dask.loading import plain
from schuss.training.on_dask.partitions import checked_blocks, eager_if_scalar, in_rows, is_array


def for_workers(model: Model) -> Model:
    """A copy with only what predicting needs, which takes one thread per task."""
    given = model.settings
    shape = {name: getattr(given, name) for name in ("epsilon", "quantile", "power")}
    return replace(
        model,
        settings=Settings(given.task, given.loss, model.alpha, n_jobs=1, **shape),
        params=model.params.copy(),
        records=Records._make(values[:0] for values in model.records),
        state=None,
        search=None,
        inference=None,
    )


def _scores(model: Model, X: Any) -> Floats:
    return model.scores(plain(X)) if X.shape[0] else np.empty((0, len(model.params)))


def _shifted(z: Floats, offset: Any) -> Floats:
    return z + checks.offsets(offset, *z.shape)  # type: ignore[operator]


def lazy_predictions(model: Model, X: Any, offset: Any, finish: Callable[[Model, Floats], Any]) -> Any:
    """A Dask array of `finish(model, scores)`, with a block for each partition of `X`."""
    model, X, outputs = for_workers(model), in_rows(X, "X"), len(model.params)
    example = finish(model, np.zeros((1, outputs)))
    score, empty = partial(_scores, model), np.empty((0, outputs))
    if is_array(X):
        model.matrix(np.zeros((1, X.shape[1])))  # The wrong width is an error now, not at compute().
        z = checked_blocks(X, "X").map_blocks(score, chunks=(X.chunks[0], (outputs,)), meta=empty, name=None)
    else:
        z = X.map_partitions(score, meta=empty, enforce_metadata=False)
    if offset is not None:
        z = _with_offset(z, eager_if_scalar(offset))
    if example.ndim == 1:
        return z.map_blocks(partial(finish, model), drop_axis=1, meta=example[:0])
    return z.map_blocks(partial(finish, model), chunks=(z.chunks[0], example.shape[1:]), meta=example[:0])


def _with_offset(z: Any, offset: Any) -> Any:
    """Lining offsets up by position needs the length of each partition, which may have to be computed."""
    import dask.array as da
    from dask.base import is_dask_collection

    if not is_dask_collection(offset):
        offset = checks.finite(offset, "offset")
        if not offset.ndim:
            return z + offset
    offset = offset.to_dask_array() if hasattr(offset, "to_dask_array") else da.asarray(offset)
    z, offset = (array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array for array in (z, offset))
    checks.check_length("offset", offset.shape[0], z.shape[0])
    offset = (offset[:, None] if offset.ndim == 1 else offset).rechunk({0: z.chunks[0], 1: -1})
    return da.map_blocks(_shifted, z, offset, chunks=z.chunks, meta=np.empty((0, z.shape[1])))
