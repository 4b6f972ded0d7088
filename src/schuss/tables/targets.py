"""The target, weight and offset columns of a file."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.data.labels import MAX_CLASSES
from schuss.errors import InputError
from schuss.tables.arrow import Array, Table, is_number, matches, subset, texts, to_floats, to_numpy
from schuss.tables.cells import VALUE_GAPS, Cells, Rows, among, quoted, row_number, tidy
from schuss.tables.columns import Lookup, Spelling
from schuss.tables.names import listed, name_key
from schuss.tables.numbers import parse_numbers
from schuss.tables.profile import Profile, profile_column
from schuss.tables.readings import Readable, best_numbers, infinity_error
from schuss.tables.tally import Tally

TASKS = ("regression", "classification")
_CLASS_NAME = re.compile(r"class|label|categor|digit|species|type|cluster|group")
_AMOUNT_NAME = re.compile(r"count|cnt|^num|number|claims|visits|quality|score|rating|price|amount|age$|total")
_FEW_CODES = 30


@dataclass(frozen=True)
class Target:
    """The column to predict. Without classes, the task is regression."""

    name: str
    classes: tuple[Any, ...] | None = None
    reason: str = ""

    @property
    def task(self) -> str:
        return TASKS[self.classes is not None]

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(tidy(texts(map(str, self.classes or ()))).to_pylist())

    def encode(self, column: Array, rows: Rows = 1) -> NDArray[np.float64]:
        """Each row's value, or the position of its class. NaN marks a row without a target."""
        if self.classes is None:
            return _read_numbers(column, self.name, rows)
        cells = Cells(column)
        found = self._lookup.find(cells.values)
        if not any(isinstance(label, str) for label in self.classes):
            by_value = {float(label): position for position, label in enumerate(self.classes)}
            found = np.array([by_value.get(n, -1) for n in parse_numbers(cells.values, ".")[0].tolist()], int)
        if (unknown := (found < 0) & ~cells.gaps & ~among(cells.values, VALUE_GAPS)).any():
            row, value = cells.first(unknown, rows)
            raise InputError(
                f"Row {row} of column {quoted(self.name)} has the label {quoted(value)}, which the training "
                f"data lacks. Its labels are {listed([str(label) for label in self.classes])}."
            )
        return np.where(found < 0, np.nan, found)[cells.codes]


@dataclass(frozen=True)
class TargetSummary:
    """What some rows say about the target."""

    name: str
    profile: Profile

    def merge(self, other: "TargetSummary") -> "TargetSummary":
        """The summary of both sets of rows."""
        return TargetSummary(self.name, self.profile.merge(other.profile))

    def finish(self, task: str | None = None) -> Target:
        """Decide the task, unless it is given, and the classes."""
        if task not in (None, *TASKS):
            raise InputError(f"--task must be 'regression' or 'classification', not {task!r}.")
        profile, numbers = self.profile, best_numbers(self.profile)
        if not profile.filled:
            raise InputError(f"The target column {quoted(self.name)} has no values.")
        is_numeric = numbers.is_column_type()
        if task == "regression" or (is_numeric and numbers.strays and task is None):
            if numbers.strays or not numbers.cells:
                advice = "" if task else " If these are labels, give --task classification."
                raise InputError(f"{numbers.stray_message(self.name)} Regression needs numbers.{advice}")
            return Target(self.name, None, "--task says so")
        if profile.typed:
            return self._many_values(task, is_numeric)
        levels = profile.levels.with_spellings_merged()
        if is_numeric and not numbers.strays:
            return self._among_numbers(levels, numbers, task)
        labels = levels.where(~among(levels.values, ("-", "--", ".", "–", "—")) | (len(levels) == 2)).sorted()
        respelt = profile.levels.respelt(levels)
        remark = f" (taking {listed(respelt, 3)} as respellings)" if respelt else ""
        return self._classes(labels.values.to_pylist(), f"its values are words{remark}")

    def _many_values(self, task: str | None, is_numeric: bool) -> Target:
        if task is None and is_numeric:
            return Target(self.name, None, "it has many different numbers")
        raise self._too_many_classes()

    def _too_many_classes(self) -> InputError:
        return InputError(
            f"The target {quoted(self.name)} has more than {MAX_CLASSES:,} different values, which is the "
            "limit for classes. Check --target; for regression the column must hold numbers."
        )

    def _among_numbers(self, levels: Tally, numbers: Readable, task: str | None) -> Target:
        levels = levels.where(~among(levels.values, VALUE_GAPS))
        values, codes = np.unique(parse_numbers(levels.values, numbers.way)[0], return_inverse=True)
        if self.profile.infinite:
            raise infinity_error(self.name, self.profile.infinite[0][0])
        are_classes, reason = _numbers_are_classes(self.name, values, np.bincount(codes, levels.counts))
        if task is None and not are_classes:
            return Target(self.name, None, reason)
        reason = "--task says so" if task else reason
        if numbers.unit or numbers.way == "," or matches(levels.values, r"^0\d").any():
            return self._classes(levels.sorted().values.to_pylist(), reason)
        if among(levels.values, ("true", "false")).all():
            return self._classes([bool(value) for value in values], "it holds true and false")
        is_whole = (values == np.floor(values)).all() and np.abs(values).max() < 2**53
        return self._classes(values.astype(int if is_whole else float).tolist(), reason)

    def _classes(self, labels: list[Any], reason: str) -> Target:
        if len(labels) > MAX_CLASSES:
            raise self._too_many_classes()
        if len(labels) < 2:
            raise InputError(f"The target {quoted(self.name)} needs at least two different values.")
        return Target(self.name, tuple(labels), reason)


def _numbers_are_classes(name: str, values: NDArray[np.float64], counts: NDArray[Any]) -> tuple[bool, str]:
    key = name_key(name)
    if len(values) == 2 and counts.sum() > 2:
        return True, "it has two values"
    if (values != np.floor(values)).any() or not 2 < len(values) <= min(MAX_CLASSES, counts.sum() / 2):
        return False, f"it has {len(values):,} different numbers"
    if _CLASS_NAME.search(key) and not _AMOUNT_NAME.search(key):
        return True, "its name says that its whole numbers are classes"
    if _AMOUNT_NAME.search(key):
        return False, "its name says that its numbers are amounts"
    if len(values) > _FEW_CODES or values[0] not in (-1, 0, 1) or np.ptp(values) > len(values):
        return False, f"its numbers run from {values[0]:.0f} to {values[-1]:.0f}"
    if len(values) > 3 and values[0] == 0 and counts[-1] == counts.min() < counts.max() / 20:
        return False, "its whole numbers tail off as counts do"
    return True, f"its {len(values)} whole numbers look like class codes"


def summarise_target(column: Array, name: str, rows: Rows = 1) -> TargetSummary:
    """Summarise one batch of the target column."""
    # Measurements show themselves early, which saves counting them. Null and NaN are no classes.
    is_measured = is_number(column.type) and len(pc.unique(column.slice(0, 4 * MAX_CLASSES))) > MAX_CLASSES + 2
    return TargetSummary(name, profile_column(column, rows, count_levels=not is_measured))


def infer_target(column: Array, name: str, task: str | None = None, rows: Rows = 1) -> Target:
    """Decide the task and the classes from the whole target column."""
    return summarise_target(column, name, rows).finish(task)


def _read_numbers(column: Array, name: str, rows: Rows) -> NDArray[np.float64]:
    if is_number(column.type):
        numbers = to_numpy(to_floats(column))
    else:
        written = best_numbers(profile_column(column, rows))
        numbers = Spelling(written.way, written.unit).read(column, name, rows)
    for spot in np.flatnonzero(np.isinf(numbers)):
        raise infinity_error(name, row_number(rows, spot))
    return numbers


def number_column(column: Array, name: str, rows: Rows = 1) -> NDArray[np.float64]:
    """A column that must have a finite number in every row, such as weights or offsets."""
    numbers = _read_numbers(column, name, rows)
    for spot in np.flatnonzero(np.isnan(numbers)):
        raise InputError(f"Row {row_number(rows, spot)} of column {quoted(name)} is empty, and needs a number.")
    return numbers


@dataclass(frozen=True)
class Labelled:
    """The rows that have a target."""

    features: Table
    y: NDArray[Any]  # Values, or positions in the target's classes.
    weight: NDArray[np.float64] | None
    offset: NDArray[np.float64] | None
    rows: Rows
    unlabelled: int


def labelled_rows(
    table: Table, target: Target, *, weight: str | None = None, offset: str | None = None, rows: Rows = 1
) -> Labelled:
    """Drop the rows without a target, and set the target, weights and offsets apart from the features."""
    roles = [name for name in (target.name, weight, offset) if name is not None]
    if target.name in roles[1:]:
        raise InputError(f"Column {quoted(target.name)} cannot be both the target and the weight or offset.")
    y = target.encode(table[target.name], rows)
    present = ~np.isnan(y)
    if not present.all():
        rows = rows[present] if isinstance(rows, np.ndarray) else rows + np.flatnonzero(present)
        table, y = subset(table, present), y[present]
    weights, offsets = (None if name is None else number_column(table[name], name, rows) for name in (weight, offset))
    for spot in np.flatnonzero(weights < 0) if weights is not None else ():
        raise InputError(f"Row {row_number(rows, spot)} of column {quoted(weight)} has a negative weight.")
    y = y if target.classes is None else y.astype(np.int64)
    return Labelled(table.drop_columns(list(set(roles))), y, weights, offsets, rows, int((~present).sum()))
