"""When a second opinion is tried, and the documents that it learns."""

from collections.abc import Sequence
from dataclasses import replace

from streamhier.classifier.learning.opinion import OpinionTask
from streamhier.classifier.opinion import Opinion
from streamhier.core.runtime.workers import Task, Workers
from streamhier.corpus.features.weighting import TFIDF
from streamhier.corpus.records import DIGEST, RECORDS, RecordFilter
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.folds import LEAST_TO_CHOOSE, Fold, Folds

_SHORT_DOCUMENT = 200  # integers of a record. With more, the classifiers have evidence enough, and it gains nothing.


def is_worth_trying(spec: TrainingSpec, workers: Workers) -> bool:
    """It has paid on short texts with one label each. An embedding already gives what it would."""
    corpus = spec.corpus
    if not spec.settings.second_stage or spec.several_labels or spec.recipe.dimensions:
        return False
    is_short = corpus.size < _SHORT_DOCUMENT * int(corpus.census[:, RECORDS].sum()) and spec.vocabulary.mode == TFIDF
    return is_short and corpus.documents >= LEAST_TO_CHOOSE and spec.is_cheap(workers.sizes)


def with_opinions(spec: TrainingSpec, folds: Sequence[Fold], session: WriteSession) -> Folds:
    """Each with an opinion of its own, learned from what it learns."""
    tasks = [_task(spec, fold, session) for fold in folds]
    opinions = _run(tasks, spec, session)
    return [
        fold._replace(holdout=replace(fold.holdout, opinion=one)) for fold, one in zip(folds, opinions, strict=True)
    ]


def opinion_of_all(spec: TrainingSpec, session: WriteSession) -> Opinion:
    return _run([_task(spec, None, session)], spec, session)[0]


def _task(spec: TrainingSpec, fold: Fold | None, session: WriteSession) -> OpinionTask:
    corpus = spec.corpus
    common = spec.vocabulary, corpus.texts, spec.settings.seed, session.outbox
    if fold is None:
        return OpinionTask(corpus.all_learned, RecordFilter(), corpus.census, *common)
    return OpinionTask(fold.learned(corpus.shard_set), fold.change.record_filter, fold.change.census, *common)


def _run(tasks: Sequence[OpinionTask], spec: TrainingSpec, session: WriteSession) -> list[Opinion]:
    """Each is kept for a rerun, in case this one is interrupted."""
    names = [spec.fingerprint("opinion", task.record_filter, int(task.census[:, DIGEST].sum())) for task in tasks]
    segments = {name: found[0] for name in names if (found := session.writer.recall(name))}
    waiting = [(name, task) for name, task in zip(names, tasks, strict=True) if name not in segments]

    def finished(position: int, opinion: Opinion) -> None:
        segments[waiting[position][0]] = opinion.segment
        session.writer.remember(waiting[position][0], [opinion.segment])

    session.workers.run([Task(task, task.memory) for _, task in waiting], finished, is_brief=True)
    return [Opinion(segments[name]) for name in names]
