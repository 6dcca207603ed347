"""For tests of what only some operating systems can do."""

import sys

import pytest

WINDOWS = sys.platform == "win32"

posix_only = pytest.mark.skipif(WINDOWS, reason="Windows has no fork or modes, and an open file stays where it is")
windows_only = pytest.mark.skipif(not WINDOWS, reason="only Windows does this")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows or measures this")


def files_in(folder):
    """Without the checksums of outputs, which only Linux keeps in the files' attributes."""
    return sorted(path.name for path in folder.iterdir() if sys.platform == "linux" or path.suffix != ".checksum")
