"""Where results go: never over an input, whole or not at all, and as text that no spreadsheet runs."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from schuss.atomic import replacing
from schuss.cli.terminal import as_json
from schuss.errors import InputError

_LAYOUTS = {".parquet": "parquet", ".pq": "parquet", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_UNWRITTEN = (".xlsx", ".xls", ".npy", ".npz", ".mat", ".json", ".safetensors")
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^ *[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *$"


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or is an input (None: standard input)."""
    taken = {_identity(path or sys.stdin): "an input" for path in inputs}
    if (own := _identity(sys.stdout)) and own in taken:
        raise InputError("Standard output is redirected to an input file. Choose another name.")
    for option, path in outputs.items():
        if path is None:
            continue
        folder = path.resolve().parent
        if path.exists() and not path.is_file():
            raise InputError(f"{option} {path} must name an ordinary file, not a folder or device.")
        if not folder.is_dir():
            raise InputError(f"{option} {path}: the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{option} {path}: there is no permission to write there.")
        identity = _identity(path) or path.resolve()
        if identity in taken:
            raise InputError(f"{option} {path} is also {taken[identity]}. Choose another name.")
        taken[identity] = f"the file for {option}"


def _identity(file: Path | IO[Any]) -> object:
    """The same for every name and link of one ordinary file; None for anything else."""
    with suppress(OSError, ValueError):
        found = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None


def write_tables(tables: Iterable[Any], path: Path | None, json_lines: bool) -> int:
    """Write Arrow tables one after another in the format that the name implies, and count their rows."""
    layout = _layout(path, json_lines)
    rows, writer = 0, None
    with _sink(path) as sink, ExitStack() as closing:
        for table in tables:
            rows += table.num_rows
            if layout == "jsonl":
                sink.write("".join(f"{as_json(row)}\n" for row in table.to_pylist()).encode())
                continue
            if layout != "parquet":
                table = _as_plain_text(table, on_terminal=path is None and sys.stdout.isatty())
            writer = writer or closing.enter_context(_writer(sink, table.schema, layout))
            writer.write_table(table)
    return rows


def _layout(path: Path | None, json_lines: bool) -> str:
    suffix = "" if path is None else Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN:
        raise InputError(f"Predictions cannot be written as {suffix}. Name a .csv, .tsv, .parquet or .jsonl file.")
    return "jsonl" if json_lines else _LAYOUTS.get(suffix, "csv")


@contextmanager
def _sink(path: Path | None) -> Iterator[Any]:
    import pyarrow as pa

    if path is None:
        yield sys.stdout.buffer
        return
    with replacing(path) as draft, pa.output_stream(str(draft)) as stream:  # Compresses if named .gz.
        yield stream


def _writer(sink: Any, schema: Any, layout: str) -> Any:
    if layout == "parquet":
        from pyarrow.parquet import ParquetWriter

        return ParquetWriter(sink, schema)
    from pyarrow.csv import CSVWriter, WriteOptions

    return CSVWriter(sink, schema, write_options=WriteOptions(delimiter="\t" if layout == "tsv" else ","))


def _as_plain_text(table: Any, on_terminal: bool) -> Any:
    import pyarrow as pa

    from schuss.tables.arrow import texts, to_text

    columns = []
    for column in table.columns:
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        columns.append(column if is_number else _disarmed(to_text(column), on_terminal))
    return pa.Table.from_arrays(columns, _disarmed(texts(table.column_names), on_terminal).to_pylist())


def _disarmed(cells: Any, on_terminal: bool) -> Any:
    """Put an apostrophe before cells that a spreadsheet would take for formulas."""
    import pyarrow.compute as pc

    if on_terminal:
        cells = pc.replace_substring_regex(cells, r"[\p{Cc}\p{Cf}]", "\ufffd")
    is_formula = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    if not pc.any(is_formula).as_py():
        return cells
    return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
