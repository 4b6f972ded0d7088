"""Columns that are stored as folders such as city=Oslo, as Spark, Dask and pandas partition a table."""

from collections.abc import Iterator
from urllib.parse import unquote

import pyarrow as pa

from schuss.tables.arrow import Table, text
from schuss.tables.inputs import Input
from schuss.tables.options import Precedent
from schuss.tables.table_file import TableFile


def folder_cells(source: Input) -> dict[str, str]:
    """The cells that a file's folders hold for all its rows."""
    pairs = (folder.split("=", 1) for folder in (source.path.parent.parts if source.path else ()) if "=" in folder)
    return {unquote(key): "" if cell == "__HIVE_DEFAULT_PARTITION__" else unquote(cell) for key, cell in pairs}


def folder_names(inputs: list[Input], first: TableFile, like: Precedent | None) -> list[str]:
    """The folders that are columns: those that differ between the files, here or in training."""
    if not first.has_header:
        return []
    return [
        name
        for name, cell in folder_cells(inputs[0]).items()
        if name not in first.names
        and ((like and name in like.names) or any(folder_cells(other).get(name, cell) != cell for other in inputs))
    ]


def with_folders(file: TableFile, names: list[str], as_text: set[str], folders: dict[str, str]) -> Iterator[Table]:
    """The file's pieces with these columns, some of which may be among `folders`."""
    own = set(file.names)
    # Some column must be read, to count the rows.
    for piece in filter(len, file.pieces([name for name in names if name in own] or file.names[:1], as_text)):
        for name in folders.keys() - own:
            piece = piece.append_column(name, pa.repeat(text(folders[name]), len(piece)))
        yield piece
