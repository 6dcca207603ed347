"""For `update`: sharing the documents of a class among its successors in a new edition.

A successor is known by its title, by the documents of classes that become it whole, and by those of the update's own
batch. Each document goes to the successor whose centroid is nearest in the model's features.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse, special

from streamhier.corpus.choices import CANDIDATES, CHOICE, Choices, keys_at
from streamhier.corpus.records import BATCH, TITLE, pack
from streamhier.corpus.shards import Records, Shard, ShardSet
from streamhier.features.recipe import Recipe
from streamhier.features.terms import FEATURES
from streamhier.features.weighting import Weighted
from streamhier.options import UpdateOptions
from streamhier.reading.batch import Batch
from streamhier.reading.options import ReadOptions
from streamhier.reading.source import Source
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec
from streamhier.strings import Strings
from streamhier.wording import counted
from streamhier.writing.corrections import check_name
from streamhier.writing.review import Doubt, write_review
from streamhier.writing.targets import check_target

log = logging.getLogger("streamhier")
_TEMPERATURE = 0.05  # A lead of 0.07 in cosine makes a document sure.
_CENTROID_TERMS = 4_000_000  # Documents are added until the centroids together have so many.
_MOST_REVIEWED = 50_000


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
    for records in _records_of(stored, np.array(list(splits))):
        records = records.subset(records.field(BATCH) != TITLE)
        table, vectors = np.zeros(len(records.starts), CHOICE), _matrix(records.weighed(weighting))
        table["key"], table["old"], table["new"] = keys_at(records.data, records.starts), records.classes, -1
        for old in np.unique(records.classes).tolist():
            rows, successors = np.flatnonzero(records.classes == old), np.array(splits[old])
            scores = special.softmax(_products(vectors[rows], centroids[successors]) / _TEMPERATURE, axis=1)
            best = np.argsort(-scores, axis=1, kind="stable")[:, :CANDIDATES]
            table["new"][rows, : best.shape[1]] = successors[best]
            table["scores"][rows, : best.shape[1]] = np.take_along_axis(scores, best, 1)
        tables.append(table)
    return Choices.of(np.concatenate(tables))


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
        return owners @ _matrix(documents)

    total, whole = sparse.csr_array((size, FEATURES), dtype=np.float32), classes.copy()
    whole[list(splits)] = -1
    for shard_set, becomes in (stored.holding(batch), np.arange(size)), (stored, whole):
        for records in _records_of(shard_set, np.flatnonzero(np.isin(becomes, successors))):
            total += summed(becomes[records.classes], records.weighed(weighting))
            if total.nnz > _CENTROID_TERMS:
                break
    titled = [node for node in successors.tolist() if node in titles and not recipe.vectors]
    if not titled:
        return _unit_rows(total)
    texts = Strings.of(titles[node] for node in titled)
    named = summed(np.array(titled), weighting.weigh(recipe.text_terms(texts, recipe.encoded(texts))))
    return _unit_rows(_unit_rows(total) + _unit_rows(named))


def _records_of(shard_set: ShardSet, classes: np.ndarray) -> Iterator[Records]:
    return (part.read(classes) for part in shard_set.one_by_one() if len(classes))


def _matrix(documents: Weighted) -> sparse.csr_array:
    offsets, features, values, squares = documents
    return sparse.csr_array((values, features.astype(np.int32), offsets), (len(squares), FEATURES))


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(np.sqrt(rows.power(2).sum(1)), 1e-12)) @ rows


def _products(documents: sparse.csr_array, centroids: sparse.csr_array) -> np.ndarray:
    """Over just the centroids' features: a transpose of all would take longer than the product."""
    used = np.union1d(centroids.indices, [0])
    places = np.minimum(used.searchsorted(documents.indices), len(used) - 1)
    values = documents.data * (used[places] == documents.indices)
    left = sparse.csr_array((values, places, documents.indptr), (documents.shape[0], len(used)))
    right = sparse.csr_array(
        (centroids.data, used.searchsorted(centroids.indices), centroids.indptr), (centroids.shape[0], len(used))
    )
    return np.asarray((left @ right.T).toarray())


def review_choices(
    choices: Choices, spec: TrainingSpec, options: UpdateOptions, reading: ReadOptions, session: WriteSession
) -> None:
    """Write the least sure documents, with their ids and texts from the originals."""
    path, given = Path(options.review), options.originals
    source = Source(given, reading, labelled=True, block_bytes=spec.recipe.block_bytes)
    check_name("--review", path)
    check_target("--review", path, source.places, session.writer.folder)
    unsure = choices.table[choices.unsure]
    wanted = {
        int(one["key"]): one for one in unsure[np.argsort(unsure["scores"][:, 0], kind="stable")[:_MOST_REVIEWED]]
    }
    doubts, found = list[Doubt](), set[int]()
    for block in source.blocks():
        batch = block.parse()
        for row, key in enumerate(_keys(spec.recipe, batch).tolist()):
            if key in wanted and isinstance(batch.content, Strings) and len(doubts) < _MOST_REVIEWED:
                classes, scores = wanted[key]["new"].tolist(), wanted[key]["scores"].astype(float).round(5).tolist()
                kept = {name: cells[row] for name, cells in batch.kept.items()}
                id_ = batch.ids.get(row) and options.id_prefix + batch.ids.get(row)
                doubts.append(Doubt(id_, batch.content.get(row), classes, scores, kept))
                found.add(key)
    if len(unsure) > _MOST_REVIEWED:
        log.warning("--review lists only the %s least sure documents", f"{_MOST_REVIEWED:,}")
    if missing := len(wanted) - len(found):
        log.warning("--originals lacks %s, which --review cannot list", counted(missing, "unsure document"))
    if not all(doubt.id for doubt in doubts):
        log.warning("Documents without ids cannot be replaced, so a corrected review will add them a second time")
    if spec.several_labels:
        log.warning("The review shows one label of each document; add its others before you pass it to `update`")
    write_review("--review", path, spec.taxonomy, sorted(doubts, key=lambda doubt: doubt.scores[0]))


def _keys(recipe: Recipe, batch: Batch) -> np.ndarray:
    """As the stored records have them. An encoder plays no part in those, so it is not run."""
    terms = (replace(recipe, dimensions=0, encoder_record=None) if recipe.encoded_terms else recipe).terms(batch)
    none = np.zeros(len(batch), np.uint64)
    values = terms.values.view(np.uint32)
    return keys_at(*pack(terms.offsets, terms.terms, values, none, np.arange(len(batch) + 1), none, 0, 0))
