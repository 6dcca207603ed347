import json
from types import SimpleNamespace

import numpy as np
import pytest

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Reject
from streamhier.reading.rejects import Rejects

pytestmark = pytest.mark.usefixtures("flags")

BAD = [Reject(1, "no label", "é,")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(rows, **options):
    with Rejects(ReadOptions(**options)) as rejects:
        for source in ("a.csv", "b.csv"):
            rejects.take(SimpleNamespace(source=source, lines=np.array([4, 9]), files=()), rows)
    return rejects


def test_a_bad_row_stops_the_run_by_default(tmp_path):
    with pytest.raises(InputError, match=r"^a\.csv:9: no label.*--on-error skip"):
        run(BAD)
    assert not list(tmp_path.iterdir())


def test_skipped_rows_are_written_counted_and_mentioned_once(tmp_path, caplog):
    assert run(BAD, on_error="skip").count == 2
    first, _ = (tmp_path / "streamhier-rejects.jsonl").read_bytes().splitlines()
    assert json.loads(first) == {"file": "a.csv", "line": 9, "reason": "no label", "content": "é,"}
    assert len(caplog.records) == 1 and "2 bad rows" in caplog.text


def test_a_clean_run_leaves_nothing(tmp_path, caplog):
    run([], on_error="skip")
    assert not list(tmp_path.iterdir()) and not caplog.records


def test_a_file_that_exists_is_left_alone(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("precious")
    assert run(BAD, on_error="skip", rejects=tmp_path / "a.csv").path.name == "a-2.csv"
    assert (tmp_path / "a.csv").read_text() == "precious" and "a-2.csv" in caplog.text


def test_a_file_that_cannot_be_written_names_the_flag():
    with pytest.raises(OptionError, match="--rejects"):
        run(BAD, on_error="skip", rejects="no/such/folder.jsonl")
