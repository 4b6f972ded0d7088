"""The sizes past which a table is refused or trimmed."""

from schuss.errors import InputError

MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 16 << 20
MAX_LEVELS = 100_000  # Levels or words kept for one column; the rarer ones contribute nothing.
MAX_COUNTED = 4 * MAX_LEVELS  # Distinct values counted exactly for one column of a stream.


def check_width(width: int, what: str) -> None:
    """Refuse a table with too many columns."""
    if width > MAX_COLUMNS:
        raise InputError(
            f"{what} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Pass data this wide as an array, a sparse matrix or a LIBSVM file."
        )


def long_line_error(name: str) -> InputError:
    """The refusal of a line that has no end in sight."""
    return InputError(f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MB, which is the limit.")
