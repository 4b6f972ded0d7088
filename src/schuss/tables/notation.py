"""The decimal mark of each column of a file, and its cells respelt with a point."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from schuss.errors import InputError
from schuss.tables.arrow import Array, flat, from_numpy, matches, subset, to_text
from schuss.tables.cells import GAPS, among, quoted, tidy
from schuss.tables.numbers import number_pattern, with_point

_PLAIN = {
    mark: re.compile(rf"(?:[-+]?(?!0\d{{3}})(?:\d{{1,15}}|\d*\{mark}\d+|\d+\.)(?:[eE][-+]?\d+)?\n)*+", re.ASCII)
    for mark in ".,"
}
_NUMBER = re.compile(
    r"[-+−($€£¥ ]*(?P<digits>(?:\d{1,3}(?:[., '’\xa0\u202f]\d{3})+?|\d*)(?:(?P<mark>[.,])\d+)|\d+)"
    r"(?:[eE][-+]?\d+)?[^\d.,]{0,6}"
)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GAPS = frozenset(GAPS)


def is_plainly_numeric(cells: Sequence[str], decimal: str) -> bool:
    """Whether a float holds all that these cells say. It would lose leading zeros and a 16th digit."""
    filled = [cell for cell in map(str.strip, cells) if cell.lower() not in _GAPS]
    return bool(filled) and _PLAIN[decimal].fullmatch("\n".join(filled) + "\n") is not None


def find_decimal_marks(
    sample: Mapping[str, Sequence[str]], separator: str | None, usual: str | None, name: str
) -> tuple[str | None, dict[str, str]]:
    """The file's mark, if it shows one, and the marks of the columns that show their own.

    1,234 and 1.234 show nothing. They follow the other cells, or else the `usual` mark.
    """
    if separator != ";" and usual != "," and not any("," in "".join(cells) for cells in sample.values()):
        return None, {}
    own, unclear = {}, {}
    for column, cells in sample.items():
        mark, example = _evidence(cells)
        if mark:
            own[column] = mark
        elif example:
            unclear[column] = example
    shown = set(own.values())
    # A comma-separated file with a column such as "1,2" may hold lists, and decimal points elsewhere.
    is_doubtful = separator == "," and shown == {","} and any("." in cell for cell in unclear.values())
    if (len(shown) == 1 and not is_doubtful) or (usual and not shown):
        return (shown.pop() if shown else usual), own
    for column, example in unclear.items():
        if is_doubtful or separator == ";" or (separator != "," and "," in example):
            raise InputError(
                f"In {name}, {quoted(example)} in column {quoted(column)} could have a decimal mark or a "
                "thousands mark. Give --decimal ',' or --decimal '.'."
            )
    return None, own


def _evidence(cells: Sequence[str]) -> tuple[str | None, str | None]:
    """The mark that more of a number column's cells need, and a cell that suits both."""
    filled = [cell for cell in map(str.strip, cells) if cell.lower() not in _GAPS]
    numbers = [found for found in map(_NUMBER.fullmatch, filled) if found]
    if 2 * len(numbers) <= len(filled):
        return None, None
    votes, example = Counter[str](), None
    for found in numbers:
        digits, mark = found.group("digits", "mark")
        if _EITHER.fullmatch(digits):
            example = example or found[0]
        elif mark:
            is_decimal = digits.count(mark) == 1
            votes["," if is_decimal == (mark == ",") else "."] += 1
    return (None if not votes else "," if votes[","] > votes["."] else "."), example


def commas_to_points(column: Array) -> Array:
    """Strings with each number such as 1.234,5 respelt as 1234.5."""
    written = to_text(column)
    cells = tidy(written)
    numeric = matches(cells, number_pattern(","))
    if not numeric.any():
        return written
    return pc.replace_with_mask(written, from_numpy(numeric), with_point(subset(cells, numeric), ","))


def as_floats_if_possible(column: Array) -> Array:
    """Strings as floats if all are plain numbers or gaps, and otherwise unchanged."""
    cells = tidy(flat(column))
    try:
        return pc.if_else(from_numpy(among(cells, GAPS)), pa.nulls(1, cells.type)[0], cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return column
