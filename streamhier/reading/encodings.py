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
# Signs such as ³ and ¹ inside a word: these bytes are letters in the Central European code pages.
_SIGN_IN_WORD = re.compile(rb"[a-zA-Z][\xa3\xa5\xb1\xb3\xb6\xb9\xbe\xbf][a-z]")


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
    western = western and len(_SIGN_IN_WORD.findall(data)) <= len(runs) / 20
    return "cp1252" if western and "\ufffd" not in data.decode("cp1252", "replace") else None


def first_accented_word(data: bytes) -> str:
    """As cp1252 has it, so that a person can see whether that is right."""
    found = re.search(rb"[a-zA-Z]{0,20}[\x80-\xff][a-zA-Z\x80-\xff]{0,20}", data)
    return found[0].decode("cp1252", "replace") if found else ""


def is_binary(head: bytes) -> bool:
    start = head[:4096]
    return start.count(0) > len(start) / 50
