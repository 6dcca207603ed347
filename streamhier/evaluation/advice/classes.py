"""A sample of each class's stored documents, of a size that does not grow with the corpus; and their centroids."""

from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamhier.corpus.features.recipe import NO_FAMILIES
from streamhier.corpus.records import BATCH, KEY, TITLE, documents_by_class
from streamhier.evaluation.advice.neighbours import compact, strongest
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.tree import ROOT

_SAMPLED_TERMS = 3_000_000
_FEWEST_DOCUMENTS, MOST_DOCUMENTS = 4, 300  # of a class that has so many
_TERMS_A_DOCUMENT = 120  # at most: its strongest
_TERMS_A_CENTROID = 1000


class ClassSample(NamedTuple):
    classes: np.ndarray  # taxonomy nodes, in order
    sizes: np.ndarray  # the documents that each has in all
    offsets: np.ndarray  # where each one's sampled documents start, and their end
    documents: sparse.csr_array

    @classmethod
    def of(cls, spec: TrainingSpec, classes: np.ndarray | None = None) -> "ClassSample":
        """Of these classes or of all, in one pass. Each gives its documents with the lowest keys."""
        corpus, weighting, shard_set = spec.corpus, spec.vocabulary.weighting, spec.corpus.shard_set
        sizes = documents_by_class(corpus.census).astype(np.int64)
        sizes[ROOT] = 0  # Those have no label.
        # An embedding would give every pair of classes terms in common.
        if spec.recipe.dimensions and spec.recipe.features != NO_FAMILIES:
            shard_set = shard_set.reading(spec.recipe, embedded=False)
            weighting = replace(weighting, dense_mean=weighting.dense_mean[:0], dense_share=0.0)
        terms_a_document = min(_TERMS_A_DOCUMENT, corpus.size / sizes.sum())
        if classes is not None:
            sizes[np.isin(np.arange(len(sizes)), classes, invert=True)] = 0
        wanted = _quotas(sizes, terms_a_document)
        terms = int(np.clip(_SAMPLED_TERMS // wanted.sum(), 1, _TERMS_A_DOCUMENT))
        parts, owners = [], []
        for part in shard_set.one_by_one():
            if not wanted.any():
                break
            records = part.read(np.flatnonzero(wanted))
            records = records.subset(records.field(BATCH) != TITLE)
            records = records.subset(np.lexsort((records.pair(KEY), records.classes)))
            ranks = np.arange(len(records.classes)) - records.classes.searchsorted(records.classes)
            records = records.subset(ranks < wanted[records.classes])
            wanted -= np.bincount(records.classes, minlength=len(wanted))
            parts.append(strongest(records.weighed(weighting).matrix(), terms).copy())
            owners.append(records.classes)
        order = np.argsort(np.concatenate(owners), kind="stable")
        classes, firsts = np.unique(np.concatenate(owners)[order], return_index=True)
        documents, parts = compact(sparse.vstack(parts, "csr")), []
        return cls(classes, sizes[classes], np.append(firsts, len(order)), documents[order])

    def centroids(self) -> sparse.csr_array:
        """Of the square roots of the sums, so that the few words that all its documents share do not decide alone."""
        count = self.documents.shape[0]
        arrays = np.ones(count, np.float32), np.arange(count, dtype=np.int32), self.offsets.astype(np.int32)
        sums = sparse.csr_array(arrays, (len(self.classes), count)) @ self.documents
        sums.data = np.copysign(np.sqrt(np.abs(sums.data)), sums.data)
        return strongest(sums, _TERMS_A_CENTROID)


def _quotas(sizes: np.ndarray, terms_a_document: float) -> np.ndarray:
    """How many documents to take of each class: all, up to the highest limit that keeps the sample to its size."""

    def terms(limit: int) -> int:
        return int(np.minimum(sizes, limit).sum() * terms_a_document)

    limit = _FEWEST_DOCUMENTS + bisect_right(range(_FEWEST_DOCUMENTS, MOST_DOCUMENTS), _SAMPLED_TERMS, key=terms)
    return np.asarray(np.minimum(sizes, limit))
