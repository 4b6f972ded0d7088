"""One read of training files. The schema is known only at the end, so batches are kept raw until then."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from schuss.data.block import Floats
from schuss.engines.layers import BLOCK_BYTES
from schuss.errors import InputError
from schuss.tables.arrow import Table, from_numpy, is_number, subset, to_floats, to_numpy
from schuss.tables.cells import Cells, Rows, quoted, row_number
from schuss.tables.frames import wrap
from schuss.tables.inputs import Input
from schuss.tables.names import find_column, listed
from schuss.tables.options import Precedent, ReadOptions
from schuss.tables.reader import Batch, TableSource, open_table
from schuss.tables.summary import TableSummary, declared_types, dropped_names, summarise
from schuss.tables.targets import (
    Labelled,
    Target,
    TargetSummary,
    labelled_rows,
    number_column,
    summarise_target,
)
from schuss.training.from_files.files import Files

LIBSVM_TARGET = "label"
_BYTES_PER_COLUMN = 1 << 16  # With less in a batch, Python's work per column takes most of the time.
_TEXT_SWELLING, _LEAST_TEXT = 8, 1 << 20


def rows_at_once(table: Table, room: int) -> int:
    """Counting and encoding levels, words and dates takes many times the memory of the text itself."""
    size = sum(column.nbytes for column in table.itercolumns() if not is_number(column.type))
    pieces = math.ceil(size / max(room // _TEXT_SWELLING, _LEAST_TEXT))
    return max(math.ceil(len(table) / max(pieces, 1)), 1)


class Roles(NamedTuple):
    """The names of the columns that are not features."""

    target: str
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in dict.fromkeys(self) if name is not None]

    def offsets(self, table: Table, rows: Rows) -> Floats | None:
        if self.exposure is None:
            return None if self.offset is None else number_column(table[self.offset], self.offset, rows)
        exposures = number_column(table[self.exposure], self.exposure, rows)
        for spot in np.flatnonzero(exposures <= 0):
            raise InputError(
                f"Row {row_number(rows, spot)} of column {quoted(self.exposure)} has an exposure of "
                f"{exposures[spot]:g}. It must be above zero."
            )
        return np.log(exposures)

    def labelled(self, table: Table, target: Target, rows: Rows) -> Labelled:
        shift = self.offset if self.exposure is None else self.exposure
        found = labelled_rows(table, target, weight=self.weight, offset=shift, rows=rows)
        if self.exposure is None:
            return found
        exposures = pa.table([from_numpy(np.asarray(found.offset))], [self.exposure])
        return replace(found, offset=self.offsets(exposures, found.rows))


class Raw(NamedTuple):
    """The rows of a batch that have a target."""

    X: Any  # An Arrow table; or an array, if it holds only numbers; or a SciPy array, from LIBSVM.
    roles: Table
    rows: Rows  # Their numbers, for messages.


@dataclass(frozen=True)
class Survey:
    """What some batches say about the whole."""

    rows: int
    unlabelled: int
    target: TargetSummary
    table: TableSummary | None = None
    width: int = 0  # This and the next describe LIBSVM rows.
    uses_first_column: bool = False

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            self.unlabelled + other.unlabelled,
            self.target.merge(other.target),
            self.table and other.table and self.table.merge(other.table),
            max(self.width, other.width),
            self.uses_first_column or other.uses_first_column,
        )


@dataclass(frozen=True)
class TableReading:
    """How to read the tables. It travels to workers, which each open their own files."""

    roles: Roles
    options: ReadOptions
    precedent: Precedent
    drop: tuple[str, ...]
    column_types: dict[str, str]
    as_text: frozenset[str]
    known_target: Target | None = None

    @classmethod
    def of(cls, source: TableSource, files: Files, drop: Any, column_types: Mapping[Any, str] | None) -> "TableReading":
        def named(column: Any, role: str) -> Any:
            return None if column is None else find_column(source.names, column, role)

        if (target := named(files.target, "--target")) is None:
            raise InputError(
                "Give the column to predict with --target, by name or by position (-1 is the last). "
                f"The columns are {listed(source.names, 20)}."
            )
        roles = Roles(target, *(named(getattr(files, role), f"--{role}") for role in Roles._fields[1:]))
        dropped = dropped_names(source.names, drop, "--drop")
        types = declared_types(source.names, column_types, "--column-type")
        for name in (name for name in roles.names if name in dropped or name in types):
            raise InputError(
                f"Column {name!r} is the target, weight or offset: --drop and --column-type cannot name it."
            )
        as_text = frozenset(name for name, kind in types.items() if kind in ("category", "text"))
        return cls(roles, files.options, source.precedent(target), dropped, types, as_text)

    def batches(self, inputs: Sequence[Input], room: int, messages: list[str]) -> Iterator[Batch]:
        """Batches of at most about `room` bytes. `messages` gets the reader's notes after the last one."""
        source = open_table(inputs, self.options, like=self.precedent)
        size = min(room, max(BLOCK_BYTES, _BYTES_PER_COLUMN * len(source.names)))
        for batch in source.batches(as_text=self.as_text, batch_bytes=size):
            most = rows_at_once(batch.table, room)
            if len(batch.table) <= most:
                yield batch
                continue
            for start in range(0, len(batch.table), most):  # Copies, as a slice would be stored whole.
                rows = from_numpy(np.arange(start, min(start + most, len(batch.table))))
                yield Batch(batch.table.take(rows), batch.kept, batch.first_row + start)
        messages += source.notes

    def survey(self, batch: Batch) -> tuple[Survey, Raw]:
        column, rows = batch.table[self.roles.target], batch.first_row
        target, present = summarise_target(column, self.roles.target, rows), self._has_target(column, rows)
        table = subset(batch.table, present)
        numbers = rows if len(table) == len(present) else rows + np.flatnonzero(present)
        features = table.drop_columns(self.roles.names)
        summary = summarise(features, drop=self.drop, column_types=self.column_types, rows=numbers)
        features = features.drop_columns(list(set(self.drop)))
        # Such a matrix is most likely final already, which saves writing the data twice.
        is_plain = all(profile.typed == profile.filled for profile in summary.profiles.values())
        matrix = wrap(features).numbers() if is_plain and len(table) else None
        raw = Raw(features if matrix is None else matrix, table.select(self.roles.names), numbers)
        return Survey(len(table), len(present) - len(table), target, summary), raw

    def _has_target(self, column: Any, rows: Rows) -> Any:
        if self.known_target is not None:
            return ~np.isnan(self.known_target.encode(column, rows))
        if is_number(column.type):
            return ~np.isnan(to_numpy(to_floats(column)))
        cells = Cells(column)
        return ~cells.gaps[cells.codes]

    def corrected(self, survey: Survey, target: Target) -> "TableReading":
        """The files need a second read if numbers turned into labels, or a word marks missing targets."""
        assert survey.table is not None
        profile = survey.target.profile
        is_gap = bool(profile.vague) and np.isnan(target.encode(profile.levels.values)).any()
        as_text = self.as_text.union(survey.table.mixed_names)
        return replace(self, as_text=as_text, known_target=target if is_gap else None)


@dataclass(frozen=True)
class LibsvmReading:
    first_index: int | None
    n_jobs: int | None
    roles = Roles(LIBSVM_TARGET)

    def batches(self, inputs: Sequence[Input], room: int, messages: list[str]) -> Iterator[Any]:
        from schuss.tables.libsvm import libsvm_batches

        first, size, row = self.first_index or 0, min(room, BLOCK_BYTES), 1
        for rows in libsvm_batches(inputs, first_index=first, batch_bytes=size, n_jobs=self.n_jobs):
            yield Raw(rows.X, pa.table([from_numpy(rows.y)], [LIBSVM_TARGET]), row)
            row += len(rows.y)

    def survey(self, batch: Raw) -> tuple[Survey, Raw]:
        (rows, width), target = batch.X.shape, summarise_target(batch.roles[0], LIBSVM_TARGET, batch.rows)
        return Survey(rows, 0, target, None, width, not batch.X.indices.all()), batch

    def corrected(self, survey: Survey, target: Target) -> "LibsvmReading":
        return self


Reading = TableReading | LibsvmReading


def check_libsvm_options(files: Files, others: Iterable[Any] = ()) -> None:
    if any(getattr(files, role) is not None for role in Roles._fields) or any(others):
        raise InputError(
            f"{files.inputs[0].name} is a LIBSVM file: its label comes first, and its columns have no names. "
            "Leave out --target, --weight, --offset, --exposure, --drop and --column-type."
        )


def plan_reading(files: Files, drop: Any, column_types: Any, n_jobs: int | None) -> Reading:
    if files.is_libsvm:
        check_libsvm_options(files, (drop, column_types))
        return LibsvmReading(files.first_index, n_jobs)
    return TableReading.of(open_table(files.inputs, files.options), files, drop, column_types)
