"""A table's schema from its batches: summarise each, merge the summaries in any order, finish."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from schuss.errors import InputError
from schuss.tables.arrow import is_number
from schuss.tables.cells import Rows
from schuss.tables.frames import wrap
from schuss.tables.inference import Inference, may_be_id_name
from schuss.tables.names import check_distinct, find_column, listed
from schuss.tables.profile import Profile, profile_column
from schuss.tables.readings import best_numbers
from schuss.tables.schema import COLUMN_TYPES, Schema
from schuss.threads import in_order


@dataclass(frozen=True)
class TableSummary:
    """What some rows say about each column that was not dropped."""

    names: tuple[str, ...]
    types: dict[str, str]
    profiles: dict[str, Profile]
    row_count: int
    is_numeric: bool

    def merge(self, other: "TableSummary") -> "TableSummary":
        """The summary of both sets of rows."""
        if different := sorted(set(self.names) ^ set(other.names)):
            raise InputError(f"Only some parts of the table have the columns {listed(different)}.")
        return replace(
            self,
            profiles={name: profile.merge(other.profiles[name]) for name, profile in self.profiles.items()},
            row_count=self.row_count + other.row_count,
            is_numeric=self.is_numeric and other.is_numeric,
        )

    @property
    def mixed_names(self) -> list[str]:
        """Columns that came as numbers in some batches and with words in others.

        The numbers' text is gone, so `finish` takes the words for stray cells. Summarising again with these
        columns read as text gives what the whole table would.
        """
        return [name for name, p in self.profiles.items() if p.typed and best_numbers(p).strays and len(p.levels)]

    def finish(self, *, from_file: bool = False, penalised: bool = True) -> Schema:
        """Decide the schema. The options are those of `encode_training_frame`."""
        if not self.row_count:
            raise InputError("The table has no rows.")
        find_ids = from_file or not self.is_numeric
        inference = Inference(self.profiles, self.row_count, find_ids=find_ids, penalised=penalised)
        return inference.schema(self.names, self.types)


def summarise(
    batch: Any, *, drop: Iterable[Any] = (), column_types: Mapping[Any, str] | None = None, rows: Rows = 1
) -> TableSummary:
    """Summarise a pandas, Polars or Arrow frame. `rows` numbers its rows in messages."""
    frame = wrap(batch)
    check_distinct(frame.names)
    dropped, types = set(dropped_names(frame.names, drop)), declared_types(frame.names, column_types)
    columns = {name: frame.column(position) for position, name in enumerate(frame.names) if name not in dropped}
    is_numeric = all(is_number(column.type) or column.null_count == len(column) for column in columns.values())

    def profile(name: str) -> Profile:
        count_levels = types[name] in ("category", "text") if name in types else may_be_id_name(name)
        return profile_column(columns[name], rows, count_levels=count_levels)

    profiles = dict(zip(columns, in_order(profile, columns, frame.threads), strict=True))
    return TableSummary(frame.names, types, profiles, frame.row_count, is_numeric)


def dropped_names(names: Sequence[str], drop: Any, option: str = "drop") -> tuple[str, ...]:
    """The columns that one name or position, or several, stand for."""
    wanted = [drop] if isinstance(drop, str | int) else () if drop is None else drop
    return tuple(find_column(names, column, option) for column in wanted)


def declared_types(names: Sequence[str], column_types: Any, option: str = "column_types") -> dict[str, str]:
    """The types that the user set, by the columns' exact names."""
    column_types = column_types or {}
    if not isinstance(column_types, Mapping):
        raise InputError(f"column_types must map column names to types, not be {column_types!r}.")
    for name, kind in column_types.items():
        if kind not in COLUMN_TYPES:
            raise InputError(f"{option}: {name!r} cannot be {kind!r}. The types are {listed(COLUMN_TYPES)}.")
    return {find_column(names, name, option): kind for name, kind in column_types.items()}
