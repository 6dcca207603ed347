"""Labels that have slipped against their texts, as when cells are inserted in just one column of a sheet.

They have, if over some run of rows the class that a text calls for is in another row more often than in its own. It
must also be there more often than in the row as far to the other side, which chance and a sorted file favour as much.
"""

from collections.abc import Iterator

import numpy as np

from streamhier.core.wording import counted
from streamhier.corpus.features.weighting import Weighted
from streamhier.corpus.identities import among
from streamhier.corpus.records import KEY, KEYS, RecordFilter
from streamhier.corpus.row_order import REACH, RowOrder
from streamhier.model.spec import TrainingSpec

_RISK = 0.001  # of finding a run by chance, for each distance
_RISK_WITHIN = _RISK**2  # Rows that are compared with one another are not independent, so each counts about half.
_SHARES = (0.9, 0.7, 0.57)  # of the rows that tell two places apart, that a slip may win: fewer with few classes
_MOST_DOCUMENTS, _MOST_INTS = 5000, 200_000  # that are compared with one another


def slips_against(order: RowOrder, keys: np.ndarray, classes: np.ndarray) -> Iterator[str]:
    """The texts with these keys call for these classes: a model has answered them, or has stored them so."""
    rows, places = _rows_with(order, keys)
    return _slips(order, rows, (rows["around"] == classes[places, None]) & (rows["around"] > 0), _RISK)


def slips_within(order: RowOrder, spec: TrainingSpec) -> Iterator[str]:
    """With no model to ask: texts that share a feature tend to share a label, at whatever distance it stands."""
    corpus = spec.corpus
    share = min(1, _MOST_DOCUMENTS / max(corpus.documents, 1), _MOST_INTS / max(corpus.size, 1))
    sample = RecordFilter.only(0, int(KEYS * share))
    documents = corpus.shard_set.read(None, sample).documents()
    rows, places = _rows_with(order, documents.pair(KEY))
    if _come_in_runs(rows):
        return iter(())
    by_key = np.argsort(rows["key"])  # so that a row's partners may be anywhere in the input
    first, second, weights = _pairs(documents.subset(places[by_key]).weighed(spec.vocabulary.weighting))
    first, second = by_key[first], by_key[second]
    # Rows that stand close together share the labels around them, whatever their texts are.
    lines = rows["line"].astype(np.int64)
    weights[np.abs(lines[first] - lines[second]) <= 2 * REACH] = 0
    agreements = ((labels[first] == labels[second]) & (labels[first] > 0) for labels in rows["around"].T.copy())
    fits = np.column_stack([np.bincount(first, weights * agree, len(rows)) for agree in agreements])
    return _slips(order, rows, fits, _RISK_WITHIN)


def _come_in_runs(rows: np.ndarray) -> bool:
    """As in a file that is sorted by class. A slip would show only at the runs' ends, and a few rows would decide."""
    own, below = rows["around"][:, REACH], rows["around"][:, REACH + 1]
    by_chance = np.sum(np.unique(own, return_counts=True)[1] ** 2) / max(len(own), 1)
    return bool(np.sum(own == below) >= (len(own) + by_chance) / 2)


def _rows_with(order: RowOrder, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sampled rows that have these keys, and the position of each one's key."""
    rows, by_key = order.rows, np.argsort(keys)
    rows = rows[among(rows["key"], keys)]
    return rows, by_key[keys[by_key].searchsorted(rows["key"])]


def _pairs(vectors: Weighted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each feature of a document: that document, the next that has it, and the product of their values."""
    owners = np.repeat(np.arange(len(vectors.offsets) - 1), np.diff(vectors.offsets))
    order = np.argsort(vectors.features[: len(owners)], kind="stable")
    features, values, owners = vectors.features[order], vectors.values[order], owners[order]
    shared = np.flatnonzero(features[1:] == features[:-1])
    return owners[shared], owners[shared + 1], values[shared] * values[shared + 1]


def _slips(order: RowOrder, rows: np.ndarray, fits: np.ndarray, risk: float) -> Iterator[str]:
    """fits: how well each row's text fits each of the labels around it."""
    for distance in sorted({*range(-REACH, REACH + 1)} - {0}, key=abs):
        there, own, opposite = (fits[:, REACH + step] for step in (distance, 0, -distance))
        run = _winning_run(there, own, risk)
        if run and _winning_run(there[run], opposite[run], risk):
            yield (
                f"{order.where(rows[run.start])}: from about here, the labels have slipped "
                f"{'down' if distance > 0 else 'up'} by {counted(abs(distance), 'row')}: "
                f"{np.sum(there[run] > own[run]):,} of the texts tried fit the label there better than their own, and "
                f"{np.sum(there[run] < own[run]):,} worse. Bring the column of labels back in line"
            )
            return


def _winning_run(fits: np.ndarray, rival: np.ndarray, risk: float) -> slice | None:
    """The rows over which `fits` beats `rival` more often than it loses, beyond chance, by Page's cumulative sums."""
    wins, losses = fits > rival, fits < rival
    if not wins.any():
        return None
    for share in _SHARES:
        # Each row adds the log of how much likelier it is after a slip than if both had an equal chance.
        sums = np.append(0, np.cumsum(wins * np.log(2 * share) + losses * np.log(2 * (1 - share))))
        rises = sums - np.minimum.accumulate(sums)
        stop = int(rises.argmax())
        if rises[stop] > np.log(wins.sum() / risk):
            return slice(int(np.flatnonzero(rises[:stop] == 0)[-1]), stop)
    return None
