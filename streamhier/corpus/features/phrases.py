"""Finding phrases in texts, as whole words in a row, whatever their case, accents and punctuation.

The signs of a name such as C++, C# or .NET are a part of it, and must be there.
"""

import re
from collections.abc import Sequence

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features.recipe import TOKENISER_VERSION
from streamhier.corpus.features.tokeniser import word_hashes

_STEP = np.uint64(0x9E3779B97F4A7C15)
_SIGNED = re.compile(r"(?<![\w.])[.#@]\w+|(?<!\w)\w+[+#]+(?![^\W\d])")


class Phrases:
    def __init__(self, phrases: Sequence[str]) -> None:
        signed = [_SIGNED.findall(phrase.casefold()) for phrase in phrases]
        self.have_signs, self._signed = np.array(list(map(bool, signed)), bool), set().union(*signed)
        offsets, words = self._words(Strings.of(phrases))
        self.lengths = np.diff(offsets)  # in words
        self.hashes = np.zeros(len(phrases), np.uint64)  # equal for phrases that match the same texts
        self._starts = []  # for each length, the hashes of the phrases' first so many words
        for length in range(self.lengths.max(initial=0)):
            longer = self.lengths > length
            self.hashes[longer] = _followed_by(self.hashes[longer], words[offsets[:-1][longer] + length])
            self._starts.append(np.unique(self.hashes[longer]))
        self._ordered, self._firsts = np.unique(self.hashes, return_index=True)

    def longest_in(self, texts: Strings) -> tuple[np.ndarray, np.ndarray]:
        """The texts that have a phrase, and for each the one with the most words; of those, the first listed."""
        offsets, words = self._words(texts)
        places, hashes = np.arange(len(words)), np.zeros(len(words), np.uint64)
        owners, best = np.repeat(np.arange(texts.size), np.diff(offsets)), np.full(texts.size, -1)
        for length, starts in enumerate(self._starts):
            inside = places + length < offsets[owners[places] + 1]
            places, hashes = places[inside], _followed_by(hashes[inside], words[places[inside] + length])
            alive = starts[np.minimum(starts.searchsorted(hashes), len(starts) - 1)] == hashes
            places, hashes = places[alive], hashes[alive]
            nearest = np.minimum(self._ordered.searchsorted(hashes), len(self._ordered) - 1)
            whole = self._ordered[nearest] == hashes
            best[owners[places[whole]]] = len(self.lengths)
            np.minimum.at(best, owners[places[whole]], self._firsts[nearest[whole]])
        return np.flatnonzero(best >= 0), best[best >= 0]

    def _words(self, texts: Strings) -> tuple[np.ndarray, np.ndarray]:
        """The tokeniser drops signs, so each signed name of the phrases is first spelled as a word of its own."""

        def spelled(match: re.Match[str]) -> str:
            name = match[0].casefold()
            return f" 0x{name.encode().hex()} " if name in self._signed else match[0]

        if self._signed:
            texts = Strings.of(_SIGNED.sub(spelled, text) for text in texts.tolist())
        return word_hashes(texts, TOKENISER_VERSION)


def _followed_by(hashes: np.ndarray, words: np.ndarray) -> np.ndarray:
    return np.asarray((hashes ^ hashes >> np.uint64(29) ^ words) * _STEP)
