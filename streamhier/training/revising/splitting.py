"""For `update`: sharing the documents of a class among its successors in a new edition.

A successor is known by its title, by the documents of classes that become it whole, and by those of the update's own
batch. Each document goes to the successor whose centroid is nearest in the model's features.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse, special

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.choices import CHOICE, LISTED_SUCCESSORS, Choices, keys_at
from streamhier.corpus.features.terms import FEATURES
from streamhier.corpus.features.weighting import Weighted
from streamhier.corpus.records import BATCH, TITLE
from streamhier.corpus.shards import Records, Shard, ShardSet
from streamhier.model.spec import TrainingSpec

_TEMPERATURE = 0.05  # A lead of 0.07 in cosine makes a document sure.
_CENTROID_TERMS = 4_000_000  # Documents are added until the centroids together have so many.
_PRODUCTS_AT_ONCE = 1 << 18


def choose_successors(
    spec: TrainingSpec,
    splits: Mapping[int, Sequence[int]],
    classes: np.ndarray,
    titles: Mapping[int, str],
    batch: Sequence[Shard],
) -> Choices:
    """splits: each old class's successors, with the one for a tie first. The other classes i become classes[i]."""
    stored, weighting = spec.corpus.shard_set, spec.vocabulary.weighting
    centroids, tables = _centroids(spec, splits, classes, titles, batch), []
    _check_distinct(spec, splits, centroids, titles)
    for records in records_of(stored, np.array(list(splits))):
        records = records.subset(records.field(BATCH) != TITLE)
        table, vectors = np.zeros(len(records.starts), CHOICE), records.weighed(weighting).matrix()
        table["key"], table["old"], table["new"] = keys_at(records.data, records.starts), records.classes, -1
        for old in np.unique(records.classes).tolist():
            rows, successors = np.flatnonzero(records.classes == old), np.array(splits[old])
            for products in _products(vectors[rows], centroids[successors]):
                scores = special.softmax(products / _TEMPERATURE, axis=1)
                best = np.argsort(-scores, axis=1, kind="stable")[:, :LISTED_SUCCESSORS]
                these, rows = np.split(rows, [len(best)])
                table["new"][these, : best.shape[1]] = successors[best]
                table["scores"][these, : best.shape[1]] = np.take_along_axis(scores, best, 1)
        tables.append(table)
    return Choices.of(np.concatenate(tables), classes)


def _check_distinct(
    spec: TrainingSpec, splits: Mapping[int, Sequence[int]], centroids: sparse.csr_array, titles: Mapping[int, str]
) -> None:
    """A class that is one of its own successors needs nothing, as it keeps what no other takes."""
    known = np.diff(centroids.indptr) > 0
    known[[] if spec.recipe.vectors else list(titles)] = True
    for old, successors in splits.items():
        blank = [node for node in successors if node != old and not known[node]]
        if blank or not any((centroids[[node]] != centroids[[successors[0]]]).nnz for node in successors[1:]):
            names = ", ".join(f'"{spec.taxonomy.describe(node)}"' for node in (blank or successors)[:5])
            raise InputError(
                f"the mapping splits a class, and no title or document shows which of its documents belong to {names}; "
                "send a few documents of each successor with this update, give them titles in the documents' own "
                "words, or map the class to just one"
            )


def _centroids(
    spec: TrainingSpec,
    splits: Mapping[int, Sequence[int]],
    classes: np.ndarray,
    titles: Mapping[int, str],
    batch: Sequence[Shard],
) -> sparse.csr_array:
    """By node, at unit length. A title weighs as much as all its class's documents."""
    stored, weighting, recipe, size = spec.corpus.shard_set, spec.vocabulary.weighting, spec.recipe, len(spec.taxonomy)
    successors = np.unique(np.concatenate(list(splits.values())))

    def summed(nodes: np.ndarray, documents: Weighted) -> sparse.csr_array:
        owners = sparse.csr_array((np.ones(len(nodes), np.float32), (nodes, np.arange(len(nodes)))), (size, len(nodes)))
        return owners @ documents.matrix()

    total, whole = sparse.csr_array((size, FEATURES), dtype=np.float32), classes.copy()
    whole[list(splits)] = -1
    for shard_set, becomes in (stored.holding(batch), np.arange(size)), (stored, whole):
        for records in records_of(shard_set, np.flatnonzero(np.isin(becomes, successors))):
            total += summed(becomes[records.classes], records.weighed(weighting))
            if total.nnz > _CENTROID_TERMS:
                break
    titled = [node for node in successors.tolist() if node in titles and not recipe.vectors]
    if not titled:
        return _unit_rows(total)
    texts = Strings.of(titles[node] for node in titled)
    named = summed(np.array(titled), weighting.weigh(recipe.text_terms(texts, recipe.encoded(texts))))
    return _unit_rows(_unit_rows(total) + _unit_rows(named))


def records_of(shard_set: ShardSet, classes: np.ndarray) -> Iterator[Records]:
    return (part.read(classes) for part in shard_set.one_by_one() if len(classes))


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(np.sqrt(rows.power(2).sum(1)), 1e-12)) @ rows


def _products(documents: sparse.csr_array, centroids: sparse.csr_array) -> Iterator[np.ndarray]:
    """A few rows at a time, and over just the centroids' features: a transpose of all would take longer."""
    used = np.union1d(centroids.indices, [0])
    places = np.minimum(used.searchsorted(documents.indices), len(used) - 1)
    values = np.where(used[places] == documents.indices, documents.data, 0)
    left = sparse.csr_array((values, places, documents.indptr), (documents.shape[0], len(used)))
    right = sparse.csr_array(
        (centroids.data, used.searchsorted(centroids.indices), centroids.indptr), (centroids.shape[0], len(used))
    ).T.tocsr()
    step = max(1, _PRODUCTS_AT_ONCE // centroids.shape[0])
    return ((left[start : start + step] @ right).toarray() for start in range(0, left.shape[0], step))
