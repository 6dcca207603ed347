import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import streamhier
from streamhier_store.errors import Damaged, StoreError
from streamhier_store.sealing import read_sealed, write_sealed
from streamhier_store.versions import open_version, version_path
from streamhier_store.writer import Writer
from tests.corpora import answers, contents, documents
from tests.systems import WINDOWS


def commit(folder, number):
    with Writer(folder, create=True, replace=True) as writer:
        segment = writer.outbox.write("part", {"values": np.array([number])})
        return writer.commit({"part": segment.name}, [segment])


def value(version):
    return version.segment(version.state["part"]).read("values", np.int64).item()


def segments(folder):
    return len(list(folder.glob("segments/*")))


@pytest.fixture
def store(tmp_path):
    commit(tmp_path / "store", 10)
    return tmp_path / "store"


def test_the_store_imports_nothing_from_the_library():
    code = "import sys, streamhier_store.writer; sys.exit('streamhier' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_two_versions_are_kept_and_any_that_a_reader_holds(store):
    pinned = open_version(store)
    assert [commit(store, number) for number in (20, 30, 40)] == [2, 3, 4]
    assert (value(pinned), value(open_version(store, 3)), value(open_version(store)), segments(store)) == (
        10,
        30,
        40,
        3,
    )
    with pytest.raises(StoreError, match="no longer kept"):
        open_version(store, 2)
    del pinned
    commit(store, 50)
    assert segments(store) == 2


def test_a_writer_in_another_process_blocks_until_it_dies(store):
    code = "import sys, pathlib; from streamhier_store.writer import Writer\n"
    code += "with Writer(pathlib.Path(sys.argv[1])) as writer: writer.outbox.write('part', {}); print(); input()"
    command = [sys.executable, "-u", "-c", code, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(StoreError, match="another process"):
            commit(store, 20)
        assert (value(open_version(store)), segments(store)) == (10, 2)
        other.kill()
    assert (commit(store, 20), segments(store)) == (2, 2)


def test_only_whole_tasks_of_the_same_job_are_recalled(store):
    with pytest.raises(KeyboardInterrupt), Writer(store) as writer:
        writer.begin("job")
        made = {task: writer.outbox.write("part", {"values": np.arange(3)}) for task in ("whole", "cut", "unfinished")}
        writer.remember("whole", [made["whole"]])
        writer.remember("cut", [made["cut"]])
        raise KeyboardInterrupt
    os.truncate(made["cut"].path, 100)
    with Writer(store) as writer:
        writer.begin("job")
        assert [segment.name for segment in writer.recall("whole")] == [made["whole"].name]
        assert writer.recall("cut") is writer.recall("unfinished") is None
        writer.begin("another")
        assert writer.recall("whole") is None
    assert segments(store) == 1


@pytest.mark.parametrize("name", ["../part-0123456789abcdef.h5", "/part-0123456789abcdef.h5", "notes.txt"])
def test_a_version_can_name_no_file_outside_the_store(store, name):
    path = version_path(store, 1)
    write_sealed(path, read_sealed(path) | {"segments": {name: "0"}})
    with pytest.raises(Damaged, match="bare names"):
        open_version(store)


def test_nothing_is_deleted_while_the_current_version_cannot_be_read(store):
    version_path(store, 1).write_text("")
    with Writer(store):
        pass
    assert segments(store) == 1


@pytest.mark.parametrize("verb", ["train", "update"])
def test_at_every_step_on_the_disk_a_model_is_the_old_or_the_new_one(model, stock, tmp_path, monkeypatch, verb):
    """A copy taken before each flush, rename and deletion is what a kill at that moment would leave."""
    batch, moments = documents(18, seed=1), []

    def watched(step):
        def call(*arguments, **keywords):
            moments.append(contents(model.path))
            return step(*arguments, **keywords)

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        if verb == "train":
            streamhier.train(batch, model.path, force=True, workers=1)
        else:
            model.update(batch, remove=["0-0"], workers=1)
    expected, versions = {1: answers(stock), 2: answers(streamhier.load(model.path))}, []
    for files in moments:
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        for name, data in files.items():
            (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "copy" / name).write_bytes(data)
        left = streamhier.load(tmp_path / "copy")
        assert answers(left) == expected[left.version]
        versions.append(left.version)
    assert versions == sorted(versions)
    assert set(versions) == {1, 2}


def test_a_full_disk_at_any_flush_leaves_a_whole_version(store, monkeypatch):
    fsync, found, flushes = os.fsync, [], 3 if WINDOWS else 6  # There, folders are not flushed.
    for failing in range(flushes):
        calls = iter(range(100))

        def full(descriptor, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            commit(store, 20)
        found.append((value(open_version(store)), segments(store)))
    assert found == ([(10, 1)] * 5 + [(20, 2)])[:flushes]


def test_a_discarded_segment_that_is_still_open_goes_later(tmp_path):
    with Writer(tmp_path / "model", create=True) as writer:
        kept, spare = (writer.outbox.write("part", {"values": np.array([number])}) for number in (1, 2))
        with spare.path.open("rb"):
            writer.discard([spare])
        writer.commit({"part": kept.name}, [kept])
    assert segments(tmp_path / "model") == 1
