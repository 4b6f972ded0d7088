"""Dask arrays and DataFrames as partitions whose rows line up."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.engines.matrices import as_matrix
from schuss.engines.workers import Remote, Workers
from schuss.errors import InputError

Partition = tuple[Any, ...]  # The number of its first row, its rows of X, then those of each other value.
Shape = tuple[Any, ...]  # Dask gives a size that it does not know as NaN.


def is_array(collection: Any) -> bool:
    return hasattr(type(collection), "rechunk")


def eager_if_scalar(value: Any) -> Any:
    """A lazy scalar, such as a mean, has no rows to line up."""
    return value.compute() if hasattr(type(value), "compute") and getattr(value, "ndim", None) == 0 else value


def in_rows(collection: Any, name: str) -> Any:
    """The collection with whole rows in each partition."""
    if not hasattr(collection, "to_delayed") or not hasattr(collection, "ndim"):
        raise InputError(f"{name} must be a Dask array or DataFrame, not a {type(collection).__name__}.")
    if name == "X" and collection.ndim != 2:
        checks.check_shape(collection.shape if is_array(collection) else ("rows",))  # type: ignore[arg-type]
    if is_array(collection) and any(count > 1 for count in collection.numblocks[1:]):
        return checked_blocks(collection, name).rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection


def checked_blocks(array: Any, name: str) -> Any:
    """Dask takes the shapes of blocks on trust, and SciPy joins sparse ones without checking bounds."""
    from dask.array.utils import meta_from_array

    return array.map_blocks(_checked_block, name, meta=meta_from_array(array))


def _checked_block(block: Any, name: str, block_info: Any = None) -> Any:
    _check_declared(name, block.shape, tuple(stop - start for start, stop in block_info[0]["array-location"]))
    if checks.is_sparse(block) and min(block.shape) and block_info[0]["num-chunks"][-1] > 1:
        as_matrix(block, 1)
    return block


def _check_declared(name: str, shape: Shape, declared: Shape) -> None:
    if len(shape) != len(declared) or (np.abs(np.subtract(shape, declared)) > 0).any():
        raise InputError(
            f"A block of {name} has shape {shape}, but the Dask array declares {declared}. "
            f"Correct its chunks, or call {name}.compute_chunk_sizes()."
        )


def partitions(workers: Workers, X: Any, **others: Any) -> list[Partition]:
    """Compute the collections and leave them on the workers. `others` may also be in memory, scalars or None.

    Rows match by position, however each collection is cut. Empty partitions are left out.
    """
    from dask.base import is_dask_collection, persist

    given = {"X": X} | {name: eager_if_scalar(value) for name, value in others.items()}
    lazy = {name: in_rows(value, name) for name, value in given.items() if is_dask_collection(value)}
    # Together, so that they share their reads and shuffles.
    persisted = dict(zip(lazy, persist(*lazy.values()), strict=True))
    pieces = {name: _pieces(workers, collection) for name, collection in persisted.items()}
    lengths = _lengths(workers, persisted, pieces)
    checks.check_shape((sum(lengths["X"]), 1))
    edges = list(accumulate(lengths["X"], initial=0))
    spans = [range(start, stop) for start, stop in zip(edges, edges[1:], strict=False) if stop > start]  # noqa: RUF007
    columns = []
    for name, value in given.items():
        if name in lazy:
            checks.check_length(name, sum(lengths[name]), edges[-1])
            columns.append(_recut(workers, pieces[name], lengths[name], spans))
        else:
            columns.append(_sent(workers, value, name, spans))
    return list(zip((span.start for span in spans), *columns, strict=True))


def _pieces(workers: Workers, persisted: Any) -> list[Remote]:
    from dask.base import compute

    if workers.client is not None and is_array(persisted):  # Its blocks are futures already, which saves a message.
        from distributed import futures_of

        futures = {future.key: future for future in futures_of(persisted)}
        return [futures[persisted.name, *place] for place in np.ndindex(persisted.numblocks)]
    delayed = list(np.ravel(persisted.to_delayed()) if is_array(persisted) else persisted.to_delayed())
    return list(compute(*delayed) if workers.client is None else workers.client.compute(delayed))


def _length(piece: Any) -> list[int]:
    return [piece.shape[0]]


def _check_piece(name: str, row_shape: Shape, piece: Any, rows: Any) -> None:
    _check_declared(name, piece.shape, (rows, *row_shape))


def _lengths(workers: Workers, collections: dict[str, Any], pieces: dict[str, list[Remote]]) -> dict[str, list[int]]:
    """Declared lengths are checked along with the next sum. Only the others cost a round trip."""
    lengths = {}
    for name, array in collections.items():
        if is_array(array):
            declared = zip(pieces[name], array.chunks[0], strict=True)
            workers.check("shape", partial(_check_piece, name, array.shape[1:]), list(declared))
            lengths[name] = list(array.chunks[0])
    if unknown := [name for name in collections if name not in lengths or np.isnan(lengths[name]).any()]:
        found = iter(workers.add("length", _length, [(piece,) for name in unknown for piece in pieces[name]]))
        lengths |= {name: [next(found) for _ in pieces[name]] for name in unknown}
    return lengths


def _recut(workers: Workers, pieces: list[Remote], lengths: list[int], spans: list[range]) -> list[Remote]:
    pieces, lengths = [p for p, n in zip(pieces, lengths, strict=True) if n], [n for n in lengths if n]
    if lengths == list(map(len, spans)):
        return pieces
    edges = np.cumsum([0, *lengths])

    def tasks() -> Iterator[tuple[Any, ...]]:
        for span in spans:
            first, last = np.searchsorted(edges, span.start, "right") - 1, np.searchsorted(edges, span.stop)
            yield span.start - int(edges[first]), len(span), *pieces[first:last]

    return workers.start("recut", _joined, list(tasks()))


def _joined(skip: int, count: int, *pieces: Any) -> Any:
    arrays = [np.asanyarray(piece) for piece in pieces]
    join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, arrays)) else np.concatenate
    return join([arrays[0][skip : skip + count], *(array[:count] for array in arrays[1:])])[:count]


def _sent(workers: Workers, value: Any, name: str, spans: Sequence[range]) -> list[Remote]:
    if value is None or isinstance(value, int | float | np.number):
        return [value] * len(spans)
    has_words = isinstance(value, list | tuple) and any(isinstance(item, str) for item in value)
    array = np.asanyarray(value, object if has_words else None)  # A mask must survive, as must NaN among words.
    checks.check_length(name, len(np.atleast_1d(array)), spans[-1].stop)
    return workers.send([array[span.start : span.stop] for span in spans])
