"""Write the tokeniser's character table from this Python's Unicode data.

The table is part of the model format, so that a model answers the same under every Python. The shipped one is from
Unicode 14.0 (Python 3.11); replacing it needs a new format.
"""

import unicodedata

import numpy as np

from streamhier.corpus.features import characters

END = characters.CODE_POINTS
UNSPACED_SCRIPTS = ("CJK ", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "THAI", "LAO ", "KHMER", "MYANMAR", "YI ")


def kind(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] == "Z" or category in ("Cc", "Cs") or name == "ZERO WIDTH SPACE":
        return characters.SPACE
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return characters.INVISIBLE
    if category[0] == "M" or name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG")):
        return characters.MARK
    if category == "So":
        return characters.UNSPACED
    if category[0] in "PS":
        return characters.PUNCTUATION
    if category != "Nd" and (name.startswith(UNSPACED_SCRIPTS) or ord(character) >= 0x20000):
        return characters.UNSPACED
    return characters.LETTER


def fold(character: str) -> str:
    if unicodedata.category(character) == "So" and not unicodedata.name(character, "").startswith(("CJK", "KANGXI")):
        return character  # "Acme™" must not become "acmetm".
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    folded = folded.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'})
    return folded if len(folded) <= characters.LONGEST_FOLD else character


def main() -> None:
    table, expansions = np.zeros(END, np.uint32), list[int]()
    for point in range(END):
        entries = [ord(character) << 3 | kind(character) for character in fold(chr(point))]
        if len(entries) == 1:
            table[point] = entries[0]
        else:
            table[point] = (END + len(expansions)) << 3 | characters.EXPANDS
            expansions += entries + [characters.INVISIBLE] * (characters.LONGEST_FOLD - len(entries))
    entries_ = np.concatenate([table, np.array(expansions, np.uint32)])
    np.savez_compressed(characters.PATH, steps=np.diff(entries_, prepend=np.uint32(0)))


if __name__ == "__main__":
    main()
