"""Finding columns by name, however the name is capitalised or spaced."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from numbers import Integral

from schuss.errors import InputError


def name_key(name: str) -> str:
    """One key for `Sale Price`, `sale_price` and `SalePrice`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_]+|(?<=[^\W\d])[-.](?=\w)", "", folded)


def listed(names: Sequence[str], most: int = 8) -> str:
    """A few names for a message."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_distinct(names: Sequence[str]) -> None:
    """Refuse a frame in which a name does not identify a column."""
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"Several columns have the same name: {listed(repeated)}. Rename them.")


def find_column(names: Sequence[str], wanted: object, role: str = "--target") -> str:
    """The column that the user means: by exact name, else in any letter case, else by position from 0."""
    written = str(wanted)
    if written in names:
        return written
    key = name_key(written)
    similar = [name for name in names if name_key(name) == key]
    if len(similar) > 1:
        raise InputError(f"{role}: {written!r} could be any of {listed(similar)}. Give the exact name.")
    if similar:
        return similar[0]
    if isinstance(wanted, Integral) or re.fullmatch(r"-?[0-9]{1,18}", written):
        if -len(names) <= int(written) < len(names):
            return names[int(written)]
        raise InputError(
            f"{role}: there is no column {written}. Positions run from 0 to {len(names) - 1}; -1 is the last."
        )
    close = difflib.get_close_matches(written, names[:2000], 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    if list(names[:2]) == ["column0", "column1"]:
        hint = " No header was found: give a position, or --header if the first row holds names."
    raise InputError(f"{role}: there is no column {written!r}.{hint} The columns are {listed(names, 20)}.")


def match_columns(
    wanted: Sequence[str], names: Sequence[str], what: str = "The table", known: Sequence[str] = ()
) -> list[int]:
    """The position in `names` of each wanted column. `known` names are other columns, never respellings."""
    positions = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        spare: dict[str, list[str]] = {}
        for name in set(names).difference(wanted, known):
            spare.setdefault(name_key(name), []).append(name)
        claims = Counter(map(name_key, absent))
        for name in absent:
            key = name_key(name)
            if claims[key] == len(spare.get(key, ())) == 1:
                positions[name] = positions[spare[key][0]]
    if missing := [name for name in absent if name not in positions]:
        plural = "s" if len(missing) > 1 else ""
        raise InputError(f"{what} lacks the column{plural} {listed(missing)}. It has {listed(names)}.")
    return [positions[name] for name in wanted]
