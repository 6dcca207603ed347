"""Whether an encoder is worth its cost. A pilot's few documents would flatter it, so the trial is on them all."""

import logging
from dataclasses import replace

from streamhier.core.wording import percent
from streamhier.corpus import editing
from streamhier.corpus.features.recipe import NO_FAMILIES
from streamhier.corpus.records import KEYS
from streamhier.model.scores.calibration import MOST_SAMPLES
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.choice import SLOWER, choose
from streamhier.training.selection.folds import folds_of
from streamhier.training.selection.settings import survey_again
from streamhier.training.selection.trials import Trial, discard, measure
from streamhier.training.selection.tuning import with_centroids

log = logging.getLogger("streamhier")


def choose_encoder(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """Without its encoder, if words alone do as well. `spec` has its other choices made."""
    recipe, corpus = spec.recipe, spec.corpus
    if not (recipe.encoder_info and spec.tuning and spec.tuning["documents"]) or recipe.features == NO_FAMILIES:
        return spec
    plain = replace(recipe, dimensions=0, encoder_info=None, encoder=None, tuned=None, declined=True)
    narrowed = editing.narrowed(corpus, plain, session.outbox, session.workers)
    words = survey_again(replace(spec, recipe=plain, stored_corpus=narrowed), spec.options, session)
    words = with_centroids(replace(words, settings=replace(spec.settings, centroid_length=0.0)), session.workers.sizes)
    ranges = corpus.origins.untuned(corpus.fold_ranges(most=MOST_SAMPLES))
    both, alone = measure([Trial(one, folds_of(one, ranges, session.workers)) for one in (spec, words)], session)
    if not len(both.reciprocal_ranks) or choose(alone, [both], SLOWER) is both:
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
