"""Tables from files, whole or in batches of bounded size."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

import pyarrow as pa

from schuss.errors import InputError
from schuss.tables.arrow import Array, Table, is_number, texts, to_floats, to_text
from schuss.tables.dates import with_year_first
from schuss.tables.folders import folder_cells, folder_names, with_folders
from schuss.tables.inputs import Input, Pattern, find_inputs
from schuss.tables.names import listed, match_columns, name_key
from schuss.tables.notation import commas_to_points
from schuss.tables.options import Precedent, ReadOptions
from schuss.tables.table_file import TableFile

__all__ = ["Batch", "Precedent", "ReadOptions", "TableSource", "open_table"]

_READERS = {
    "csv": ("delimited", "DelimitedFile"),
    "tsv": ("delimited", "DelimitedFile"),
    "jsonl": ("json_lines", "JsonLinesFile"),
    "parquet": ("parquet", "ParquetFile"),
    "xlsx": ("workbook", "WorkbookFile"),
}
_SIGNATURES = {
    "parquet": rb"PAR1[^\w,;\t ]",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "jsonl": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*("|\})',
}
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows."""

    table: Table
    kept: Table  # The `keep` columns as written.
    first_row: int  # Counting the data rows of all files from 1.


def open_table(
    patterns: Pattern | Sequence[Pattern],
    options: ReadOptions | None = None,
    *,
    like: Precedent | None = None,
) -> "TableSource":
    """Open a file, several files or standard input ("-"). `like` describes the training file."""
    return TableSource(find_inputs(patterns), options or ReadOptions(), like)


class TableSource:
    """Files with the same columns, read as one table as often as needed."""

    def __init__(self, inputs: list[Input], options: ReadOptions, like: Precedent | None) -> None:
        self.inputs, self.options = inputs, options
        self._date_order = options.date_order or (like.date_order if like else None)
        self._first = _open_file(inputs[0], options, like)
        self.has_header = self._first.has_header
        self._folder_names = folder_names(inputs, self._first, like)
        self.names = self._first.names + self._folder_names
        self.notes = list(self._first.notes)

    def precedent(self, target: str | None = None) -> Precedent:
        """What a test or prediction file should inherit from this one."""
        first = self._first
        return Precedent(tuple(self.names), target, self.has_header, first.separator, first.decimal, self._date_order)

    def read(
        self, columns: Sequence[str] | None = None, *, as_text: Collection[str] = (), keep: Sequence[str] = ()
    ) -> Batch:
        """All rows. The arguments are those of `batches`."""
        return _join(list(self._pieces(columns, as_text, keep)), 1)

    def batches(
        self,
        columns: Sequence[str] | None = None,
        *,
        as_text: Collection[str] = (),
        keep: Sequence[str] = (),
        batch_bytes: int = 32 << 20,
    ) -> Iterator[Batch]:
        """At least one batch, each of about `batch_bytes`.

        `columns` may be spelt differently in the file and come under the names given. `as_text` columns are
        never parsed as numbers. A column's Arrow type may differ between batches; the schema allows for that.
        """
        pending: list[tuple[Table, Table]] = []
        size, first_row = 0, 1
        for table, kept in self._pieces(columns, as_text, keep):
            if size >= batch_bytes and len(table):
                batch = _join(pending, first_row)
                pending, size, first_row = [], 0, first_row + len(batch.table)
                yield batch
            pending.append((table, kept))
            size += table.get_total_buffer_size() + kept.get_total_buffer_size()
        yield _join(pending, first_row)

    def _pieces(
        self, columns: Sequence[str] | None, as_text: Collection[str], keep: Sequence[str]
    ) -> Iterator[tuple[Table, Table]]:
        wanted, keep = (
            list(dict.fromkeys(self.names if columns is None else columns)),
            list(dict.fromkeys(keep)),
        )
        text_keys = set(map(name_key, [*as_text, *self._first.text_names]))
        is_empty = True
        for place, source in enumerate(self.inputs):
            file = _open_file(source, self.options, self.precedent()) if place else self._first
            folders = {name: cell for name, cell in folder_cells(source).items() if name in self._folder_names}
            names = list(dict.fromkeys([*file.names, *folders]))
            if columns is None and len(names) > len(wanted):
                extra = listed([name for name in names if name not in set(wanted)])
                raise InputError(f"{source.name} has columns that {self.inputs[0].name} lacks: {extra}.")
            used, kept = ([names[p] for p in match_columns(n, names, source.name)] for n in (wanted, keep))
            as_written = {name for name in used if name_key(name) in text_keys}.union(kept)
            for piece in with_folders(file, list(dict.fromkeys(used + kept)), as_written, folders):
                is_empty = False
                yield (
                    self._respell(file, piece.select(used)).rename_columns(wanted),
                    piece.select(kept).rename_columns(keep),
                )
            self.notes += [note for note in file.notes if note not in self.notes]
        if is_empty:
            yield pa.table([texts([])] * len(wanted), wanted), pa.table([texts([])] * len(keep), keep)

    def _respell(self, file: TableFile, table: Table) -> Table:
        """Give strings a decimal point and an unambiguous date order, whatever the file's conventions."""
        if not file.comma_names and not self._date_order:
            return table
        columns = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type in (pa.string(), pa.large_string()):
                column = commas_to_points(column) if name in file.comma_names else column
                column = with_year_first(to_text(column), self._date_order) if self._date_order else column
            columns.append(column)
        return pa.table(columns, table.column_names)


def _open_file(source: Input, options: ReadOptions, like: Precedent | None) -> TableFile:
    start = source.head(4096)
    if start[257:262] == b"ustar" or (start.startswith(b"PK\3\4") and source.suffix == ".zip"):
        raise InputError(f"{source.name} is an archive. Unpack it, and name the table in it.")
    shown = next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), None)
    module, reader = _READERS[options.format or shown or _SUFFIXES.get(source.suffix, "csv")]
    file: TableFile = getattr(import_module(f"schuss.tables.{module}"), reader)(source, options, like)
    return file


def _join(pieces: list[tuple[Table, Table]], first_row: int) -> Batch:
    tables, kept = zip(*pieces, strict=True)
    return Batch(_concatenate(tables), _concatenate(kept), first_row)


def _concatenate(tables: Sequence[Table]) -> Table:
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    columns = [_one_type([table.column(p) for table in tables]) for p in range(tables[0].num_columns)]
    return pa.table(columns, tables[0].column_names)


def _one_type(parts: list[Array]) -> Array:
    kinds = {part.type for part in parts}
    if len(kinds) == 1:
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], kinds.pop())
    if all(map(is_number, kinds)):
        return _one_type([to_floats(part) for part in parts])
    return pa.chunked_array([to_text(part) for part in parts])
