"""What fastexcel shows as mere gaps, from the XML of an xlsx sheet: merged cells, and formulas without results."""

import io
import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np

from schuss.tables.arrow import Table, from_numpy

_RANGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_NO_RESULT = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def uncomputed_cell(xml: bytes, rows: range, columns: range) -> str | None:
    """The address of a formula in this area, counted from 0, that was written by a program and never computed."""
    for letters, row in _NO_RESULT.findall(xml) if b"<f>" in xml else ():
        if int(row) - 1 in rows and _column_number(letters) in columns:
            return str((letters + row).decode())
    return None


def unmerged(table: Table, xml: bytes, first_row: int, first_column: int) -> Table:
    """The table with each merged value in all its rows, not just the top one. Its corner counts from 0."""
    sources: dict[int, np.ndarray] = defaultdict(lambda: np.arange(len(table)))
    for letters, first, last in _RANGE.findall(xml):
        position, top = _column_number(letters) - first_column, int(first) - 1 - first_row
        if 0 <= position < table.num_columns and top >= 0:
            sources[position][top : int(last) - first_row] = top
    for position, rows in sources.items():
        table = table.set_column(position, table.column_names[position], table.column(position).take(from_numpy(rows)))
    return table


def sheet_xml(content: bytes, sheet: str) -> bytes:
    """Nothing for the other kinds of workbook."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}[sheet]
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            path = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
            return archive.read(path[1:] if path.startswith("/") else f"xl/{path}")
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        return b""
