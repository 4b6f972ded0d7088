"""The bytes of a file or an open stream, decompressed."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from schuss.errors import InputError

Source = str | os.PathLike[str] | io.BufferedReader

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def source_name(source: Source) -> str:
    return "standard input" if isinstance(source, io.BufferedReader) else os.fspath(source)


@contextmanager
def open_bytes(source: Source) -> Iterator[IO[bytes]]:
    """Open a path, or take an open stream as it is. Failures to read become errors that name the source."""
    try:
        with ExitStack() as stack:
            stream: Any = source
            if not isinstance(source, io.BufferedReader):
                stream = stack.enter_context(Path(source).open("rb"))
            for magic, decompress in _DECOMPRESSORS.items():
                if stream.peek(len(magic)).startswith(magic):
                    stream = stack.enter_context(decompress(stream))
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {source_name(source)}: {cause}.") from error
