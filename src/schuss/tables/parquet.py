"""Parquet, a few rows at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from schuss.errors import InputError
from schuss.tables.arrow import Table
from schuss.tables.limits import check_width
from schuss.tables.names import check_distinct
from schuss.tables.table_file import TableFile

_PIECE_BYTES = 8 << 20


class ParquetFile(TableFile):
    """Columns keep their types. The fields of a struct become columns named outer.inner."""

    def inspect(self) -> None:
        with self._open() as file:
            schema = file.schema_arrow
        check_width(len(schema), self.source.name)
        # pandas stores its row index under such a name.
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        leaves = [(leaf, field.name) for field in fields for leaf in _leaves(field)]
        self.names, self.owners = [leaf for leaf, _ in leaves], dict(leaves)
        check_distinct(self.names)

    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        with self._open() as file:
            metadata = file.metadata
            stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            row_bytes = max(16 * len(names), stored // max(1, metadata.num_rows))
            columns = list(dict.fromkeys(self.owners[name] for name in names))
            for batch in file.iter_batches(max(64, _PIECE_BYTES // row_bytes), columns=columns):
                table = pa.Table.from_batches([batch]).replace_schema_metadata()
                while any(map(pa.types.is_struct, table.schema.types)):
                    table = table.flatten()
                yield table.select(names)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.source.open() as stream:
            try:
                yield parquet.ParquetFile(
                    stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                )
            except pa.ArrowException as error:
                raise InputError(f"Cannot read {self.source.name} as Parquet: {error}") from error


def _leaves(field: Any) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [leaf for inner in field.flatten() for leaf in _leaves(inner)]
