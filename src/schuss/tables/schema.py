"""The schema: how the columns of a table become the columns of a matrix.

Importing this is cheap, and a numeric pandas or Polars frame never needs Arrow.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from schuss.tables.frames import Frame, is_frame, wrap
from schuss.tables.names import check_distinct, match_columns

if TYPE_CHECKING:
    from schuss.tables.cells import Rows
    from schuss.tables.columns import Column, Spelling

__all__ = ["COLUMN_TYPES", "Schema", "encode_training_frame", "is_frame"]

COLUMN_TYPES = ("number", "category", "text", "date", "date-day-first", "date-month-first")


@dataclass(frozen=True, eq=False)
class Schema:
    """The matrix has the number columns, then their gap indicators, then the other columns' features."""

    input_names: tuple[str, ...]
    number_names: tuple[str, ...]
    fills: NDArray[np.float64]  # What a gap in each number column becomes: the training mean.
    with_gaps: tuple[str, ...] = ()
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    columns: tuple[Column, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether the matrix's columns are exactly the input columns."""
        return not self.with_gaps and not self.columns and self.number_names == self.input_names

    @property
    def feature_names(self) -> list[str]:
        """One readable name for each column of the matrix."""
        derived = (name for column in self.columns for name in column.feature_names())
        return [*self.number_names, *(f"{name} is missing" for name in self.with_gaps), *derived]

    @property
    def used_names(self) -> tuple[str, ...]:
        """The input columns that `encode` needs."""
        return self.number_names + tuple(column.name for column in self.columns)

    @property
    def types(self) -> dict[str, str]:
        """Each input column's type: number, category, date, text or unused."""
        others = {column.name: type(column).__name__.lower() for column in self.columns}
        return dict.fromkeys(self.input_names, "unused") | dict.fromkeys(self.number_names, "number") | others

    @property
    def text_names(self) -> tuple[str, ...]:
        """The columns that a reader must not turn into numbers."""
        return tuple(name for name, kind in self.types.items() if kind in ("category", "text"))

    @property
    def is_sparse(self) -> bool:
        """Whether `encode` gives a CSR matrix, as it does when most features are zero."""
        return sum(self.widths) > 32 + 2 * len(self.number_names) + 2 * len(self.columns)

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The number of features of the number columns, their gap indicators and each other column."""
        return len(self.number_names), len(self.with_gaps), *(len(c.feature_names()) for c in self.columns)

    def encode(self, frame: Any, rows: Rows = 1) -> Any:
        """The matrix of a frame, whose columns match by name. `rows` numbers its rows in messages."""
        table = wrap(frame)
        positions = None
        if table.names != self.number_names or self.columns:
            wanted = set(self.used_names)
            check_distinct([name for name in table.names if name in wanted])
            positions = match_columns(self.used_names, table.names, known=self.input_names)
        has_units = any(spelling.unit for spelling in self.spellings.values())  # Bare numbers may not suit them.
        numbers = None if has_units else table.numbers(positions and positions[: len(self.number_names)])
        if numbers is not None and not self.with_gaps and not self.columns and _finite_sums(numbers) is not None:
            return numbers
        from schuss.tables.assembly import assemble

        return assemble(self, table, positions or range(len(table.names)), numbers, rows)

    def to_json(self) -> dict[str, Any]:
        """The schema as plain JSON values."""
        from schuss.tables.schema_json import schema_to_json

        return schema_to_json(self)

    @staticmethod
    def from_json(saved: object) -> Schema:
        """The schema that `to_json` described. Anything else is an InputError."""
        from schuss.tables.schema_json import schema_from_json

        return schema_from_json(saved)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.to_json() == other.to_json()


def encode_training_frame(
    frame: Any,
    *,
    drop: Iterable[Any] = (),
    column_types: Mapping[Any, str] | None = None,
    from_file: bool = False,
    penalised: bool = True,
    rows: Rows = 1,
) -> tuple[Schema, Any]:
    """Work out the schema of a pandas, Polars or Arrow frame, and give it with the frame's matrix.

    A frame of numbers gives its array, unless `from_file` asks to look for identifiers even there.
    Without a penalty (`penalised=False`) rare words and levels would be overfitted, so fewer are kept.
    """
    table = wrap(frame)
    has_options = from_file or column_types or not (isinstance(drop, tuple | list | None) and not drop)
    if not has_options and (plain := _encode_plain(table)):
        return plain
    from schuss.tables.summary import summarise

    summary = summarise(table, drop=drop, column_types=column_types, rows=rows)
    schema = summary.finish(from_file=from_file, penalised=penalised)
    return schema, schema.encode(table, rows)


def _encode_plain(table: Frame) -> tuple[Schema, Any] | None:
    numbers = table.numbers() if table.row_count else None
    if numbers is None or (sums := _finite_sums(numbers)) is None:
        return None
    check_distinct(table.names)
    return Schema(table.names, table.names, sums / table.row_count), numbers


def _finite_sums(numbers: NDArray[np.floating]) -> NDArray[np.float64] | None:
    """The column sums, if they show that every number is finite."""
    sums: NDArray[np.float64] = np.einsum("ij->j", numbers, dtype=np.float64)
    return sums if np.isfinite(sums).all() else None
