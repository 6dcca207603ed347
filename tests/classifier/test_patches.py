"""A small update writes just the weights that it changed, and the model is the same as if it had written them all."""

import numpy as np
import pytest

import streamhier
from streamhier.classifier import patches, tree_model
from streamhier.core.sizes import Sizes
from tests import corpora, engine

PATHS = corpora.tree(3, 2)


def rows(count, seed):
    """Most words are in one document, as in real text."""
    made = corpora.documents(count, PATHS, seed=seed, noise=0.5)
    return [row | {"text": row["text"] + "".join(f" {row['id']}w{n}x{seed}" for n in range(30))} for row in made]


@pytest.fixture
def trained(tmp_path):
    options = {"features": "words", "tune": False, "sizes": Sizes(cheap_corpus=1)}
    return lambda name: streamhier.train(rows(2400, 0), tmp_path / name, **options)


def weights_files(model):
    return set((model.path / "segments").glob("weights-*"))


def test_updates_write_little_and_give_the_same_weights(trained, monkeypatch, tmp_path):
    def updated(model):
        written = []
        for seed in range(1, 13):
            before = weights_files(model)
            model.update(rows(6, seed))
            written.append(sum(path.stat().st_size for path in weights_files(model) - before))
        return streamhier.load(model.path), np.median(written)

    patched, little = updated(trained("patched"))
    monkeypatch.setattr(patches, "MOST_SHARE", 0)
    whole, much = updated(trained("whole"))
    assert little < much / 3
    assert patched.verify()
    for node in whole._snapshot.tree_model.routing.inner:
        ours, theirs = (engine.stored_weights(model, node) for model in (patched, whole))
        assert (ours[0] != theirs[0]).nnz == 0 and (ours[1] == theirs[1]).all()
    for model in patched, whole:
        model.export(model.path.with_suffix(".h5"))
    assert corpora.answers(streamhier.load(tmp_path / "patched.h5")) == corpora.answers(
        streamhier.load(tmp_path / "whole.h5")
    )


def test_compacting_moves_patches_and_bases_without_changing_them(trained, monkeypatch):
    kept, moved = trained("kept"), trained("moved")
    for model in kept, moved:
        for seed in 1, 2:
            model.update(rows(6, seed))
        monkeypatch.setattr(tree_model, "_MOST_SMALL_SEGMENTS", 0)
    assert len(weights_files(moved)) < len(weights_files(kept))
    assert moved._snapshot.tree_model.block(0).base
    assert engine.all_weights(moved) == engine.all_weights(kept)


def test_a_removal_leaves_no_old_weights_beside_those_in_use(trained, monkeypatch):
    monkeypatch.setattr(tree_model, "_LEAST_LIVE", 0)
    model, batch = trained("model"), rows(6, 1)
    model.update(batch)
    model.update(remove=[batch[0]["id"]], erase=True)
    found = model._snapshot.tree_model
    assert sum(segment.size("weights", np.uint8) for segment in found.segments) == found.size


@pytest.mark.parametrize(("at", "value"), [(0, 1 << 30), (10, 1 << 31), (11, 1), (-1, 3 << 12)])
def test_a_patch_that_would_lead_a_kernel_astray_is_not_valid(trained, at, value):
    model = trained("model")
    model.update(rows(6, 1))
    patch = model._snapshot.tree_model.block(0).piece.read().copy()
    assert patches.is_valid(patch, 3)
    patch[at] = value
    assert not patches.is_valid(patch, 3)
