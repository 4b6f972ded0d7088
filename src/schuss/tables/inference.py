"""From column profiles to a schema: which type each column has, and which are left out."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from schuss.errors import InputError
from schuss.tables import limits
from schuss.tables.arrow import matches, to_numpy
from schuss.tables.cells import quoted
from schuss.tables.columns import Category, Column, Date, Spelling, Text
from schuss.tables.dates import CALENDAR, CALENDAR_PARTS, ORDERS
from schuss.tables.names import listed, name_key
from schuss.tables.profile import Profile
from schuss.tables.readings import (
    MANY_VALUES,
    Readable,
    ambiguous_date,
    best_numbers,
    date_orders,
    infinity_error,
    lookalike,
    mixes_units,
    type_option,
)
from schuss.tables.schema import Schema

_FEW_ROWS = 10  # With fewer, distinct values are no sign of an identifier.
_FEW_LEVELS = {True: 1000, False: 100}  # With and without a penalty: up to here, every level is a feature.
_FEW_TEXTS = 100  # With fewer, every word is a feature.
_ROWS_PER_FEATURE = 20  # What gap indicators need, and words and calendar indicators when nothing is penalised.
_FEW_GAPS = 5  # Up to this many columns with gaps, each gets an indicator however few the rows.
_ID_NAME = re.compile(r"(?i)(^|[\W_])(id|uuid|guid|key)$|^id[\W_]|^(unnamed: ?\d+|row[\W_]?(no|num|number))$")
_WORD_IN_ID = re.compile(r"(aid|bid|[aou]cid|[lpmkvt]id|grid|brid|roid|uid|void|noid|loid|moid|soid)$")
_MEASURE_NAME = re.compile(
    r"^[txn]\d?$|time|trend|step|period|epoch|second|minute|hour|day|week|month|quarter|year"
    r"|age$|size|dose|rank"
)


def is_id_name(name: str) -> bool:
    """Whether the name alone says that numbers in this column are labels: id, user_id, storeId."""
    return bool(_ID_NAME.search(name) or re.search(r"[a-z]I[dD]$", name))


def may_be_id_name(name: str) -> bool:
    """Whether the name says so once the numbers turn out to be all different: PID, customerid, a saved row index."""
    key = name_key(name)
    is_word = _WORD_IN_ID.search(key) and key not in ("pid", "uid", "tid") and not re.search("[nc]tid$", key)
    return is_id_name(name) or (key.endswith("id") and not is_word) or key in ("index", "level0", "unnamed0")


class Inference:
    """Decides the columns one by one and collects the schema."""

    def __init__(self, profiles: Mapping[str, Profile], row_count: int, *, find_ids: bool, penalised: bool) -> None:
        self.profiles, self.row_count = profiles, row_count
        self.find_ids, self.penalised = find_ids, penalised
        self.fills: dict[str, float] = {}
        self.with_gaps: list[str] = []
        self.spellings: dict[str, Spelling] = {}
        self.columns: list[Column] = []
        self.notes: list[str] = []
        self.left_out: dict[str, list[str]] = {}

    def schema(self, input_names: tuple[str, ...], types: Mapping[str, str]) -> Schema:
        """Decide every column; `types` holds those that the user set."""
        for name, profile in self.profiles.items():
            if not profile.filled:
                self._leave_out(name, "empty")
            elif name in types:
                self._add_declared(name, profile, types[name])
            else:
                self._add_guessed(name, profile)
        self._limit_gap_indicators(types)
        notes = [f"Left out as {reason}: {listed(names, 20)}." for reason, names in self.left_out.items()]
        if not self.fills and not self.columns:
            advice = " Set a column's type to use it." if notes else ""
            raise InputError(" ".join(["No column is left to learn from.", *notes]) + advice)
        return Schema(
            input_names,
            tuple(self.fills),
            np.array(list(self.fills.values()), float),
            tuple(self.with_gaps),
            self.spellings,
            tuple(self.columns),
            (*notes, *self.notes),
        )

    def _limit_gap_indicators(self, declared: Collection[str]) -> None:
        """Many indicators on few rows fit noise, the more so as gaps tend to fall in the same rows."""
        names = [*self.with_gaps, *(column.name for column in self.columns if column.has_gaps)]
        guessed = {name for name in names if name not in declared and not self._lives_by_gaps(name)}
        if len(guessed) <= max(_FEW_GAPS, self.row_count / _ROWS_PER_FEATURE):
            return
        self.with_gaps = [name for name in self.with_gaps if name not in guessed]
        self.columns = [replace(c, has_gaps=False) if c.name in guessed else c for c in self.columns]
        self.notes.append(
            f"{len(guessed):,} columns with gaps get no 'is missing' features, as {self.row_count:,} rows are "
            "too few for so many. Set a column's type to give it one."
        )

    def _lives_by_gaps(self, name: str) -> bool:
        """Whether having a value is most of what the column says, as with a tick box that holds 1 or nothing."""
        profile = self.profiles[name]
        return name in self.fills and (2 * profile.filled < self.row_count or len(set(profile.extremes)) == 1)

    def _leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(name)

    def _add_declared(self, name: str, profile: Profile, kind: str) -> None:
        if kind == "number":
            self._add_number(name, best_numbers(profile), declared=True)
        elif kind == "category":
            self._add_category(name, profile)
        elif kind == "text":
            self._add_text(name, profile)
        else:
            self._add_date(name, profile, kind.removeprefix("date").lstrip("-") or None, declared=True)

    def _add_guessed(self, name: str, profile: Profile) -> None:
        numbers = best_numbers(profile)
        if 2 * profile.lists > profile.filled and _repeated_share(profile) < 0.7:
            raise InputError(
                f"Column {quoted(name)} holds lists of numbers. Give each number a column of its own, drop the "
                f"column, or give {type_option(name, 'text')} if the numbers are tags."
            )
        if profile.categorical and not _is_only_compressed(profile, numbers):
            self._add_category(name, profile)
        elif self.find_ids and self._is_row_number(name, profile, numbers):
            self._leave_out(name, "identifiers")
        elif self.find_ids and _is_code(name, profile):
            self._add_strings(name, profile, f"Read the numbers in {quoted(name)} as labels, not amounts.")
        elif numbers.is_column_type():
            self._add_number(name, numbers)
        elif any(Readable(profile, order).is_column_type() for order in ORDERS):
            self._add_date(name, profile)
        elif units := mixes_units(profile):
            raise InputError(
                f"Column {quoted(name)} mixes the units {listed(units)}. Convert it to one unit, "
                f"or give {type_option(name, 'category')}."
            )
        elif seen := lookalike(profile):
            raise InputError(
                f"Column {quoted(name)} seems to hold {seen[0]}, but cells such as {quoted(seen[1])} cannot be read. "
                f"Write plain numbers or ISO dates, or give {type_option(name, 'category')}."
            )
        else:
            mixed = f"Read {quoted(name)} as labels, since it mixes numbers and words."
            self._add_strings(name, profile, mixed if Readable(profile, ".").cells > profile.filled / 2 else None)

    def _is_row_number(self, name: str, profile: Profile, numbers: Readable) -> bool:
        """Whether the column counts the rows from 0 or 1, in any order, and is not the obvious predictor."""
        count = self.row_count
        if profile.whole < count or count < _FEW_ROWS or _MEASURE_NAME.search(name_key(name)):
            return False
        start = numbers.mean - (count - 1) / 2
        variance = profile.squares / count - numbers.mean**2
        is_counter = min(abs(start), abs(start - 1)) < 1e-6 and math.isclose(variance, (count**2 - 1) / 12)
        return is_counter and len(self.profiles) > 1

    def _check_strays(self, name: str, readable: Readable, kind: str, declared: bool) -> None:
        if not readable.cells:
            raise InputError(f"Column {quoted(name)} has the type {kind}, but none of its cells is a {kind}.")
        if readable.strays and declared:
            self.notes.append(f"{readable.stray_message(name)} Such cells count as gaps.")
        elif readable.strays:
            raise InputError(
                f"{readable.stray_message(name)} Correct it, or give {type_option(name, kind)} to count such "
                "cells as gaps, or the type 'category' to treat every value as a label."
            )

    def _add_number(self, name: str, numbers: Readable, *, declared: bool = False) -> None:
        for row, _ in numbers.profile.infinite:
            raise infinity_error(name, row)
        self._check_strays(name, numbers, "number", declared)
        self.fills[name] = numbers.mean
        if numbers.cells < self.row_count:
            self.with_gaps.append(name)
        if (spelling := Spelling(numbers.way, numbers.unit, declared)) != Spelling():
            self.spellings[name] = spelling
        if not declared and "date" in name_key(name) and 20_000 < numbers.mean < 60_000:
            self.notes.append(f"Read {quoted(name)} as numbers. If they stand for days, save them as dates.")
        if numbers.unit:
            self.notes.append(f"Read {quoted(name)} as numbers in {quoted(numbers.unit)}.")
        either = Readable(numbers.profile, ",", numbers.unit).cells == numbers.cells and numbers.way == "."
        if either and len(numbers.profile.levels) and matches(numbers.profile.levels.values, ",").any():
            self.notes.append(f"Read the commas in {quoted(name)} as thousands marks.")

    def _add_date(self, name: str, profile: Profile, order: str | None = None, *, declared: bool = False) -> None:
        order = order or self._date_order(name, profile)
        dates = Readable(profile, order or ORDERS[0])
        self._check_strays(name, dates, "date", declared)
        calendar: list[str] = []
        for part in CALENDAR_PARTS:
            seen = [entry for entry, rows in zip(CALENDAR[part], dates.calendar[part], strict=True) if rows]
            if 1 < len(seen) <= dates.cells / (5 if self.penalised else _ROWS_PER_FEATURE):
                calendar += seen
        self.columns.append(Date(name, dates.mean, tuple(calendar), dates.cells < self.row_count, order, declared))

    def _date_order(self, name: str, profile: Profile) -> str | None:
        orders = date_orders(profile)
        if len(orders) < 2:
            return orders[0] if orders else None
        elsewhere = {found[0] for found in map(date_orders, self.profiles.values()) if len(found) == 1}
        if len(elsewhere) == 1:
            return elsewhere.pop()
        raise InputError(
            f"Dates in column {quoted(name)}, such as {quoted(ambiguous_date(profile))}, could have the "
            "day or the month first. Give --date-order day-first or month-first (in Python, "
            f"column_types={{{quoted(name)}: 'date-day-first'}} or 'date-month-first')."
        )

    def _add_strings(self, name: str, profile: Profile, note: str | None) -> None:
        if _is_prose(profile):
            self._add_text(name, profile)
        elif profile.filled >= (2 if is_id_name(name) else _FEW_ROWS) and _repeated_share(profile) < 0.05:
            self._leave_out(name, "identifiers")
        elif self._is_constant(profile) and len(self.profiles) > 1:
            self._leave_out(name, "constant")
        else:
            self.notes += [note] if note else []
            self._add_category(name, profile)

    def _is_constant(self, profile: Profile) -> bool:
        levels = profile.levels
        return len(levels) < 20 and levels.with_spellings_merged().counts.tolist() == [self.row_count]

    def _add_category(self, name: str, profile: Profile) -> None:
        kept = levels = profile.levels.with_spellings_merged()
        if len(levels) > _FEW_LEVELS[self.penalised]:
            kept = levels.where(levels.counts >= (2 if self.penalised else 5))
        kept = (kept if len(kept) else levels).most_common(limits.MAX_LEVELS)
        if respelt := profile.levels.respelt(levels):
            self.notes.append(f"In {quoted(name)}, took {listed(respelt, 3)} as respellings of other levels.")
        if kept.counts.sum() < profile.filled:
            self.notes.append(
                f"Column {quoted(name)} keeps its {len(kept):,} most common levels; the "
                f"{profile.filled - kept.counts.sum():,} rows with rarer ones get no effect from it."
            )
        if len(kept):
            values = tuple(kept.sorted().values.to_pylist())
            self.columns.append(Category(name, values, profile.filled < self.row_count))

    def _add_text(self, name: str, profile: Profile) -> None:
        words = profile.all_words()
        if self.penalised or self.row_count < _FEW_TEXTS:
            kept = words.where(words.counts >= (2 if profile.filled >= _FEW_TEXTS else 1))
        else:
            kept = words.where(words.counts >= 5).most_common(self.row_count // _ROWS_PER_FEATURE)
        values = tuple(kept.most_common(limits.MAX_LEVELS).sorted().values.to_pylist())
        if values:
            self.columns.append(Text(name, values, profile.filled < self.row_count))
            self.notes.append(f"Read {quoted(name)} as text, with a feature for each of {len(values):,} words.")
        else:
            self._leave_out(name, "text without common words")


def _repeated_share(profile: Profile) -> float:
    """The share of cells whose value also occurs in another row: the chance that a new row's is known."""
    counts = profile.levels.counts
    return float(counts[counts > 1].sum() / profile.filled)


def _is_prose(profile: Profile) -> bool:
    words, repeated = profile.word_count / profile.filled, _repeated_share(profile)
    if words >= 3:
        return repeated < 0.7 or len(profile.levels) > (10 if words >= 6 else 1000)
    # Short phrases that never repeat are text if their words do repeat.
    return words >= 1.9 and repeated < 0.05 and 0 < len(profile.words) < profile.filled / 2


def _is_only_compressed(profile: Profile, numbers: Readable) -> bool:
    """Whether a categorical type merely saves space: for prose, identifiers, or many dates or measurements."""
    if _is_prose(profile):
        return True
    if len(profile.levels) <= MANY_VALUES:
        return False
    are_measurements = not numbers.strays and profile.whole < numbers.cells
    are_dates = any(not Readable(profile, order).strays for order in ORDERS)
    return are_measurements or are_dates or _repeated_share(profile) < 0.05


def _is_code(name: str, profile: Profile) -> bool:
    """Whether digits stand for labels, going by the name, leading zeros or more digits than a float has."""
    levels = profile.levels
    if profile.typed or not len(levels) or not matches(levels.values, r"^-?\d+(\.0+)?$").all():
        return False
    if is_id_name(name) or (may_be_id_name(name) and len(levels) == profile.filled >= _FEW_ROWS):
        return True
    lengths = to_numpy(pc.binary_length(levels.values))
    is_padded = lengths.min() == lengths.max() >= 4 and matches(levels.values, r"^0\d+$").any()
    return bool(is_padded or np.median(lengths) > 15)
