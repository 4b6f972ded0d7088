"""What the user, or the training file, says about how a file is written."""

import codecs
from dataclasses import asdict, dataclass
from typing import Any

from schuss.errors import InputError
from schuss.tables.saved import Check, is_names, of_type, one_of, record

FORMATS = ("csv", "tsv", "parquet", "jsonl", "xlsx")
_CHOICES = {"format": FORMATS, "decimal": (".", ","), "date_order": ("day-first", "month-first")}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """Each option overrides what would be worked out from the file."""

    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None  # Lines above the header, or above the data if there is none.
    decimal: str | None = None
    date_order: str | None = None
    quote: str | None = None  # A character, or "none".
    encoding: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                allowed = " or ".join(map(repr, choices))
                raise InputError(f"--{name.replace('_', '-')} must be {allowed}, not {value!r}.")
        if self.separator in _SEPARATOR_NAMES:
            object.__setattr__(self, "separator", _SEPARATOR_NAMES[self.separator])
        for name, value, word in (("separator", self.separator, "tab"), ("quote", self.quote, "none")):
            if value not in (None, word) and (len(value) != 1 or not value.isascii() or value in "\r\n\0"):
                raise InputError(f"--{name} must be one ASCII character or {word!r}, not {value!r}.")
        if self.separator == (self.quote or '"'):
            raise InputError("--separator and --quote must differ.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows cannot be negative, as {self.skip_rows} is.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(f"--encoding: {self.encoding!r} is not a text encoding.") from None


@dataclass(frozen=True)
class Precedent:
    """How the training file was written. It settles what a later file leaves open, and nothing else."""

    names: tuple[str, ...]
    target: str | None = None
    has_header: bool = True
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Plain JSON values."""
        return asdict(self) | {"names": list(self.names)}

    @staticmethod
    def from_json(saved: object) -> "Precedent":
        """What `to_json` described. Anything else is an InputError."""
        checks: dict[str, Check] = {
            "names": is_names,
            "target": of_type(str, type(None)),
            "has_header": of_type(bool),
            "separator": of_type(str, type(None)),
            "decimal": one_of((None, *_CHOICES["decimal"])),
            "date_order": one_of((None, *_CHOICES["date_order"])),
        }
        return Precedent(**record(saved, checks, "file layout"))
