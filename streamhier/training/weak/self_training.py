"""Making a weak source of unlabelled rows, from a model's surest answers to them.

Each class gets rows in proportion to its labelled size. Otherwise the large classes, which the model favours, would
take ever more. Each round keeps more, by a model that has learned the one before.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamhier.corpus.records import KEY, KEYS, RECORDS, RecordFilter
from streamhier.corpus.shards import Records, Shard, ShardSet
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.weak.teachers import Teacher, relabelled

_KEPT_SHARES = (0.3, 0.6, 0.9)  # of the rows, in each round
_MOST_ROWS = 500_000  # a fair sample, whose answers are held in memory


def answered(spec: TrainingSpec, labelled: ShardSet, rows: ShardSet, session: WriteSession) -> Sequence[Shard]:
    sample = RecordFilter.only(0, KEYS * _MOST_ROWS // max(sum(shard.count for shard in rows.shards), _MOST_ROWS))
    kept: Sequence[Shard] = ()
    sizes = None
    for share in _KEPT_SHARES:
        if (teacher := Teacher.trained(spec, labelled.holding([*labelled.shards, *kept]), session)) is None:
            break
        with teacher:
            sizes = teacher.census[:, RECORDS].astype(float) if sizes is None else sizes
            answers = teacher.answers(rows, sample)
        session.writer.discard(shard.segment for shard in kept)
        surest = _surest(answers, np.ceil(sizes / sizes.sum() * share * len(answers)))
        kept = relabelled(rows.taking(sample), partial(_class_by_key, surest), session) if len(surest) else ()
    return kept


def _surest(answers: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """As many of each class as its quota, in order of key."""
    answers = answers[np.lexsort((answers["key"], -answers["score"], answers["answer"]))]
    ranks = np.arange(len(answers)) - answers["answer"].searchsorted(answers["answer"])
    answers = answers[(ranks < quotas[answers["answer"]]) & (answers["score"] > 0)]
    return np.asarray(answers[np.argsort(answers["key"], kind="stable")])


def _class_by_key(answers: np.ndarray, rows: Records) -> np.ndarray:
    keys = rows.pair(KEY)
    found = answers[np.minimum(answers["key"].searchsorted(keys), len(answers) - 1)]
    return np.where(found["key"] == keys, found["answer"], -1)
