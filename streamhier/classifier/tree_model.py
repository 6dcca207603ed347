"""A trained routing tree: where each node's weights lie, and what is known about each child's classifier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from streamhier.classifier import blocks, packing, patches
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.identities import distinct
from streamhier.taxonomy.routing import Routing
from streamhier_store.errors import Damaged
from streamhier_store.segment import Pieces, Segment
from streamhier_store.writer import Outbox

# `size` is in 32-bit integers, as the block is searched. One that is stored in fewer is packed; or, if it has a base,
# is a patch to that.
BLOCK = np.dtype(
    [
        ("node", "<u4"),
        ("first", "<u4"),
        ("count", "<u4"),
        ("segment", "<u4"),
        ("start", "<u8"),
        ("stop", "<u8"),
        ("size", "<u8"),
        ("base_segment", "<u4"),
        ("base_start", "<u4"),
        ("base_stop", "<u4"),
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
_PLACE, _BASE = ("segment", "start", "stop"), ("base_segment", "base_start", "base_stop")
SEGMENT_INTS = 1 << 21
_LEAST_LIVE = 0.75  # A file of weights with less than this still in use is written again.
_MOST_SMALL_SEGMENTS = 8  # More are merged, so that a reader opens few files.


class Piece(NamedTuple):
    """A block or a patch, as it lies in the store."""

    segment: Segment
    start: int
    stop: int

    def read(self) -> np.ndarray:
        return self.segment.read("weights", np.uint32, self.start, self.stop)


class WeightBlock(NamedTuple):
    piece: Piece
    base: Piece | None
    size: int
    first: int
    children: int

    def read(self) -> np.ndarray:
        block = self.piece.read()
        if self.base:
            base = self.base.read()
            self._require(patches.is_valid(block, self.children) and blocks.is_valid(base, self.first, self.children))
            block = patches.applied(block, base)
        elif len(block) < self.size:
            block = packing.unpacked(block)
        self._require(len(block) == self.size and blocks.is_valid(block, self.first, self.children))
        return block

    def patch_to(self, adjusted: np.ndarray, changed: np.ndarray) -> np.ndarray | None:
        """From this block's base, or itself, if that is worth storing. `changed` are the features that differ."""
        earlier = patches.features_of(self.piece.read(), self.children) if self.base else changed[:0]
        patch = patches.patch_of(adjusted, distinct(np.append(earlier, changed)))
        return patch if len(patch) <= patches.MOST_SHARE * len(adjusted) else None

    def _require(self, valid: bool) -> None:
        if not valid:
            raise Damaged(self.piece.segment.path, "the file is damaged: a block of weights in it is not valid")


@dataclass(frozen=True, eq=False)
class TreeModel:
    routing: Routing
    blocks: np.ndarray  # BLOCK, in order of node and child
    segments: Sequence[Segment]
    stored_statistics: np.ndarray | Segment  # Prediction never needs them.

    @classmethod
    def empty(cls) -> "TreeModel":
        """A root with no children."""
        root = Routing(np.ones(2, np.int32), np.zeros(1, np.int32))
        return cls(root, np.empty(0, BLOCK), [], np.zeros(1, STATISTICS))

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
        return 4 * int(np.diff(self._pieces()[0][:, 1:]).sum())

    def without_centroids(self) -> "TreeModel":
        return replace(self, blocks=self.blocks[~self._holds_centroids])

    def block(self, index: int) -> WeightBlock:
        _, first, count, segment, start, stop, size, *base = self.blocks[index].item()
        piece = self._piece(segment, start, stop)
        return WeightBlock(piece, self._piece(*base) if base[2] else None, size, first, count)

    def _piece(self, segment: int, start: int, stop: int) -> Piece:
        return Piece(self.segments[segment], start, stop)

    def blocks_of(self, node: int) -> list[WeightBlock]:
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
        if nodes.min() < 0 or nodes.max() >= classes or (table["base_start"] > table["base_stop"]).any():
            return False
        if (np.maximum(table["segment"], table["base_segment"]) >= len(self.segments)).any():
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
        table, stops = self._without_bases(), np.cumsum(sizes)
        table["segment"], table["start"], table["stop"] = 0, (stops - sizes)[copies], stops[copies]
        pieces = (packing.packed(self.block(row).read()) for row in rows)
        return table, Pieces(np.dtype("<u4"), int(sizes.sum()), pieces)

    def compacted(self, outbox: Outbox, workers: Workers, *, thorough: bool = False) -> "TreeModel":
        """With the pieces in mostly dead or very small segments copied to new ones, and unused segments dropped.

        thorough: no dead piece is left.
        """
        pieces, copies = self._pieces()
        lengths, segments = pieces[:, 2] - pieces[:, 1], list(self.segments)
        live = np.bincount(pieces[:, 0], lengths, len(segments))
        sizes = np.array([s.size("weights", np.uint32) if used else 0 for s, used in zip(segments, live, strict=True)])
        small = (live > 0) & (live < SEGMENT_INTS // 8)
        moving = small if small.sum() > _MOST_SMALL_SEGMENTS else np.zeros_like(small)
        for segment in np.argsort(live / np.maximum(sizes, 1), kind="stable"):
            if live.sum() >= (1 if thorough else _LEAST_LIVE) * np.where(moving, live, sizes).sum():
                break
            moving[segment] = True
        moved = np.flatnonzero(moving[pieces[:, 0]])
        pieces[moved] = _written(
            lambda at: self._piece(*pieces[at].tolist()).read(), moved, lengths[moved], segments, outbox, workers
        )
        used, pieces[:, 0] = np.unique(pieces[:, 0], return_inverse=True)
        table, patched = self.blocks.copy(), self.blocks["base_stop"] > 0
        for own, base, column in zip(_PLACE, _BASE, pieces[copies].T, strict=True):
            table[own], table[base][patched] = np.split(column, [len(table)])
        return replace(self, blocks=table, segments=[segments[index] for index in used])

    def edited(self, edit: Callable[[np.ndarray], np.ndarray], outbox: Outbox, workers: Workers) -> "TreeModel":
        (rows, copies), table, segments = self.distinct_blocks(), self._without_bases(), list[Segment]()
        places = _written(
            lambda row: edit(self.block(row).read()), rows, self.block_sizes[rows], segments, outbox, workers
        )
        table["segment"], table["start"], table["stop"] = places[copies].T
        table["size"] = table["stop"] - table["start"]
        return replace(self, blocks=table, segments=segments)

    def _pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ones, as (segment, start, stop); and the place among those of each block, then of each base."""
        columns = (self.blocks, _PLACE), (self.blocks[self.blocks["base_stop"] > 0], _BASE)
        places = np.concatenate([np.array([table[name] for name in names], np.int64).T for table, names in columns])
        rows, copies = np.unique(places[:, 0] << 40 | places[:, 1], return_index=True, return_inverse=True)[1:]
        return places[rows], copies

    def _without_bases(self) -> np.ndarray:
        table = self.blocks.copy()
        table[list(_BASE)] = 0
        return table


def _written(
    make: Callable[[int], np.ndarray],
    items: np.ndarray,
    sizes: np.ndarray,
    segments: list[Segment],
    outbox: Outbox,
    workers: Workers,
) -> np.ndarray:
    """Add segments with the piece that each item makes, of about that size. Returns their (segment, start, stop)."""

    def write(part: np.ndarray) -> tuple[list[int], Segment]:
        made = list(map(make, part))
        return list(map(len, made)), outbox.write("weights", {"weights": np.concatenate(made)})

    places = list[tuple[int, int, int]]()
    for lengths, segment in workers.map(write, _parts(items, sizes), here=True):
        places += [(len(segments), *ends) for ends in pairwise(accumulate(lengths, initial=0))]
        segments.append(segment)
    return np.array(places, np.int64).reshape(-1, 3)


def _parts(items: np.ndarray, sizes: np.ndarray) -> Iterator[np.ndarray]:
    if len(items):
        yield from np.split(items, np.flatnonzero(np.diff(np.cumsum(sizes) // SEGMENT_INTS)) + 1)
