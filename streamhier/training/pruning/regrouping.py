"""Keeping very wide nodes grouped, as training, updates and pruning make them."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamhier.corpus.editing import with_sources_edited
from streamhier.corpus.records import SIZE
from streamhier.corpus.sharding import resharded
from streamhier.corpus.shards import Shard
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import FEW, NO_GROUP, WIDE, ranks_of

log = logging.getLogger("streamhier")
_MOST_LOOSE = 320  # A grouped node takes new children beside its groups, until it has this many.


def regroup(spec: TrainingSpec, session: WriteSession, *, quiet: bool = False) -> TrainingSpec:
    routing, corpus = spec.routing(), spec.corpus
    grouped = routing.parents[routing.inner[1:][~routing.prunable[routing.inner[1:]]]]
    due = routing.nodes[
        np.union1d(np.flatnonzero(routing.widths > WIDE), grouped[routing.widths[grouped] > _MOST_LOOSE])
    ]
    if spec.shape.flat or not len(due):
        return spec
    from streamhier.training.pruning.grouping import Grouper

    groups = np.full(len(spec.taxonomy), NO_GROUP, np.int32)
    groups[: len(spec.shape.groups)] = spec.shape.groups
    routing = replace(spec, shape=replace(spec.shape, groups=groups[:0])).routing()
    held_out = max([high for _, high in corpus.fold_ranges()], default=0)
    grouper = Grouper(corpus.all_learned, spec.vocabulary, corpus.census[:, SIZE].astype(np.int64), held_out)
    for node in np.flatnonzero((routing.widths > FEW) & np.isin(routing.nodes, due)).tolist():
        log.log(
            logging.DEBUG if quiet else logging.INFO,
            "Grouping the %s children of %s by similarity",
            f"{routing.widths[node]:,}",
            spec.taxonomy.describe(routing.nodes[node]),
        )
        groups[routing.nodes[routing.children(node)]] = grouper.groups(routing, node, session.workers)
    spec = replace(spec, shape=replace(spec.shape, groups=groups))
    ranks = ranks_of(spec.routing(), len(groups))

    def in_order(shards: Sequence[Shard]) -> tuple[Shard, ...]:
        return tuple(resharded(corpus.shard_set.holding(shards), ranks, session.outbox, session.workers))

    shard_set = replace(corpus.shard_set, shards=in_order(corpus.shard_set.shards), ranks=ranks)
    corpus = replace(with_sources_edited(corpus, in_order), validation=in_order(corpus.validation))
    return replace(spec, stored_corpus=replace(corpus, shard_set=shard_set, recent=0))
