"""Numbers as people write them: 1,234.5 and 1.234,5, (12), $5, 7 kg."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables.arrow import Array, from_numpy, matches, rewrite, subset, text, texts, to_numpy

PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf}
_WORDS |= {"infinity": np.inf, "+infinity": np.inf, "-infinity": -np.inf}
_DIGITS = {
    ".": r"(?:\d+|[1-9]\d{0,2}(?:[, '’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?|\.\d+",
    ",": r"(?:\d+|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,\d+)?|,\d+",
}


# Ranges, because RE2 takes milliseconds to compile a repeated Unicode class.
_CURRENCY = "$¢£¥₠-⃀"
_LETTER = "a-zA-Z%°À-ӿ一-鿿"


def is_scale(unit: str) -> bool:
    """Whether this may be a factor rather than a unit: 5k is not 5, and 15% may be 0.15."""
    return re.fullmatch(rf"(?i)[{_CURRENCY}]?(%|[kmb]|[mb]n)", unit) is not None


def number_pattern(decimal: str) -> str:
    """The RE2 pattern of a whole cell that holds a number with this decimal mark."""
    return (
        rf"^(?P<open>\()?(?P<sign>[-+−–])? ?(?P<before>[A-Z]{{0,2}}[{_CURRENCY}]|USD|EUR|GBP|CHF)? ?"
        rf"(?P<late>[-−(])?(?P<digits>{_DIGITS[decimal]})(?P<power>[eE][-+]?\d+)?(?P<last>-)? ?"
        rf"(?P<after>[{_CURRENCY}{_LETTER}][{_LETTER}/.]*|[ck]?m[23]|ft[23])?(?P<close>\))?$"
    )


def with_point(digits: Array, decimal: str) -> Array:
    """Digits without thousands marks, and with a point as the decimal mark."""
    if decimal == ".":
        return rewrite(digits, "[, '’]", "")
    return pc.replace_substring(rewrite(digits, r"[. '’\xa0\x{202f}](\d{3})", r"\1"), ",", ".")


def parse_numbers(values: Array, decimal: str) -> tuple[NDArray[np.float64], Array]:
    """Each tidy string's number (NaN if it has none) and the unit or currency beside it ("" if none)."""
    numbers = np.full(len(values), np.nan)
    units = pa.repeat(text(""), len(values))
    plain = matches(values, PLAIN if decimal == "." else r"^[-+]?\d+$")
    numbers[plain] = to_numpy(subset(values, plain).cast(pa.float64()))
    if plain.all():
        return numbers, units
    word = to_numpy(pc.index_in(pc.ascii_lower(values), value_set=texts(_WORDS)))
    known = ~np.isnan(word)
    numbers[known] = np.array(list(_WORDS.values()))[word[known].astype(int)]
    dressed = ~plain & matches(values, r"\d")
    if dressed.any():
        dressed &= matches(values, number_pattern(decimal))
    if dressed.any():
        numbers[dressed], found = _parse_dressed(subset(values, dressed), decimal)
        units = pc.replace_with_mask(units, from_numpy(dressed), found)
    return numbers, units


def _parse_dressed(values: Array, decimal: str) -> tuple[NDArray[np.float64], Array]:
    parts = pc.extract_regex(values, number_pattern(decimal))

    def joined(*names: str) -> Array:
        return pc.binary_join_element_wise(*(parts.field(name) for name in names), text(""))

    digits = pc.binary_join_element_wise(with_point(parts.field("digits"), decimal), parts.field("power"), text(""))
    numbers = to_numpy(digits.cast(pa.float64()))
    marks = joined("open", "sign", "late", "last", "close")
    signs = np.select([matches(marks, r"^\+?$"), matches(marks, r"^([-−–]|\(\))$")], [1.0, -1.0], np.nan)
    return signs * numbers, joined("before", "after")
