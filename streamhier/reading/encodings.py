"""Telling how text is encoded when the user has not said."""

import codecs
import re

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]+")


def declared_encoding(head: bytes, given: str | None) -> tuple[str | None, int]:
    """The encoding that the first bytes or the user state, if any, and the length of its byte-order mark."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding, len(mark)
    if given is not None:
        name = codecs.lookup(given).name
        return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name), 0
    even, odd = head[:4096:2], head[1:4096:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 4 and low.count(0) <= len(low) / 50:
            return encoding, 0
    return None, 0


def guessed_encoding(data: bytes) -> str | None:
    """For bytes that are not all ASCII: "utf-8", "cp1252", or None if they look like neither.

    A UTF-8 file with a few damaged bytes is still UTF-8. Western text has its accents one or two at a time,
    where Cyrillic, Greek and East Asian code pages have whole words of high bytes.
    """
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(data)
    sound = len(text.encode("utf-16-le", "ignore")) // 2
    damaged = len(text) - sound
    if sound - len(text.encode("ascii", "ignore")) >= damaged and (damaged or not text.isascii()):
        return "utf-8"
    runs = list(map(len, _BEYOND_ASCII.findall(data)))
    western = sum(run for run in runs if run <= 3) >= 0.7 * sum(runs)
    return "cp1252" if western and "\ufffd" not in data.decode("cp1252", "replace") else None


def is_binary(head: bytes) -> bool:
    start = head[:4096]
    return start.count(0) > len(start) / 50
