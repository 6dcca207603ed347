"""From the rows of an input, in shards, to its documents: what a repeated id means."""

import logging
from functools import partial
from itertools import compress

import numpy as np

from streamhier.core.kernels.runs import run_positions
from streamhier.core.options.naming import option
from streamhier.core.runtime.workers import Workers
from streamhier.corpus import records
from streamhier.corpus.identities import Ids, count_ids, distinct
from streamhier.corpus.records import BATCH, CLASS, HEADER, ID, ID_LOW, KEY, KEY_LOW, LABELS, LENGTH
from streamhier.corpus.sharding import Relabelling, rewritten
from streamhier.corpus.shards import Shard, ShardSet
from streamhier_store.writer import Outbox

log = logging.getLogger("streamhier")

_STRAY_REPEATS = 0.01  # A column of ids may have this share of mistakes. With more, it holds something else.


def as_documents(rows: ShardSet, ids: Ids, outbox: Outbox, workers: Workers) -> tuple[ShardSet, Ids]:
    """Rows with one id and one text are one document, with all their labels.

    A guessed column whose values repeat with other texts is no column of ids, and is ignored.
    """
    counts, are_split = workers.both(
        lambda on: count_ids(rows.shards, on), lambda on: list(on.map(_has_split_document, rows.shards, here=True))
    )
    (documents, repeats, _), split = counts, set(compress(rows.shards, are_split))
    if ids == "guessed" and repeats > _STRAY_REPEATS * documents:
        log.info(
            f"The column that looked like ids repeats with different texts, so it is not used; {option.id} insists"
        )
        ids = "ignored"
    if ids == "ignored" and documents:
        return rewritten(rows, lambda shard: True, outbox, workers, _without_ids), ids
    return rewritten(rows, split.__contains__, outbox, workers, partial(_joined, len(rows.ranks))), ids


def _without_ids(data: np.ndarray) -> np.ndarray:
    starts = records.find_starts(data)
    data[starts + ID] = data[starts + ID_LOW] = 0
    return data


def _has_split_document(shard: Shard) -> bool:
    entries = shard.entries()
    names = (entries["id"] ^ entries["key"])[(entries["place"] == 0) & (entries["id"] != 0)]
    return len(distinct(names)) < len(names)


def _joined(classes: int, data: np.ndarray) -> np.ndarray:
    """A document takes the header of its first row, the labels of all, and the terms of the last."""
    starts = records.find_starts(data)
    starts = starts[data[starts + CLASS] == data[starts + HEADER]]
    names = data[starts[:, None] + [KEY, KEY_LOW, ID, ID_LOW, BATCH]]
    order = np.lexsort(names.T)
    starts, names = starts[order], names[order]
    is_first = np.append(True, (names[1:] != names[:-1]).any(1)) | ~names[:, 2:4].any(1)
    is_last = np.append(is_first[1:], True)
    labels = data[starts + LABELS].astype(np.int64)
    begins = starts + HEADER * ~is_first
    sizes = np.where(is_last, starts + data[starts + LENGTH], starts + HEADER + labels) - begins
    places = np.cumsum(sizes) - sizes
    joined = data[run_positions(begins, sizes)]
    firsts = np.flatnonzero(is_first)
    joined[places[firsts] + LENGTH] = np.add.reduceat(sizes, firsts)
    joined[places[firsts] + LABELS] = np.add.reduceat(labels, firsts)
    return records.refile(joined, False, *Relabelling.none(classes))
