"""JSON Lines. Arrow parses blocks whose values have the expected types, and Python's parser the others."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json

from schuss.errors import InputError
from schuss.tables import blocks, limits
from schuss.tables.arrow import Table, texts
from schuss.tables.cells import quoted
from schuss.tables.names import name_key
from schuss.tables.notation import as_floats_if_possible, is_plainly_numeric
from schuss.tables.table_file import TableFile
from schuss.threads import in_order

Record = dict[str, Any]


class _Number(str):
    """A JSON number as it was written."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*+")  # Records may also be the items of one array.


class JsonLinesFile(TableFile):
    """One JSON object a line. Nested objects become columns named outer.inner."""

    def inspect(self) -> None:
        """Any row may bring a new key, so this reads the whole file."""
        start = self.source.head(1 << 16)
        self.is_by_line = not re.match(rb"[\s\xef\xbb\xbf]*(\[|\{\s*\n)", start)
        self.types: dict[str, Any] = {}
        for block in self._blocks():
            if not self.types or self._parse_typed(block, self.types, "error") is None:
                self._add_columns(self._records(block))
        if not self.types:
            raise InputError(f"{self.source.name} is empty.")
        self.names = list(self.types)

    def _add_columns(self, records: list[Record]) -> None:
        found: dict[str, list[Any]] = {}
        spellings = {name_key(key): key for key in self.types}
        for record in records:
            for key, value in record.items():
                if key in self.types:
                    continue
                if key not in found and (twin := spellings.setdefault(name_key(key), key)) not in record:
                    raise InputError(
                        f"{self.source.name} has the key {quoted(twin)} in some rows and {quoted(key)} in others. "
                        "Spell it in one way."
                    )
                found.setdefault(key, []).extend(() if value is None else (value,))
        limits.check_width(len(self.types) + len(found), self.source.name)
        for name, values in found.items():
            kinds = set(map(type, values))
            is_numeric = kinds == {_Number} and is_plainly_numeric(values, ".")
            self.types[name] = pa.float64() if is_numeric else pa.bool_() if kinds == {bool} else pa.large_string()
        self.text_names = {name for name, kind in self.types.items() if kind == pa.large_string()}

    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        types = {name: pa.large_string() if name in as_text else self.types[name] for name in names}
        return in_order(partial(self._parse, types), self._blocks())

    def _blocks(self) -> Iterator[bytes | bytearray]:
        with blocks.open_text(self.source, self.options.encoding) as stream:
            if not self.is_by_line:
                yield stream.read()
                return
            too_long = limits.long_line_error(self.source.name)
            for block, _ in blocks.split_blocks(stream, blocks.BLOCK_BYTES, blocks.take_lines, lambda _: too_long):
                yield block

    def _parse(self, types: dict[str, Any], block: bytes | bytearray) -> Table:
        # Arrow would take a nested key such as a.b for an absent one.
        if not any("." in name for name in types) and (table := self._parse_typed(block, types, "ignore")):
            return table
        records = self._records(block)
        columns = [texts(_as_text(record.get(name)) for record in records) for name in types]
        numeric = [kind == pa.float64() for kind in types.values()]
        columns = [as_floats_if_possible(c) if wanted else c for c, wanted in zip(columns, numeric, strict=True)]
        return pa.table(columns, list(types))

    def _parse_typed(self, block: bytes | bytearray, types: dict[str, Any], unexpected: str) -> Table | None:
        # Arrow would take a bare null for a row.
        if not self.is_by_line or re.search(rb"\n[ \t]*+null", b"\n" + block):
            return None
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        parsing = pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior=unexpected)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(block)), reading, parsing)
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        return table

    def _records(self, block: bytes | bytearray) -> list[Record]:
        try:
            written = block.decode()
        except UnicodeError as error:
            raise blocks.encoding_error(self.source.name, self.options.encoding) from error
        records, position = [], 0
        while (between := _BETWEEN.match(written, position)) and (start := between.end()) < len(written):
            try:
                record, position = _DECODER.raw_decode(written, start)
                if not isinstance(record, dict):
                    raise ValueError("each row must be an object")
                records.append(_flatten(record))
            except (ValueError, RecursionError) as error:
                reason, line = (
                    getattr(error, "msg", error),
                    quoted(written[start : start + 200].splitlines()[0]),
                )
                raise InputError(f"{self.source.name} has invalid JSON in the row {line}: {reason}.") from None
        return records


def _flatten(record: Record, prefix: str = "") -> Record:
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[(prefix + key).encode(errors="replace").decode()] = value
    return flat


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        items = " ".join(map(_as_text, value))
        return f"[{items}]" if any(isinstance(item, _Number | list) for item in value) else items
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
