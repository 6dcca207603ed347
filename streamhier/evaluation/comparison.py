"""Two models on the same documents: the answers that the newer has mended and broken, in all and by class."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.results.evaluation import ChangedAnswer, ClassChange, Comparison
from streamhier.evaluation.measurement import Measured, Measurement
from streamhier.model.labelling.run import Labelling

_OUTCOME = np.dtype([("line", "<i8"), ("answer", "<i4"), ("right", "?")])
_LISTED, _EXAMPLES, _MOST_EXAMPLES = 10, 3, 20_000


@dataclass
class _Changes:
    """Of one true class."""

    documents: int = 0
    right: int = 0
    counts: Counter[bool] = field(default_factory=Counter)  # of the answers that changed, by whether they are now right
    examples: list[ChangedAnswer] = field(default_factory=list)


class ComparedModel:
    """The older model reads the documents first, in its own way, and its outcomes wait in a file."""

    def __init__(self, labelling: Labelling) -> None:
        self._predictor, self._name = labelling.predictor, labelling.source.name
        self._file: IO[bytes] = TemporaryFile()  # noqa: SIM115
        self._classes, self._examples = defaultdict[int, _Changes](_Changes), 0
        for measured in Measurement(labelling, None).blocks(rehearsal=True):
            outcomes = np.zeros(len(measured.rows), _OUTCOME)
            outcomes["line"], outcomes["right"] = measured.batch.lines[measured.rows], measured.right
            outcomes["answer"] = measured.answers.classes[:, 0]
            self._file.write(outcomes.data)
        self._file.seek(0)
        self._version, self._identity, self._taxonomy = (
            self._predictor.version,
            self._predictor.identity,
            self._predictor.taxonomy,
        )
        del self._predictor  # Its cache would count against the budget.

    def add(self, measured: Measured, measurement: Measurement) -> None:
        """With the newer model's outcomes for the next block."""
        batch, labelled = measured.batch, np.flatnonzero(np.diff(measured.batch.label_offsets))
        old = np.frombuffer(self._file.read(len(labelled) * _OUTCOME.itemsize), _OUTCOME)
        if not np.array_equal(old["line"], batch.lines[labelled]):
            raise self._unpaired()
        old, classes = old[labelled.searchsorted(measured.rows)], measured.truth.classes[measured.truth.offsets[:-1]]
        for at, (class_, was, right) in enumerate(
            zip(classes.tolist(), old["right"].tolist(), measured.right.tolist(), strict=True)
        ):
            changes = self._classes[class_]
            changes.documents, changes.right = changes.documents + 1, changes.right + right
            changes.counts[right] += was != right
            if was != right and changes.counts[right] <= _EXAMPLES and self._examples < _MOST_EXAMPLES:
                row, self._examples = int(measured.rows[at]), self._examples + 1
                before, after = (
                    self._taxonomy.path(old["answer"][at]),
                    measurement.path(measured.answers.classes[at, 0]),
                )
                example = ChangedAnswer(
                    where=batch.where(row), text=batch.excerpt(row), before=before, after=after, mended=right
                )
                changes.examples.append(example)

    def figures(self, measurement: Measurement) -> Comparison:
        from streamhier.evaluation.significance import sign_test_of  # SciPy takes long to import.

        with self._file:
            if self._file.read(1):
                raise self._unpaired()
        classes = self._classes
        mended, broken = (sum(one.counts[side] for one in classes.values()) for side in (True, False))
        documents, right = sum(one.documents for one in classes.values()), sum(one.right for one in classes.values())
        gains = Counter({class_: one.counts[True] - one.counts[False] for class_, one in sorted(classes.items())})

        def described(most: Counter[int], mended: bool) -> list[ClassChange]:
            return [
                {
                    "path": measurement.path(class_),
                    "documents": classes[class_].documents,
                    "right_before": classes[class_].right - gains[class_],
                    "right_after": classes[class_].right,
                    "examples": [one for one in classes[class_].examples if one["mended"] == mended],
                }
                for class_, _ in most.most_common(_LISTED)
            ]

        return {
            "model_id": self._identity,
            "model_version": self._version,
            "accuracy": (right - mended + broken) / max(documents, 1),
            "mended": mended,
            "broken": broken,
            "p_value": sign_test_of(mended, broken),
            "gained": described(+gains, True),
            "lost": described(-gains, False),
        }

    def _unpaired(self) -> InputError:
        return InputError(
            f"{self._name}: {option.against} reads the documents once for each model, and did not find the same rows "
            "both times; give a file or a list, and name the columns that both are to read"
        )
