"""What each Unicode character is to the tokeniser, and its case-folded, decomposed form."""

from functools import cache
from pathlib import Path

import numpy as np

SPACE, LETTER, UNSPACED, PUNCTUATION, MARK, INVISIBLE, EXPANDS, UNORDERED_MARK = range(8)
LONGEST_FOLD = 3
CODE_POINTS = 0x32400
ACCENT = 1 << 31  # in the entry of a mark that a Latin or Greek letter can do without
PATH = Path(__file__).with_name("characters.npz")
_ACCENTS = range(0x300, 0x370)
# Letters that Unicode does not decompose, by what is typed for them where they are lacking.
_TYPED_AS = {"b": "ƀɓ", "d": "đðɖɗ", "e": "əǝɛ", "g": "ǥ", "h": "ħ", "i": "ɨ", "k": "ƙ", "l": "łƚ"}
_TYPED_AS |= {"n": "ŋɲ", "o": "øɔ", "t": "ŧ", "u": "ʉ", "y": "ƴ", "z": "ƶ"}
_SAME_AS = {"ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
# Arabic is mostly written without its vowel marks and tatweel, and often without hamza; Hebrew without its points.
_OPTIONAL = [0x640, 0x670, *range(0x64B, 0x660), *range(0x6D6, 0x6DD), *range(0x5B0, 0x5BE), 0x5C1, 0x5C2, 0x5C7]
_ARABIC_FORMS = {"ک": "ك", "ی": "ي", "ى": "ي", "ة": "ه", "ٱ": "ا"}  # Persian ones, and those that are typed alike


@cache
def table(version: int) -> np.ndarray:
    """entry[code point] = folded code point << 3 | kind; with the kind EXPANDS, the position of three entries.

    From version 2 of the tokeniser on, the order of a character's marks makes no difference. From version 3 on,
    accents are flagged, and a letter such as ł is a plain one with an accent. From version 4 on, the spellings of
    an Arabic or Hebrew word are one.
    """
    with np.load(PATH) as stored:
        entries = np.cumsum(stored["steps"], dtype=np.uint32)
    if version >= 2:
        entries[entries & 7 == MARK] += UNORDERED_MARK - MARK
    if version >= 4:
        is_optional = np.isin(entries >> 3, _OPTIONAL) & (entries & 7 != EXPANDS)
        entries[is_optional] = INVISIBLE
        for form, usual in _ARABIC_FORMS.items():
            entries[entries == _letter(form)] = _letter(usual)
    return _with_accents(entries) if version >= 3 else entries


def _with_accents(entries: np.ndarray) -> np.ndarray:
    entries[np.isin(entries, [point << 3 | UNORDERED_MARK for point in _ACCENTS])] |= ACCENT
    plain = {_letter(one): list(map(_letter, typed)) for one, typed in _SAME_AS.items()}
    for typed, letters in _TYPED_AS.items():
        plain |= {_letter(one): [_letter(typed), ACCENT | ord(one) << 3 | UNORDERED_MARK] for one in letters}
    holders = np.flatnonzero(np.isin(entries, list(plain)))
    expanding = np.isin(entries, (holders[holders >= CODE_POINTS] << 3) | EXPANDS)  # such as ǿ, which is ø and a mark
    added: list[int] = []
    for point in [*holders[holders < CODE_POINTS], *np.flatnonzero(expanding)]:
        parts = entries[entries[point] >> 3 :][:LONGEST_FOLD] if expanding[point] else entries[point : point + 1]
        folded = [entry for part in parts.tolist() for entry in plain.get(part, [part])]
        entries[point] = (len(entries) + len(added)) << 3 | EXPANDS
        added += (folded + [INVISIBLE] * LONGEST_FOLD)[:LONGEST_FOLD]
    return np.concatenate([entries, np.array(added, np.uint32)])


def _letter(letter: str) -> int:
    return ord(letter) << 3 | LETTER
