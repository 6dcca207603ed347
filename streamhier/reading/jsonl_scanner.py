"""A compiled scanner for the ordinary line of JSON Lines: one object whose text is a string.

It exists because orjson holds the GIL. MEASURED
The scanner is strict, and marks as unsure whatever it does not fully understand; orjson then has the last word.

Every callee takes a position and returns the position after what it read, or -1 if unsure. The data ends in a line
feed, which no token may contain, so that no loop needs to test for the end.
"""

import numpy as np

from streamhier.compiling import callee, kernel

# The rows of the table that `scan` fills, which has a column for each line that is not blank.
LINE, START, END, UNSURE, LABEL_START, LABEL_END, TEXT_END, ID_END = range(8)
FIELDS = 8
TEXT_KEY, ID_KEY, FIRST_LABEL_KEY = range(3)

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _DOT, _ZERO = b'"\\,:-.0'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "big") for word in (b"true", b"null", b"false"))

_PLAIN = np.array([32 <= byte < 128 and byte not in b'"\\' for byte in range(256)], np.uint8)
_ESCAPED = np.full(256, -1, np.int64)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@callee
def _skip_spaces(data: np.ndarray, at: int) -> int:
    while data[at] == 32 or data[at] == 9 or data[at] == 13:
        at += 1
    return at


@callee
def _code_unit(data: np.ndarray, at: int) -> int:
    """The value of the \\uXXXX at `at`, or -1."""
    if data[at] != _BACKSLASH or data[at + 1] != 117:
        return -1
    unit = 0
    for digit in range(at + 2, at + 6):
        value = _HEX[data[digit]]
        if value < 0:
            return -1
        unit = unit * 16 + value
    return unit


@callee
def _escape(data: np.ndarray, at: int) -> tuple[int, int]:
    """The position after an escape, and its code point."""
    point = _ESCAPED[data[at + 1]]
    if point >= 0:
        return at + 2, point
    point = _code_unit(data, at)
    if 0xD800 <= point < 0xDC00:
        low = _code_unit(data, at + 6)
        if 0xDC00 <= low < 0xE000:
            return at + 12, 0x10000 + ((point - 0xD800) << 10) + low - 0xDC00
    return (-1 if point < 0 or 0xD800 <= point < 0xE000 else at + 6), point


@callee
def _wide_character(data: np.ndarray, at: int) -> tuple[int, int]:
    """The position after a UTF-8 sequence of two to four bytes, and its code point."""
    lead = data[at]
    if lead < 0xC2 or lead > 0xF4:
        return -1, 0
    more = 1 + (lead >= 0xE0) + (lead >= 0xF0)
    point = lead & (0x3F >> more)
    for follower in range(at + 1, at + 1 + more):
        if data[follower] & 0xC0 != 0x80:
            return -1, 0
        point = (point << 6) | (data[follower] & 0x3F)
    sound = point >= (2 << (5 * more)) and point <= 0x10FFFF and point >> 11 != 0x1B
    return (at + 1 + more if sound else -1), point


@callee
def _put(out: np.ndarray, written: int, point: int) -> int:
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    out[written] = ((0xFF80 >> more) & 0xFF) | (point >> (6 * more)) if more else point
    for follower in range(1, more + 1):
        out[written + follower] = 0x80 | ((point >> (6 * (more - follower))) & 0x3F)
    return written + more + 1


@callee
def _string(data: np.ndarray, at: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """Decode the string that opens at `at` to out[written:]. Also returns the new end of `out`."""
    at += 1
    while at >= 0:
        # Unsigned positions spare the hot loop numba's test for negative indices.
        byte = data[np.uint64(at)]
        while _PLAIN[byte]:
            out[np.uint64(written)] = byte
            written += 1
            at += 1
            byte = data[np.uint64(at)]
        if byte == _QUOTE:
            return at + 1, written
        at, point = _escape(data, at) if byte == _BACKSLASH else _wide_character(data, at)
        if at >= 0:
            written = _put(out, written, point)
    return -1, written


@callee
def _digits(data: np.ndarray, at: int) -> int:
    """One to 18 digits: a longer number might not survive orjson."""
    start = at
    while 48 <= data[at] <= 57:
        at += 1
    return at if 0 < at - start <= 18 else -1


@callee
def _whole_number(data: np.ndarray, at: int) -> int:
    return at + 1 if data[at] == _ZERO else _digits(data, at)


@callee
def _number_or_word(data: np.ndarray, at: int) -> int:
    word, start = 0, at
    while 97 <= data[at] <= 122 and at < start + 6:
        word = (word << 8) | data[at]
        at += 1
    if word:
        return at if word == _TRUE or word == _NULL or word == _FALSE else -1  # noqa: SIM109
    at = _whole_number(data, at + (data[at] == _MINUS))
    return _digits(data, at + 1) if at >= 0 and data[at] == _DOT else at


@callee
def _skip_value(data: np.ndarray, at: int, scratch: np.ndarray) -> int:
    """Any value that nests at most 30 deep. `nesting` has a bit for each open bracket, set for an object."""
    nesting, is_key = 1, False
    while nesting < 1 << 30:
        byte = data[at]
        if byte == _QUOTE:
            at = _string(data, at, scratch, 0)[0]
        elif is_key:
            return -1
        elif byte == _OPEN_LIST or byte == _OPEN_OBJECT:  # noqa: SIM109
            at = _skip_spaces(data, at + 1)
            if data[at] != byte + 2:
                is_key = byte == _OPEN_OBJECT
                nesting = 2 * nesting + is_key
                continue
            at += 1
        else:
            at = _number_or_word(data, at)
        while at >= 0 and nesting > 1:
            at = _skip_spaces(data, at)
            if is_key or data[at] != (_CLOSE_OBJECT if nesting & 1 else _CLOSE_LIST):
                break
            nesting >>= 1
            at += 1
        if at < 0 or nesting == 1:
            return at
        if data[at] != (_COLON if is_key else _COMMA):
            return -1
        is_key = not is_key and nesting & 1 == 1
        at = _skip_spaces(data, at + 1)
    return -1


@callee
def _which_key(name: np.ndarray, length: int, keys: np.ndarray, key_offsets: np.ndarray) -> int:
    for key in range(len(key_offsets) - 1):
        if key_offsets[key + 1] - key_offsets[key] == length:
            same = 0
            while same < length and name[same] == keys[key_offsets[key] + same]:
                same += 1
            if same == length:
                return key
    return -1


@callee
def _id(data: np.ndarray, at: int, ids: np.ndarray, written: int) -> tuple[int, int]:
    """A whole number, or a string with nothing at either end that Python might strip."""
    if data[at] == _QUOTE:
        at, end = _string(data, at, ids, written)
        tidy = end == written or (32 < ids[written] < 128 and 32 < ids[end - 1] < 128)
        return (at if tidy else -1), end
    end = _whole_number(data, at)
    for digit in range(at, end):
        ids[written + digit - at] = data[digit]
    return end, written + end - at


@callee
def _record(
    data: np.ndarray,
    at: int,
    keys: np.ndarray,
    key_offsets: np.ndarray,
    texts: np.ndarray,
    ids: np.ndarray,
    scratch: np.ndarray,
    table: np.ndarray,
    row: int,
) -> int:
    """Read one object, adding to `texts` and `ids` at the ends that table[:, row] holds."""
    seen, opener = 0, _OPEN_OBJECT
    while data[at] == opener:
        at, opener = _skip_spaces(data, at + 1), _COMMA
        if data[at] != _QUOTE:
            return -1
        key_start = at
        at, length = _string(data, at, scratch, 0)
        if at < 0:
            return -1
        at = _skip_spaces(data, at)
        key = _which_key(scratch, length, keys, key_offsets)
        if data[at] != _COLON or (key >= 0 and seen >> key & 1):
            return -1
        start = _skip_spaces(data, at + 1)
        if key == TEXT_KEY:
            if data[start] != _QUOTE:
                return -1
            at, table[TEXT_END, row] = _string(data, start, texts, table[TEXT_END, row])
        elif key == ID_KEY:
            at, table[ID_END, row] = _id(data, start, ids, table[ID_END, row])
        else:
            at = _skip_value(data, start, scratch)
        if at < 0:
            return -1
        if key >= FIRST_LABEL_KEY and (seen & ((1 << key) - 1)) >> FIRST_LABEL_KEY == 0:
            table[LABEL_START, row], table[LABEL_END, row] = key_start, at
        seen |= 1 << key if key >= 0 else 0
        at = _skip_spaces(data, at)
    return _skip_spaces(data, at + 1) if data[at] == _CLOSE_OBJECT and seen >> TEXT_KEY & 1 else -1


@kernel
def scan(
    data: np.ndarray,
    keys: np.ndarray,
    key_offsets: np.ndarray,
    texts: np.ndarray,
    ids: np.ndarray,
    scratch: np.ndarray,
    table: np.ndarray,
) -> int:
    """Decode each line's text and id, find the span of its label's key and value, and return the number of rows.

    data: ends in a line feed. keys: those of the text and the id, then those of the label, best first.
    texts, ids, scratch: as long as data. table: zeros, (FIELDS, lines). An unsure row has no text, id or label.
    """
    at = row = line = text_end = id_end = 0
    while at < len(data):
        start = _skip_spaces(data, at)
        if data[start] != 10:
            table[LINE, row], table[START, row] = line, at
            table[TEXT_END, row], table[ID_END, row] = text_end, id_end
            at = _record(data, start, keys, key_offsets, texts, ids, scratch, table, row)
            if at >= 0 and data[at] == 10:
                start, text_end, id_end = at, table[TEXT_END, row], table[ID_END, row]
            else:
                table[UNSURE, row], table[LABEL_END, row] = 1, table[LABEL_START, row]
                table[TEXT_END, row], table[ID_END, row] = text_end, id_end
                while data[start] != 10:
                    start += 1
            table[END, row] = start
            row += 1
        at = start + 1
        line += 1
    return row
