"""Which documents are held out, and which are learned meanwhile.

Both are ranges of keys. So each is a fair sample, duplicates fall together, and the same ones can be held out again
later. The user's own validation documents, if there are any, are held out instead, and are never learned.

The rows that reviews drew at random are few, and the most like the user's input, so they are shared out among the folds
whatever their keys. Nor do variants and the user's groups follow the keys: see `relatives.py`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamhier.classifier.learning.jobs import NODE_WORK, PANEL_CHILDREN
from streamhier.classifier.learning.staleness import Change
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.census import count_features, take_census
from streamhier.corpus.held_out import MOST_HELD_OUT, MOST_SHARE, USUAL_HELD_OUT, held_out_share
from streamhier.corpus.identities import Selection, with_keys, with_keys_between
from streamhier.corpus.origins import DRAWN, PICKED
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, SIZE, TITLE_KEYS, RecordFilter, labels_in
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.weak import weak_census
from streamhier.model.scores.calibration import MOST_SAMPLES
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing
from streamhier.training.selection.holdout import Holdout
from streamhier.training.selection.relatives import Split, by_groups, by_ranges, of_validation

LEAST_TO_CHOOSE = 400  # With fewer, held-out documents cannot tell one setting from another.
PILOT_HELD_OUT = 4000  # With these, a gain of about half a point is beyond noise.
_MOST_PILOT_FOLDS = 2  # for a small corpus, whose one fold would hold out too few
DOCUMENTS_A_CLASS = 25  # that a sample keeps, if it can
_LEAST_CLASSES, _RUNS = 200, 16  # of a sample: enough to be as hard as the whole, and to meet every large branch
_SCORING_WORK = 3.0  # for each term of a held-out document, at each level of the tree


class Fold(NamedTuple):
    change: Change  # what is learned
    holdout: Holdout
    withheld: Selection  # These are not learned, whatever their keys.
    weak: tuple[Shard, ...] = ()  # what it learns of the weak sources

    def learned(self, shard_set: ShardSet) -> ShardSet:
        """The records that its change is to filter, given the trusted ones."""
        return shard_set.holding(self.withheld.removed_from(shard_set).shards + self.weak)


Folds = list[Fold]


def usual_folds(spec: TrainingSpec, workers: Workers, wanted: int = USUAL_HELD_OUT) -> Folds:
    """Calibration uses no more than its MOST_SAMPLES. A choice between trees wants all that it can get."""
    most = MOST_HELD_OUT if wanted > MOST_SAMPLES else MOST_SAMPLES
    folds, weak = folds_of(spec, spec.corpus.fold_ranges(wanted, most), workers), spec.corpus.weak.shards
    return [with_weak_labels(spec, fold, weak, workers) for fold in folds] if weak else folds


def with_weak_labels(spec: TrainingSpec, fold: Fold, weak: Sequence[Shard], workers: Workers) -> Fold:
    """In place of those that it has. It learns them all, so its own documents are withheld one by one, not by range."""
    stored, (low, high, *_) = spec.corpus.shard_set, fold.change.record_filter
    withheld = fold.withheld | Selection.of(stored.shards, with_keys_between(stored.shards, low, high))
    census = take_census(withheld.removed_from(stored), workers) + weak_census(stored.holding(weak), workers)
    return Fold(Change(census, RecordFilter()), fold.holdout, withheld, tuple(weak))


def folds_of(
    spec: TrainingSpec,
    ranges: Iterable[tuple[int, int]],
    workers: Workers,
    *,
    learned_from: int = 0,
    classes: np.ndarray | None = None,
    most: int = MOST_HELD_OUT,
) -> Folds:
    """A fold for each range of keys; or one, with at `most` so many validation documents.

    learned_from: the keys between a range and this are not learned either.
    classes: bool, by node. Only these are learned and held out.
    """
    corpus, folds = spec.corpus, []
    drawn, shards = corpus.origins.keys(DRAWN), corpus.shard_set.shards
    splits = _splits(spec, ranges, workers, learned_from, classes, most)
    for number, split in enumerate(splits):
        if len(drawn):
            keys = drawn[number :: len(splits)][: min(most, int(MOST_SHARE * corpus.documents))]
            own = Selection.of(shards, with_keys(shards, keys))
            holdout = replace(split.holdout, drawn=own, drawn_from=corpus.shard_set)
            split = Split(split.learned, holdout, split.withheld | own)
        census, holdout = _counted(spec, split, workers)
        holds_some = bool(corpus.validation) or int(census[:, DOCUMENTS].sum()) < corpus.documents
        if classes is not None:
            census = census * classes[:, None]
        if holds_some and census[1:, DOCUMENTS if corpus.documents else RECORDS].any():
            holdout = replace(holdout, learned=labels_in(census))
            folds.append(Fold(Change(census, split.learned), holdout, split.withheld, corpus.weak.shards))
    return folds


def _splits(
    spec: TrainingSpec,
    ranges: Iterable[tuple[int, int]],
    workers: Workers,
    learned_from: int,
    classes: np.ndarray | None,
    most: int,
) -> list[Split]:
    corpus = spec.corpus
    held = Holdout(
        corpus.shard_set,
        RecordFilter(),
        spec.taxonomy,
        spec.vocabulary.weighting,
        spec.several_labels,
        classes=None if classes is None else np.flatnonzero(classes),
        origins=corpus.origins,
        head=spec.recipe.head(),
    )
    if corpus.validation:
        shard_set = corpus.shard_set.holding(corpus.validation)
        sample = Holdout.sample(int(take_census(shard_set, workers)[:, DOCUMENTS].sum()), most)
        held = of_validation(spec, replace(held, shard_set=shard_set, record_filter=sample), workers)
        return [Split(RecordFilter(0, learned_from), held, Selection())]
    held = replace(held, weighting=held.weighting.without_singletons(corpus.texts))
    ranges = corpus.origins.untuned(ranges) if spec.recipe.dimensions else list(ranges)
    if len(corpus.origins.keys(DRAWN, PICKED)) >= corpus.documents > 0:  # A range would hold out nothing fair.
        ranges = [(0, 0) for _ in ranges]
    split = by_groups if spec.recipe.group else by_ranges
    return split(spec, held, ranges, learned_from, workers)


def _counted(spec: TrainingSpec, split: Split, workers: Workers) -> tuple[np.ndarray, Holdout]:
    """The census of what is learned; and the holdout, to which the words of withheld relatives alone are unknown."""
    corpus, (learned, holdout, withheld) = spec.corpus, split
    shard_set = withheld.removed_from(corpus.shard_set)
    if corpus.sources:
        return take_census(shard_set, workers, learned) + weak_census(corpus.weak, workers, learned), holdout
    if holdout.members or len(holdout.withheld_variants):
        census, frequencies = count_features(shard_set, workers, learned)
        return census, replace(holdout, weighting=spec.vocabulary.weighting.only(frequencies > 0))
    if not withheld and not learned.skip_high:
        return corpus.census, holdout
    if withheld or learned.skip_high > min(holdout.record_filter.fresh_high, TITLE_KEYS) or corpus.validation:
        return take_census(shard_set, workers, learned), holdout
    # It is quicker to count the few that are left out.
    return corpus.census - take_census(shard_set, workers, holdout.record_filter), holdout


def pilot_folds(spec: TrainingSpec, work: float, workers: Workers) -> Folds:
    """The largest on which a trial takes about so much work: a sample of the corpus, or all of it in a few folds."""
    corpus, classes = spec.corpus, _sampled_classes(spec, work)
    census, routing = corpus.census * classes[:, None], spec.routing(classes)
    documents = max(1, min(corpus.documents, int(census[:, RECORDS].sum())))
    fixed, passes, scoring = _work(routing, census)
    held = float(np.clip(work / 3 / scoring, PILOT_HELD_OUT / 4, PILOT_HELD_OUT))
    held = held if corpus.validation else documents * held_out_share(documents, held, held)
    share = max(max(work - fixed - held * scoring, work / 4) / passes, LEAST_TO_CHOOSE / documents)
    count = min(work // (fixed + passes + held * scoring), PILOT_HELD_OUT / held, _MOST_PILOT_FOLDS)
    step = int(KEYS * held / documents)
    return folds_of(
        spec,
        [(step * fold, step * (fold + 1)) for fold in range(max(1, int(count)))],
        workers,
        learned_from=int(KEYS * max(0.0, 1 - share)),
        classes=None if classes.sum() == np.count_nonzero(corpus.census[:, RECORDS]) else classes,
        most=int(held * corpus.documents / documents),
    )


def training_work(spec: TrainingSpec, census: np.ndarray) -> float:
    """Of learning the documents of this census, in the units of `Job.work`: about 30 ns of a laptop's core each.

    Work is counted and never timed, so that no choice depends on the machine.
    """
    return sum(_work(spec.routing(census[:, RECORDS] > 0), census)[:2])


def _work(routing: Routing, census: np.ndarray) -> tuple[float, float, float]:
    """What goes with the number of nodes, what goes with the size of their documents, and that of searching for one."""
    sizes, widths = routing.totals(census[:, SIZE])[routing.inner].astype(float), routing.widths[routing.inner]
    passes, scoring = sizes @ (1 + np.ceil(widths / PANEL_CHILDREN)), sizes.sum() / int(census[:, RECORDS].sum())
    return float(NODE_WORK * len(sizes)), max(1.0, float(passes)), max(1.0, float(_SCORING_WORK * scoring))


def _sampled_classes(spec: TrainingSpec, work: float) -> np.ndarray:
    """bool, by node. A sample that leaves a class two or three documents says little, so then it has fewer classes."""
    routing, census = spec.routing(), spec.corpus.census
    records = census[routing.classes, RECORDS].astype(float)
    fixed, passes, scoring = _work(routing, census)
    thinned = min(1 - MOST_SHARE, DOCUMENTS_A_CLASS / records.mean())
    held = records.sum() * held_out_share(records.sum(), PILOT_HELD_OUT, PILOT_HELD_OUT) * scoring
    return runs_of_classes(routing, census[:, RECORDS], max(work - held, work * 2 / 3) / (fixed + passes * thinned))


def runs_of_classes(routing: Routing, records: np.ndarray, share: float) -> np.ndarray:
    """bool, by node: classes with about this share of the `records`, in runs that are spread evenly through the tree.

    The nodes in those runs are much as they will be in the model.
    """
    sizes, kept = records[routing.classes].astype(float), np.zeros(len(records), bool)
    places = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    kept[routing.classes[places * _RUNS % 1 < max(share, _LEAST_CLASSES / len(sizes))]] = True
    return kept if kept.sum() > 1 else records > 0
