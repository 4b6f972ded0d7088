"""Parquet, a few rows at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from schuss.errors import InputError
from schuss.tables.arrow import Array, Table, from_numpy, is_number
from schuss.tables.limits import check_width
from schuss.tables.names import check_distinct
from schuss.tables.table_file import TableFile

_PIECE_BYTES = 8 << 20


class ParquetFile(TableFile):
    """Columns keep their types. The fields of a struct become columns named outer.inner."""

    def inspect(self) -> None:
        with self._open() as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
        check_width(len(schema), self.source.name)
        leaves = [(leaf, field.name) for field in schema for leaf in _leaves(field)]
        check_distinct([leaf for leaf, _ in leaves])
        self.owners = dict(leaves)
        pandas = schema.pandas_metadata or {}
        kinds = {column.get("field_name"): column.get("pandas_type") for column in pandas.get("columns", ())}
        self.categorical = {name for name, kind in kinds.items() if kind == "categorical"}
        self.ranges: dict[str, tuple[int, int]] = {}  # An evenly spaced index is stored as its start and step.
        self.stored = self._index(pandas.get("index_columns", ()), schema, rows)
        index = set(self.stored.values())
        self.stored |= {leaf: leaf for leaf in self.owners if leaf not in index and not _is_unnamed(leaf)}
        self.names = list(self.stored)

    def _index(self, levels: Sequence[Any], schema: Any, rows: int) -> dict[str, str]:
        """The columns of a pandas index, which come first as in CSV. Bare row numbers are not among them."""
        stored = {}
        for place, level in enumerate(levels):
            if isinstance(level, dict):
                name, fits = str(level["name"]), len(range(level["start"], level["stop"], level["step"])) == rows
                if level["name"] is not None and name not in self.owners and fits:
                    stored[name], self.ranges[name] = name, (level["start"], level["step"])
            elif level in self.owners and not _is_unnamed(level):
                stored[level] = level
            elif level in self.owners and not pa.types.is_integer(schema.field(level).type):
                stored[f"unnamed{place}"] = level
        return stored

    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        with self._open() as file:
            metadata = file.metadata
            stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            row_bytes = max(16 * len(names), stored // max(1, metadata.num_rows))
            columns = list(dict.fromkeys(self.owners[self.stored[name]] for name in names if name not in self.ranges))
            done = 0
            for batch in file.iter_batches(max(64, _PIECE_BYTES // row_bytes), columns=columns):
                table = pa.Table.from_batches([batch]).replace_schema_metadata()
                while any(map(pa.types.is_struct, table.schema.types)):
                    table = table.flatten()
                yield pa.table([self._column(table, name, done) for name in names], names)
                done += len(batch)

    def _column(self, table: Table, name: str, first_row: int) -> Array:
        if name in self.ranges:
            start, step = self.ranges[name]
            return from_numpy(start + step * np.arange(first_row, first_row + len(table)))
        column = table[self.stored[name]]
        # Arrow restores the categorical type only for strings.
        return column.dictionary_encode() if name in self.categorical and is_number(column.type) else column

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.source.open() as stream:
            try:
                yield parquet.ParquetFile(
                    stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                )
            except pa.ArrowException as error:
                raise InputError(f"Cannot read {self.source.name} as Parquet: {error}") from error


def _is_unnamed(name: str) -> bool:
    return name.startswith("__index_level_")


def _leaves(field: Any) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [leaf for inner in field.flatten() for leaf in _leaves(inner)]
