"""The budget counts on a stage's memory being free when the stage ends, not at some later garbage collection."""

import gc

import pytest

import streamhier
from tests.corpora import PROBES, documents

VERBS = {
    "train": lambda model: streamhier.train(documents(400, noise=0.3), model.path, force=True),
    "predict": lambda model: streamhier.load(model.path).predict(PROBES),
    "update": lambda model: model.update(documents(100, noise=0.3), id_prefix="more/"),
    "auto": lambda model: model.prune(budget=3, dry_run=True),
    "meta": lambda model: model.prune("meta", dry_run=True),
}


def left_in_cycles(work):
    gc.collect()
    gc.disable()
    try:
        work()
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        return gc.garbage[:]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.slow
def test_no_cache_of_weights_or_counts_waits_for_the_garbage_collector(verb, model):
    garbage = left_in_cycles(lambda: VERBS[verb](model))
    assert not [one for one in garbage if type(one).__name__ == "BlockCache"]
    assert not [one for one in garbage if type(one).__name__ == "Describer" and one._held]
