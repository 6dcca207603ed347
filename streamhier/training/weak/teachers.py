"""Models that are trained only to answer stored rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamhier.classifier.learning.staleness import Change
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import RERANKED_LEAVES
from streamhier.core.options.labelling import SearchOptions
from streamhier.corpus.census import take_census
from streamhier.corpus.records import CLASS, HEADER, KEY, LABELS, RECORDS, RecordFilter
from streamhier.corpus.sharding import rewritten
from streamhier.corpus.shards import Records, Shard, ShardSet
from streamhier.model.scores.samples import Samples
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec

_ROWS_AT_ONCE = 4000
# For a stored row: its key and its label; the teacher's answer, and its score.
ANSWER = np.dtype([("key", "<u8"), ("label", "<i4"), ("answer", "<i4"), ("score", "<f4")])


class Choices(NamedTuple):
    """The best classes of some rows, best first. A class is -1 where there are no more."""

    classes: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Teacher:
    """A context manager, at whose end its weights are deleted."""

    spec: TrainingSpec
    ranker: Ranker
    census: np.ndarray  # of what it has learned
    session: WriteSession

    @classmethod
    def trained(cls, spec: TrainingSpec, learned: ShardSet, session: WriteSession) -> "Teacher | None":
        """None if that has no labels."""
        spec = spec.with_settings(centroid_length=0.0).with_corpus(shard_set=learned, sources=())
        census = take_census(learned, session.workers)
        if not census[1:, RECORDS].any():
            return None
        routing, change = spec.routing(census[:, RECORDS] > 0), Change(census, RecordFilter())
        tree_model, _ = session.trainer(spec).train(routing, change, None, "Weighing weak labels", resumable=False)
        return cls(spec, Ranker(Searcher(tree_model, spec.taxonomy, session.workers.spare // 4)), census, session)

    def __enter__(self) -> "Teacher":
        return self

    def __exit__(self, *_: object) -> None:
        self.session.writer.discard(self.ranker.searcher.tree_model.segments)

    def choices(self, rows: Records, wanted: int = RERANKED_LEAVES) -> Choices:
        """The scores are those of a model that has yet to be calibrated: in order, and roughly probabilities."""
        taxonomy, calibration = self.spec.taxonomy, self.spec.calibration(Samples.joined([]))
        tree = taxonomy.parents, taxonomy.depths, taxonomy.below((self.census[:, RECORDS] > 0).astype(np.int32))
        parts = []
        for start in range(0, max(len(rows.starts), 1), _ROWS_AT_ONCE):
            vectors = rows.subset(slice(start, start + _ROWS_AT_ONCE)).weighed(self.spec.vocabulary.weighting)
            found = self.ranker.candidates(vectors, SearchOptions.beam, wanted)
            scores = calibration.probabilities(found, tree, not self.spec.several_labels).answers
            parts.append((found.classes, scores * found.evidence[:, None]))
        return Choices(*map(np.concatenate, zip(*parts, strict=True)))

    def answers(self, shard_set: ShardSet, record_filter: RecordFilter) -> np.ndarray:
        """ANSWER, for the chosen rows."""
        parts = self.session.workers.map(self._answers, _in_parts(shard_set, record_filter), here=True)
        return np.concatenate([np.empty(0, ANSWER), *parts])

    def _answers(self, rows: Records) -> np.ndarray:
        answers, (classes, scores) = np.zeros(len(rows.starts), ANSWER), self.choices(rows, 1)
        answers["key"], answers["label"] = rows.pair(KEY), rows.classes
        answers["answer"], answers["score"] = classes[:, 0], scores[:, 0]
        return answers


def _in_parts(shard_set: ShardSet, record_filter: RecordFilter) -> Iterator[Records]:
    for part in shard_set.one_by_one(record_filter):
        rows = part.read(None, record_filter).documents()
        yield from (rows.subset(slice(at, at + _ROWS_AT_ONCE)) for at in range(0, len(rows.starts), _ROWS_AT_ONCE))


def relabelled(shard_set: ShardSet, label: Callable[[Records], np.ndarray], session: WriteSession) -> Sequence[Shard]:
    """Copies of the rows, with the classes that a function gives them. Where that is negative, a row is left out."""

    def edit(data: np.ndarray) -> np.ndarray:
        rows = Records.of(data, shard_set.vectors).documents()
        rows = rows.subset(rows.field(LABELS) == 1)
        classes = label(Records.of(shard_set.in_use(rows.gathered()), shard_set.vectors))
        data[rows.starts + CLASS] = data[rows.starts + HEADER] = np.maximum(classes, 0)
        return rows.subset(classes >= 0).gathered()

    return rewritten(shard_set, lambda shard: True, session.outbox, session.workers, edit, here=True).shards
