"""Delimited text that holds nothing but plain numbers. Any other text is left to a general reader."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schuss.kernels.compiler import kernel
from schuss.kernels.parse_numbers import Text, read_number, round_the_rest

LINE_FEED, RETURN = b"\n\r"


@kernel
def _parse_cells(
    text: Text,
    separator: int,
    rows: int,
    width: int,
    numbers: NDArray[np.float64],
    unrounded: NDArray[np.int32],
) -> int:
    """Fill `numbers`, one column after another. Return the entries of `unrounded` used, or -1 to give up."""
    at = left = 0
    for row in range(rows):
        for column in range(width):
            number, stop = read_number(text, at)
            if stop == at:
                return -1
            if number != number:
                if left == len(unrounded):
                    return -1
                unrounded[left], unrounded[left + 1] = column * rows + row, at
                left += 2
            numbers[np.uint64(column * rows + row)] = number
            at = stop + 1
            if column < width - 1:
                if text[np.uint64(stop)] != separator:
                    return -1
            elif text[stop] == RETURN and text[at] == LINE_FEED:
                at += 1
            elif text[stop] != LINE_FEED:
                return -1
    return left


def parse_grid(
    lines: bytes | bytearray, separator: str | None, width: int, allocate: Callable[[int], Any] = bytearray
) -> list[NDArray[np.float64]] | None:
    """The columns, if every line is `width` plain numbers. Else None.

    `allocate` gives a buffer of so many bytes: a memory pool saves touching fresh pages for every block.
    The kernel checks no bounds. It is safe because the text ends in a line feed, at which every scan stops,
    and each row uses up exactly one line feed.
    """
    text = np.frombuffer(memoryview(lines).toreadonly(), np.uint8)
    rows = int(np.count_nonzero(text == LINE_FEED))
    if separator not in tuple(",;|\t ") or not lines.endswith(b"\n") or not 0 < 2 * rows * width <= len(text):
        return None
    numbers, unrounded = (
        np.frombuffer(allocate(8 * rows * width)),
        np.empty(2 * (rows * width // 16 + 64), np.int32),
    )
    left = _parse_cells(text, ord(str(separator)), rows, width, numbers, unrounded)
    if left < 0 or round_the_rest(text, numbers, unrounded[:left]) >= 0:
        return None
    # Each column gets its own buffer, or keeping the target alone would keep all the others in memory.
    columns = [np.frombuffer(allocate(8 * rows)) for _ in range(width)]
    for column, values in zip(columns, numbers.reshape(width, rows), strict=True):
        column[:] = values
    return columns
