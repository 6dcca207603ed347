import subprocess
import sys

import pytest

import streamhier
from streamhier.core.options.training import LEARNERS, PruningOptions
from streamhier.training.pruning.meta_method import choose_by_meta
from tests import corpora
from tests.training.pruning.support import bytes_read, prepared, stump

CHILDREN = 9  # the feature that counts a node's children


@pytest.fixture
def threes(tmp_path):
    """Prunes the nodes that have three children: in the stock tree, the top level."""
    stump(CHILDREN, 2.5).save(tmp_path / "threes.npz")
    return tmp_path / "threes.npz"


def test_a_meta_classifier_of_ones_own_decides(model, threes, cli):
    output = cli("prune", "--model", model.path, "--method", "meta", "--meta-model", threes).stdout
    assert "probability" in output
    tree = streamhier.load(model.path).inspect(depth=None)["tree"]
    assert [node["path"] for node in tree if node["state"] == "pruned"] == [["a"], ["b"], ["c"]]
    assert not list(model.path.rglob("counts-*"))


def test_the_width_cap_holds(stock, threes):
    report = stock.prune("meta", meta_model=threes, max_width=7, dry_run=True)
    assert (report["nodes_pruned"], report["nodes_capped"]) == (2, 1)


def test_a_bad_file_is_the_users_error(stock, cli, tmp_path):
    (tmp_path / "bad.npz").write_text("no")
    result = cli("prune", "--model", stock.path, "--method", "meta", "--meta-model", "bad.npz", status=2)
    assert "bad.npz: not a meta-classifier" in result.stderr


def test_it_reads_the_shards_once_and_no_weights(tmp_path, threes, monkeypatch):
    with prepared(corpora.documents(400), tmp_path / "store") as (spec, session):
        read = bytes_read(monkeypatch)
        assert len(choose_by_meta(spec, PruningOptions("meta", meta_model=threes), session).reasons) == 3
    assert (read["records"], read["weights"]) == (4 * spec.corpus.shard_set.size, 0)
    assert read["counts"] > 0


def test_training_with_meta_learns_only_the_pruned_tree(tmp_path, threes, monkeypatch):
    from streamhier.classifier.learning.trainer import Trainer

    widths, train = set(), Trainer.train
    monkeypatch.setattr(
        Trainer, "train", lambda self, tree, *more: widths.add(tree.widths[0]) or train(self, tree, *more)
    )
    streamhier.train(corpora.documents(400), tmp_path / "model", prune="meta", meta_model=threes)
    assert widths == {9}


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_shipped_models_serve_every_learner(tmp_path, learner):
    model = streamhier.train(corpora.documents(400), tmp_path / "model", learner=learner, prune="meta")
    assert corpora.finds(model, corpora.PATHS)


def test_choosing_needs_no_scikit_learn(stock):
    code = "import streamhier, sys; streamhier.load(sys.argv[1]).prune('meta', dry_run=True); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, stock.path], capture_output=True, text=True, check=True)
    assert "streamhier.training.pruning.meta" in modules.stdout.split()
    assert "sklearn" not in modules.stdout.split()
