"""What is written is no more readable than what was read."""

import os
import stat
import struct

import pytest

import streamhier
from tests.corpora import PROBES, documents, write_jsonl
from tests.systems import posix_only

pytestmark = posix_only


@pytest.fixture(autouse=True)
def _usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def rows_in(path, mode, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_jsonl(path, documents(60, seed=seed)).chmod(mode)
    return path


def modes(*paths):
    return {stat.S_IMODE(path.stat().st_mode) for top in paths for path in (top, *top.rglob("*"))}


@pytest.mark.parametrize(("mode", "made"), [(0o600, {0o600, 0o700}), (0o640, {0o640, 0o750}), (0o644, {0o644, 0o755})])
def test_a_model_and_its_updates_follow_the_training_file(tmp_path, mode, made):
    model = streamhier.train(rows_in(tmp_path / "a.jsonl", mode), tmp_path / "model", features="words")
    assert modes(model.path) == made
    model.update(rows_in(tmp_path / "b.jsonl", 0o644, seed=1))
    model.rollback()
    assert modes(model.path) == made


def test_private_validation_documents_count_even_as_paths_that_come_one_by_one(tmp_path):
    rows_in(tmp_path / "v.jsonl", 0o600, seed=1)
    model = streamhier.train(documents(60), tmp_path / "model", features="words", validation=tmp_path.glob("*.jsonl"))
    assert modes(model.path) == {0o600, 0o700}


def test_a_private_batch_tightens_the_model_once_it_is_learned(model, tmp_path):
    batch, before = rows_in(tmp_path / "a.jsonl", 0o600, seed=1), modes(model.path)
    model.update(batch, dry_run=True)
    assert modes(model.path) == before
    model.update(batch)
    assert modes(model.path) == {0o600, 0o700}


@pytest.mark.parametrize(("file", "folder"), [(0o600, 0o700), (0o660, 0o770)])
def test_an_update_keeps_what_chmod_gave(model, file, folder):
    for path in (model.path, *model.path.rglob("*")):
        path.chmod(folder if path.is_dir() else file)
    model.update(documents(60, seed=1))
    assert modes(model.path) == {file, folder}


@pytest.mark.parametrize("private", ["file", "folder above", "file in a tree", "model", None])
def test_results_follow_the_input_and_the_model(model, tmp_path, private):
    data, out = rows_in(tmp_path / "in" / "a.jsonl", 0o600 if private == "file" else 0o644), tmp_path / "out"
    out.mkdir()
    data.parent.chmod(0o700 if private == "folder above" else 0o755)
    model.path.chmod(0o700 if private == "model" else 0o755)
    if private == "file in a tree":
        (data := tmp_path / "tree" / "a" / "aa" / "one.txt").parent.mkdir(parents=True)
        data.write_text(PROBES[0])
        data.chmod(0o600)
        data = tmp_path / "tree"
    model.predict(iter([data]), output=out / "out.csv", review=out / "review.csv")
    model.predict(data, output=out / "out.xlsx")
    model.report(data, out / "report.html")
    if private == "model":
        model.export(out / "model.h5")
        model.prune("flat", dry_run=True, output=out / "tree.txt")
    elif private != "file in a tree":
        streamhier.audit(data, output=out / "audit.csv", features="words")
    assert modes(*out.iterdir()) == {0o600 if private else 0o644}


def test_the_rejects_follow_the_most_private_of_their_files(stock, tmp_path):
    files = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for file, mode in zip(files, (0o644, 0o600), strict=True):
        file.write_text('{"text": "a"}\n{broken\n')
        file.chmod(mode)
    for given, mode in (files[:1], 0o644), (files[1:], 0o600), (files, 0o600):
        stock.predict(given, on_error="skip", rejects=(rejects := tmp_path / "rejects.jsonl"))
        assert modes(rejects) == {mode}
        rejects.unlink()


def test_a_group_reads_the_result_only_if_it_could_read_the_input(stock, tmp_path):
    data = rows_in(tmp_path / "a.jsonl", 0o640)
    groups = set(os.getgroups() if os.getuid() else [1, 2]) - {data.stat().st_gid}
    if not groups:
        pytest.skip("this user is in only one group")
    os.chown(data, -1, groups.pop())
    stock.predict(data, output=tmp_path / "out.csv")
    assert modes(tmp_path / "out.csv") == {0o600}


def test_a_file_that_is_shared_with_one_user_is_not_shared_with_its_group(stock, tmp_path):
    """As `setfacl -m u:4321:r` leaves a file of mode 0600. Its mode then reads 0640."""
    entries = [(0x01, 6, -1), (0x02, 4, 4321), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    data, output = rows_in(tmp_path / "a.jsonl", 0o600), tmp_path / "out.csv"
    output.touch()
    try:
        for file in data, output:
            os.setxattr(file, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("this file system has no such lists")
    assert modes(data) == {0o640}
    assert modes(streamhier.train(data, tmp_path / "model", features="words").path) == {0o600, 0o700}
    stock.predict(PROBES, output=output)
    assert modes(output) == {0o600}
