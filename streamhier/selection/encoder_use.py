"""Whether an encoder is worth its cost. A pilot's few documents would flatter it, so the trial is on them all."""

import logging
from dataclasses import replace

from streamhier.corpus import upkeep
from streamhier.corpus.records import KEYS
from streamhier.features.recipe import NO_FAMILIES
from streamhier.prediction.calibration import MOST_DOCUMENTS
from streamhier.selection.folds import folds_of
from streamhier.selection.settings import resurveyed
from streamhier.selection.trials import Trial, discard, measure
from streamhier.selection.tuning import SLOWER, with_centroids
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec
from streamhier.wording import percent

log = logging.getLogger("streamhier")


def with_useful_encoder(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """Without its encoder, if words alone do as well. `spec` has its other choices made."""
    recipe, corpus = spec.recipe, spec.corpus
    if not (recipe.encoder_record and spec.tuning and spec.tuning["documents"]) or recipe.features == NO_FAMILIES:
        return spec
    plain = replace(recipe, dimensions=0, encoder_record=None, encoder=None, tuned=None, declined=True)
    narrowed = upkeep.narrowed(corpus, plain, session.outbox, session.workers)
    words = resurveyed(replace(spec, recipe=plain, stored_corpus=narrowed), spec.options, session)
    words = with_centroids(replace(words, settings=replace(spec.settings, centroid_length=0.0)))
    ranges = corpus.origins.untuned(corpus.fold_ranges(most=MOST_DOCUMENTS))
    both, alone = measure([Trial(one, folds_of(one, ranges, session.workers)) for one in (spec, words)], session)
    if not len(both.reciprocal_ranks) or both.merit - alone.merit > SLOWER:
        discard([alone], [both], session)
        session.writer.discard(shard.segment for shard in (*narrowed.shard_set.shards, *narrowed.validation))
        return spec
    log.info(
        "The encoder is turned down, and the model will not need it: %s right with it, and %s with words alone",
        *(percent(both.accuracy), percent(alone.accuracy)),
    )
    chosen = [choice for choice in spec.tuning["chosen"] if choice != "dense_share"]
    tuning = spec.tuning | {
        "chosen": [*chosen, "encoder"],
        "trials": [*spec.tuning["trials"], both.record(), alone.record()],
    }
    return replace(words, tuning=tuning).with_corpus(origins=replace(corpus.origins, untuned_keys=KEYS))
