"""A segment: an HDF5 file of named one-dimensional arrays, written once and read by position.

The HDF5 library lays the file out, and any HDF5 tool can read it. Reading here does not use the library: it has one
lock for the whole process, can crash on a damaged file, and follows links to other files. A header in HDF5's user
block points to an index of the arrays and the checksums of their pages.
"""

import json
import os
import struct
import weakref
from collections.abc import Callable, Iterable, Mapping
from io import BufferedRandom
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from xxhash import xxh3_64, xxh3_64_intdigest

from streamhier_store.errors import MISSING, Absent, Damaged, StoreError
from streamhier_store.holding import Hold, OpenFile
from streamhier_store.sealing import CONTAINER_VERSION, check_format

PAGE = 1 << 14
MAGIC = b"streamhier-store"
_HEADER = struct.Struct("<16s6Q")  # magic, format, file size, index offset, index bytes, JSON bytes, index checksum
_USER_BLOCK = 512
_STRIDE = 256 * PAGE


class Pieces(NamedTuple):
    """An array too large to hold, as consecutive pieces."""

    dtype: np.dtype
    size: int
    pieces: Iterable[np.ndarray]


class _Index(NamedTuple):
    arrays: dict[str, tuple[int, int, int]]  # offset in the file, bytes, first page
    attributes: dict[str, Any]
    pages: np.ndarray
    checksum: str


class Segment:
    """Reads verified slices. It can be shared by threads, and sent to other processes."""

    def __init__(self, path: Path, checksum: str | None = None) -> None:
        """`checksum` is the one to expect of the file's index, which covers every page."""
        self.path = path
        self._expected = checksum
        self._export: OpenFile | None = None
        self._hold: Callable[[], Hold | None] = lambda: None
        self._known_index: _Index | None = None

    @classmethod
    def held(cls, path: Path) -> "Segment":
        """A file outside a store, kept open so that it can be replaced while it is in use."""
        segment, start = cls(path), bytearray(len(MAGIC))
        segment._export = OpenFile(path)
        count = segment._export.read_into(memoryview(start), 0)
        if not MAGIC.startswith(start[:count] or b" "):
            raise StoreError(f"{path}: not a model, or damaged at its start; give a model folder or an export")
        return segment

    def read_through(self, hold: Hold) -> None:
        """For as long as the hold lasts; a segment left in some cache must not keep its version on the disk."""
        self._hold = weakref.ref(hold)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Segment) and (self.path, self.checksum) == (other.path, other.checksum)

    def __hash__(self) -> int:
        return hash(self.checksum)

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.path, self.checksum)

    @property
    def checksum(self) -> str:
        return self._expected or self._index.checksum

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def file_size(self) -> int:
        return self._open().size

    @property
    def attributes(self) -> dict[str, Any]:
        return self._index.attributes

    def __contains__(self, array: str) -> bool:
        return array in self._index.arrays

    def size(self, array: str, dtype: DTypeLike) -> int:
        return self._place(array)[1] // np.dtype(dtype).itemsize

    def read(self, array: str, dtype: DTypeLike, start: int = 0, stop: int | None = None) -> np.ndarray:
        """array[start:stop], after checking the pages that it lies on."""
        offset, size, first_page = self._place(array)
        width = np.dtype(dtype).itemsize
        low, high = start * width, size if stop is None else stop * width
        if not 0 <= low <= high <= size or size % width:
            raise Damaged(self.path, f"the file is damaged: {array} has no items {start} to {stop}")
        page = low // PAGE
        data = self._bytes(offset + page * PAGE, min(size, -(-high // PAGE) * PAGE) - page * PAGE)
        found = _page_checksums(data)
        if found != self._index.pages[first_page + page : first_page + page + len(found)].tolist():
            raise self._changed(f"the file was damaged or edited: a checksum in {array} does not match")
        return data[low - page * PAGE : high - page * PAGE].view(dtype)

    def verify(self) -> int:
        """Check every byte, HDF5's own included, and return how many there are."""
        for array, (_, size, _) in self._index.arrays.items():
            for start in range(0, size, _STRIDE):
                self.read(array, np.uint8, start, min(size, start + _STRIDE))
        size, (recorded,) = self.file_size, struct.unpack("<Q", self._bytes(_HEADER.size, 8).data)
        if recorded != _frame_checksum(lambda *place: self._bytes(*place).data, size, self._index.arrays.values()):
            raise self._changed("the file was damaged or edited: its HDF5 structure has changed")
        return size

    def _place(self, array: str) -> tuple[int, int, int]:
        if array not in self._index.arrays:
            raise Damaged(self.path, f"the file is damaged: it has no array {array}")
        return self._index.arrays[array]

    def _bytes(self, offset: int, size: int) -> np.ndarray:
        data, file, done = np.empty(size, np.uint8), self._open(), 0
        while done < size:
            if not (count := file.read_into(data[done:].data, offset + done)):
                raise self._changed("the file is truncated")
            done += count
        return data

    def _open(self) -> OpenFile:
        hold = self._hold()
        try:
            return self._export or (hold.open(self.name) if hold else OpenFile(self.path))
        except FileNotFoundError:
            model = self.path.parent.parent
            if hold.deleted if hold else not model.exists():
                raise Absent(model, "the model was deleted or moved while in use; load it again") from None
            raise Damaged(self.path, MISSING) from None

    def _changed(self, cause: str) -> StoreError:
        """An export that another was copied over is not damaged."""
        if self._export and self._export.overwritten:
            return StoreError(
                f"{self.path}: the file was overwritten while in use; load it again. To replace an export that is in "
                "use, rename the new one over it"
            )
        return Damaged(self.path, cause)

    @property
    def _index(self) -> _Index:
        # Not a cached_property: before Python 3.12 that takes a lock, which a fork would inherit held.
        self._known_index = self._known_index or self._read_index()
        return self._known_index

    def _read_index(self) -> _Index:
        magic, format_, size, offset, length, json_length, checksum = _HEADER.unpack(self._bytes(0, _HEADER.size).data)
        if magic != MAGIC:
            raise Damaged(self.path, "the file was damaged or replaced: it has no header")
        check_format(self.path, format_)
        if (actual := self.file_size) != size:
            cause = "truncated" if actual < size else "edited or damaged"
            raise Damaged(self.path, f"the file is {cause}: it has {actual:,} bytes, not {size:,}")
        if not json_length <= length <= size - offset or (length - json_length) % 8:
            raise Damaged(self.path, "the file is damaged: its header is not valid")
        data = self._bytes(offset, length)
        if xxh3_64_intdigest(data.data) != checksum or self._expected not in (None, f"{checksum:016x}"):
            raise Damaged(self.path, "the file was damaged or replaced: the checksum of its index does not match")
        try:
            listing = json.loads(data[length - json_length :].tobytes())
            arrays = {name: (int(at), int(count), int(page)) for name, (at, count, page) in listing["arrays"].items()}
            if any(min(place) < 0 or place[0] + place[1] > size for place in arrays.values()):
                raise ValueError
            pages = data[: length - json_length].view("<u8")
            return _Index(arrays, dict(listing["attributes"]), pages, f"{checksum:016x}")
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Damaged(self.path, "the file is damaged: its index is not valid") from None


def write_segment(
    path: Path,
    arrays: Mapping[str, np.ndarray | Pieces],
    attributes: Mapping[str, Any] | None = None,
    opener: Callable[[str, int], int] | None = None,
) -> Segment:
    """Write a new file, which is not durable until it is synced. An existing file is never reused."""
    sizes = {name: array.size * array.dtype.itemsize for name, array in arrays.items()}
    first_pages = np.cumsum([0, *(-(-size // PAGE) for size in sizes.values())]).tolist()

    def listing(offsets: Mapping[str, int]) -> bytes:
        places = {name: [offsets[name], sizes[name], page] for name, page in zip(sizes, first_pages, strict=False)}
        return json.dumps({"arrays": places, "attributes": attributes or {}}).encode()

    json_length = len(listing(dict.fromkeys(sizes, 1 << 63)))
    index_length = 8 * first_pages[-1] + json_length
    with open(path, "x+b", opener=opener) as file:
        shapes = {name: (array.dtype, array.size) for name, array in arrays.items()}
        offsets = _lay_out(file, {**shapes, "index": (np.dtype(np.uint8), index_length)})
        pages: list[int] = []
        for name, array in arrays.items():
            file.seek(offsets[name])
            pages += _write_pages(file, array.pieces if isinstance(array, Pieces) else [array], sizes[name])
        index = np.array(pages, "<u8").tobytes() + listing(offsets).ljust(json_length)
        file.seek(offsets["index"])
        file.write(index)
        checksum, size = xxh3_64_intdigest(index), file.seek(0, os.SEEK_END)

        def read(offset: int, count: int) -> bytes:
            file.seek(offset)
            return file.read(count)

        frame = _frame_checksum(read, size, [(offsets[name], sizes[name], 0) for name in sizes])
        file.seek(0)
        file.write(_HEADER.pack(MAGIC, CONTAINER_VERSION, size, offsets["index"], index_length, json_length, checksum))
        file.write(struct.pack("<Q", frame))
    return Segment(path, f"{checksum:016x}")


class _Sketch:
    """A sparse file in memory for HDF5 to lay a segment out in: a write that fails inside HDF5 can crash it."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.position = self.end = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.end)[whence]
        return self.position

    def tell(self) -> int:
        return self.position

    def read(self, size: int) -> bytes:
        data = bytearray(size)
        for offset, written in self.writes:
            low, high = max(offset, self.position), min(offset + len(written), self.position + size)
            if low < high:
                data[low - self.position : high - self.position] = written[low - offset : high - offset]
        self.position += size
        return bytes(data)

    def write(self, data: memoryview) -> int:
        self.writes.append((self.position, bytes(data)))
        self.position += len(data)
        self.end = max(self.end, self.position)
        return len(data)

    def truncate(self, size: int) -> int:
        self.end = size
        return size

    def flush(self) -> None:
        pass


def _lay_out(file: BufferedRandom, shapes: Mapping[str, tuple[np.dtype, int]]) -> dict[str, int]:
    """Write HDF5's structure with room for each dataset, and return where each one's bytes go."""
    import h5py

    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    plan.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    plan.set_obj_track_times(False)
    sketch, offsets = _Sketch(), {}
    with h5py.File(sketch, "w", libver=("v110", "v110"), userblock_size=_USER_BLOCK) as hdf5:
        for name, (dtype, size) in shapes.items():
            space = h5py.h5s.create_simple((size,))
            dataset = h5py.h5d.create(hdf5.id, name.encode(), h5py.h5t.py_create(dtype), space, dcpl=plan)
            offsets[name] = dataset.get_offset() if size else _USER_BLOCK
    for offset, data in sketch.writes:
        file.seek(offset)
        file.write(data)
    file.truncate(sketch.end)
    return offsets


def _write_pages(file: BufferedRandom, pieces: Iterable[np.ndarray], size: int) -> list[int]:
    pages: list[int] = []
    rest = np.empty(0, np.uint8)
    for piece in pieces:
        data = np.ascontiguousarray(piece).view(np.uint8)
        size -= file.write(data.data)
        data = np.concatenate([rest, data]) if len(rest) else data
        whole = len(data) // PAGE * PAGE
        pages += _page_checksums(data[:whole])
        rest = data[whole:]
    if size:
        raise ValueError("the pieces do not add up to the declared size")
    return pages + _page_checksums(rest)


def _page_checksums(data: np.ndarray) -> list[int]:
    view = data.data
    return [xxh3_64_intdigest(view[start : start + PAGE]) for start in range(0, len(view), PAGE)]


def _frame_checksum(
    read: Callable[[int, int], bytes | memoryview], end: int, places: Iterable[tuple[int, int, int]]
) -> int:
    """The checksum of all that lies outside the header and the arrays."""
    digest, position = xxh3_64(), _HEADER.size + 8
    for offset, size, _ in [*sorted(places), (end, 0, 0)]:
        for start in range(position, offset, _STRIDE):
            digest.update(read(start, min(_STRIDE, offset - start)))
        position = max(position, offset + size)
    return digest.intdigest()
