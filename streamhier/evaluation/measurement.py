"""Measuring a model on a labelled source."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamhier.errors import InputError
from streamhier.evaluation.matching import Matches, Truth, TruthReader, match_answers
from streamhier.evaluation.tally import Tally
from streamhier.labelling import Labelling
from streamhier.prediction.records import Answers
from streamhier.reading.batch import Batch
from streamhier.wording import counted

log = logging.getLogger("streamhier")


class Measured(NamedTuple):
    """The rows of one block that have labels, and how the model did on those."""

    batch: Batch
    rows: np.ndarray
    answers: Answers
    truth: Truth
    matches: Matches


class Measurement:
    """Iterate over `blocks()`; `tally` and `figures()` are then complete."""

    def __init__(self, labelling: Labelling) -> None:
        taxonomy = labelling.predictor.taxonomy
        known = np.zeros(len(taxonomy), bool)
        known[labelling.predictor.tree_model.routing.classes] = True
        self.tally = Tally(taxonomy, known, labelling.options)
        self._labelling = labelling
        self._truths = TruthReader(taxonomy, codes=bool(labelling.reading.code_levels))

    def blocks(self, *, content: bool = False) -> Iterator[Measured]:
        for labelled in self._labelling.blocks(content=content):
            rows, truth = self._truths.truth(labelled.batch)
            if len(rows):
                answers = Answers(*(array[rows] for array in labelled.answers))
                matches = match_answers(self._truths.taxonomy, answers.classes, truth)
                self.tally.add(answers, truth, matches)
                yield Measured(labelled.batch, rows, answers, truth, matches)

    def figures(self) -> dict[str, Any]:
        tally = self.tally
        if not tally.documents:
            raise InputError(f"{self._labelling.source.name}: there are no labelled documents")
        examples = [self._truths.describe(class_) for class_, _ in tally.unseen.most_common(5)]
        if examples:
            counts = counted(len(tally.unseen), "class", "classes"), counted(tally.unseen.total(), "document")
            log.warning(
                'Training never saw %s here, such as "%s"; that makes errors of %s', counts[0], examples[0], counts[1]
            )
        return tally.figures() | {"unseen_examples": examples, "model_version": self._labelling.predictor.version}
