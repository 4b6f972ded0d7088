"""What counts as a gap, and which spellings are the same value."""

import unicodedata
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables.arrow import (
    Array,
    factorise,
    flat,
    from_numpy,
    is_number,
    rewrite,
    subset,
    texts,
    to_numpy,
    to_text,
)

Rows: TypeAlias = int | NDArray[np.integer[Any]]  # The first row's number, or every row's.

GAPS = (
    *("", "?", "na", "n/a", "nan", "-nan", "nat", "null", "<na>", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
# These are real levels of a category ("none", "unknown") but gaps among numbers and dates.
VALUE_GAPS = ("none", "nil", "missing", "unknown", "n.a.", "n.a", ".", "..", "...", "-", "--", "–", "—")


def row_number(rows: Rows, index: int | np.integer[Any]) -> int:
    """The number by which the user knows the row at `index`."""
    return int(rows[index]) if isinstance(rows, np.ndarray) else rows + int(index)


def quoted(value: object) -> str:
    """A cell or a name, short and free of control characters, for a message."""
    written = str(value)
    return repr(written if len(written) <= 60 else written[:57] + "...")


def tidy(values: Array) -> Array:
    """Strings in one Unicode form, without spaces around them."""
    if (unusual := to_numpy(pc.invert(pc.string_is_ascii(values)))).any():
        # Arrow's own NFKC leaves accents apart in some releases, and saved levels must match in all of them.
        written = subset(values, unusual).cast(pa.large_binary()).to_pylist()
        normal = texts(unicodedata.normalize("NFKC", value.decode(errors="replace")) for value in written)
        values = pc.replace_with_mask(flat(values), from_numpy(unusual), normal.cast(values.type))
    return pc.utf8_trim(values, " \t\r\n\0\ufeff\u200b")


def among(values: Array, words: tuple[str, ...]) -> NDArray[np.bool_]:
    """Which strings are one of these lower-case words, in any letter case."""
    return to_numpy(pc.is_in(pc.ascii_lower(values), value_set=texts(words)))


def fold(values: Array) -> Array:
    """One key for tidy strings that differ only in letter case, a final full stop or padding."""
    keys = pc.utf8_lower(values)
    for pattern, replacement in (
        (r"[\s]{2,}|[\t\r\n]", " "),
        ("[‘’]", "'"),
        ("[“”]", '"'),
        ("[–—−]", "-"),
        (r"([^.])\.$", r"\1"),
        (r"^([-+]?\d+)\.0+$", r"\1"),
        (r"^(?:\+0*|0+)(\d+)$", r"\1"),
    ):
        keys = rewrite(keys, pattern, replacement)
    return keys


class Cells:
    """A column as its distinct tidy strings, so that each is examined once."""

    def __init__(self, column: Array) -> None:
        written, self.codes = factorise(flat(column) if is_number(column.type) else to_text(column))
        self.values = tidy(written)
        self.gaps = among(self.values, GAPS)

    def counts(self) -> NDArray[np.intp]:
        """The number of rows that hold each value."""
        return np.bincount(self.codes, minlength=len(self.values))

    def first(self, wanted: NDArray[np.bool_], rows: Rows) -> tuple[int, str]:
        """The row number and text of the first cell among the wanted values."""
        code = int(wanted.argmax())  # Values are in order of appearance.
        return row_number(rows, int((self.codes == code).argmax())), self.values[code].as_py()
