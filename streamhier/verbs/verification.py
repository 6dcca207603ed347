"""Checking a stored model: every byte against its checksum, and every part against the others."""

from pathlib import Path
from typing import Any

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.records import DIGEST
from streamhier.options import Resources
from streamhier.verbs.snapshot import Snapshot, open_snapshot
from streamhier.workers import Workers
from streamhier_store.errors import Damaged
from streamhier_store.segment import Segment


def verify(path: Path, version: int, previous: int | None) -> dict[str, Any]:
    numbers = [version] if previous in (None, version) else [version, previous]
    snapshots = [open_snapshot(path, number) for number in numbers]
    segments = {name: segment for one in snapshots if one.version for name, segment in one.version.segments.items()}
    with Workers(Resources()) as workers:
        size = sum(workers.map(Segment.verify, segments.values()))
        for snapshot in snapshots:
            _check_parts(path, snapshot, workers)
    return {"versions": numbers, "files": len(segments), "bytes": size}


def _check_parts(path: Path, snapshot: Snapshot, workers: Workers) -> None:
    cascade, corpus = snapshot.cascade, snapshot.syllabus.corpus
    for row in cascade.distinct_blocks()[0]:
        cascade.block(row).read()
    learned = np.array_equal(cascade.routing.totals(corpus.census[:, DIGEST]), cascade.statistics["digest"])
    if not learned or (corpus.shelf.shards and not np.array_equal(take_census(corpus.shelf, workers), corpus.census)):
        raise Damaged(path, "the model was edited or damaged: its weights are not those of its documents")
