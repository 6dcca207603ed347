"""`verify`: check every byte against its checksum, and every part against the others."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.records import DIGEST
from streamhier.options import Resources
from streamhier.state.encoding import open_snapshot
from streamhier.state.snapshot import Snapshot
from streamhier.workers import Workers
from streamhier_store.errors import Damaged, as_previous
from streamhier_store.segment import Segment
from streamhier_store.versions import read_manifest


def verify(path: Path, version: int) -> dict[str, Any]:
    previous = read_manifest(path).previous if path.is_dir() else None
    numbers, sizes = [version] if previous in (None, version) else [version, previous or 0], dict[str, int]()
    with Workers(Resources()) as workers:
        for number in numbers:
            with as_previous(number) if number != version else nullcontext():
                snapshot = open_snapshot(path, number)
                listed = snapshot.version.segments if snapshot.version else {}
                new = {name: segment for name, segment in listed.items() if name not in sizes}
                sizes.update(zip(new, workers.map(Segment.verify, new.values()), strict=True))
                _check_parts(path, snapshot, workers)
    return {"versions": numbers, "files": len(sizes), "bytes": sum(sizes.values())}


def _check_parts(path: Path, snapshot: Snapshot, workers: Workers) -> None:
    tree_model, corpus = snapshot.tree_model, snapshot.spec.corpus
    for row in tree_model.distinct_blocks()[0]:
        tree_model.block(row).read()
    learned = np.array_equal(tree_model.routing.totals(corpus.census[:, DIGEST]), tree_model.statistics["digest"])
    if not learned or (
        corpus.shard_set.shards and not np.array_equal(take_census(corpus.shard_set, workers), corpus.census)
    ):
        raise Damaged(path, "the model was edited or damaged: its weights are not those of its documents")
