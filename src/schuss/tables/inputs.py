"""Paths, globs and standard input as bytes that can be read more than once."""

import bz2
import glob
import gzip
import lzma
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from schuss.errors import InputError

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_COMPRESSED |= {b"BZh%d1AY" % level: bz2 for level in range(1, 9)}


class Input:
    """One file. Standard input (no path) and pipes are first copied to a file that has no name."""

    def __init__(self, path: Path | None) -> None:
        self.name = "Standard input" if path is None else str(path)
        self.path = path if path is not None and path.is_file() else None
        suffixes = [suffix.lower() for suffix in (path.suffixes if path else ())]
        self.suffix = next((s for s in reversed(suffixes) if s not in (".gz", ".bz2", ".xz")), "")
        with self._errors():
            self._copy = None if self.path else self._spool(path)
            self.size = os.stat(self._copy.fileno() if self._copy else str(path)).st_size  # noqa: PTH116

    def _spool(self, pipe: Path | None) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        if pipe is None:
            shutil.copyfileobj(sys.stdin.buffer, copy, 1 << 20)
        else:
            with pipe.open("rb") as source:
                shutil.copyfileobj(source, copy, 1 << 20)
        copy.flush()
        return copy

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}.") from error

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes, from the start. Standard input serves one reader at a time."""
        place = self._copy.fileno() if self._copy else str(self.path)
        with self._errors(), open(place, "rb", closefd=not self._copy) as stored:
            stored.seek(0)
            start = stored.read(8)
            stored.seek(0)
            codec = next((codec for magic, codec in _COMPRESSED.items() if start.startswith(magic)), None)
            with codec.open(stored, "rb") if codec else stored as stream:
                yield stream

    def head(self, size: int) -> bytes:
        """The first bytes, decompressed."""
        with self.open() as stream:
            return stream.read(size)


Pattern = str | os.PathLike[str] | Input


def find_inputs(patterns: Pattern | Sequence[Pattern]) -> list[Input]:
    """The files that paths and globs name, each glob's in sorted order. "-" is standard input."""
    if isinstance(patterns, str | os.PathLike | Input):
        patterns = [patterns]
    if not patterns:
        raise InputError("No file was given.")
    return [found for pattern in patterns for found in _expand(pattern)]


def _expand(pattern: Pattern) -> list[Input]:
    if isinstance(pattern, Input):
        return [pattern]
    if pattern == "-":
        return [Input(None)]
    written = os.path.expanduser(pattern)  # noqa: PTH111  Path's version raises on a name like ~draft.csv.
    if os.path.isdir(written):  # noqa: PTH112
        inside = next(Path(written).rglob("[!._]*.*"), Path("data.csv"))
        example = str(Path(written, "**", f"*{inside.suffix}"))
        raise InputError(f"{written} is a folder. Name a file, or several with a pattern such as {example!r}.")
    if os.path.exists(written):  # noqa: PTH110
        return [Input(Path(written))]
    found = [path for path in map(Path, sorted(glob.glob(written, recursive=True))) if path.is_file()]  # noqa: PTH207
    if not found:
        raise InputError(f"No file matches {written}." if "*" in written else f"There is no file {written}.")
    return [Input(path) for path in found]
