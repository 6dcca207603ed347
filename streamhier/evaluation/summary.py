"""What can be said of a batch without its labels."""

from collections import Counter

import numpy as np

from streamhier.evaluation.shares import LEAST_SAMPLES, estimated_shares
from streamhier.labelling.run import Labelled, Labelling
from streamhier.prediction.drift import EMPTY, SCORE, Sums
from streamhier.prediction.records import CHECKED, DECISIONS, FIRST_RULE, MODEL
from streamhier.results import ClassShare, Summary
from streamhier.taxonomy.tree import ROOT

_DECIMALS = 6


class BatchTally:
    """Added up block by block, in memory that follows the taxonomy."""

    def __init__(self, labelling: Labelling) -> None:
        self._predictor, self._options = labelling.predictor, labelling.options
        self.sums, self._skipped = Sums.none(), 0  # as the model alone would answer
        self._settled = Sums.none()  # the same, of the rows that a person or a rule answered
        self._given, self._sources, self._decisions = Counter[int](), Counter[int](), Counter[int]()

    def add(self, labelled: Labelled) -> None:
        answers, rejects = labelled.answers, [reject.row for reject in labelled.batch.rejects]
        self.sums, self._skipped = self.sums.plus(labelled.sums), self._skipped + len(rejects)
        if labelled.settled.rows:
            self._settled = self._settled.plus(labelled.settled)
            self._given.update(answers.classes[answers.sources != MODEL, 0].tolist())
            self._sources.update(np.minimum(answers.sources[answers.sources != MODEL], FIRST_RULE).tolist())
        self._decisions.update(dict(enumerate(np.bincount(np.delete(answers.decisions, rejects)).tolist())))

    def signs(self) -> list[str]:
        return self._predictor.profile.signs(self.sums, by_class=self._options.branch is None)

    def summary(self) -> Summary:
        predictor, sums, settled, signs = self._predictor, self.sums, self._settled, self.signs()
        right = predictor.profile.right_answers(sums) if signs else sums.measures[SCORE]
        right += self._sources[CHECKED] - settled.measures[SCORE] * right / max(sums.measures[SCORE], 1e-9)
        judged = sums.rows - self._sources[FIRST_RULE]  # Nothing here says how good the rules are.
        signs += ["The batch has no rows"] * (not sums.rows)
        summary: Summary = {
            "model_id": predictor.identity,
            "model_version": predictor.version,
            "rows": sums.rows + self._skipped,
            "skipped": self._skipped,
            "empty": int(sums.measures[EMPTY]),
            "checked": self._sources[CHECKED],
            "by_rules": self._sources[FIRST_RULE],
            "estimated_accuracy": float(right / judged) if judged and predictor.calibration.calibrated else None,
            "drifted": bool(signs),
            "reasons": signs,
            "compared_with": len(predictor.profile.tested) * predictor.profile.can_compare,
            "shares": self._shares(),
        }
        if self._options.precision is not None:
            summary["accepted"], summary["backed_off"], summary["abstained"] = (
                self._decisions[at] for at in range(len(DECISIONS))
            )
        return summary

    def _shares(self) -> list[ClassShare]:
        """Of the rows that have a text. Those that a person or a rule answered are taken as they are."""
        taxonomy, tested = self._predictor.taxonomy, self._predictor.profile.recorded
        own, given = np.zeros((2, len(taxonomy)), np.int64)
        own[self.sums.answers], given[list(self._given)] = self.sums.counts, list(self._given.values())
        own[self._settled.answers] -= self._settled.counts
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
