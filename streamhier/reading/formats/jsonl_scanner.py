"""A compiled scanner for the ordinary line of JSON Lines: one object whose text is a string.

It exists because orjson and the Python around it hold the GIL: on documents of 640 bytes they took 12 microseconds
each, and no less on two threads, where this takes 2 and gains from every thread.

The scanner is strict, and marks as unsure whatever it does not fully understand; orjson then has the last word.

Every callee takes a position and returns the position after what it read, or -1 if unsure. The data ends in a line
feed, which no token may contain, so that no loop needs to test for the end.
"""

import numpy as np

from streamhier.core.kernels.compiling import callee, kernel

# The rows of the table that `scan` fills, which has a column for each line that is not blank.
# OTHER_KEYS is a hash of the keys that are not read.
LINE, START, END, UNSURE, LABEL_START, LABEL_END, TEXT_END, ID_END, OTHER_KEYS = range(9)
FIELDS = 9
TEXT_KEY, ID_KEY, FIRST_LABEL_KEY = range(3)
KEY_END = 0xFF  # never part of UTF-8

_IN_RECORD = 0b11

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _DOT, _ZERO = b'"\\,:-.0'
_CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"]{}"
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "big") for word in (b"true", b"null", b"false"))

_PLAIN = np.array([32 <= byte < 128 and byte not in b'"\\' for byte in range(256)], np.uint8)
_ESCAPED = np.full(256, -1, np.int64)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@callee
def skip_spaces(data: np.ndarray, at: int) -> int:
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
def _number_or_word(data: np.ndarray, at: int) -> int:
    """true, false, null, or a short number without an exponent: a long one might not survive orjson."""
    word, start = 0, at
    while 97 <= data[at] <= 122 and at < start + 6:
        word = (word << 8) | data[at]
        at += 1
    if word:
        return at if (word == _TRUE) | (word == _NULL) | (word == _FALSE) else -1
    at = start = at + (data[at] == _MINUS)
    dot = -1
    while 48 <= data[at] <= 57 or (data[at] == _DOT and dot < 0):
        dot = at if data[at] == _DOT else dot
        at += 1
    whole = (at if dot < 0 else dot) - start
    return at if (0 < whole <= 18) & (dot != at - 1) & ((whole == 1) | (data[start] != _ZERO)) else -1


@callee
def _which_key(out: np.ndarray, start: int, end: int, keys: np.ndarray) -> int:
    """The number of the key spelled by out[start:end], or -1."""
    key, at = 0, start
    for position in range(len(keys)):
        if keys[position] != KEY_END:
            at = at + 1 if at < end and out[at] == keys[position] else end + 1
        elif at == end:
            return key
        else:
            key, at = key + 1, start
    return -1


@callee
def _copy_digits(data: np.ndarray, start: int, end: int, out: np.ndarray, written: int) -> int:
    """Returns the new end of `out`, or -1 if data[start:end] is more than digits."""
    for at in range(start, end):
        if not 48 <= data[at] <= 57:
            return -1
        out[written + at - start] = data[at]
    return written + end - start


@callee
def _close_brackets(data: np.ndarray, at: int, nesting: int) -> tuple[int, int]:
    """Pass what ends after a value, but not the record's own brace."""
    at = skip_spaces(data, at)
    while nesting > _IN_RECORD and data[at] == (_CLOSE_OBJECT if nesting & 1 else _CLOSE_LIST):
        at, nesting = skip_spaces(data, at + 1), nesting >> 1
    return at, nesting


@callee
def _members(data: np.ndarray, at: int, keys: np.ndarray, out: np.ndarray, table: np.ndarray, row: int) -> int:
    """Read the members of a record, a token a turn, up to the comma that is missing after the last.

    `nesting` has a bit for each open bracket, set for an object. One loop serves every depth, because each further
    call of `_string` would add half a second to the compilation.
    """
    nesting, is_key, key, seen, member = _IN_RECORD, True, -1, 0, at
    while True:
        start = skip_spaces(data, at + 1)
        byte = data[start]
        wanted = not is_key and TEXT_KEY <= key <= ID_KEY
        written = end = table[TEXT_END + key, row] if wanted else 2 * len(data)
        if byte == _QUOTE:
            at, end = _string(data, start, out, written)
        elif is_key or key == TEXT_KEY or nesting >> 30:
            return -1
        elif byte | 32 == _OPEN_OBJECT and not wanted:  # or a list: the two brackets differ in that bit
            at, nesting = start + 1, 2 * nesting + (byte == _OPEN_OBJECT)
            if data[at] != byte + 2:
                at, is_key = start, byte == _OPEN_OBJECT
                continue
        else:
            at = _number_or_word(data, start)
            end = _copy_digits(data, start, at, out, written) if wanted else end
        if at < 0 or end < 0:
            return -1
        if is_key:
            at, is_key = skip_spaces(data, at), False
            if nesting == _IN_RECORD:
                key, member = _which_key(out, written, end, keys), start
                for letter in range(written, end if key < 0 else written):
                    table[OTHER_KEYS, row] = table[OTHER_KEYS, row] * 31 + out[letter]
            if data[at] != _COLON:
                return -1
            continue
        if wanted:
            table[TEXT_END + key, row] = end
        at, nesting = _close_brackets(data, at, nesting)
        if nesting == _IN_RECORD and key >= 0:
            if seen >> key & 1:
                return -1
            if key >= FIRST_LABEL_KEY and (seen & ((1 << key) - 1)) >> FIRST_LABEL_KEY == 0:
                table[LABEL_START, row], table[LABEL_END, row] = member, at
            seen |= 1 << key
        if data[at] != _COMMA:
            return at if nesting == _IN_RECORD and seen >> TEXT_KEY & 1 else -1
        is_key = nesting & 1 == 1


@kernel
def scan(data: np.ndarray, keys: np.ndarray, out: np.ndarray, table: np.ndarray) -> int:
    """Decode each line's text and id, find the span of its label's key and value, and return the number of rows.

    data: ends in a line feed. keys: of the text, the id, then the label (best first), each followed by KEY_END.
    out: three times as long as data, for the texts, the ids and scratch. table: zeros, (FIELDS, lines).
    An unsure row has no text, id or label.
    """
    at = row = line = text_end = 0
    id_end = len(data)
    while at < len(data):
        end = skip_spaces(data, at)
        if data[end] != 10:
            table[LINE, row], table[START, row] = line, at
            table[TEXT_END, row], table[ID_END, row] = text_end, id_end
            at = _members(data, end, keys, out, table, row) if data[end] == _OPEN_OBJECT else -1
            sure = at >= 0 and data[at] == _CLOSE_OBJECT
            end = skip_spaces(data, at + 1) if sure else end
            last = table[ID_END, row] - 1
            # Python strips an id, and knows more kinds of space than this.
            if sure and data[end] == 10 and (last < id_end or (32 < out[id_end] < 128 and 32 < out[last] < 128)):
                text_end, id_end = table[TEXT_END, row], last + 1
            else:
                table[UNSURE, row], table[LABEL_END, row] = 1, table[LABEL_START, row]
                while data[end] != 10:
                    end += 1
            table[TEXT_END, row], table[ID_END, row], table[END, row] = text_end, id_end - len(data), end
            row += 1
        at = end + 1
        line += 1
    return row
