"""Decimal text to correctly rounded float64, inside kernels.

The first 19 digits are multiplied by the top 64 bits of a power of ten, which brackets the true value
(after Lemire, "Number parsing at a gigabyte per second", 2021). If both ends of the bracket round to
one float, that is the answer. The rare rest is left to Python's `float`.

Every scan stops at a line feed, so a text that ends in one is never read past its end.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from schuss.kernels.compiler import helper

Text = NDArray[np.uint8]

ZERO, PLUS, MINUS, POINT, LOWER_E = b"0+-.e"
_NUMBER = re.compile(rb"[-+.\deE]+")
_LOWER_CASE = 0x20
_SIGNS = np.array([-1 if byte == MINUS else 1 for byte in range(256)], np.int8)
_SIGN_WIDTHS = np.array([byte in (PLUS, MINUS) for byte in range(256)], np.int8)
_TEN = np.uint64(10)
_FULL = np.uint64(10**18)  # 19 digits are as many as always fit in 64 bits.
_MAX_POWER = 250  # Within it no step comes near overflow or the subnormal numbers.


def _split_power_of_ten(power: int) -> tuple[int, float]:
    """Return (bits, scale) with 10**power = (bits + e) * scale / 2**64, 0 <= e < 1 and the top bit set."""
    shift = 1024
    scaled = 10**power << shift if power >= 0 else (1 << shift) // 10**-power
    dropped = scaled.bit_length() - 64
    return scaled >> dropped, 2.0 ** (dropped - shift + 64)


_POWERS = [_split_power_of_ten(power) for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_TEN_BITS = np.array([bits for bits, _ in _POWERS], np.uint64)
_TEN_SCALES = np.array([scale for _, scale in _POWERS])
_HALVINGS = 0.5 ** np.arange(64)


def _high_product_typing(_context: Any, a: Any, b: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


_high_product: Callable[[Any, Any], np.uint64] = intrinsic(_high_product_typing)


@helper
def read_digits(text: Text, at: int, number: np.uint64) -> tuple[np.uint64, int, int]:
    """Append a run of digits to `number` until it has 19. Return it, the digits dropped and the run's end."""
    dropped = 0
    while True:
        digit = np.uint64(text[np.uint64(at)] - ZERO)  # An unsigned position needs no negative-index test.
        if digit >= _TEN:
            return number, dropped, at
        if number < _FULL:
            number = number * _TEN + digit
        else:
            dropped += 1
        at += 1


@helper
def read_number(text: Text, start: int) -> tuple[float, int]:
    """Read a decimal number. Return its value and the position after it, which is `start` if there is none.

    The value is NaN if the text is a number that Python's `float` must round.
    """
    first = start + _SIGN_WIDTHS[text[start]]
    mantissa, dropped, at = read_digits(text, first, np.uint64(0))
    power = dropped
    if text[at] == POINT:
        first += 1
        mantissa, dropped, stop = read_digits(text, at + 1, mantissa)
        power += dropped - (stop - at - 1)
        at = stop
    if at == first:
        return 0.0, start
    if text[at] | _LOWER_CASE == LOWER_E:
        first = at + 1 + _SIGN_WIDTHS[text[at + 1]]
        exponent, _, stop = read_digits(text, first, np.uint64(0))
        if stop == first or exponent >= _FULL:
            return (0.0, start) if stop == first else (np.nan, stop)
        power += np.int64(exponent) * _SIGNS[text[at + 1]]
        at = stop
    if mantissa == 0 or (power == 0 and mantissa < _FULL):
        return np.float64(np.int64(mantissa)) * _SIGNS[text[start]], at
    entry = np.uint64(power + _MAX_POWER)
    if entry >= len(_TEN_BITS):
        return np.nan, at
    shift = leading_zeros(mantissa)
    low = _high_product(mantissa << shift, _TEN_BITS[entry])
    # The product's low half and the power's tail add under 1 each; dropped digits add under 2**4.
    high = low + np.uint64(18 if mantissa >= _FULL else 2)
    if np.float64(low) != np.float64(high):
        return np.nan, at
    return np.float64(low) * _TEN_SCALES[entry] * _HALVINGS[shift] * _SIGNS[text[start]], at


def round_the_rest(text: Text, numbers: NDArray[np.float64], unrounded: NDArray[np.int32]) -> int:
    """Fill in what `read_number` left to Python, given pairs of a slot in `numbers` and a position in `text`.

    Return the position of the first number that overflows, or -1.
    """
    slots, starts, view = unrounded[0::2], unrounded[1::2], text.data
    numbers[slots] = [float(_NUMBER.match(view, start)[0]) for start in starts.tolist()]  # type: ignore[index]
    overflowed = starts[np.isinf(numbers[slots])]
    return int(overflowed[0]) if len(overflowed) else -1
