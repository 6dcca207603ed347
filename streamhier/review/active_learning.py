"""Choosing the rows from which a model would learn most: those that are like many others of which it is unsure.

The least sure rows alone are oddities, and teach less than random ones. So this is greedy facility location (Wei, Iyer
and Bilmes, 2015): a chosen row covers each of its neighbours as far as their squared cosine, and the next one chosen is
that which covers most of the doubt that is left.
"""

import heapq
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from streamhier.core.kernels.strings import Strings
from streamhier.core.runtime.workers import checkpoint
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import FEATURE_SHIFT, MAX_COUNT
from streamhier.corpus.features.tokeniser import tokenise

_NEIGHBOURS = 32
_GROUP = 10_000  # rows among which neighbours are sought; only a review of thousands has more to choose from
_BLOCK = 64
_CHARACTERS, _CHARACTERS_FOR_GRAMS = 1000, 150  # of a text's start
_COMMON, _FEW = 0.2, 200  # A term in this share of the rows, and in so many, says little and costs most of the time.
_OWN = 0.02  # what a row covers of itself, which orders those that have no neighbours


def most_instructive(
    texts: Sequence[str],
    doubts: np.ndarray,
    occurrences: np.ndarray,
    answers: Sequence[int],
    recipe: Recipe,
    count: int,
) -> list[int]:
    """Positions, best first. A row is worth less for each chosen one with the same answer, to spread the choice."""
    neighbours, likeness = (
        np.zeros((len(texts), _NEIGHBOURS), np.int32),
        np.zeros((len(texts), _NEIGHBOURS), np.float32),
    )
    for start in range(0, len(texts), _GROUP):
        group = slice(start, start + _GROUP)
        _find_neighbours(_vectors(texts[group], recipe), neighbours[group], likeness[group])
        neighbours[group] += start
    weights, own = doubts * np.sqrt(occurrences), doubts * (np.sqrt(occurrences) - 1 + _OWN)
    covered, taken = np.zeros(len(texts), np.float32), Counter[int]()

    def gain(row: int) -> float:
        near = neighbours[row]
        more = np.maximum(likeness[row] - covered[near], 0) @ weights[near] + own[row] * (1 - covered[row])
        return float(doubts[row] * more / np.sqrt(1 + taken[answers[row]]))

    # A gain only ever falls, so one that is still the greatest when it is worked out again is the best.
    heap, chosen = sorted((-gain(row), row) for row in range(len(texts))), list[int]()
    while heap and len(chosen) < count:
        row = heapq.heappop(heap)[1]
        if heap and (fresh := (-gain(row), row)) > heap[0]:
            heapq.heappush(heap, fresh)
            continue
        chosen.append(row)
        np.maximum.at(covered, neighbours[row], likeness[row])
        covered[row], taken[answers[row]] = 1, taken[answers[row]] + 1
    return chosen


def _vectors(texts: Sequence[str], recipe: Recipe) -> sparse.csr_array:
    """Weighted by an idf of their own, because the model's has nothing for the words that it has yet to learn."""
    words, _, grams, version = recipe.families
    length = _CHARACTERS_FOR_GRAMS if len(grams) else _CHARACTERS
    starts = Strings.of(text[:length] for text in texts)
    offsets, terms, _ = tokenise(starts, words or not len(grams), False, grams[:1], version)
    features = terms >> FEATURE_SHIFT
    known, frequencies = np.unique(features, return_counts=True)
    columns = np.searchsorted(known, features).astype(np.int32)
    idf = (1 + np.log(len(texts) / frequencies)).astype(np.float32)
    values = (1 + np.log(terms & MAX_COUNT, dtype=np.float32)) * idf[columns]
    vectors = sparse.csr_array((values, columns, offsets.astype(np.int32)), (len(texts), max(len(known), 1)))
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(1)), np.diff(offsets))
    vectors.data *= (frequencies <= max(_FEW, _COMMON * len(texts)))[vectors.indices]
    vectors.eliminate_zeros()
    return vectors


def _find_neighbours(vectors: sparse.csr_array, neighbours: np.ndarray, likeness: np.ndarray) -> None:
    """Fill in each row's nearest others, and their squared cosines."""
    others, count = vectors.T.tocsr(), min(_NEIGHBOURS, vectors.shape[0])
    for start in range(0, vectors.shape[0], _BLOCK):
        checkpoint()
        block = slice(start, start + _BLOCK)
        cosines = (vectors[block] @ others).toarray()
        np.fill_diagonal(cosines[:, start:], 0)
        neighbours[block, :count] = nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
        likeness[block, :count] = np.take_along_axis(cosines, nearest, 1) ** 2
