import errno
import os
import sys
import threading

import pytest

from streamhier_store import disk
from streamhier_store.sealing import read_sealed, write_sealed
from tests.systems import posix_only


@posix_only
@pytest.mark.parametrize("supported", [True, False])
def test_macos_is_asked_to_flush_the_drive_itself(tmp_path, monkeypatch, supported):
    """The system calls are stand-ins, so that this runs on Linux too."""
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not supported:
            raise OSError(errno.ENOTSUP, "not supported")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(disk.fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(disk.fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    write_sealed(tmp_path / "manifest.json", {})
    assert calls == (["full"] if supported else ["full", "plain"]) * 2  # the file, and its folder


def test_a_file_that_a_reader_has_open_for_a_moment_is_replaced(tmp_path):
    path = tmp_path / "manifest.json"
    write_sealed(path, {"current": 1})
    with path.open() as reader:
        closing = threading.Timer(0.1, reader.close)
        closing.start()
        write_sealed(path, {"current": 2})
        closing.join()
    assert read_sealed(path)["current"] == 2
