"""Finding the names of classes in texts.

A name is found where its words come in a row. A word of the text stands for one of the name's if they begin alike for
at least three letters, the name's has at most three more, and the two have no more letters that differ than letters in
common. That takes in most endings, and compounds that begin with the name, in any language and with no dictionary. It
also finds much that is wrong, which the second stage learns to tell by the `MATCH`.
"""

from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.compiling import allocating_kernel, callee
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features import characters
from streamhier.corpus.features.characters import LETTER, UNSPACED
from streamhier.corpus.features.tokeniser import chained, fold_text
from streamhier.taxonomy.tree import Taxonomy

# A match is class << 32 | these fields, each of so many bits; or 0 for none. `letters` are those in common, `place` is
# twice the binary logarithm of the words before it, and `outdone` says that a better match has one of its words.
MATCH = {"count": 4, "place": 5, "letters": 6, "differing": 3, "words": 2, "is_title": 1, "outdone": 1}
MOST_MATCHES = 100  # of a text: those with the most letters in all
_SEARCHED_BYTES = 100_000  # of a text's start
_MOST_HITS = 1 << 16  # in those
_LEAST_COMMON, _MOST_ENDING = 3, 3
_LONGEST_STEM = 10  # by which a name is looked up
_BUCKET_BITS = 17
_COLUMNS = _CLASS, _COUNT, _PLACE, _LETTERS, _DIFFERING, _WORDS, _NAME, _OUTDONE, _START, _STOP = range(10)
_WIDTH = len(_COLUMNS)


def field_of(matches: np.ndarray, name: str) -> np.ndarray:
    shift = sum(list(MATCH.values())[: list(MATCH).index(name)])
    return np.asarray(matches >> shift & (1 << MATCH[name]) - 1)


def by_document(offsets: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """int64, (documents, the most that one has)."""
    counts = np.diff(offsets)
    table = np.zeros((len(counts), counts.max(initial=0)), np.int64)
    table[np.arange(table.shape[1]) < counts[:, None]] = matches
    return table


class _Index(NamedTuple):
    letters: np.ndarray  # uint32: of all the names' words, end to end
    words: np.ndarray  # where each word starts, and their end
    names: np.ndarray  # the same for each name's words
    stems: np.ndarray  # uint64, sorted: a hash of the start of each name's anchor
    owners: np.ndarray  # the name of each stem
    buckets: np.ndarray  # where the stems with the same high bits start
    classes: np.ndarray  # by name
    anchors: np.ndarray  # by name: the position of the word by which it is looked up


class NameFinder:
    def __init__(self, taxonomy: Taxonomy, tokeniser: int) -> None:
        self._names, self._tokeniser, self._nodes = taxonomy.wordings, tokeniser, len(taxonomy)
        letters, words, names, stems = _indexed(*self._names, characters.table(tokeniser))
        owners, anchors = np.flatnonzero(np.diff(names)), np.zeros(len(names) - 1, np.int32)
        chosen = _rarest_words(words, names, stems)[names[owners]]
        anchors[owners] = chosen - names[owners]
        order = np.argsort(stems[chosen], kind="stable")
        stems, owners = stems[chosen][order], owners[order]
        high_bits = (stems >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)
        buckets = high_bits.searchsorted(np.arange(1 + (1 << _BUCKET_BITS)))
        self._index = _Index(letters, words, names, stems, owners, buckets, taxonomy.wording_nodes, anchors)
        self._is_title = np.diff(taxonomy.wording_nodes, prepend=-1) != 0

    def matches(self, texts: Strings) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of each text's matches, and those: one for each class that it names."""
        offsets, found = self._found(texts, locating=False)
        if np.diff(offsets).max(initial=0) > MOST_MATCHES:
            offsets, found = _best(offsets, found)
        fields = found.T[[_COUNT, _PLACE, _LETTERS, _DIFFERING, _WORDS, _NAME, _OUTDONE]].astype(np.int64)
        fields[1], fields[5] = 2 * np.log2(1 + fields[1]), self._is_title[fields[5]]
        matches, shift = found[:, _CLASS].astype(np.int64) << 32, 0
        for values, bits in zip(fields, MATCH.values(), strict=True):
            matches |= np.minimum(values, (1 << bits) - 1) << shift
            shift += bits
        return offsets, matches

    def described(self, text: str, class_: int) -> dict[str, str | int] | None:
        """The best match of one class."""
        found = self._found(Strings.of([text]), locating=True)[1]
        if not len(found := found[found[:, _CLASS] == class_]):
            return None
        written = text.encode("utf-8", "replace")[found[0, _START] : found[0, _STOP]].decode("utf-8", "ignore")
        return {"name": self._names.get(found[0, _NAME]), "text": written, "count": int(found[0, _COUNT])}

    def _found(self, texts: Strings, *, locating: bool) -> tuple[np.ndarray, np.ndarray]:
        return _find(*texts, characters.table(self._tokeniser), self._index, np.zeros(self._nodes, np.int32), locating)


def _rarest_words(words: np.ndarray, names: np.ndarray, stems: np.ndarray) -> np.ndarray:
    """Each name's words, with the one that fewest names have first. Thousands may start with a word like "other"."""
    _, places, counts = np.unique(stems, return_inverse=True, return_counts=True)
    return np.lexsort((-np.diff(words), counts[places], np.repeat(np.arange(len(names) - 1), np.diff(names))))


def _best(offsets: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.diff(offsets)
    rows = np.repeat(np.arange(len(counts)), counts)
    merits = found[:, _COUNT] * (found[:, _LETTERS] - found[:, _DIFFERING]) / (1 + 2 * found[:, _OUTDONE])
    kept = np.lexsort((-merits, rows))[np.arange(len(rows)) - offsets[rows] < MOST_MATCHES]
    return np.append(0, np.cumsum(np.minimum(counts, MOST_MATCHES))), found[kept]


@callee
def _split(units: np.ndarray, count: int, letters: np.ndarray, words: np.ndarray, size: int, firsts: np.ndarray) -> int:
    """Add a text's words to the `size` that there are. Returns their new number. firsts: each one's first unit."""
    end = words[size]
    for at in range(1, count):
        kind = units[at] & 7
        if kind != LETTER and kind != UNSPACED:
            continue
        if kind == UNSPACED or units[at - 1] & 7 != LETTER:
            firsts[size] = at
            size += 1
        letters[end] = units[at]
        end += 1
        words[size] = end
    return size


@allocating_kernel
def _indexed(
    data: np.ndarray, ends: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    longest = 0
    for name in range(len(ends) - 1):
        longest = max(longest, ends[name + 1] - ends[name])
    units, accents = np.empty(2 * longest + 5, np.uint32), np.empty(2 * longest + 4, np.int64)
    letters, words = np.empty(2 * len(data) + 1, np.uint32), np.empty(2 * len(data) + 2, np.int32)
    names, firsts = np.zeros(len(ends), np.int32), np.empty(len(words), np.int32)
    words[0] = 0
    for name in range(len(ends) - 1):
        count = fold_text(data, ends[name], ends[name + 1], table, units, accents[:0], accents)
        names[name + 1] = _split(units, count, letters, words, names[name], firsts)
    stems = np.zeros(names[-1], np.uint64)
    for word in range(len(stems)):
        length = words[word + 1] - words[word]
        for at in range(min(length, max(_LEAST_COMMON, length - _MOST_ENDING), _LONGEST_STEM)):
            stems[word] = chained(stems[word], letters[words[word] + at])
    return letters[: words[names[-1]]], words[: names[-1] + 1], names, stems


@callee
def _compared(index: _Index, name: int, letters: np.ndarray, words: np.ndarray, word: int) -> tuple[int, int]:
    """The letters that a name has in common with the text from this word on, and those that differ; 0 if it is none."""
    in_common = differing = 0
    for own in range(index.names[name], index.names[name + 1]):
        ours, theirs = index.words[own], words[word]
        length, other_length, same = index.words[own + 1] - ours, words[word + 1] - theirs, 0
        while same < min(length, other_length) and index.letters[ours + same] == letters[theirs + same]:
            same += 1
        rest = length + other_length - 2 * same
        if rest and same < max(_LEAST_COMMON, length - _MOST_ENDING, rest):
            return 0, 0
        in_common, differing, word = in_common + same, differing + rest, word + 1
    return in_common, differing


@callee
def _hits(index: _Index, letters: np.ndarray, words: np.ndarray, size: int, hits: np.ndarray, best: np.ndarray) -> int:
    """Every place where a name is. best: by word, the most that a hit over it has in common, less what differs."""
    count = 0
    for word in range(size):
        best[word] = 0
    for word in range(size):
        stem, length = np.uint64(0), words[word + 1] - words[word]
        for at in range(min(length, _LONGEST_STEM)):
            stem = chained(stem, letters[words[word] + at])
            if at + 1 < min(length, _LEAST_COMMON):
                continue
            bucket = np.int64(stem >> np.uint64(64 - _BUCKET_BITS))
            for entry in range(index.buckets[bucket], index.buckets[bucket + 1]):
                name = index.owners[entry]
                first, width = word - index.anchors[name], index.names[name + 1] - index.names[name]
                if index.stems[entry] != stem or first < 0 or first + width > size or count == len(hits):
                    continue
                in_common, differing = _compared(index, name, letters, words, first)
                if in_common:
                    hits[count, _NAME], hits[count, _PLACE], hits[count, _WORDS] = name, first, width
                    hits[count, _LETTERS], hits[count, _DIFFERING] = in_common, differing
                    count += 1
                    for covered in range(first, first + width):
                        best[covered] = max(best[covered], in_common - differing)
    return count


@allocating_kernel
def _find(
    data: np.ndarray, ends: np.ndarray, table: np.ndarray, index: _Index, rows: np.ndarray, locating: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of each text's matches, and their _COLUMNS. rows: scratch, by class. The bytes of a match are known
    only when `locating`."""
    room = 2 * min(len(data), _SEARCHED_BYTES) + 5
    units, letters, accents = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.int64)
    words, firsts, best = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    origins, hits = np.zeros(room if locating else 0, np.int64), np.empty((_MOST_HITS, _WIDTH), np.int32)
    offsets, found, size = np.zeros(len(ends), np.int64), np.empty((1024, _WIDTH), np.int32), 0
    words[0] = 0
    for text in range(len(ends) - 1):
        stop = min(ends[text + 1], ends[text] + _SEARCHED_BYTES)
        length = _split(
            units, fold_text(data, ends[text], stop, table, units, origins, accents), letters, words, 0, firsts
        )
        count = _hits(index, letters, words, length, hits, best)
        if size + count > len(found):
            before, found = found, np.empty((2 * (size + count), _WIDTH), np.int32)
            for row in range(size):
                for column in range(_WIDTH):
                    found[row, column] = before[row, column]
        for hit in range(count):
            class_, word, merit = (
                index.classes[hits[hit, _NAME]],
                hits[hit, _PLACE],
                hits[hit, _LETTERS] - hits[hit, _DIFFERING],
            )
            row, last = rows[class_], word + hits[hit, _WORDS] - 1
            is_new = not (offsets[text] <= row < size and found[row, _CLASS] == class_)
            if is_new:
                row = rows[class_] = size
                found[row, _CLASS], found[row, _COUNT], found[row, _PLACE], found[row, _OUTDONE] = class_, 0, word, 1
                size += 1
            found[row, _COUNT] += 1
            found[row, _PLACE] = min(found[row, _PLACE], word)
            found[row, _OUTDONE] &= max(best[word], best[last]) > merit
            if is_new or merit > found[row, _LETTERS] - found[row, _DIFFERING]:
                for column in range(_LETTERS, _NAME + 1):
                    found[row, column] = hits[hit, column]
                if locating:
                    found[row, _START] = origins[firsts[word]]
                    found[row, _STOP] = origins[firsts[last] + words[last + 1] - words[last]]
        offsets[text + 1] = size
    return offsets, found[:size]
