"""Going back, coming forward again, and erasing the way back."""

import pytest

import streamhier
from streamhier import ModelError
from tests.corpora import answers, documents
from tests.systems import posix_only


def test_a_rollback_says_what_it_undid_and_can_be_undone(cli, model):
    for _ in range(2):
        model.update(documents(30, seed=1))
    path, updated = model.path, answers(model)
    del model
    said = cli("rollback", "--model", path).stdout
    assert all(part in said for part in ("Undid version 2, the update of 20", "UTC (30 added", "--undo"))
    assert "--undo brings back version 2" in cli("rollback", "--model", path, status=2).stderr
    assert "back at version 2" in cli("rollback", "--model", path, "--undo").stdout
    model = streamhier.load(path)
    assert (answers(model), model.verify()["versions"]) == (updated, [2, 1])
    assert (model.rollback(), model.rollback(undo=True)) == (1, 2)


@posix_only
def test_erasing_leaves_only_the_current_version_though_another_is_loaded(model):
    loaded, before = streamhier.load(model.path), answers(model)
    assert model.update(remove=["0-0"])["removed_in_rollback"]
    model.update(remove=["0-1"], erase=True, dry_run=True)
    assert model.verify()["versions"] == [2, 1]
    assert not model.update(remove=["0-1"], erase=True)["removed_in_rollback"]
    assert [path.name for path in model.path.glob("versions/*")] == ["000003.json"]
    assert len(list(model.path.glob("segments/*"))) == model.verify()["files"]
    assert answers(loaded) == before
    with pytest.raises(ModelError, match="no earlier version"):
        model.rollback()
