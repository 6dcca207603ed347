"""Choosing the feature families, by pilot trainings on a sample of the texts.

The look of the first texts gives a first guess. Further families are then tried one at a time, each against the best
so far, on the same training and held-out texts.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import RecordFilter
from streamhier.corpus.shards import ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.corpus.texts import TextFile, Texts
from streamhier.features.recipe import Recipe, gram_length
from streamhier.features.weighting import TFIDF
from streamhier.learning.staleness import Change
from streamhier.options import FeatureOptions, LearningOptions
from streamhier.pruning.regrouping import regrouped
from streamhier.selection.holdout import Holdout
from streamhier.selection.pilot import HELD_OUT, LEAST_DOCUMENTS, Pilot
from streamhier.selection.settings import survey
from streamhier.selection.tuning import new_record, with_first_cost
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape, ranks_of, route
from streamhier.workers import Workers

# The size of each sample, in integers of the first guess: more for a larger corpus, whose training can pay for it.
_LEAST_SAMPLE, _SAMPLE_SHARE, _MOST_SAMPLE = 1_100_000, 0.02, 3_000_000
_GRAM_SAMPLE = 0.25  # of that, since n-grams make a text several times as large
_HELD_SHARE = 0.35
# What a change must add to the mean reciprocal rank. N-grams make everything several times as slow. They also do most
# where documents are few, so a sample flatters them, and they must gain more for each halving of the corpus.
_PAIR_GAIN = 0.002
_GRAM_GAIN, _GRAM_GAIN_A_HALVING = 0.005, 0.004


class _Trial(NamedTuple):
    quality: float
    work: float
    log: list[dict[str, Any]]


@dataclass
class FeatureSearch:
    """`ingest` has read the documents with the first guess, and has kept their texts."""

    ingest: Ingest
    options: LearningOptions
    session: WriteSession
    columns: bool = False  # the text is of several columns
    work: float = 0.0
    trials: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        recipe = self.ingest.recipe
        return self.options.tunes and (recipe.improvable or (self.columns and "words" in recipe.features))

    def best(self) -> Recipe:
        """An embedding plays no part. In a small sample it would hide what words gain in the whole corpus."""
        given = self.ingest.recipe
        plain = replace(given, dimensions=0, encoder_record=None, encoder=None)
        size = self.ingest.size - given.dimensions * self.ingest.records
        return replace(given, features=self._improved(plain, size).features) if size > 0 else given

    def _improved(self, best: Recipe, size: int) -> Recipe:
        share = min(max(_LEAST_SAMPLE, _SAMPLE_SHARE * size), _MOST_SAMPLE) / size
        if min(1.0, share) * self.ingest.documents < LEAST_DOCUMENTS:
            return best
        sample = Texts.joined(list(self.session.workers.map(partial(_sampled, share), self.ingest.texts)))
        improvable, share = best.improvable, min(1.0, share)
        if best.features == "words":
            best = self._better(best, "words,pairs", sample, share, _PAIR_GAIN)
        if self.columns and "words" in best.features:
            best = self._better(best, f"{best.features},columns", sample, share, _PAIR_GAIN)
        if not improvable:
            return best
        grams = f"chars:{gram_length(sample.strings)}"
        share = min(share, max(share * _GRAM_SAMPLE, 2 * LEAST_DOCUMENTS / self.ingest.documents))
        other = f"{best.features},{grams}" if "words" in best.features else grams
        return self._better(best, other, sample, share, _GRAM_GAIN - _GRAM_GAIN_A_HALVING * math.log2(share))

    def record(self) -> dict[str, Any] | None:
        return (
            new_record() | {"chosen": ["features"], "trials": self.trials, "work": self.work} if self.trials else None
        )

    def _better(self, best: Recipe, features: str, sample: Texts, share: float, gain: float) -> Recipe:
        places, other = sample.places(), replace(best, features=FeatureOptions(features).features)
        held = min(_HELD_SHARE * share, HELD_OUT / self.ingest.documents)
        parts = [sample.subset(rows) for rows in (places < held, (held <= places) & (places < share))]
        if min(len(part.ids) for part in parts) < LEAST_DOCUMENTS // 4:
            return best
        held_out, training = (TextFile.write(self.session.outbox.scratch(), part, 1) for part in parts)
        trials = (partial(self._trial, held_out, training, recipe) for recipe in (best, other))
        before, after = self.session.workers.both(*trials)
        self.trials += before.log + after.log
        self.work += before.work + after.work
        return other if after.quality > before.quality + gain else best

    @cached_property
    def _ranks(self) -> np.ndarray:
        taxonomy = self.ingest.taxonomy
        return ranks_of(route(taxonomy, self.ingest.classes(), Shape()), len(taxonomy))

    def _trial(self, held_out: TextFile, training: TextFile, recipe: Recipe, workers: Workers) -> _Trial:
        session, ingest = replace(self.session, workers=workers), replace(self.ingest, workers=workers)
        taxonomy, several, ranks = ingest.taxonomy, ingest.most_labels > 1, self._ranks
        held, kept = (ingest.respooled(recipe, [file]).sharded(ranks) for file in (held_out, training))
        if not held or not kept:  # All their labels were refused.
            return _Trial(0.0, 0.0, [])
        shard_set = ShardSet(tuple(kept), ranks, vectors=False)
        vocabulary, settings, census = survey(shard_set, recipe, TFIDF, 1.0, self.options, session)
        spec = TrainingSpec(
            taxonomy=taxonomy,
            shape=Shape(),
            recipe=recipe,
            vocabulary=vocabulary,
            options=self.options,
            settings=settings,
            several_labels=several,
            stored_corpus=Corpus(shard_set, census),
        )
        spec = regrouped(spec, session, quiet=True)
        holdout = Holdout(shard_set.holding(held), RecordFilter(), taxonomy, vocabulary.weighting, several)
        pilot = Pilot([(Change(census, RecordFilter()), holdout)], session)
        outcome = pilot.measure(with_first_cost(spec))
        session.writer.discard(shard.segment for shard in {*held, *kept, *spec.corpus.shard_set.shards})
        return _Trial(outcome.quality if outcome else 0.0, pilot.work, pilot.log)


def _sampled(share: float, file: TextFile) -> Texts:
    texts = file.read()
    return texts.subset((texts.places() < share) & (np.diff(texts.label_offsets) > 0))
