"""A compiled parser for svmlight lines: `label,label index:value index:value # comment`.

The data ends in a line feed, which no token may contain, so that no loop needs to test for the end.
"""

import numpy as np

from streamhier.core.kernels.compiling import callee, kernel
from streamhier.reading.formats.jsonl_scanner import skip_spaces

# The rows of the table that `scan` fills, which has a column for each line that is neither blank nor a comment.
# FAULT is 1 + the position of the first token that cannot be read, or 0.
LINE, START, END, FAULT, LABEL_END, FEATURES_END = range(6)
FIELDS = 6

_COMMA, _COLON, _HASH, _PLUS, _MINUS, _DOT = b",:#+-."
_LARGEST = 3.4028235677973366e38  # from here on, a 32-bit float is infinite
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
_ENDS_TOKEN = np.array([byte in b" \t\r\n#" for byte in range(256)], np.uint8)


@callee
def _labels_end(data: np.ndarray, at: int) -> int:
    """Labels are the first tokens that have no colon, for as long as commas join them."""
    end, joined = at, True
    while joined or data[at] == _COMMA:
        start = at
        while not _ENDS_TOKEN[data[at]] and data[at] != _COLON:
            at += 1
        if at == start or data[at] == _COLON:
            break
        end, joined = at, data[at - 1] == _COMMA
        at = skip_spaces(data, at)
    return end


@callee
def _whole_number(data: np.ndarray, at: int) -> tuple[int, int]:
    """The position after the digits, and their value: -1 unless there are 1 to 18."""
    start, number = at, 0
    while 48 <= data[np.uint64(at)] <= 57:
        number = number * 10 + data[np.uint64(at)] - 48
        at += 1
    return at, (number if 0 < at - start <= 18 else -1)


@callee
def _decimal(data: np.ndarray, at: int) -> tuple[int, float]:
    """The position after a decimal number, and its value: infinite if it is malformed."""
    sign = -1.0 if data[at] == _MINUS else 1.0
    at += data[at] == _MINUS or data[at] == _PLUS
    digits = mantissa = exponent = fraction = 0
    while True:
        byte = data[np.uint64(at)]
        if 48 <= byte <= 57:
            digits += 1
            if mantissa < 10**17:
                mantissa = mantissa * 10 + byte - 48
                exponent -= fraction
            else:
                exponent += 1 - fraction
        elif byte == _DOT and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if byte | 32 == 101:
        negative = data[at + 1] == _MINUS
        at, power = _whole_number(data, at + 1 + (negative or data[at + 1] == _PLUS))
        exponent += -power if negative else power
        digits *= power >= 0
    if digits == 0:
        return at, np.inf
    scale = _POWERS[abs(exponent) if abs(exponent) < 308 else 308]
    return at, sign * (mantissa / scale if exponent < 0 else mantissa * scale)


@callee
def _features(data: np.ndarray, at: int, indices: np.ndarray, values: np.ndarray, count: int) -> tuple[int, int]:
    """Append a line's features. Returns where it stopped, and the new count: -1 if that token is at fault."""
    while True:
        start = skip_spaces(data, at)
        if data[start] == 10 or data[start] == _HASH:
            return start, count
        query = data[start] == 113 and data[start + 1] == 105 and data[start + 2] == 100  # "qid"
        at, index = (start + 3, 0) if query else _whole_number(data, start)
        if index < 0 or data[at] != _COLON:
            return start, -1
        at, value = _decimal(data, at + 1)
        if abs(value) >= _LARGEST or not _ENDS_TOKEN[data[at]]:
            return start, -1
        if not query:
            indices[count], values[count] = index, value
            count += 1


@kernel
def scan(data: np.ndarray, indices: np.ndarray, values: np.ndarray, table: np.ndarray) -> int:
    """Parse every line, and return the number of rows. A row at fault has no features and no label.

    data: ends in a line feed. indices, values: one for each colon in data. table: zeros, (FIELDS, lines).
    """
    at = row = line = count = 0
    while at < len(data):
        start = at = skip_spaces(data, at)
        is_row = data[at] != 10 and data[at] != _HASH
        if is_row:
            labels_end = _labels_end(data, start)
            at, reached = _features(data, labels_end, indices, values, count)
            if reached < 0:
                table[FAULT, row], labels_end = at + 1, start
            else:
                count = reached
            table[LINE, row], table[START, row] = line, start
            table[LABEL_END, row], table[FEATURES_END, row] = labels_end, count
        while data[at] != 10:
            at += 1
        if is_row:
            table[END, row] = at
            row += 1
        at += 1
        line += 1
    return row
