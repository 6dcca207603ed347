"""The learning options with every choice made. They are stored, so that updates learn as the training did."""

from dataclasses import dataclass, replace

from streamhier.core.options.training import USUAL_COSTS, LearningOptions

_SOLVERS = {"svm": "sdca", "logistic": "adagrad", "bayes": "counting"}
_EPOCHS = {"sdca": 30, "adagrad": 10, "counting": 1}
# Each costs about 0.2 points or less. Pairs and n-grams spread a word's weight over several features.
_CUTOFFS = {"words": (0.025, 0.125), "vectors": (0.02, 0.1)}
_GRAM_CUTOFFS = (0.02, 0.06)
C_STEP = 3.0  # between the values of C that are tried. A smaller change hardly shows in accuracy.
TUNED_C_EXPONENT, _USUAL_NODE = 0.4, 1000  # see `at_node`
_TOLERANCE = 0.25  # loose, because a pass measures the gap as it was before that pass


@dataclass(frozen=True)
class Settings:
    learner: str
    solver: str
    C: float
    epochs: int  # at most
    tolerance: float  # of the duality gap, relative to the objective
    seed: int
    bias: float  # the value of the constant feature: small, so that rare classes are not pushed down
    cutoff: float  # weights under this share of their vector's length are dropped, if also under `cutoff_cap`
    cutoff_cap: float
    centroid_length: float = 0.0  # at which the classes' centroids are kept; 0 for none
    C_exponent: float = 0.0  # see `at_node`
    second_stage: bool = False  # it is fitted; otherwise there is none, or just the centroids' products as they are

    @property
    def adjustable(self) -> bool:
        """Whether stored weights can take in more documents without being learned afresh."""
        return self.learner != "bayes"

    def at_node(self, records: int) -> "Settings":
        """C is that of a node of 1,000 documents, and falls with a power of their number.

        A node near the root has many documents of mixed kinds for each child, and most of the wrong labels. With this
        power, the best C is also about the same for a corpus as for a sample of it.
        """
        return replace(self, C=self.C * (max(records, 1) / _USUAL_NODE) ** -self.C_exponent)

    @classmethod
    def choose(cls, options: LearningOptions, *, features: str, dense: bool) -> "Settings":
        """`features` is the recipe's; `dense` documents each have most of the features."""
        solver, bayes = options.solver or _SOLVERS[options.learner], options.learner == "bayes"
        cutoff, cap = _CUTOFFS.get(features, _GRAM_CUTOFFS)
        return cls(
            learner=options.learner,
            solver=solver,
            C=options.C or USUAL_COSTS[options.learner],
            epochs=options.epochs or _EPOCHS[solver],
            tolerance=0.0 if options.epochs else _TOLERANCE,
            seed=options.seed,
            bias=1.0 if bayes else 0.2,
            cutoff=0.0 if dense or bayes else cutoff,
            cutoff_cap=cap * (2 if options.learner == "logistic" else 1),
            second_stage=options.tunes,
        )
