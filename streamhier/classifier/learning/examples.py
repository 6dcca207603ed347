"""A node's documents, weighted and renumbered, in chunks that are kept in memory as far as they fit."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamhier.core.runtime.workers import checkpoint
from streamhier.corpus import records
from streamhier.corpus.features.weighting import NO_FACTORS, Numbering, Weighting
from streamhier.corpus.records import KEY_LOW, RecordFilter
from streamhier.corpus.shards import Records
from streamhier_store.writer import Outbox

_thread = threading.local()


class ExampleChunk(NamedTuple):
    offsets: np.ndarray  # int64, (documents + 1)
    features: np.ndarray  # uint32: rows of the weights, 0 being the bias
    values: np.ndarray  # float32
    squares: np.ndarray  # float32: ‖x‖²
    target_offsets: np.ndarray  # int64, (documents + 1)
    targets: np.ndarray  # int32: the children that a document belongs to
    fresh: np.ndarray  # uint8: 0 for a document that the node has learned, 1 for a new one, 2 for a corrected one

    @property
    def documents(self) -> int:
        return len(self.squares)


def fresh_numbering(weighting: Weighting) -> Numbering:
    """This thread's own, emptied: a new one would cost more than most nodes do."""
    if getattr(_thread, "weighting", None) is not weighting:
        _thread.numbering = None
        _thread.numbering, _thread.weighting = Numbering.of(weighting.idf), weighting
    numbering: Numbering = _thread.numbering
    numbering.forget()
    return numbering


def free_numbering() -> None:
    """An idle thread's memory is not counted, and a large node leaves tens of megabytes in its numbering."""
    _thread.numbering = _thread.weighting = None


class Examples:
    """Reads every chunk once to number the features. Only one may be open on a thread."""

    def __init__(
        self,
        sources: Sequence[Callable[[], Records]],
        classes: np.ndarray,
        children: np.ndarray,
        record_filter: RecordFilter,
        weighting: Weighting,
        bias: float,
        room: Callable[[int], int],
        factors: np.ndarray = NO_FACTORS,
        corrected: np.ndarray | None = None,
    ) -> None:
        """The node sends classes[i] (sorted) to children[i]. room(features) is the memory for keeping chunks.

        `factors` scale the values, as in `Weighting.weigh_runs`. `corrected` is as in `Change`.
        """
        self.numbering, self._factors, self._corrected = fresh_numbering(weighting), factors, corrected
        self._sources, self._weighting, self._bias = sources, weighting, bias
        self._routes = classes, children, record_filter.array()
        self._kept: list[ExampleChunk] = []
        self.kept_bytes = self.documents = self.most_documents = 0
        self.several_targets = False
        for index in range(len(sources)):
            chunk = self[index]
            self.documents += chunk.documents
            self.most_documents = max(self.most_documents, chunk.documents)
            self.several_targets |= len(chunk.targets) > chunk.documents
            if len(self._kept) == index:
                self._kept.append(chunk)
                self.kept_bytes += _size(chunk)
            del chunk
            while len(sources) > 1 and self._kept and self.kept_bytes > room(self.numbering.size):
                self.kept_bytes -= _size(self._kept.pop())

    def __len__(self) -> int:
        return len(self._sources)

    @property
    def streamed(self) -> bool:
        return len(self._kept) < len(self)

    def __getitem__(self, index: int) -> ExampleChunk:
        checkpoint()
        if index < len(self._kept):
            return self._kept[index]
        found = self._sources[index]()
        starts, stops, fresh, *targets = records.assign(found.data, found.starts, found.classes, *self._routes)
        fresh = fresh.view(np.uint8)
        if self._corrected is not None:
            ordered = np.sort(found.starts)
            fresh += fresh & np.isin(found.data[ordered[ordered.searchsorted(starts) - 1] + KEY_LOW], self._corrected)
        runs = found.data, found.data.view(np.float32), starts, stops, stops if found.vectors else stops[:0]
        offsets, features, values, squares, *_ = self._weighting.weigh_runs(
            *runs, self.numbering, self._bias, self._factors
        )
        return ExampleChunk(offsets, features, values, squares, targets[0], targets[1], fresh)

    def order(self, seed: int, epoch: int) -> list[tuple[int, int]]:
        """The chunks in the order of this pass, each with the seed of its own shuffle."""
        if len(self) == 1:
            return [(0, (seed + 977 * epoch) % (1 << 62))]
        random = np.random.RandomState([seed % (1 << 32), seed >> 32, epoch])  # whose streams are frozen
        return [(int(index), int(random.randint(1 << 31))) for index in random.permutation(len(self))]


class SolverState:
    """A solver's state for each chunk: in memory as far as it fits, and otherwise in scratch files."""

    def __init__(self, outbox: Outbox, room: int) -> None:
        self._outbox, self._room = outbox, room
        self._places: dict[object, np.ndarray | Path] = {}

    def take(self, key: object, size: int) -> np.ndarray:
        """What was put, or zeros (float32)."""
        place = self._places.get(key)
        if place is None:
            return np.zeros(size, np.float32)
        return np.fromfile(place, np.float32) if isinstance(place, Path) else place

    def put(self, key: object, state: np.ndarray) -> None:
        if key not in self._places:
            fits = state.nbytes <= self._room
            self._room -= state.nbytes * fits
            self._places[key] = state if fits else self._outbox.scratch()
        if isinstance(place := self._places[key], Path):
            with open(place, "r+b" if place.exists() else "wb") as file:
                file.write(state.data)

    def clear(self) -> None:
        for place in self._places.values():
            if isinstance(place, Path):
                place.unlink()
        self._places.clear()


def _size(chunk: ExampleChunk) -> int:
    return sum(array.nbytes for array in chunk)
