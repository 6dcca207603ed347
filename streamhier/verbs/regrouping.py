"""Keeping very wide nodes grouped, as training, updates and pruning make them."""

import logging
from dataclasses import replace

import numpy as np

from streamhier.corpus.dealing import redeal
from streamhier.corpus.records import SIZE
from streamhier.taxonomy.routing import NO_GROUP, WIDE, ranks_of
from streamhier.verbs.held_out import Bench, fold_ranges
from streamhier.verbs.snapshot import Syllabus

log = logging.getLogger("streamhier")
_MOST_LOOSE = 320  # A grouped node takes new children beside its groups, until it has this many.


def regrouped(syllabus: Syllabus, bench: Bench) -> Syllabus:
    routing, corpus = syllabus.routing(), syllabus.corpus
    grouped = routing.parents[routing.inner[1:][~routing.prunable[routing.inner[1:]]]]
    due = routing.nodes[
        np.union1d(np.flatnonzero(routing.widths > WIDE), grouped[routing.widths[grouped] > _MOST_LOOSE])
    ]
    if syllabus.shape.flat or not len(due):
        return syllabus
    from streamhier.pruning.grouping import Grouper

    groups = np.full(len(syllabus.taxonomy), NO_GROUP, np.int32)
    groups[: len(syllabus.shape.groups)] = syllabus.shape.groups
    routing = replace(syllabus, shape=replace(syllabus.shape, groups=groups[:0])).routing()
    held_out = max([high for _, high in fold_ranges(corpus)], default=0)
    grouper = Grouper(corpus.shelf, syllabus.vocabulary, corpus.census[:, SIZE].astype(np.int64), held_out)
    for node in np.flatnonzero((routing.widths > WIDE) & np.isin(routing.nodes, due)).tolist():
        log.info(
            "Grouping the %s children of %s by similarity",
            f"{routing.widths[node]:,}",
            syllabus.taxonomy.describe(routing.nodes[node]),
        )
        groups[routing.nodes[routing.children(node)]] = grouper.groups(routing, node, bench.workers)
    syllabus = replace(syllabus, shape=replace(syllabus.shape, groups=groups))
    ranks = ranks_of(syllabus.routing(), len(groups))
    shards = redeal(corpus.shelf, ranks, bench.writer.outbox, bench.workers)
    return syllabus.with_corpus(shelf=replace(corpus.shelf, shards=tuple(shards), ranks=ranks), recent=0)
