"""What each Unicode character is to the tokeniser, and its case-folded, decomposed form."""

from functools import cache
from pathlib import Path

import numpy as np

SPACE, LETTER, UNSPACED, PUNCTUATION, MARK, INVISIBLE, EXPANDS = range(7)
LONGEST_FOLD = 3
CODE_POINTS = 0x32400
PATH = Path(__file__).with_name("characters.npz")


@cache
def table() -> np.ndarray:
    """entry[code point] = folded code point << 3 | kind; with the kind EXPANDS, the position of three entries."""
    with np.load(PATH) as stored:
        return np.cumsum(stored["steps"], dtype=np.uint32)
