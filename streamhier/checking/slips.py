"""Labels that have slipped against their texts, as when cells are inserted in just one column of a sheet.

They have, if over some run of rows the class that a text calls for is in another row more often than in its own. It
must also be there more often than in the row as far to the other side, which chance and a sorted file favour as much.
"""

from collections.abc import Iterator

import numpy as np

from streamhier.corpus.identities import among
from streamhier.corpus.records import KEY, KEYS, RecordFilter
from streamhier.corpus.row_order import REACH, RowOrder
from streamhier.features.weighting import Weighted
from streamhier.state.spec import TrainingSpec
from streamhier.wording import counted

_RISK = 0.001  # of finding a run by chance, for each distance
_SHARES = (0.9, 0.7, 0.57)  # of the rows that tell two places apart, that a slip may win: fewer with few classes
_MOST_DOCUMENTS, _MOST_INTS = 5000, 200_000  # that are compared with one another


def slips_against(order: RowOrder, keys: np.ndarray, classes: np.ndarray) -> Iterator[str]:
    """The texts with these keys call for these classes: a model has answered them, or has stored them so."""
    rows, places = _rows_with(order, keys)
    return _slips(order, rows, classes[places, None])


def slips_within(order: RowOrder, spec: TrainingSpec) -> Iterator[str]:
    """With no model to ask: like texts have like labels, at whatever distance their labels stand."""
    corpus = spec.corpus
    share = min(1, _MOST_DOCUMENTS / max(corpus.documents, 1), _MOST_INTS / max(corpus.size, 1))
    sample = RecordFilter.only(0, int(KEYS * share))
    documents = corpus.shard_set.read(None, sample).documents()
    rows, places = _rows_with(order, documents.pair(KEY))
    nearest = _nearest(documents.subset(places).weighed(spec.vocabulary.weighting), len(rows))
    # Rows that stand close together share the labels around them, whatever their texts are.
    usable = (nearest >= 0) & (np.abs(rows["line"].astype(np.int64) - rows["line"][nearest]) > 2 * REACH)
    return _slips(order, rows[usable], rows["around"][nearest[usable]])


def _rows_with(order: RowOrder, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sampled rows that have these keys, and the position of each one's key."""
    rows, by_key = order.rows, np.argsort(keys)
    rows = rows[among(rows["key"], keys)]
    return rows, by_key[keys[by_key].searchsorted(rows["key"])]


def _nearest(vectors: Weighted, count: int) -> np.ndarray:
    """For each document a like one, or -1. Under each feature, it is compared with just the next that has it."""
    owners = np.repeat(np.arange(count), np.diff(vectors.offsets))
    order = np.argsort(vectors.features[: len(owners)], kind="stable")
    features, values, owners = vectors.features[order], vectors.values[order], owners[order]
    shared = np.flatnonzero((features[1:] == features[:-1]) & (owners[1:] != owners[:-1]))
    pairs, places = np.unique(owners[shared] * count + owners[shared + 1], return_inverse=True)
    likeness = np.bincount(places, values[shared] * values[shared + 1], len(pairs))
    first, second = np.divmod(pairs[np.argsort(likeness, kind="stable")], max(count, 1))
    nearest = np.full(count, -1)
    nearest[first] = second  # Of several for one document, the last stays, which is the most alike.
    return nearest


def _slips(order: RowOrder, rows: np.ndarray, expected: np.ndarray) -> Iterator[str]:
    fits = (rows["around"] == expected) & (expected > 0)
    for distance in sorted({*range(-REACH, REACH + 1)} - {0}, key=abs):
        there, own, opposite = (fits[:, REACH + step] for step in (distance, 0, -distance))
        run = _winning_run(there, own)
        if run and _winning_run(there[run], opposite[run]):
            yield (
                f"{order.where(rows[run.start])}: from about here, the labels have slipped "
                f"{'down' if distance > 0 else 'up'} by {counted(abs(distance), 'row')}: "
                f"{int(there[run].sum()):,} of the texts tried fit the label there, and {int(own[run].sum()):,} their "
                "own. Bring the column of labels back in line"
            )
            return


def _winning_run(fits: np.ndarray, rival: np.ndarray) -> slice | None:
    """The rows over which `fits` is true more often than `rival`, beyond chance, by Page's cumulative sums."""
    wins, losses = fits & ~rival, rival & ~fits
    if not wins.any():
        return None
    for share in _SHARES:
        # Each row adds the log of how much likelier it is after a slip than if both had an equal chance.
        sums = np.append(0, np.cumsum(wins * np.log(2 * share) + losses * np.log(2 * (1 - share))))
        rises = sums - np.minimum.accumulate(sums)
        stop = int(rises.argmax())
        if rises[stop] > np.log(wins.sum() / _RISK):
            return slice(int(np.flatnonzero(rises[:stop] == 0)[-1]), stop)
    return None
