"""How a model does on a batch before learning it: the user's view of drift, and fresh samples for its calibration."""

import logging
import math
from dataclasses import replace

import numpy as np

from streamhier.core.results.training import BatchScore, HeldOutEstimate
from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted
from streamhier.corpus.records import labels_in
from streamhier.corpus.variants import Variants
from streamhier.model.scores.calibration import MOST_SAMPLES
from streamhier.model.scores.promises import lower_bound
from streamhier.model.scores.samples import Samples
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.training.revising.revision import Revision
from streamhier.training.screening.batches import refuse_slips, refuse_unrelated_labels
from streamhier.training.selection.holdout import Holdout, Results, are_only_mistakes, evaluate
from streamhier.training.selection.relatives import MANY, MOST, variants_in, without_known_groups

log = logging.getLogger("streamhier")
_MOST_UNKNOWN = 0.2  # A batch with more of its documents in new classes says little about calibration.
_LEAST_KEPT = 2500  # samples, which is about what a training has. With fewer, the cut-offs would jump.
_WAITING_SHARE = 0.1  # of the samples. So few new ones would move the scores by less than their own noise.
_FAR_SHORT = 0.8  # of the right answers that the scores promise
_RISK = 0.005  # of finding a difference by chance. Each update looks for one, so it must be small.


def score_batch(before: Snapshot, revision: Revision, force: bool, workers: Workers) -> tuple[Snapshot, BatchScore]:
    """The snapshot has the revision's documents, and still the old weights."""
    unseen, spec, calibration = revision.unseen, revision.spec, before.calibration
    after, origins = replace(before, spec=spec, inputs=revision.inputs), spec.corpus.origins
    if unseen is None:
        return after, {}
    unseen = replace(
        unseen, learned=labels_in(before.spec.corpus.census), head=spec.recipe.head(), opinion=before.opinion
    )
    ranker = unseen.ranker(unseen.searcher(before.tree_model, workers), before.second_stage).naming_by(before.naming)
    results = evaluate([(unseen, ranker)], workers)
    if not len(results.right):
        return after, {"accuracy_before": None}
    if not force:
        tested = results.samples.documents
        tested = tested[np.isin(tested["truth"], before.tree_model.routing.classes)]  # No answer could fit the others.
        refuse_slips(revision.order, tested["key"], tested["answer"])
        if results.right.mean() < _FAR_SHORT * calibration.scores(results.samples).mean():
            refuse_unrelated_labels(unseen, before, workers)
    fair = _independent(unseen, results, before, spec, workers)
    if origins is not before.spec.corpus.origins or fair is not unseen:
        results = evaluate([(replace(fair, origins=origins), ranker)], workers)
        if not len(results.right):
            return after, {"accuracy_before": None}
    after, counted_samples = replace(after, contradicted_by=_contradiction(before, results)), results.samples.counted()
    unknown = float(np.mean(~np.isin(results.classes, before.tree_model.routing.classes)))
    figures = BatchScore(scored=len(results.right), accuracy_before=results.accuracy, in_new_classes=unknown)
    if unknown > _MOST_UNKNOWN:
        return after, figures
    if (
        calibration.calibrated
        and not counted_samples.documents["drawn"].any()
        and are_only_mistakes(results._replace(samples=counted_samples), calibration)
    ):
        log.info("The model had next to all of this batch wrong, so it is no fair sample, and is not counted as a test")
        unfair = replace(origins, unfair_batches=(*origins.unfair_batches, spec.corpus.batches))
        return replace(after, spec=spec.with_corpus(origins=unfair)), figures
    most = int(np.clip(spec.corpus.documents // 5, _LEAST_KEPT, MOST_SAMPLES))
    samples = Samples.joined([before.samples, results.samples]).latest(most)
    waiting = calibration.waiting + len(results.samples.documents)
    is_news = after.contradicted_by or results.samples.documents["drawn"].any() or not calibration.calibrated
    if is_news or waiting >= _WAITING_SHARE * len(samples.documents):
        return after.calibrated_on(samples), figures
    return replace(after, calibration=replace(calibration, waiting=waiting), stored_samples=samples), figures


def _independent(unseen: Holdout, results: Results, before: Snapshot, spec: TrainingSpec, workers: Workers) -> Holdout:
    """The same holdout, if all its documents count. Otherwise those do not that a learned document gives away, and a
    set of variants counts once."""
    if spec.recipe.group:
        return without_known_groups(unseen, before.spec.corpus.shard_set, workers)
    within = variants_in(spec, unseen, unseen.shard_set, workers)
    uncounted = within.keys[within.follows] if within.share > MOST else within.keys[:0]
    # Variants of learned texts score high. Unless the batch does, it has too few to be worth a pass over the corpus.
    scores, usual = before.calibration.scores(results.samples), before.profile().counted.tested["score"]
    if not len(usual) or scores.mean() > usual.mean() + usual.std() / np.sqrt(len(scores)):
        classes = np.intersect1d(results.classes, before.tree_model.routing.classes)
        found = (
            variants_in(before.spec, unseen, before.spec.corpus.shard_set, workers, classes) if len(classes) else None
        )
        if found and _are_unusually_many(found, before):
            log.info("Not counted as a test: %s of learned texts", counted(int(found.has_variant.sum()), "variant"))
            uncounted = np.append(uncounted, found.keys[found.has_variant])
    return replace(unseen, uncounted=uncounted) if len(uncounted) else unseen


def _are_unusually_many(found: Variants, model: Snapshot) -> bool:
    """Beside the documents that measure the model. If those had none, or too few to be counted, they may still have had
    texts that are merely alike. So then just the variants that give a class away are counted here."""
    usual = model.held_out.get("variants") if model.held_out else None
    if usual and not usual["left_out"]:
        return _is_proven_above(usual["share"] + MANY, int(found.has_variant.sum()), len(found.keys))
    return _is_proven_above(MANY, int(found.agrees.sum()), len(found.keys))


def _contradiction(before: Snapshot, results: Results) -> HeldOutEstimate | None:
    """The batch, if it is proven to fall under the estimate's margin. An earlier one stands until as many agree."""
    estimate, count, earlier = before.estimate, len(results.right), before.contradicted_by
    if estimate["accuracy"] is not None and estimate["margin"] is not None:
        least_errors = 1 - (estimate["accuracy"] - estimate["margin"])
        if _is_proven_above(least_errors, count - int(results.right.sum()), count):
            return {"documents": count, "accuracy": float(results.right.mean())}
    return earlier if earlier and count < earlier["documents"] else None


def _is_proven_above(share: float, hits: int, count: int) -> bool:
    """Within two standard errors no proof is possible, which spares most updates the loading of SciPy."""
    is_far = share < 1 and hits - share * count > 2 * math.sqrt(max(share, 0) * (1 - share) * count)
    return is_far and bool(lower_bound(hits, count, _RISK) > share)
