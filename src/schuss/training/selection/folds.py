"""The parts of a cross-validation, as views of the rows that any engine can make block by block."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.data.block import Block, Floats, Indices
from schuss.engines.local import LocalEngine
from schuss.engines.sums import beside, on_host
from schuss.errors import InputError
from schuss.training.dataset import Dataset

MOST_DEALT_ROWS = 1 << 20  # Above this, chance spreads the classes evenly enough, without a list of rows.
_SALT = 0xF01D  # Keeps the draws apart from data that were made with the same seed.
_WANTED = "cv must be a number of folds of 2 or more, a splitter, or pairs of (train, test) row numbers"


@dataclass(frozen=True)
class Listed:
    """Rows by number, in rising order. A number that is repeated counts again."""

    numbers: Indices

    def __call__(self, block: Block) -> Block:
        first, stop = np.searchsorted(self.numbers, (block.key, block.key + len(block)))
        return _rows_with_weight(block, self.numbers[first:stop] - block.key)


@dataclass(frozen=True)
class Drawn:
    """The rows that draw `fold` at random, or all others."""

    fold: int
    folds: int
    seed: int
    inside: bool

    def __call__(self, block: Block) -> Block:
        stream = np.random.PCG64((_SALT, self.seed)).advance(block.key)  # Row n gets the n-th number.
        drawn = stream.random_raw(len(block)) % self.folds
        return _rows_with_weight(block, np.flatnonzero((drawn == self.fold) == self.inside))


def _rows_with_weight(block: Block, positions: Indices) -> Block:
    if block.weight is not None:
        positions = positions[on_host(block.weight)[positions] > 0]
    return block.take(beside(positions, block.y))


class Split(NamedTuple):
    train: Listed | Drawn
    test: Listed | Drawn


def splits(data: Dataset, cv: Any, seed: int) -> Iterator[Split]:
    """The same rows fall in the same folds on every engine and with any number of threads."""
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral) and int(cv) >= 2:
        return _folds(data, int(cv), seed)
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"{_WANTED}, not {cv!r}.")
    pairs = _from_splitter(data, cv) if hasattr(cv, "split") else cv
    return (_checked(pair, number, data.engine.shape.rows) for number, pair in enumerate(pairs))


def _targets_and_use(block: Block) -> list[tuple[Floats, NDArray[np.bool_]]]:
    return [(np.array(on_host(block.y)), on_host(block.weights()) > 0)]


def _gathered(data: Dataset) -> tuple[Floats, NDArray[np.bool_]]:
    targets, used = zip(*data.engine.sum(_targets_and_use, passes=0), strict=True)
    return np.concatenate(targets), np.concatenate(used)


def _folds(data: Dataset, count: int, seed: int) -> Iterator[Split]:
    """Shuffle the rows that have weight, group them by class, and deal them out like cards."""
    if data.engine.shape.rows > MOST_DEALT_ROWS:
        return (Split(Drawn(k, count, seed, False), Drawn(k, count, seed, True)) for k in range(count))
    targets, used = _gathered(data)
    order = np.random.default_rng((_SALT, seed)).permutation(np.flatnonzero(used))
    if count > len(order):
        raise InputError(f"cv={count} needs {count} rows with weight, but there are only n_samples={len(order)}.")
    if data.classes is not None:
        order = order[np.argsort(targets[order, 0], kind="stable")]
    fold = np.full(len(used), -1)
    fold[order] = np.arange(len(order)) % count
    return (Split(Listed(np.flatnonzero(used & (fold != k))), Listed(np.flatnonzero(fold == k))) for k in range(count))


def _from_splitter(data: Dataset, splitter: Any) -> Iterator[Any]:
    y = _gathered(data)[0]
    X = data.engine.block.X if isinstance(data.engine, LocalEngine) else None
    labels = (y[:, 0] if data.flat else y) if data.classes is None else y[:, 0].astype(np.intp)
    try:
        yield from splitter.split(X if isinstance(X, np.ndarray) else np.empty((len(y), 0)), labels)
    except ValueError as error:
        hint = " Pass cv=list(splitter.split(X, y, groups))." if "groups" in str(error) else ""
        raise InputError(f"cv cannot split these rows: {error}{hint}") from error


def _checked(pair: Any, number: int, rows: int) -> Split:
    try:
        train, test = map(np.asarray, pair)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_WANTED}, but split {number} is no such pair.") from error
    parts = []
    for part in (train, test):
        numbers = np.flatnonzero(part) if part.dtype == bool and part.shape == (rows,) else part
        if numbers.ndim != 1 or (len(numbers) and numbers.dtype.kind not in "iu"):
            raise InputError(f"{_WANTED}, but split {number} holds {part.dtype} of shape {part.shape}.")
        numbers = numbers.astype(np.intp)
        if len(outside := numbers[(numbers < -rows) | (numbers >= rows)]):
            raise InputError(f"cv: split {number} names row {outside[0]}, but X has {rows} rows.")
        parts.append(Listed(np.sort(numbers % rows)))
    return Split(*parts)
