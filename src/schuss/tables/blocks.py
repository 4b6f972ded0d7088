"""A text file as blocks of whole records in UTF-8, parsed on several threads."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from schuss.errors import InputError
from schuss.tables import limits
from schuss.tables.inputs import Input

BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 12


def encoding_error(name: str, encoding: str | None) -> InputError:
    """The refusal of bytes that are not text."""
    return InputError(
        f"{name} is not {encoding or 'UTF-8'} text. If it is text, name its encoding: --encoding cp1252 for "
        "most files from Windows, or --encoding utf-16 for Excel's Unicode text. If not, save it as CSV or Parquet."
    )


@contextmanager
def open_text(source: Input, encoding: str | None) -> Iterator[IO[bytes]]:
    """The file's text as UTF-8 bytes."""
    with source.open() as stream:
        try:
            yield (pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8") if encoding else stream)
        except UnicodeError as error:
            raise encoding_error(source.name, encoding) from error


def head_lines(source: Input, encoding: str | None, skip: int = 0) -> tuple[list[str], int]:
    """The first whole lines after `skip` of them, and the number of bytes before those."""
    with open_text(source, encoding) as stream:
        data, lines, is_all = b"", [b""], False
        while not is_all and len(lines) <= skip + _HEAD_LINES and (len(lines) < skip + 3 or len(data) < 1 << 24):
            wanted = max(_HEAD_BYTES, len(data))
            more = stream.read(wanted)
            data, is_all = data + more, len(more) < wanted
            lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
            if max(map(len, lines), default=0) > limits.MAX_LINE_BYTES:
                raise limits.long_line_error(source.name)
        offset = len(data) - sum(map(len, lines[skip:]))
        if 4 * data.count(0, 0, 4096) > min(len(data), 4096):
            raise encoding_error(source.name, encoding)
        return [line.decode() for line in lines[skip : None if is_all else -1]], offset


def last_line_end(data: bytearray, before: int | None = None) -> int:
    """The position after the last line break, or 0."""
    newline = data.rfind(b"\n", 0, before)
    return 1 + max(newline, data.rfind(b"\r", max(newline, 0), before))


def split_blocks(
    stream: IO[bytes],
    size: int,
    take: Callable[[bytearray], bytearray],
    stuck: Callable[[bytearray], Exception],
) -> Iterator[tuple[bytearray, bool]]:
    """Yield each block and whether it is the last. `take` removes the whole records from the front."""
    pending, chunk = bytearray(), stream.read(size)
    while chunk:
        pending += chunk
        chunk = stream.read(max(size, len(pending) - size))  # Growing reads keep a long record linear.
        if chunk and len(chunk) < size:  # A short tail joins the last block, so that footers stay together.
            continue
        if not chunk:
            pending += b"\n"
        block = take(pending)
        if len(pending) > limits.MAX_LINE_BYTES or (pending and not chunk):
            raise stuck(pending)
        if block:
            yield block, not chunk


def take_lines(pending: bytearray, end: int | None = None) -> bytearray:
    """Remove and return the bytes up to `end`, by default all whole lines."""
    end = last_line_end(pending) if end is None else end
    block = pending[:end]
    del pending[:end]
    return block
