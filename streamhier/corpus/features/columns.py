"""The family `columns`: terms that say which column a word or a number came from.

Several columns of text are joined a line each. A word of line k is hashed again with k. A line that is just a number
gives terms for its size, at several coarsenesses, so that near prices share most of theirs.
"""

import math
import re
from collections.abc import Iterator

import numpy as np

from streamhier.core.kernels.runs import run_positions
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features.terms import FAMILY_SHIFT, FEATURE_SHIFT, FEATURES, MAX_COUNT, PAIR, WORD, Terms
from streamhier.corpus.features.tokeniser import locate, tokenise

_NUMBER = re.compile(r"[$€£¥]?\s*(-?)(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:[.,]\d+)?)\s*[$€£¥%]?")
_LONGEST_NUMBER = 24  # bytes
_STEPS_A_DOUBLING = (0.25, 0.5, 1, 2, 4)
_LINE_STEP, _SIZE_STEP = 0x2545F5, 0x19660D
_NO_GRAMS = np.empty(0, np.int64)


def column_terms(texts: Strings, tokeniser: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and terms of each text."""
    starts = np.sort(np.concatenate([texts.offsets[:-1], np.flatnonzero(texts.data[: texts.offsets[-1]] == 10)]))
    lines = Strings(texts.data, np.append(starts, texts.offsets[-1]))
    breaks = np.searchsorted(np.flatnonzero(texts.data[: texts.offsets[-1]] == 10), texts.offsets)
    firsts = np.arange(len(texts.offsets)) + breaks  # each text's first line
    columns = run_positions(np.zeros_like(firsts[1:]), np.diff(firsts))
    words, lengths = tokenise(lines, True, False, _NO_GRAMS, tokeniser), np.diff(lines.offsets)
    digits = np.concatenate([[0], np.cumsum((texts.data >= ord("0")) & (texts.data <= ord("9")))])[lines.offsets]
    sizes = {
        line: list(_size_terms(lines.get(line), int(columns[line])))
        for line in np.flatnonzero((lengths <= _LONGEST_NUMBER) & (np.diff(digits) > 0)).tolist()
    }
    counts = np.zeros(len(starts) + 1, np.int64)
    counts[[line + 1 for line in sizes]] = [len(terms) for terms in sizes.values()]
    salted = Terms(words.offsets, _salted(words.terms, np.repeat(columns, np.diff(words.offsets))), words.values)
    both = salted.followed_by(counts.cumsum(), np.array([t for terms in sizes.values() for t in terms], np.uint32))
    return both.offsets[firsts], _marked(both.terms, tokeniser)


def locate_columns(text: str, tokeniser: int) -> tuple[np.ndarray, np.ndarray]:
    """As `locate`, for these terms."""
    terms, spans, start = [], [], 0
    for column, line in enumerate(text.split("\n")):
        words, places = locate(line, True, False, _NO_GRAMS, tokeniser)
        sizes, stop = np.fromiter(_size_terms(line, column), np.uint32), start + len(line.encode())
        terms += [_salted(words, np.full(len(words), column)), sizes]
        spans += [places + start, np.tile([start, stop], (len(sizes), 1))]
        start = stop + 1
    return _marked(np.concatenate(terms), tokeniser), np.concatenate(spans)


def _marked(terms: np.ndarray, tokeniser: int) -> np.ndarray:
    """From tokeniser 3 on, a count of 0 tells them from the other families. It weighs as 1 does."""
    return terms & ~np.uint32(MAX_COUNT) if tokeniser >= 3 else terms


def _salted(terms: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """They get the family of pairs, and so its weight."""
    features = ((terms >> FEATURE_SHIFT) + (columns + 1) * _LINE_STEP) % FEATURES
    return np.asarray(features << FEATURE_SHIFT | PAIR << FAMILY_SHIFT | terms & 255, np.uint32)


def _size_terms(line: str, column: int) -> Iterator[int]:
    if not (match := _NUMBER.fullmatch(line.strip())) or len(match[0]) > _LONGEST_NUMBER:
        return
    grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", match[2])
    doublings = math.log2(max(float(match[2].replace(",", "" if grouped else ".")), 2.0**-20))
    for scale, steps in enumerate(_STEPS_A_DOUBLING):
        size = (math.floor(doublings * steps) * len(_STEPS_A_DOUBLING) + scale) * 2 + bool(match[1])
        yield (size * _SIZE_STEP + (column + 1) * _LINE_STEP) % FEATURES << FEATURE_SHIFT | WORD << FAMILY_SHIFT | 1
