"""Holding a batch against the stored documents, before it may replace or join them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from streamhier.classifier.search.candidates import Ranker
from streamhier.core.errors import InputError
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.naming import option
from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted, percent
from streamhier.corpus.features.weighting import RAW, TFIDF, Weighting
from streamhier.corpus.identities import Overlap, with_ids
from streamhier.corpus.records import HEADER, ID, LABELS, TERMS
from streamhier.corpus.row_order import RowOrder
from streamhier.corpus.shards import Records, ShardSet
from streamhier.model.scores.samples import Samples
from streamhier.model.snapshot import Snapshot
from streamhier.training.screening.slips import slips_against
from streamhier.training.selection.holdout import Holdout

if TYPE_CHECKING:
    from scipy import sparse

# Fewer documents than this are taken for edits: if their labels have changed too, and if just their texts have.
_LEAST_TRANSFORMED, _LEAST_EDITED = 3, 10
_COMPARED_EDITS = 100
_LEAST_EXPECTED = 30  # answers that should be right beyond chance, for their absence to mean something
_MOST_AGREEMENT = 0.6  # Where two rows share a label more often than this, chance explains any result.
_TERMS_COMPARED = 500_000


def refuse_reused_ids(overlap: Overlap, ids_beyond: Sequence[int], sent: ShardSet, stored: ShardSet) -> None:
    """Ids have restarted if most of the stored ones that a batch names have other texts.

    A batch of nothing but edits is like that too. But it keeps most labels; and if its ids run in sequence, it keeps
    most words too, and is a small part of the stored sequence, which has some of the `ids_beyond` it.
    """

    def are_most(count: int, least: int) -> bool:
        return count >= max(least, overlap.named / 2)

    restarted = are_most(overlap.transformed, _LEAST_TRANSFORMED)
    if ids_beyond and are_most(overlap.edited, _LEAST_EDITED):
        beyond = np.unique(np.array(ids_beyond, np.uint64))
        is_part = np.any(with_ids(stored.shards, beyond)[1] & ~with_ids(sent.shards, beyond)[1])
        restarted |= not (is_part and _keeps_most_words(overlap, sent, stored))
    if restarted or overlap.merged:
        raise InputError(
            f"this batch would replace {counted(overlap.edited, 'stored document')} with unrelated texts that have "
            "the same ids, as when an export restarts its ids or they are row numbers; to keep both, give this batch "
            f"an {option.id_prefix} such as 2026-03/, or name its real ids with {option.id}; to replace the stored "
            f"ones, use {option.force(True)}"
        )


def _keeps_most_words(overlap: Overlap, sent: ShardSet, stored: ShardSet) -> bool:
    """Judged on some of the replaced documents."""

    def terms(parts: Iterable[Records]) -> Iterator[tuple[int, set[int]]]:
        for part in parts:
            firsts = part.starts + HEADER + part.field(LABELS)
            for id_, first, count in zip(part.pair(ID).tolist(), firsts, part.field(TERMS), strict=True):
                yield id_, set(part.data[first : first + count].tolist())

    old = dict(islice(terms(overlap.replaced.records(stored)), _COMPARED_EDITS))
    new = terms(with_ids(sent.shards, np.array(sorted(old), np.uint64))[0].records(sent))
    return 2 * sum(len(old[id_] & own) for id_, own in new) >= sum(map(len, old.values()))


def refuse_slips(order: RowOrder, keys: np.ndarray, classes: np.ndarray) -> None:
    for sign in slips_against(order, keys, classes):
        raise InputError(f"{sign}; or, if the labels are right, use {option.force(True)}")


def refuse_unrelated_labels(holdout: Holdout, model: Snapshot, workers: Workers) -> None:
    """As when one column of a sheet was sorted alone.

    Such labels meet the model's answers just as often as they would if they were shuffled, and so do the labels of
    similar texts. Corrections are not like that: they avoid the first answer, and are often among the next few.
    """
    taxonomy, known = holdout.taxonomy, np.zeros(len(holdout.taxonomy), bool)
    known[model.tree_model.routing.classes] = True
    parts = [part.subset(known[part.classes]) for part in holdout.parts()]
    parts = [part for part in parts if len(part.starts)]
    if not parts or not model.calibration.calibrated:
        return
    ranker = Ranker(holdout.searcher(model.tree_model, workers), model.second_stage)
    found = [
        ranker.candidates(part.weighed(holdout.weighting), SearchOptions.beam, SearchOptions.beam) for part in parts
    ]
    samples = [Samples.of(one, taxonomy.depths, one.classes < -1, np.zeros(len(one.classes))) for one in found]
    expected = model.calibration.scores(Samples.joined(samples)).sum()
    answers, labels = np.concatenate([one.classes for one in found]), np.concatenate([part.classes for part in parts])
    shares = np.append(np.bincount(labels, minlength=len(taxonomy)) / len(labels), 0)
    beyond_chance = expected - shares[answers[:, 0]].sum()
    if beyond_chance < _LEAST_EXPECTED or shares @ shares > _MOST_AGREEMENT:
        return

    def is_related(hits: np.ndarray, chances: np.ndarray) -> bool:
        """By three standard errors, and by a tenth of what right labels would show."""
        error = np.sqrt((chances * (1 - chances)).sum())
        return bool(abs(hits.sum() - chances.sum()) > max(3 * error, beyond_chance * len(hits) / len(labels) / 10))

    hits, chances = answers == labels[:, None], shares[answers]
    if any(is_related(hits[:, :ranks].any(1), chances[:, :ranks].sum(1).clip(0, 1)) for ranks in (1, 2, None)):
        return
    largest = max(parts, key=lambda part: len(part.starts))
    directions = _directions(largest, holdout.weighting)
    directions = directions[: directions.indptr.searchsorted(_TERMS_COMPARED)]
    likeness, own = (directions @ directions.T).toarray(), largest.classes[: directions.shape[0]]
    np.fill_diagonal(likeness, -1)
    if not is_related(own[likeness.argmax(1)] == own, shares[own]):
        raise InputError(
            f"the labels of this batch have nothing to do with its texts: {percent(hits[:, 0].mean())} are the model's "
            f"answer, as if by chance, where it expects {percent(expected / len(labels))}. See whether one column was "
            f"sorted alone, or has slipped; if they are right, use {option.force(True)}"
        )


def _directions(records: Records, weighting: Weighting) -> "sparse.csr_array":
    """At unit length. A word that the model has never seen counts as a very rare one."""
    from scipy import sparse

    idf = np.where(weighting.idf > 0, weighting.idf, weighting.idf.max())
    vectors = records.weighed(replace(weighting, idf=idf, mode=TFIDF if weighting.mode == RAW else weighting.mode))
    return sparse.diags_array(1 / np.sqrt(np.maximum(vectors.squares, 1e-12))) @ vectors.matrix()
