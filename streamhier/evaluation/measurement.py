"""Measuring a model on a labelled source."""

import logging
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from streamhier.corpus.identities import are_stored
from streamhier.corpus.stored import Corpus
from streamhier.errors import InputError
from streamhier.evaluation.matching import Matches, Truth, TruthReader, match_answers
from streamhier.evaluation.tally import Tally
from streamhier.labelling.run import Labelling
from streamhier.prediction.records import FIRST_RULE, Answers
from streamhier.reading.batch import Batch
from streamhier.results import Evaluation
from streamhier.wording import counted

log = logging.getLogger("streamhier")
_KEYS_AT_ONCE = 500_000


class Measured(NamedTuple):
    """The rows of one block that have labels, and how the model did on those."""

    batch: Batch
    rows: np.ndarray
    answers: Answers
    truth: Truth
    matches: Matches


class Measurement:
    """Iterate over `blocks()`; `tally` and `figures()` are then complete."""

    def __init__(self, labelling: Labelling, corpus: Corpus) -> None:
        taxonomy = labelling.predictor.taxonomy
        known = np.zeros(len(taxonomy), bool)
        known[labelling.predictor.tree_model.routing.classes] = True
        self.tally = Tally(taxonomy, known, labelling.options)
        self._labelling, self._shards = labelling, corpus.shard_set.shards
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []  # keys, and whether their answers were right
        self._unlearned = self._unlearned_right = 0
        self._truths = TruthReader(taxonomy, codes=bool(labelling.reading.code_levels))

    def blocks(self, *, content: bool = False) -> Iterator[Measured]:
        for labelled in self._labelling.blocks(content=content):
            rows, truth = self._truths.truth(labelled.batch)
            if len(rows):
                answers = Answers(*(array[rows] for array in labelled.answers))
                matches = match_answers(self._truths.taxonomy, answers.classes, truth)
                self._waiting.append((labelled.keys[rows], self.tally.add(answers, truth, matches)))
                yield Measured(labelled.batch, rows, answers, truth, matches)
            if sum(len(keys) for keys, _ in self._waiting) > _KEYS_AT_ONCE:
                self._count_unlearned()
        self._count_unlearned()

    def _count_unlearned(self) -> None:
        if self._waiting:
            keys, right = map(np.concatenate, zip(*self._waiting, strict=True))
            right, self._waiting = right[~are_stored(self._shards, keys)], []
            self._unlearned, self._unlearned_right = (
                self._unlearned + len(right),
                self._unlearned_right + int(right.sum()),
            )

    def figures(self) -> Evaluation:
        tally = self.tally
        if not tally.documents:
            raise InputError(f"{self._labelling.source.name}: there are no labelled documents")
        examples = [self._truths.describe(class_) for class_, _ in tally.unseen.most_common(5)]
        if examples:
            counts = counted(len(tally.unseen), "class", "classes"), counted(tally.unseen.total(), "document")
            log.warning(
                'Training never saw %s here, such as "%s"; that makes errors of %s', counts[0], examples[0], counts[1]
            )
        figures = tally.figures(self._labelling.predictor.version, examples)
        if self._shards:  # An export cannot tell.
            figures["learned_documents"] = tally.documents - self._unlearned
            figures["unlearned_accuracy"] = self._unlearned_right / self._unlearned if self._unlearned else None
        if rules := self._labelling.predictor.overrides.rules:
            outcomes = ((tally.by_source[at, True], tally.by_source[at, False]) for at in count(FIRST_RULE))
            figures["rules"] = [
                {"phrase": phrase, "path": tally.taxonomy.path(node), "hits": right + wrong, "errors": wrong}
                for (phrase, node), (right, wrong) in zip(rules, outcomes, strict=False)
            ]
        return figures
