"""Lines of LIBSVM text to the arrays of a CSR matrix."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.kernels.compiler import helper, kernel
from schuss.kernels.parse_numbers import Text, read_digits, read_number, round_the_rest

TAB, LINE_FEED, RETURN, SPACE, HASH, COLON, LOWER_Q, LOWER_I, LOWER_D = b"\t\n\r #:qid"
_IN_FIELD, _BLANK, _COMMENT, _LINE_END = range(4)
_KINDS = np.full(256, _IN_FIELD, np.int8)
_KINDS[[SPACE, TAB, HASH, LINE_FEED, RETURN]] = _BLANK, _BLANK, _COMMENT, _LINE_END, _LINE_END
_NO_FIELD = -2  # In place of the previous index, at the start of a line.


class Fault(IntEnum):
    NONE = 0
    LABEL = 1
    NO_LABEL = 2
    PAIR = 3
    VALUE = 4
    ORDER = 5
    LOW_INDEX = 6
    HIGH_INDEX = 7
    OVERFLOW = 8


class FaultyText(Exception):
    """Text that is not LIBSVM: what is wrong, and at which byte."""

    def __init__(self, fault: Fault, position: int) -> None:
        self.fault, self.position = fault, position


class Parsed(NamedTuple):
    labels: NDArray[np.float64]
    indptr: NDArray[np.int32]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]
    lines: int


_LABEL, _NO_LABEL, _PAIR, _VALUE, _ORDER, _LOW_INDEX, _HIGH_INDEX = range(Fault.LABEL, Fault.OVERFLOW)


@helper
def _is_query_id(text: Text, at: int) -> bool:
    spelled = text[at] == LOWER_Q and text[at + 1] == LOWER_I and text[at + 2] == LOWER_D
    return spelled and text[at + 3] == COLON  # type: ignore[no-any-return]


@kernel
def _parse_lines(
    text: Text,
    lowest: int,
    highest: int,
    need_labels: bool,
    numbers: NDArray[np.float64],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int32],
    unrounded: NDArray[np.int32],
) -> tuple[int, int, int, int, int]:
    """Return (fault, its position, rows, lines, entries of `unrounded` used).

    `numbers` takes the values from its start and the labels from `len(indices)` on. `unrounded` is for
    `round_the_rest`.
    """
    at = rows = lines = stored = left = 0
    previous: int | np.int64 = _NO_FIELD
    while at < len(text):
        kind = _KINDS[text[np.uint64(at)]]
        if kind == _BLANK:
            at += 1
        elif kind == _COMMENT:
            while _KINDS[text[at]] != _LINE_END:
                at += 1
        elif kind == _LINE_END:
            rows += previous != _NO_FIELD
            indptr[rows], previous = stored, _NO_FIELD
            lines += text[at] == LINE_FEED or text[at + 1] != LINE_FEED
            at += 1
        elif previous == lowest - 1 and _is_query_id(text, at):
            while _KINDS[text[at]] == _IN_FIELD:
                at += 1
        else:
            index, _, colon = read_digits(text, at, np.uint64(0))
            if colon > at and text[np.uint64(colon)] == COLON:
                if previous == _NO_FIELD and need_labels:
                    return _NO_LABEL, at, 0, 0, 0
                if index > np.uint64(highest):
                    return _HIGH_INDEX, at, 0, 0, 0
                if np.int64(index) < lowest or np.int64(index) <= previous:
                    return _LOW_INDEX if index < lowest else _ORDER, at, 0, 0, 0
                start, slot, previous, fault = colon + 1, stored, np.int64(index), _VALUE
                indices[np.uint64(stored)] = previous - lowest
                stored += 1
            elif previous == _NO_FIELD:
                start, slot, previous, fault = at, len(indices) + rows, lowest - 1, _LABEL
            else:
                return _PAIR, at, 0, 0, 0
            number, stop = read_number(text, start)
            if stop == start or _KINDS[text[np.uint64(stop)]] == _IN_FIELD:
                return fault, at, 0, 0, 0
            if number != number:
                unrounded[left], unrounded[left + 1] = slot, start
                left += 2
            numbers[np.uint64(slot)] = number
            at = stop + (text[np.uint64(stop)] == SPACE)
    return 0, 0, rows, lines, left


def parse_lines(lines: bytes, lowest: int, highest: int, need_labels: bool) -> Parsed:
    """Parse whole lines whose indices lie in [lowest, highest]. Index `lowest` becomes column 0.

    The kernel checks no bounds. It is safe because the text ends in a line feed, at which every scan
    stops, each stored value uses up a colon, and each row uses up a line end.
    """
    text = np.frombuffer(lines if lines.endswith(b"\n") else lines + b"\n", np.uint8)
    most_values = int(np.count_nonzero(text == COLON))
    most_rows = int(np.count_nonzero(text <= RETURN))
    numbers = np.empty(most_values + most_rows)
    numbers[most_values:] = np.nan
    indices = np.empty(most_values, np.int32)
    indptr = np.zeros(most_rows + 1, np.int32)
    unrounded = np.empty(2 * len(numbers), np.int32)
    fault, position, rows, line_count, left = _parse_lines(
        text, lowest, highest, need_labels, numbers, indices, indptr, unrounded
    )
    if fault:
        raise FaultyText(Fault(fault), position)
    if (position := round_the_rest(text, numbers, unrounded[:left])) >= 0:
        raise FaultyText(Fault.OVERFLOW, position)
    stored = indptr[rows]
    labels = numbers[most_values : most_values + rows]
    return Parsed(labels, indptr[: rows + 1], indices[:stored], numbers[:stored], line_count)
