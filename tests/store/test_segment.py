import pickle

import h5py
import numpy as np
import pytest

from streamhier_store.errors import Damaged, StoreError
from streamhier_store.segment import PAGE, Pieces, Segment, write_segment

RECORD = np.dtype([("id", "<u8"), ("flags", "u1", 3), ("weight", "<f4")])
LONG = np.arange(3 * PAGE // 4 + 5, dtype=np.uint32)
ARRAYS = {"long": LONG, "empty": np.empty(0, np.int64), "records": np.ones(7, RECORD), "strided": LONG[::1000]}


@pytest.fixture
def segment(tmp_path):
    return write_segment(tmp_path / "one.h5", ARRAYS, {"note": ["é", 1]})


def test_arrays_come_back_here_and_in_h5py(segment):
    with h5py.File(segment.path) as file:
        for name, array in ARRAYS.items():
            assert np.array_equal(segment.read(name, array.dtype), array)
            assert np.array_equal(file[name][...], array)
    assert pickle.loads(pickle.dumps(segment)).attributes == {"note": ["é", 1]}
    assert segment.verify() == segment.path.stat().st_size


def test_any_slice_is_read_whatever_pages_it_lies_on(segment):
    edges = [0, 1, PAGE // 4 - 1, PAGE // 4, PAGE // 4 + 1, 3 * PAGE // 4, len(LONG)]
    for at, start in enumerate(edges):
        for stop in edges[at:]:
            assert np.array_equal(segment.read("long", np.uint32, start, stop), LONG[start:stop])


@pytest.mark.parametrize("place", [("long", -1, 2), ("long", 3, 2), ("long", 0, len(LONG) + 1), ("absent", 0, 0)])
def test_a_read_outside_an_array_is_refused(segment, place):
    with pytest.raises(Damaged):
        segment.read(place[0], np.uint32, *place[1:])


def test_pieces_make_the_same_file_as_the_whole_and_must_add_up(tmp_path):
    pieces = np.split(LONG, [0, 1, 5000, 5000, 9000])
    whole = write_segment(tmp_path / "whole.h5", {"a": LONG})
    parted = write_segment(tmp_path / "parted.h5", {"a": Pieces(LONG.dtype, len(LONG), iter(pieces))})
    assert parted.path.read_bytes() == whole.path.read_bytes()
    with pytest.raises(ValueError, match="add up"):
        write_segment(tmp_path / "short.h5", {"a": Pieces(LONG.dtype, len(LONG), pieces[:-1])})


def test_a_name_is_never_used_again(segment):
    with pytest.raises(FileExistsError):
        write_segment(segment.path, {})
    assert np.array_equal(segment.read("long", np.uint32), LONG)


def test_damage_stops_only_the_reads_of_its_page(segment):
    segment.path.write_bytes(segment.path.read_bytes().replace(LONG[-3:].tobytes(), bytes(12)))
    assert np.array_equal(segment.read("long", np.uint32, 0, 100), LONG[:100])
    with pytest.raises(Damaged, match="checksum in long"):
        segment.read("long", np.uint32, len(LONG) - 4, len(LONG) - 3)


def test_verify_finds_a_change_to_any_byte(tmp_path):
    path = tmp_path / "small.h5"
    write_segment(path, {"a": np.arange(5), "none": np.arange(0)}, {"b": 1})
    with open(path, "r+b", buffering=0) as file:
        for offset, byte in enumerate(path.read_bytes()):
            file.seek(offset)
            file.write(bytes([byte ^ 1 << offset % 8]))
            with pytest.raises(StoreError):
                Segment(path).verify()
            file.seek(offset)
            file.write(bytes([byte]))
    assert Segment(path).verify() > 512


def test_every_segment_of_a_model_and_its_export_opens_in_h5py_as_plain_arrays(stock, tmp_path):
    stock.export(tmp_path / "model.h5")
    paths = [*stock.path.glob("segments/*"), tmp_path / "model.h5"]
    assert {path.stem.partition("-")[0] for path in paths} == {"shard", "weights", "vocabulary", "tree", "model"}
    for path in paths:
        with h5py.File(path) as file:
            for name in file.keys() - {"index"}:
                assert file[name][...].tobytes() == Segment(path).read(name, np.uint8).tobytes()
