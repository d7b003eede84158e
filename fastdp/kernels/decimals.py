"""Spelling out numbers as ASCII. Python's `repr` takes longer over a value than solving it does."""

import math

import numpy as np

from fastdp.kernels.jit import inline, kernel

LEAST, LIMIT = 1e-4, 1e15  # The magnitudes, besides 0 and infinity, that `fill_lines` can spell.
LONGEST_LINE = 64
_POWERS = np.array([float(10**power) for power in range(23)])  # All exact.
_INF = np.frombuffer(b"inf", np.uint8)
_ZERO, _POINT, _MINUS, _COMMA = b"0.-,"


@inline
def _halves(number: float) -> tuple[float, float]:
    """Two parts of 26 bits, whose products are exact."""
    scaled = number * (2.0**27 + 1)
    high = scaled - (scaled - number)
    return high, number - high


@inline
def _shortest(value: float) -> tuple[int, int]:
    """The fewest digits that read back as `value`, and how many follow the point."""
    places = 2
    while value * _POWERS[places] < 1e16:
        places += 1
    scale = _POWERS[places]
    (a, b), (c, d), product = _halves(value), _halves(scale), value * scale
    rest = a * c - product + a * d + b * c + b * d  # What the product lost to rounding.
    digits = int(product) + int(np.rint(rest))
    rest -= np.rint(rest)
    reach = math.ldexp(scale, math.frexp(value)[1] - 54)  # Half the gap to the next float.
    for unit in (100, 10):
        excess = digits % unit
        if excess + rest > unit / 2:
            excess -= unit
        if abs(excess + rest) < reach:
            digits -= excess
            break
    while places > 1 and digits % 10 == 0:
        digits, places = digits // 10, places - 1
    return digits, places


@inline
def _put(text: np.ndarray, at: int, digits: int, places: int) -> int:
    """Write `digits`, with a point before the last `places` if any. Returns the end."""
    count, rest, ten = places + 1, np.uint64(digits), np.uint64(10)
    while count < 18 and digits >= np.int64(_POWERS[count]):
        count += 1
    end = at + count + (places > 0)
    for place in range(count):
        text[end - 1 - place - (0 < places <= place)] = _ZERO + rest % ten
        rest //= ten
    if places:
        text[end - 1 - places] = _POINT
    return end


@kernel
def fill_lines(
    rows: np.ndarray,
    cols: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    endings: np.ndarray,
    text: np.ndarray,
) -> int:
    """Write `row,col,value` and the label's ending, which zeros pad. Returns the length."""
    at = 0
    for line in range(len(values)):
        for whole in (rows[line], cols[line]):
            at = _put(text, at, whole, np.int64(0)) + 1
            text[at - 1] = _COMMA
        text[at] = _MINUS
        at += np.signbit(values[line])
        size = abs(values[line])
        if size == np.inf:
            text[at], text[at + 1], text[at + 2] = _INF[0], _INF[1], _INF[2]
            at += 3
        else:
            digits, places = _shortest(size) if size else (0, 1)
            at = _put(text, at, digits, places)
        for place in range(endings.shape[1]):
            text[at] = letter = endings[labels[line], place]
            at += letter > 0
    return at
