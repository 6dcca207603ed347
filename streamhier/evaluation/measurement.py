"""Measuring a model on a labelled source."""

import logging
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.results.evaluation import ClassResult, Evaluation
from streamhier.core.wording import counted, path_text
from streamhier.corpus.identities import are_stored
from streamhier.corpus.stored import Corpus
from streamhier.evaluation.tally import Tally
from streamhier.model.labelling.records import FIRST_RULE, Answers
from streamhier.model.labelling.run import Labelled, Labelling
from streamhier.model.scores.matching import Matches, Truth, TruthReader, match_answers
from streamhier.reading.batch import Batch

log = logging.getLogger("streamhier")
_KEYS_AT_ONCE = 500_000
_OF_ALL_ROWS = "learned_documents", "unlearned_accuracy", "against"


class Measured(NamedTuple):
    """The rows of one block that count, and how the model did on those."""

    batch: Batch
    rows: np.ndarray
    answers: Answers
    truth: Truth
    matches: Matches
    right: np.ndarray


class Measurement:
    """Iterate over `blocks()`; `tally` and `figures()` are then complete."""

    def __init__(self, labelling: Labelling, corpus: Corpus | None, *, unlearned_only: bool = False) -> None:
        """`unlearned_only`: rows whose texts are in the corpus are left out, and not just counted."""
        taxonomy = labelling.predictor.taxonomy
        self.tally = Tally(taxonomy, labelling.predictor.is_class > 0, labelling.options)
        self._labelling, self._shards = labelling, corpus.with_labels if corpus else ()
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []  # keys, and whether their answers were right
        self._unlearned = self._unlearned_right = self._left_out = 0
        self._truths = TruthReader(taxonomy, codes=bool(labelling.reading.code_levels))
        self._unlearned_only = unlearned_only
        self._unlearned_tally: Tally | None = None

    def tally_unlearned(self) -> None:
        """Call this before `blocks`, to have `unlearned_figures` afterwards."""
        if self._shards and not self._unlearned_only:
            self._unlearned_tally = Tally(
                self.tally.taxonomy, self._labelling.predictor.is_class > 0, self.tally.options
            )

    def blocks(self, *, content: bool = False, rehearsal: bool = False) -> Iterator[Measured]:
        for labelled in self._labelling.blocks(content=content, rehearsal=rehearsal):
            if not labelled.batch.labels:
                continue
            learned = are_stored(self._shards, labelled.keys) if self._unlearned_only else None
            measured = self._measured(labelled, learned, self.tally)
            self._left_out += int(np.count_nonzero(np.diff(labelled.batch.label_offsets))) - len(measured.rows)
            self._waiting.append((labelled.keys[measured.rows], measured.right))
            if self._unlearned_tally:
                self._measured(labelled, are_stored(self._shards, labelled.keys), self._unlearned_tally)
            yield measured
            if sum(len(keys) for keys, _ in self._waiting) > _KEYS_AT_ONCE:
                self._count_unlearned()
        self._count_unlearned()

    def _measured(self, labelled: Labelled, left_out: np.ndarray | None, tally: Tally) -> Measured:
        rows, truth = self._truths.truth(labelled.batch, left_out)
        answers = Answers(*(array[rows] for array in labelled.answers))
        matches = match_answers(self._truths.taxonomy, answers.classes, truth)
        right = tally.add(answers, truth, matches) if len(rows) else np.empty(0, bool)
        return Measured(labelled.batch, rows, answers, truth, matches, right)

    def path(self, class_: int) -> list[str]:
        return self._truths.path(class_)

    def _count_unlearned(self) -> None:
        if self._waiting:
            keys, right = map(np.concatenate, zip(*self._waiting, strict=True))
            right, self._waiting = right[~are_stored(self._shards, keys)], []
            self._unlearned += len(right)
            self._unlearned_right += int(right.sum())

    def figures(self) -> Evaluation:
        tally, predictor = self.tally, self._labelling.predictor
        if not tally.documents:
            cause = "the model learns all these texts, so they cannot test it" if self._left_out else ""
            raise InputError(f"{self._labelling.source.name}: {cause or 'there are no labelled documents'}")
        if self._left_out:
            log.info("Left out %s, whose texts are learned", counted(self._left_out, "validation document"))
        examples = [path_text(self.path(class_)) for class_, _ in tally.unseen.most_common(5)]
        if examples:
            counts = counted(len(tally.unseen), "class", "classes"), counted(tally.unseen.total(), "document")
            log.warning(
                'The model lacks %s of this file, such as "%s"; that makes errors of %s',
                *(counts[0], examples[0], counts[1]),
            )
        figures = tally.figures(predictor.version, predictor.identity, examples)
        if self._shards:  # An export cannot tell.
            figures["learned_documents"] = tally.documents - self._unlearned
            figures["unlearned_accuracy"] = self._unlearned_right / self._unlearned if self._unlearned else None
        if rules := predictor.overrides.rules:
            outcomes = ((tally.by_source[at, True], tally.by_source[at, False]) for at in count(FIRST_RULE))
            figures["rules"] = [
                {"phrase": phrase, "path": self.path(node), "hits": right + wrong, "errors": wrong}
                for (phrase, node, *_), (right, wrong) in zip(rules, outcomes, strict=False)
            ]
        return figures

    def unlearned_figures(self, figures: Evaluation) -> Mapping[str, Any]:
        """The `figures`, as they are on the texts that the model has not learned. With none, most are missing."""
        tally = self._unlearned_tally
        if tally is None or not figures["learned_documents"]:
            return figures
        log.info("Requirements are judged on the %s that the model has not learned", counted(tally.documents, "text"))
        own: Mapping[str, Any] = {}
        if tally.documents:
            own = tally.figures(figures["model_version"], figures["model_id"], [])
        return {**own, **{name: value for name, value in figures.items() if name in _OF_ALL_ROWS}}

    def by_class(self) -> list[ClassResult]:
        """For each class that is true or answered, in order of their paths."""
        counts, f1 = self.tally.classes.counts, self.tally.classes.f1
        results: list[ClassResult] = [
            {
                "path": self.path(class_),
                "documents": true,
                "answered": answered,
                "right": hits,
                "precision": hits / answered if answered else None,
                "recall": hits / true if true else None,
                "f1": float(f1[class_]),
            }
            for class_, (hits, answered, true) in enumerate(counts.T.tolist())
            if answered or true
        ]
        return sorted(results, key=lambda one: one["path"])
