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
from streamhier.corpus.records import BATCH, HEADER, ID, ID_LOW, LABELS, TITLE, hash_ids
from streamhier.corpus.shards import Records, Shard, ShardSet
from streamhier.errors import InputError
from streamhier.features.terms import FEATURES
from streamhier.features.weighting import Weighted
from streamhier.kernels.strings import Strings
from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.options.training import UpdateOptions
from streamhier.reading.source import Source
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.editions import GONE
from streamhier.wording import counted
from streamhier.writing.corrections import check_name
from streamhier.writing.review import Doubt, write_review
from streamhier.writing.targets import check_target

log = logging.getLogger("streamhier")
_TEMPERATURE = 0.05  # A lead of 0.07 in cosine makes a document sure.
_CENTROID_TERMS = 4_000_000  # Documents are added until the centroids together have so many.
_PRODUCTS_AT_ONCE = 1 << 18
_MOST_REVIEWED = 50_000
_CERTAIN = 1.0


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
    for records in _records_of(stored, np.array(list(splits))):
        records = records.subset(records.field(BATCH) != TITLE)
        table, vectors = np.zeros(len(records.starts), CHOICE), records.weighed(weighting).matrix()
        table["key"], table["old"], table["new"] = keys_at(records.data, records.starts), records.classes, -1
        for old in np.unique(records.classes).tolist():
            rows, successors = np.flatnonzero(records.classes == old), np.array(splits[old])
            for products in _products(vectors[rows], centroids[successors]):
                scores = special.softmax(products / _TEMPERATURE, axis=1)
                best = np.argsort(-scores, axis=1, kind="stable")[:, :CANDIDATES]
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


def review_choices(
    choices: Choices, spec: TrainingSpec, options: UpdateOptions, reading: ReadOptions, session: WriteSession
) -> None:
    """Write the least sure documents, with their ids and texts from the originals."""
    path, given = Path(options.review), options.originals
    source = Source(given, reading, labelled=True, block_bytes=spec.recipe.block_bytes)
    check_name(option.review, path)
    check_target(option.review, path, source.places, session.writer.folder)
    unsure = choices.table[choices.unsure]
    wanted = _stored_doubts(choices, unsure[np.argsort(unsure["scores"][:, 0], kind="stable")[:_MOST_REVIEWED]], spec)
    doubts, found, prefix = list[Doubt](), set[int](), Strings.of([options.id_prefix]).data
    for block in source.blocks():
        batch = block.parse()
        hashes = hash_ids(*batch.ids, prefix).tolist()
        for row, key in enumerate(spec.recipe.keys(batch).tolist()):
            if key not in wanted or not isinstance(batch.content, Strings) or len(doubts) == _MOST_REVIEWED:
                continue
            id_, stored = batch.ids.get(row), wanted[key]
            # The same text under another id is another document, whose labels may not be in doubt.
            if doubt := stored.get(hashes[row]) or (stored.get(0) if id_ else next(iter(stored.values()))):
                kept = {name: cells[row] for name, cells in batch.kept.items()}
                doubts.append(
                    replace(doubt, id=id_ and options.id_prefix + id_, text=batch.content.get(row), kept=kept)
                )
                found.add(key)
    if wanted and not found:
        raise InputError(
            f"{option.originals} has none of the {counted(len(wanted), 'unsure document')}; give the files that the "
            f"model learned them from, with the {option.id_prefix} that they had, or leave out {option.review}"
        )
    if len(unsure) > _MOST_REVIEWED:
        log.warning(f"{option.review} lists only the %s least sure documents", f"{_MOST_REVIEWED:,}")
    if missing := len(wanted) - len(found):
        log.warning(
            f"{option.originals} lacks %s, which {option.review} cannot list", counted(missing, "unsure document")
        )
    doubts.sort(key=lambda doubt: doubt.scores[0])
    sources = [*source.places, session.writer.folder]
    write_review(
        option.review, path, spec.taxonomy, lambda: doubts, _CERTAIN if spec.several_labels else None, sources=sources
    )


def _stored_doubts(choices: Choices, unsure: np.ndarray, spec: TrainingSpec) -> dict[int, dict[int, Doubt]]:
    """By key and id, as yet without texts. After the candidates come the document's other labels, as certainties."""
    size, doubts = len(spec.taxonomy), dict[int, dict[int, Doubt]]()
    becomes = np.concatenate([choices.classes, np.arange(len(choices.classes), size), np.arange(size)])
    entries = {(int(one["key"]), int(one["old"])): one for one in unsure}
    for records in _records_of(spec.corpus.shard_set, np.unique(unsure["old"])):
        data, keys = records.data.copy(), keys_at(records.data, records.starts).tolist()
        choices.apply(data, size)
        for start, key, old in zip(records.starts.tolist(), keys, records.classes.tolist(), strict=True):
            if (one := entries.get((key, old))) is None:
                continue
            labels = becomes[data[start + HEADER :][: data[start + LABELS]]].tolist()
            others = sorted(set(labels) - {int(one["new"][0]), GONE})
            scores = one["scores"].astype(float).round(5).tolist() + [_CERTAIN] * len(others)
            id_ = int(data[start + ID]) << 32 | int(data[start + ID_LOW])
            doubts.setdefault(key, {})[id_] = Doubt("", "", one["new"].tolist() + others, scores)
    return doubts
