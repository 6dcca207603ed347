"""What each Unicode character is to the tokeniser, and its case-folded, decomposed form."""

from functools import cache
from pathlib import Path

import numpy as np

SPACE, LETTER, UNSPACED, PUNCTUATION, MARK, INVISIBLE, EXPANDS, UNORDERED_MARK = range(8)
LONGEST_FOLD = 3
CODE_POINTS = 0x32400
PATH = Path(__file__).with_name("characters.npz")


@cache
def table(version: int) -> np.ndarray:
    """entry[code point] = folded code point << 3 | kind; with the kind EXPANDS, the position of three entries.

    From version 2 of the tokeniser on, the order of a character's marks makes no difference.
    """
    with np.load(PATH) as stored:
        entries = np.cumsum(stored["steps"], dtype=np.uint32)
    if version >= 2:
        entries[entries & 7 == MARK] += UNORDERED_MARK - MARK
    return entries
