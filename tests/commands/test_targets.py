"""What becomes of the file, link or device that a result is written to."""

import os
import stat

import pytest

import streamhier
from streamhier import OptionError
from streamhier.reading.batch import MAX_BLOCK_ROWS
from tests.corpora import PROBES, documents
from tests.systems import linux_only, posix_only

pytestmark = posix_only

WRITERS = {
    "out.csv": lambda model, path: model.predict(PROBES[:3], output=path),
    "out.parquet": lambda model, path: model.predict(PROBES[:3], output=path),
    "review.csv": lambda model, path: model.predict(PROBES[:3], review=path),
    "model.h5": lambda model, path: model.export(path),
    "report.html": lambda model, path: model.report(documents(20), path),
    "tree.txt": lambda model, path: model.prune("flat", dry_run=True, output=path),
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", WRITERS)
def test_a_link_stays_and_its_target_is_written_and_keeps_its_mode(model, tmp_path, name):
    (tmp_path / "real").mkdir()
    target, link = tmp_path / "real" / "earlier", tmp_path / name
    target.write_text("corrected")
    target.chmod(0o640)
    link.symlink_to(target)
    WRITERS[name](model, link)
    assert (link.readlink(), mode(target), target.stat().st_size > 20) == (target, 0o640, True)
    others = [path.read_text() for path in target.parent.iterdir() if path != target]
    assert others == ["corrected"] * (name == "review.csv")


def test_the_rows_so_far_are_as_private_as_the_file_that_they_will_replace(stock, tmp_path):
    (tmp_path / "out.csv").touch(0o400)
    modes = set()

    def rows():
        yield from ["text"] * 2 * MAX_BLOCK_ROWS
        modes.add(mode(tmp_path / ".out.csv.partial"))

    stock.predict(rows(), output=tmp_path / "out.csv")
    assert (modes, mode(tmp_path / "out.csv")) == ({0o600}, 0o400)


def test_a_pipe_a_loop_and_a_link_to_nowhere_are_refused(stock, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    (tmp_path / "lost.csv").symlink_to("missing/out.csv")
    for name in ("pipe.csv", "loop.csv", "lost.csv"):
        with pytest.raises(OptionError, match="give the name of a file"):
            stock.predict(PROBES, output=tmp_path / name)
    assert (tmp_path / "pipe.csv").is_fifo()


@linux_only
def test_everything_works_in_a_folder_whose_name_is_not_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    model = streamhier.train(documents(30), folder / "model", features="words")
    for name, write in WRITERS.items():
        write(model, folder / name)
    assert (folder / "out.parquet").read_bytes().endswith(b"PAR1")
    assert len(streamhier.load(folder / "model.h5").predict(PROBES)) == len(PROBES)
