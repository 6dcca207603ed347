"""A large node that is learned in parts, with the sizes made small."""

import numpy as np
import pytest

import streamhier
from streamhier.classifier.learning import parts, trainer
from streamhier.core.sizes import Sizes
from tests import corpora, engine


@pytest.fixture
def divided(monkeypatch):
    """The parts of each job that was divided."""
    made = []

    def watched(*arguments, **keywords):
        found = parts.in_parts(*arguments, **keywords)
        made.extend([found] * (len(found) > 1))
        return found

    monkeypatch.setattr(trainer, "in_parts", watched)
    return made


SMALL, DIVIDING = Sizes(shard=10_000), Sizes(shard=10_000, part_work=20_000)


def train(rows, folder, sizes=DIVIDING, **options):
    options["sizes"] = sizes
    return streamhier.train(rows, folder, features="words", C=0.3, tune=False, validation=TEST[:20], **options)


ROWS, TEST = (
    corpora.documents(count, corpora.tree(3), seed=seed, noise=0.5) for seed, count in enumerate([9000, 3000])
)


def test_parts_of_the_documents_are_as_accurate_and_do_not_depend_on_the_workers(tmp_path, divided):
    """Parts as tiny as these cost up to 1.7 points over eight samples of such documents."""
    whole = train(ROWS, tmp_path / "whole", Sizes()).evaluate(TEST)["accuracy"]
    one, two = (train(ROWS, tmp_path / str(workers), workers=workers) for workers in (1, 2))
    assert divided[0][0].parts == 8
    assert engine.all_weights(one) == engine.all_weights(two)
    assert one.evaluate(TEST)["accuracy"] == pytest.approx(whole, abs=0.02)
    one.update(corpora.documents(600, corpora.tree(3), seed=2, noise=0.5), defer=True)
    assert divided[-1][0].old_blocks
    assert one.evaluate(TEST)["accuracy"] == pytest.approx(whole, abs=0.02)


def test_documents_with_several_labels_are_never_divided(tmp_path, divided):
    sizes = Sizes(shard=10_000, part_work=50_000)
    train(ROWS, tmp_path / "one", sizes)
    assert divided[0][0].parts > 1
    divided.clear()
    rows = [
        {"text": row["text"], "labels": [row["path"], ROWS[at - 1]["path"], ROWS[at - 2]["path"]]}
        for at, row in enumerate(ROWS)
    ]
    train(rows, tmp_path / "several", sizes)
    assert all(job.parts == 1 for jobs in divided for job in jobs)


def test_a_node_with_small_children_is_divided_by_children_and_keeps_its_weights(tmp_path, divided):
    rows = corpora.documents(4000, [[f"c{number}"] for number in range(70)], noise=0.2)
    whole = train(rows, tmp_path / "whole", SMALL).weights()["weights"]
    found = train(rows, tmp_path / "divided").weights()["weights"]
    assert [(job.first, job.count, job.parts) for job in divided[0]] == [(0, 32, 1), (32, 32, 1), (64, 6, 1)]
    assert np.sqrt((found - whole).power(2).sum() / whole.power(2).sum()) < 0.1


def test_an_interrupted_training_keeps_its_finished_parts(tmp_path, divided, interrupt):
    interrupt(5)
    with pytest.raises(KeyboardInterrupt):
        train(ROWS, tmp_path / "model", workers=1)
    resumed = interrupt(None)
    model, count = train(ROWS, tmp_path / "model"), len(resumed)
    assert engine.all_weights(model) == engine.all_weights(train(ROWS, tmp_path / "unbroken"))
    assert count == len(resumed) - count - 5


def test_a_new_child_of_a_large_node_is_learned_without_refitting_that_node(tmp_path):
    model, added, retrained = train(ROWS, tmp_path / "model", SMALL), [[f"new{number}"] for number in range(11)], []
    before = model.evaluate(TEST)["accuracy"]
    for count, path in enumerate(added, 1):
        retrained.append(model.update(corpora.documents(20, [path], seed=10 + count))["nodes_retrained"])
        assert corpora.finds(model, added[:count])
        assert model.evaluate(TEST)["accuracy"] == pytest.approx(before, abs=0.02)
    assert retrained == [0] * 9 + [1, 0]
    assert model.update(corpora.documents(30, corpora.tree(3), seed=50))["nodes_retrained"] == 0
    model.verify()


def test_a_new_child_with_many_documents_has_its_large_node_refitted(tmp_path):
    model, more = train(ROWS, tmp_path / "model", SMALL), corpora.documents(120, [["new"]], seed=11)
    assert model.update(more, defer=True, dry_run=True)["nodes_retrained"] == 0
    assert model.update(more)["nodes_retrained"] == 1
