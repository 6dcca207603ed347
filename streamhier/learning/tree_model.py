"""A trained routing tree: where each node's weights lie, and what is known about each child's classifier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.learning import blocks, packing
from streamhier.runtime.workers import Workers
from streamhier.taxonomy.routing import Routing
from streamhier_store.errors import Damaged
from streamhier_store.segment import Pieces, Segment
from streamhier_store.writer import Outbox

# `size` is in 32-bit integers, as the block is searched. One that is stored in fewer is packed.
BLOCK = np.dtype(
    [
        ("node", "<u4"),
        ("first", "<u4"),
        ("count", "<u4"),
        ("segment", "<u4"),
        ("start", "<u8"),
        ("stop", "<u8"),
        ("size", "<u8"),
    ]
)
# One for each routing node, about the classifier that tells it from its siblings. `digest` and `records` are of the
# documents below it now; the rest is as of the last full fit, which had `fitted` records there.
STATISTICS = np.dtype(
    [
        ("digest", "<u8"),
        ("records", "<u8"),
        ("fitted", "<u8"),
        ("objective", "<f4"),  # f*_c
        ("norm", "<f4"),  # ‖w‖
        ("distance", "<f4"),  # C(v)
        ("cutoff", "<f4"),
        ("features", "<u4"),
        ("epochs", "<u4"),
    ]
)
SEGMENT_INTS = 1 << 21
_LEAST_LIVE = 0.75
_MOST_SMALL_SEGMENTS = 8


class StoredBlock(NamedTuple):
    segment: Segment
    start: int
    stop: int
    size: int
    first: int
    children: int

    def read(self) -> np.ndarray:
        block = self.segment.read("weights", np.uint32, self.start, self.stop)
        if len(block) < self.size:
            block = packing.unpacked(block)
        if len(block) != self.size or not blocks.is_valid(block, self.first, self.children):
            raise Damaged(self.segment.path, "the file is damaged: a block of weights in it is not valid")
        return block


@dataclass(frozen=True, eq=False)
class TreeModel:
    routing: Routing
    blocks: np.ndarray  # BLOCK, in order of node and child
    segments: Sequence[Segment]
    stored_statistics: np.ndarray | Segment  # Prediction never needs them.

    @cached_property
    def statistics(self) -> np.ndarray:
        source = self.stored_statistics
        if isinstance(source, np.ndarray):
            return source
        return source.read("statistics", STATISTICS, 0, len(self.routing))

    @cached_property
    def first_block(self) -> np.ndarray:
        return np.searchsorted(self.blocks["node"], np.arange(len(self.routing) + 1))

    @cached_property
    def group_bounds(self) -> np.ndarray:
        """The classifiers of node n are the blocks from [2n] to [2n + 1], and its centroids those from there on."""
        groups = 2 * self.blocks["node"].astype(np.int64) + self._holds_centroids
        return np.searchsorted(groups, np.arange(2 * len(self.routing) + 1))

    @property
    def has_centroids(self) -> bool:
        return bool(self._holds_centroids.any())

    @cached_property
    def _holds_centroids(self) -> np.ndarray:
        """By block. In a node of k children, the centroid of child i is stored under the number k + i."""
        return np.asarray(self.blocks["first"] >= self.routing.widths[self.blocks["node"]])

    @cached_property
    def block_sizes(self) -> np.ndarray:
        return self.blocks["size"].astype(np.int64)

    @property
    def size(self) -> int:
        """The bytes of the weights, as they are stored."""
        table = self.blocks[self.distinct_blocks()[0]]
        return 4 * int((table["stop"] - table["start"]).sum())

    def without_centroids(self) -> "TreeModel":
        return replace(self, blocks=self.blocks[~self._holds_centroids])

    def block(self, index: int) -> StoredBlock:
        _, first, count, segment, start, stop, size = self.blocks[index].item()
        return StoredBlock(self.segments[segment], start, stop, size, first, count)

    def blocks_of(self, node: int) -> list[StoredBlock]:
        return [self.block(index) for index in range(self.first_block[node], self.first_block[node + 1])]

    def distinct_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """One row for each stored block, in stored order, and each row's place among those. The copies of a node
        with several parents share their blocks."""
        places = self.blocks["segment"].astype(np.uint64) << np.uint64(40) | self.blocks["start"]
        return np.unique(places, return_index=True, return_inverse=True)[1:]

    def is_valid(self, classes: int) -> bool:
        """Whether kernels can follow these arrays safely."""
        first_child, nodes, table = self.routing.first_child, self.routing.nodes, self.blocks
        size = len(nodes)
        if not size or len(first_child) != size + 1 or first_child[0] != 1 or first_child[-1] != size:
            return False
        if (np.diff(first_child) < 0).any() or (first_child[:-1] <= np.arange(size)).any():
            return False
        if nodes.min() < 0 or nodes.max() >= classes or (table["segment"] >= len(self.segments)).any():
            return False
        order = table["node"].astype(np.int64) << 32 | table["first"]
        if (table["node"] >= size).any() or (np.diff(order) < 0).any():
            return False
        if not np.all((table["start"] < table["stop"]) & (table["stop"] < 1 << 40) & (table["size"] < 1 << 32)):
            return False
        widths = self.routing.widths[table["node"]]
        if (table["first"].astype(np.int64) + table["count"] > 2 * widths).any():
            return False
        table = table[table["first"] < widths]
        counts = table["count"].astype(np.int64)
        tiled = first_child[table["node"]] + table["first"].astype(np.int64) == 1 + np.cumsum(counts) - counts
        inside = table["first"] + counts <= self.routing.widths[table["node"]]
        return bool(tiled.all() and inside.all() and counts.sum() == size - 1)

    def packed(self) -> tuple[np.ndarray, Pieces]:
        """For an export: the table of blocks, and all of them packed end to end, in one segment."""
        rows, copies = self.distinct_blocks()
        sizes = np.array([packing.packed_size(self.block(row).read()) for row in rows], np.int64)
        table, stops = self.blocks.copy(), np.cumsum(sizes)
        table["segment"], table["start"], table["stop"] = 0, (stops - sizes)[copies], stops[copies]
        pieces = (packing.packed(self.block(row).read()) for row in rows)
        return table, Pieces(np.dtype("<u4"), int(sizes.sum()), pieces)

    def compacted(self, outbox: Outbox, workers: Workers) -> "TreeModel":
        """With the blocks of mostly dead or very small segments copied to new ones, and unused segments dropped."""
        rows = self.distinct_blocks()[0]
        table, lengths = self.blocks[rows], self.block_sizes[rows]
        live = np.bincount(table["segment"], lengths, len(self.segments))
        sizes = np.array(
            [s.size("weights", np.uint32) if used else 0 for s, used in zip(self.segments, live, strict=True)]
        )
        small = (live > 0) & (live < SEGMENT_INTS // 8)
        moving = small if small.sum() > _MOST_SMALL_SEGMENTS else np.zeros_like(small)
        for segment in np.argsort(live / np.maximum(sizes, 1), kind="stable"):
            if live.sum() >= _LEAST_LIVE * np.where(moving, live, sizes).sum():
                break
            moving[segment] = True
        return self._with_copies(np.flatnonzero(moving[table["segment"]]), np.asarray, outbox, workers)

    def edited(self, edit: Callable[[np.ndarray], np.ndarray], outbox: Outbox, workers: Workers) -> "TreeModel":
        return self._with_copies(np.arange(len(self.distinct_blocks()[0])), edit, outbox, workers)

    def _with_copies(
        self, moved: np.ndarray, edit: Callable[[np.ndarray], np.ndarray], outbox: Outbox, workers: Workers
    ) -> "TreeModel":
        """With these of the distinct blocks edited and in new segments, and unused segments dropped."""
        rows, copies = self.distinct_blocks()
        table, segments = self.blocks[rows], list(self.segments)

        def copied(part: np.ndarray) -> tuple[np.ndarray, np.ndarray, Segment]:
            made = [edit(self.block(at).read()) for at in rows[part]]
            return part, np.array(list(map(len, made))), outbox.write("weights", {"weights": np.concatenate(made)})

        for part, sizes, segment in workers.map(copied, _parts(moved, self.block_sizes[rows[moved]]), here=True):
            table["segment"][part], table["size"][part] = len(segments), sizes
            table["start"][part], table["stop"][part] = np.cumsum(sizes) - sizes, np.cumsum(sizes)
            segments.append(segment)
        used, table["segment"] = np.unique(table["segment"], return_inverse=True)
        table = table[copies]
        table["node"] = self.blocks["node"]
        return replace(self, blocks=table, segments=[segments[index] for index in used])


def _parts(items: np.ndarray, sizes: np.ndarray) -> Iterator[np.ndarray]:
    if len(items):
        yield from np.split(items, np.flatnonzero(np.diff(np.cumsum(sizes) // SEGMENT_INTS)) + 1)
