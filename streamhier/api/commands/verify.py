"""`verify`: check every byte against its checksum, and every part against the others."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import numpy as np

from streamhier.core.options.resources import Resources
from streamhier.core.results.inspection import Verification
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.census import take_census
from streamhier.corpus.records import DIGEST
from streamhier.corpus.weak import weak_census
from streamhier.model.encoding import read_snapshot
from streamhier.model.snapshot import Snapshot
from streamhier_store.errors import Damaged, as_previous
from streamhier_store.segment import Segment
from streamhier_store.versions import Version, open_previous, open_version

log = logging.getLogger("streamhier")


def verify(loaded: Snapshot, resources: Resources) -> Verification:
    versions, sizes = _pinned(cast(Version, loaded.version)), dict[str, int]()
    with Workers(resources) as workers:
        for version in versions:
            with nullcontext() if version is versions[0] else as_previous(version.number):
                snapshot = read_snapshot(version)
                new = {name: segment for name, segment in version.segments.items() if name not in sizes}
                sizes.update(zip(new, workers.map(Segment.verify, new.values()), strict=True))
                _check_parts(version.path, snapshot, workers)
    return {"versions": [version.number for version in versions], "files": len(sizes), "bytes": sum(sizes.values())}


def _pinned(loaded: Version) -> list[Version]:
    """The versions to check. They are opened afresh, since a file that is open may have gone from the folder."""
    if loaded.hold is None:
        return [loaded]
    if not loaded.hold.in_place:
        log.warning("The model is no longer at %s, so only the loaded version is checked", loaded.path)
        return [loaded]
    version, previous = open_version(loaded.path, loaded.number, loaded.identity), open_previous(loaded.path)
    return [version] if previous is None or previous.number == version.number else [version, previous]


def _check_parts(path: Path, snapshot: Snapshot, workers: Workers) -> None:
    tree_model, corpus = snapshot.tree_model, snapshot.spec.corpus
    for row in tree_model.distinct_blocks()[0]:
        tree_model.block(row).read()
    learned = np.array_equal(tree_model.routing.totals(corpus.census[:, DIGEST]), tree_model.statistics["digest"])
    if learned and corpus.all_shards:
        learned = np.array_equal(
            take_census(corpus.shard_set, workers) + weak_census(corpus.weak, workers), corpus.census
        )
    if not learned:
        raise Damaged(path, "the model was edited or damaged: its weights are not those of its documents")
