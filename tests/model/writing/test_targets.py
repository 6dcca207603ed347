"""What becomes of the file, link or device that a result is written to."""

import gzip
import os
import stat

import pytest

import streamhier
from streamhier import OptionError
from streamhier.model.writing.workbooks import write_workbook
from streamhier.reading.batch import MAX_BLOCK_ROWS
from tests.corpora import PATHS, PROBES, documents, write_jsonl, write_table
from tests.systems import linux_only, posix_only

pytestmark = posix_only

WRITERS = {
    **{
        name: lambda model, path, **more: model.predict(PROBES[:3], output=path, **more)
        for name in ("out.csv", "out.parquet", "out.tsv.gz", "out.jsonl", "out.xlsx")
    },
    "review.csv": lambda model, path, **more: model.predict(PROBES[:3], review=path, **more),
    "review.xlsx": lambda model, path, **more: model.predict(PROBES[:3], review=path, **more),
    "audit.csv": lambda model, path, **more: streamhier.audit(documents(60), output=path, features="words", **more),
    "model.h5": lambda model, path, **more: model.export(path, **more),
    "report.html": lambda model, path, **more: model.report(documents(20), path, **more),
    "tree.txt": lambda model, path, **more: model.prune("flat", dry_run=True, output=path, **more),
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
    WRITERS[name](model, link, force=True)
    assert (link.readlink(), mode(target), target.stat().st_size > 20) == (target, 0o640, True)
    others = [path.read_text() for path in target.parent.iterdir() if path != target]
    assert others == ["corrected"] * name.startswith(("review", "audit"))


@pytest.mark.parametrize("name", WRITERS)
def test_an_empty_file_or_an_earlier_result_is_replaced_and_other_data_is_not(model, tmp_path, name):
    (path := tmp_path / name).touch()
    for _ in range(2):
        WRITERS[name](model, path)
    assert path.stat().st_size > 20
    for other in other_data(tmp_path):
        path.write_bytes(other)
        with pytest.raises(OptionError, match=r"holds other data.*force=True"):
            WRITERS[name](model, path)
        assert path.read_bytes() == other


def other_data(folder):
    table = write_table(folder / "table", documents(3)).read_bytes()
    write_workbook(folder / "workbook", [["id", "text", "path", "score"], ["1", "level_scores", "model_version", 1]])
    lines = write_jsonl(folder / "lines", documents(3)).read_bytes()
    workbook = (folder / "workbook").read_bytes()
    return table, gzip.compress(table), lines, b"\n" + lines, workbook, workbook[:99], b"PAR1", b"<!doctype html>\n"


def test_a_review_that_a_spreadsheet_has_saved_is_set_aside(stock, tmp_path):
    (tmp_path / "review.csv").write_bytes(b"id;Text;path;Checked\r\n1;caf\xe9;a;x\r\n")
    stock.predict(PROBES[:3], review=tmp_path / "review.csv")
    assert b"caf\xe9" in (tmp_path / "review-old-1.csv").read_bytes()


def test_a_pruned_tree_does_not_replace_the_taxonomy(model, tmp_path):
    (path := tmp_path / "taxonomy.txt").write_text("".join(" > ".join(path) + "\n" for path in PATHS))
    with pytest.raises(OptionError, match="holds other data"):
        model.prune("flat", output=path)
    assert (model.version, path.read_text().count(">")) == (1, 2 * len(PATHS))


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
