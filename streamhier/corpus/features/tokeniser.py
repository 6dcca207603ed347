"""Text to hashed terms. The rules and the hash are part of the model format: see store/FORMAT.md."""

import numpy as np

from streamhier.core.kernels.compiling import allocating_kernel, callee
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features import characters
from streamhier.corpus.features.characters import (
    ACCENT,
    CODE_POINTS,
    EXPANDS,
    INVISIBLE,
    LETTER,
    LONGEST_FOLD,
    MARK,
    SPACE,
    UNORDERED_MARK,
    UNSPACED,
)
from streamhier.corpus.features.terms import (
    FAMILY_SHIFT,
    FEATURE_BITS,
    FEATURE_SHIFT,
    FEATURES,
    GRAM,
    MAX_COUNT,
    PAIR,
    WORD,
    Terms,
)
from streamhier.reading.batch import Vectors

_STEP = np.uint64(0x9E3779B97F4A7C15)
_SPREAD = np.uint64(0xD6E8FEB86659FD93)
_INDEX_STEP = 0x278DDF  # odd, so that indices under 2^22 never collide
_GAP = np.uint32(ord(" ") << 3 | SPACE)
_CYRILLIC = 0x400  # Latin and Greek come before it. From here on a mark makes another letter, as in й or が.
_I, _DOT = ord("i") << 3 | LETTER, 0x307 << 3 | UNORDERED_MARK
_NO_VALUES = np.empty(0, np.float32)
_NO_SPANS = np.empty((0, 2), np.int64)


def tokenise(texts: Strings, words: bool, pairs: bool, grams: np.ndarray, version: int) -> Terms:
    """`grams` (int64) holds the lengths of the character n-grams."""
    offsets, terms = _tokenise(*texts, characters.table(version), words, pairs, grams, _NO_SPANS)
    return Terms(offsets, terms, _NO_VALUES)


def locate(text: str, words: bool, pairs: bool, grams: np.ndarray, version: int) -> tuple[np.ndarray, np.ndarray]:
    """A text's terms, and the range of UTF-8 bytes where each first occurs."""
    strings = Strings.of([text])
    spans = np.empty((min(FEATURES, (2 * len(strings.data) + 4) * (3 + len(grams))), 2), np.int64)
    _, terms = _tokenise(*strings, characters.table(version), words, pairs, grams, spans)
    return terms, spans[: len(terms)]


def text_keys(texts: Strings, version: int) -> np.ndarray:
    """uint64: a hash of each text, whatever its case and spacing."""
    return np.asarray(_text_keys(*texts, characters.table(version)))


def word_hashes(texts: Strings, version: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of each text's words, and a hash (uint64) of each word in turn."""
    return _word_hashes(*texts, characters.table(version))


def term_keys(terms: Terms, unkeyed: int = 0) -> np.ndarray:
    """uint64: a hash of each document's terms and values, less its last `unkeyed` terms."""
    return np.asarray(_term_keys(terms.offsets, terms.terms, terms.values.view(np.uint32), unkeyed))


def hash_vectors(vectors: Vectors, ignored: np.ndarray) -> Terms:
    """Spread indices over the feature space, dropping zeros and `ignored` (int64), and adding up repeats."""
    return Terms(*_hash_vectors(*vectors, ignored))


@callee
def chained(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _STEP
    return state ^ (state >> np.uint64(29))


@callee
def _feature(state: np.uint64) -> np.int64:
    return np.int64((state * _SPREAD) >> np.uint64(64 - FEATURE_BITS))


@callee
def _add_unit(
    entry: np.uint32, byte: int, units: np.ndarray, origins: np.ndarray, accents: np.ndarray, count: int
) -> int:
    kind = entry & 7
    if entry & ACCENT:
        entry = np.uint32(entry ^ ACCENT)
        if units[count - 1] & 7 == LETTER and units[count - 1] >> 3 < _CYRILLIC:
            if units[count - 1] != _I or entry != _DOT:  # İ is only the capital of i.
                accents[0] += 1
                accents[accents[0]] = (count - 1) << 32 | np.int64(entry)
            return count
    if kind == INVISIBLE or (kind == SPACE and units[count - 1] == _GAP):
        return count
    if kind == MARK and units[count - 1] != _GAP:
        before = units[count - 1]
        units[count - 1] = np.uint32(chained(np.uint64(before) << np.uint64(32), entry) << np.uint64(3)) | (before & 7)
        return count
    if kind == UNORDERED_MARK and units[count - 1] != _GAP:
        units[count - 1] = np.uint32(units[count - 1] + (chained(_SPREAD, entry) >> np.uint64(35) << np.uint64(3)))
        return count
    units[count] = _GAP if kind == SPACE else entry
    if len(origins):
        origins[count] = byte
    return count + 1


@callee
def fold_text(
    data: np.ndarray,
    start: int,
    end: int,
    table: np.ndarray,
    units: np.ndarray,
    origins: np.ndarray,
    accents: np.ndarray,
) -> int:
    """Decode and fold data[start:end]. A unit is a character with its marks; one gap stands for any run of spaces,
    and at both ends. Accents are set aside: accents[0] counts them, and each is its unit's place << 32 | its entry."""
    units[0], accents[0] = _GAP, 0
    count, at = 1, start
    while at < end:
        after_gap = units[count - 1] == _GAP
        while at < end and not len(origins):  # the usual case, without a branch at the end of each word
            entry = table[data[np.uint64(at)]]
            if (data[np.uint64(at)] >= 0x80) | (entry & 7 > LETTER):
                break
            gap = entry & 7 == SPACE
            units[np.uint64(count)] = _GAP if gap else entry
            at, count, after_gap = at + 1, count + 1 - (gap & after_gap), gap
        if at == end:
            break
        byte, point = at, np.int64(data[at])
        at += 1
        if point >= 0x80:
            more = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
            point &= 0x3F >> more
            for _ in range(min(more, end - at)):
                point = point << 6 | data[at] & 0x3F
                at += 1
        entry = table[point] if point < CODE_POINTS else np.uint32(INVISIBLE)
        if entry & 7 == EXPANDS:
            for part in range(LONGEST_FOLD):
                count = _add_unit(table[(entry >> 3) + part], byte, units, origins, accents, count)
        else:
            count = _add_unit(entry, byte, units, origins, accents, count)
    return _add_unit(_GAP, end, units, origins, accents, count)


@allocating_kernel
def _text_keys(data: np.ndarray, ends: np.ndarray, table: np.ndarray) -> np.ndarray:
    longest = 0
    for row in range(len(ends) - 1):
        longest = max(longest, ends[row + 1] - ends[row])
    units, accents = np.empty(2 * longest + 5, np.uint32), np.empty(2 * longest + 4, np.int64)
    keys = np.empty(len(ends) - 1, np.uint64)
    for row in range(len(keys)):
        count = fold_text(data, ends[row], ends[row + 1], table, units, accents[:0], accents)
        key, units[count] = _STEP, 0
        for at in range(np.uint64(0), np.uint64(count), np.uint64(2)):
            key = chained(key, np.uint64(units[at]) << np.uint64(32) | np.uint64(units[at + np.uint64(1)]))
        for at in range(1, accents[0] + 1):
            key += chained(_SPREAD, accents[at])
        keys[row] = chained(chained(key, 0), 0)
    return keys


@allocating_kernel
def _word_hashes(data: np.ndarray, ends: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    longest = 0
    for row in range(len(ends) - 1):
        longest = max(longest, ends[row + 1] - ends[row])
    units, accents = np.empty(2 * longest + 5, np.uint32), np.empty(2 * longest + 4, np.int64)
    offsets, words, size = np.zeros(len(ends), np.int64), np.empty(2 * len(data) + 1, np.uint64), 0
    for row in range(len(ends) - 1):
        for at in range(1, fold_text(data, ends[row], ends[row + 1], table, units, accents[:0], accents)):
            if units[at] & 7 == LETTER and units[at - 1] & 7 == LETTER:
                words[size - 1] = chained(words[size - 1], units[at])
            elif units[at] & 7 == LETTER or units[at] & 7 == UNSPACED:
                words[size] = chained(np.uint64(0), units[at])
                size += 1
        offsets[row + 1] = size
    return offsets, words[:size]


@allocating_kernel
def _term_keys(offsets: np.ndarray, terms: np.ndarray, values: np.ndarray, unkeyed: int) -> np.ndarray:
    keys = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        key = _STEP
        for k in range(offsets[row], offsets[row + 1] - unkeyed):
            key = chained(key, np.uint64(values[k] if len(values) else 0) << np.uint64(32) | np.uint64(terms[k]))
        keys[row] = chained(key, 0)
    return keys


@callee
def _slot(feature: int, slots: np.ndarray, mask: int, terms: np.ndarray) -> np.uint64:
    """The slot of an open-addressing table that holds the feature's position in `terms`, or -1 if it is new."""
    slot = np.uint64(feature & mask)
    while slots[slot] >= 0 and np.int64(terms[np.uint32(slots[slot])]) >> FEATURE_SHIFT != feature:
        slot = (slot + np.uint64(1)) & np.uint64(mask)
    return slot


@callee
def _clear(slots: np.ndarray, most: int) -> int:
    size = 16
    while size < most + most // 2 and size < FEATURES:
        size *= 2
    for slot in range(np.uint64(size)):
        slots[slot] = -1
    return size - 1


@callee
def _count(
    state: np.uint64,
    family: int,
    first: int,
    last: int,
    slots: np.ndarray,
    mask: int,
    terms: np.ndarray,
    spans: np.ndarray,
    size: int,
) -> int:
    feature = _feature(state + np.uint64(family))
    slot = _slot(feature, slots, mask, terms)
    if slots[slot] >= 0:
        known = np.uint32(slots[slot])
        terms[known] += terms[known] & MAX_COUNT < MAX_COUNT
        return size
    slots[slot] = size
    terms[np.uint64(size)] = feature << FEATURE_SHIFT | family << FAMILY_SHIFT | 1
    if len(spans):
        spans[size, 0], spans[size, 1] = first, last
    return size + 1


@allocating_kernel
def _tokenise(
    data: np.ndarray,
    ends: np.ndarray,
    table: np.ndarray,
    words: bool,
    pairs: bool,
    grams: np.ndarray,
    spans: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A word is a run of letters and digits, or one character of a script without spaces; two such characters in a
    row make a word too. Character n-grams run over all units, gaps and punctuation included. All are without
    accents, but a word that has some counts once more as it was written, since they may tell it from another."""
    longest = 0
    for row in range(len(ends) - 1):
        longest = max(longest, ends[row + 1] - ends[row])
    units = np.empty(2 * longest + 4, np.uint32)
    origins = np.empty(len(units) if len(spans) else 0, np.int64)
    accents = np.empty(len(units), np.int64)
    slots = np.empty(min(FEATURES, 4 * len(units) * (2 + len(grams))), np.int32)
    offsets = np.empty(len(ends), np.int64)
    terms = np.empty(len(data) // 4 * (1 + 4 * len(grams)) + 64, np.uint32)
    offsets[0] = size = 0
    for row in range(len(ends) - 1):
        count = fold_text(data, ends[row], ends[row + 1], table, units, origins, accents)
        most = min(FEATURES, count * (2 + len(grams)) + accents[0])
        if size + most > len(terms):
            grown = np.empty(2 * size + most, np.uint32)
            for k in range(size):
                grown[k] = terms[k]
            terms = grown
        mask = _clear(slots, most)
        before, before_start, at, accent, last_accent = np.uint64(0), -1, 1, 1, accents[0]
        while at < count and (words or pairs):
            start, kind, word = at, units[at] & 7, chained(np.uint64(0), units[at])
            at += 1
            if kind == LETTER:
                while units[np.uint64(at)] & 7 == LETTER:
                    word = chained(word, units[np.uint64(at)])
                    at += 1
            elif kind != UNSPACED:
                continue
            if words:
                size = _count(word, WORD, start, at, slots, mask, terms, spans, size)
                written = word
                while accent <= last_accent and accents[accent] >> 32 < at:
                    written += chained(_SPREAD, np.uint64(accents[accent] - (start << 32)))
                    accent += 1
                if written != word:
                    size = _count(written, WORD, start, at, slots, mask, terms, spans, size)
            joined = kind == UNSPACED and units[start - 1] & 7 == UNSPACED
            if before_start >= 0 and (pairs or joined):
                pair = chained(before * _SPREAD, word)
                size = _count(pair, PAIR, before_start, at, slots, mask, terms, spans, size)
            before, before_start = word, start
        for length in grams:
            # A text shorter than the n-gram is one n-gram. The hash is a polynomial in _STEP, so it can be rolled.
            span, rolled, power = min(length, count), np.uint64(0), np.uint64(1)
            for at in range(span):
                rolled, power = (rolled + np.uint64(units[at])) * _STEP, power * _STEP
            for start in range(count - span + 1 if count > 1 else 0):
                gram = chained(rolled + np.uint64(length) * power, np.uint64(0))
                size = _count(gram, GRAM, start, start + span, slots, mask, terms, spans, size)
                rolled = (rolled - np.uint64(units[start]) * power + np.uint64(units[start + span])) * _STEP
        for k in range(offsets[row], size if len(spans) else 0):
            spans[k, 0], spans[k, 1] = origins[max(spans[k, 0], 1)], origins[min(spans[k, 1], count - 1)]
        offsets[row + 1] = size
    return offsets, terms[:size]


@allocating_kernel
def _hash_vectors(
    ends: np.ndarray, indices: np.ndarray, given: np.ndarray, ignored: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.empty(len(ends), np.int64)
    terms, values = np.empty(len(indices), np.uint32), np.empty(len(indices), np.float32)
    slots = np.empty(min(FEATURES, 4 * len(indices) + 16), np.int32)
    offsets[0] = size = 0
    for row in range(len(ends) - 1):
        mask = _clear(slots, ends[row + 1] - ends[row])
        for k in range(ends[row], ends[row + 1]):
            index, wanted = indices[k], given[k] != 0
            for other in ignored:
                wanted &= index != other
            if not wanted:
                continue
            feature = index * _INDEX_STEP % FEATURES if index < FEATURES else _feature(chained(_SPREAD, index))
            slot = _slot(feature, slots, mask, terms)
            if slots[slot] < 0:
                slots[slot], terms[size], values[size] = size, feature << FEATURE_SHIFT, 0
                size += 1
            values[slots[slot]] = min(max(np.float64(values[slots[slot]]) + given[k], -3e38), 3e38)
        offsets[row + 1] = size
    return offsets, terms[:size], values[:size]
