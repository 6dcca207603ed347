"""What can be said of a batch without its labels."""

from collections import Counter

import numpy as np

from streamhier.core.results.labelling import ClassShare, Summary
from streamhier.evaluation.shares import LEAST_SAMPLES, estimated_shares
from streamhier.model.labelling.records import CHECKED, DECISIONS, FIRST_RULE, MODEL
from streamhier.model.labelling.run import Labelled, Labelling
from streamhier.model.scores.drift import BatchSample
from streamhier.taxonomy.tree import ROOT

_DECIMALS = 6


class BatchTally:
    """Added up block by block, in memory that follows the taxonomy."""

    def __init__(self, labelling: Labelling) -> None:
        self._labelling, self._predictor, self._options = labelling, labelling.predictor, labelling.options
        self.sample, self._skipped = BatchSample(), 0
        # Of the rows that have a text, by class: the model's answers, and those of people and rules.
        self._own, self._given = Counter[int](), Counter[int]()
        self._sources, self._decisions = Counter[int](), Counter[int]()
        self._expected = 0.0  # right answers, going by the scores
        self._scored = 0  # the rows that have a score of the model's

    def add(self, labelled: Labelled) -> None:
        rejects = [reject.row for reject in labelled.batch.rejects]
        self.sample, self._skipped = self.sample.plus(labelled.sample), self._skipped + len(rejects)
        answers = labelled.answers
        arrays = answers.classes[:, 0], answers.scores[:, 0], answers.sources, answers.evidence, labelled.empty
        classes, scores, sources, evidence, empty = (np.delete(array, rejects) for array in arrays)
        for counter, values in (
            (self._own, classes[(sources == MODEL) & ~empty]),
            (self._given, classes[sources != MODEL]),
            (self._sources, sources),
            (self._decisions, np.delete(answers.decisions, rejects)),
        ):
            counter.update(dict(zip(*(part.tolist() for part in np.unique(values, return_counts=True)), strict=True)))
        self._expected += float(scores[evidence].sum())
        self._scored += int(np.count_nonzero(evidence & (sources == MODEL)))

    def summary(self) -> Summary:
        predictor, sample, verdict = self._predictor, self.sample, self._labelling.verdict_on(self.sample)
        reasons = list(verdict.reasons) if sample.rows else ["The batch has no rows"]
        rules = predictor.overrides.rules
        by_rule = [self._sources[FIRST_RULE + at] for at in range(len(rules))]
        # A rule that no document has tried scores 1 on the user's word, which is no estimate.
        untried = sum(count for count, rule in zip(by_rule, rules, strict=True) if not rule.hits)
        too_high = sum(count * rule.deeper / (rule.hits + 1) for count, rule in zip(by_rule, rules, strict=True))
        is_known = predictor.calibration.calibrated and not reasons and sample.rows > untried
        right = self._expected + self._scored * predictor.profile.understatement - too_high - untried
        reference = predictor.profile.counted
        summary: Summary = {
            "model_id": predictor.identity,
            "model_version": predictor.version,
            "rows": sample.rows + self._skipped,
            "skipped": self._skipped,
            "empty": sample.empty,
            "checked": self._sources[CHECKED],
            "by_rules": sum(by_rule),
            "estimated_accuracy": min(max(right / (sample.rows - untried), 0.0), 1.0) if is_known else None,
            "drifted": bool(reasons),
            "reasons": reasons,
            "compared_with": len(reference.tested) if reference.can_compare else 0,
            "shares": self._shares(),
        }
        if self._options.precision is not None:
            summary["accepted"], summary["backed_off"], summary["abstained"] = (
                self._decisions[at] for at in range(len(DECISIONS))
            )
            summary["precision_used"] = self._labelling.verdict.precision_for(self._options.precision)
        return summary

    def _shares(self) -> list[ClassShare]:
        """Of the rows that have a text. Those that a person or a rule answered are taken as they are."""
        taxonomy, tested = self._predictor.taxonomy, self._predictor.profile.counted.recorded
        own, given = np.zeros((2, len(taxonomy)), np.int64)
        own[list(self._own)], given[list(self._given)] = list(self._own.values()), list(self._given.values())
        rows, tested = taxonomy.below(own + given), tested[(tested["terms"] > 0) | (tested["known"] > 0)]
        shares, margins = rows / max(rows[ROOT], 1), None
        is_free = self._options.branch is None and self._options.within is None
        if len(tested) >= LEAST_SAMPLES and own.any() and is_free and not self._predictor.several_labels:
            estimated, part = estimated_shares(taxonomy, own, tested), own.sum() / rows[ROOT]
            shares, margins = part * estimated.shares + taxonomy.below(given) / rows[ROOT], part * estimated.margins
        listed = (rows > 0) | (shares > 0)
        listed[taxonomy.below(self._predictor.is_class) > 0] |= margins is not None
        nodes, paths = taxonomy.depth_first(among=listed), {ROOT: list[str]()}
        for node, parent in zip(nodes, taxonomy.parents[nodes].tolist(), strict=True):
            paths[node] = [*paths[parent], taxonomy.names.get(node)]
        rounded = [None] * len(nodes) if margins is None else margins[nodes].round(_DECIMALS).tolist()
        figures = zip(nodes, rows[nodes].tolist(), shares[nodes].round(_DECIMALS).tolist(), rounded, strict=True)
        return [
            {"path": paths[node], "rows": count, "share": share, "margin": margin}
            for node, count, share, margin in figures
        ]
