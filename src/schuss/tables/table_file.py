"""What the reader needs from each format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence

from schuss.errors import InputError
from schuss.tables.arrow import Array, Table, flat
from schuss.tables.cells import quoted
from schuss.tables.inputs import Input
from schuss.tables.options import Precedent, ReadOptions
from schuss.tables.rows import find_totals, is_blank


class TableFile(ABC):
    """One open file. Its constructor reads just enough to name the columns."""

    def __init__(self, source: Input, options: ReadOptions, like: Precedent | None) -> None:
        self.source, self.options, self.like = source, options, like
        self.names: list[str] = []
        self.notes: list[str] = []
        self.has_header = True
        self.separator: str | None = None
        # A mark that went with a separator says nothing about other formats.
        self.decimal = options.decimal or (like.decimal if like and like.separator is None else None)
        self.comma_names: set[str] = set()  # Columns whose strings have decimal commas.
        self.text_names: set[str] = set()  # Columns that start with something other than numbers.
        self.inspect()
        if self.decimal == "," and self.separator is None:
            self.comma_names = set(self.names)

    @abstractmethod
    def inspect(self) -> None:
        """Set the attributes."""

    @abstractmethod
    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        """These columns, a few rows at a time. A number column comes as strings where a cell needs that."""

    def note(self, sentence: str) -> None:
        """Record something for the user, once however often the file is read."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def check_margins(self, margins: Iterable[Array]) -> None:
        """Refuse cells in the columns beside the table, which would otherwise be lost."""
        for margin in margins:
            if not (empty := is_blank(margin)).all():
                value = quoted(flat(margin)[int(empty.argmin())])
                raise InputError(f"{self.source.name} has {value} in a column that has no name and starts empty.")

    def without_totals(self, table: Table) -> Table:
        """The last rows of the file, less its totals. They need every column, as any may hold the label."""
        if (totals := find_totals(table)) is None:
            return table
        if totals.subtotal:
            raise InputError(
                f"{self.source.name} has subtotals among its rows, such as {quoted(totals.subtotal)}. Remove them."
            )
        rows = "row" if totals.row == len(table) - 1 else f"{len(table) - totals.row} rows"
        self.note(f"Skipped the last {rows} of {self.source.name}, with totals: {quoted(totals.label)}.")
        return table.slice(0, totals.row)
