"""The figures of `evaluate`, added up batch by batch in memory that follows the taxonomy."""

from collections import Counter

import numpy as np

from streamhier.core.options.labelling import SearchOptions
from streamhier.core.results.evaluation import Evaluation
from streamhier.model.labelling.records import DECISIONS, Answers
from streamhier.model.scores.matching import Matches, Truth
from streamhier.taxonomy.tree import ROOT, Taxonomy

CALIBRATION_BINS = 15
_USUAL_RANKS = 100  # A larger K than both this and the taxonomy lists no more ranks.


class ClassCounts:
    """Hits, answers and true labels by class."""

    def __init__(self) -> None:
        self.counts = np.zeros((3, 0), np.int64)

    def add(self, hits: np.ndarray, answers: np.ndarray, labels: np.ndarray) -> None:
        size = max(self.counts.shape[1], int(answers.max(initial=0)) + 1, int(labels.max(initial=0)) + 1)
        self.counts = np.pad(self.counts, ((0, 0), (0, size - self.counts.shape[1])))
        for counts, classes in zip(self.counts, (hits, answers, labels), strict=True):
            np.add.at(counts, classes, 1)

    @property
    def f1(self) -> np.ndarray:
        """By class; 0 for one that is neither answered nor true."""
        return 2 * self.counts[0] / np.maximum(self.counts[1] + self.counts[2], 1)

    @property
    def macro_f1(self) -> float:
        """Over the classes that are answered or true, as scikit-learn has it."""
        return float(self.f1[self.counts.any(0)].mean()) if self.counts.any() else 1.0

    @property
    def micro_f1(self) -> float:
        hits, answers, labels = self.counts.sum(1)
        return float(2 * hits / (answers + labels)) if answers + labels else 1.0


class Tally:
    def __init__(self, taxonomy: Taxonomy, known: np.ndarray, options: SearchOptions) -> None:
        """known: bool, the nodes that can be answers. With a threshold, F1 is of all the answers above it."""
        self.taxonomy, self.options = taxonomy, options
        self.classes = ClassCounts()
        self.unseen: Counter[int] = Counter()
        self.by_source: Counter[tuple[int, bool]] = Counter()  # by source, and whether the answer was right
        self.bins = np.zeros((3, CALIBRATION_BINS))  # documents, the sum of their scores, and right answers
        self._known = np.append(known, False)
        self._sums: Counter[str] = Counter()
        self._ranks = min(options.top_k, max(len(taxonomy), _USUAL_RANKS))
        self._hits = np.zeros(self._ranks)  # by rank
        self._found = np.zeros(self._ranks)  # documents with a hit at this rank or before
        self._recall, self._f1, self._ndcg = np.zeros((3, self._ranks))  # summed over documents, by rank
        self._levels: Counter[tuple[int, int]] = Counter()  # (true depth, levels right)

    def add(self, answers: Answers, truth: Truth, matches: Matches) -> np.ndarray:
        """Returns whether each answer counts as right."""
        right, lengths = matches.right, self.taxonomy.depths[answers.classes[:, 0]]
        given = np.arange(right.shape[1]) == np.zeros((len(right), 1))
        if self.options.threshold is not None:
            given = (answers.scores >= self.options.threshold) & (answers.classes >= 0)
            given[:, self.options.max_labels :] = False
        ranked = np.pad(right, ((0, 0), (0, max(0, self._ranks - right.shape[1]))))[:, : self._ranks]
        ranked[:, 0] |= (truth.classes[truth.offsets[:-1]] == ROOT) & ~given.any(1)  # An empty set may be right.
        self._hits += ranked.sum(0)
        self._found += np.logical_or.accumulate(ranked, axis=1).sum(0)
        self._add_ranking(ranked, np.diff(truth.offsets))
        labels = truth.classes[truth.classes != ROOT]
        self.classes.add(answers.classes[given & right], answers.classes[given], labels)
        self.unseen.update(labels[~self._known[np.minimum(labels, len(self.taxonomy))]].tolist())
        self.by_source.update(zip(answers.sources.tolist(), right[:, 0].tolist(), strict=True))
        self._levels.update(zip(truth.depths[matches.nearest].tolist(), matches.shared.tolist(), strict=True))
        bins = np.minimum(answers.scores[:, 0] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        self.bins += [
            np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, answers.scores[:, 0], right[:, 0])
        ]
        answered = answers.depths > 0
        # Held at a level, an answer that ends above it claims to be the class itself.
        whole = (lengths < self.options.deepest) & (self.options.level is not None)
        sums = {
            "documents": len(right),
            "no_evidence": np.sum(~answers.evidence),
            "shared": matches.shared.sum(),
            "answered_nodes": lengths.sum(),
            "true_nodes": self._true_nodes(truth),
            "distance": matches.distances.sum(),
            "answered": answered.sum(),
            "covering": np.sum(answered & np.where(whole, right[:, 0], answers.depths <= matches.shared)),
            "exact": np.sum(
                answered & (answers.depths == matches.shared) & (answers.depths == truth.depths[matches.nearest])
            ),
            "depth": answers.depths.sum(),
            **dict(zip(DECISIONS, np.bincount(answers.decisions, minlength=len(DECISIONS)), strict=True)),
        }
        self._sums.update({name: int(amount) for name, amount in sums.items()})
        return ranked[:, 0].copy()

    @property
    def documents(self) -> int:
        return self._sums["documents"]

    def figures(self, version: int, identity: str, unseen_examples: list[str]) -> Evaluation:
        sums, documents = self._sums, self.documents
        figures: Evaluation = {
            "documents": documents,
            "accuracy": float(self._hits[0] / documents),
            "learned_documents": None,
            "unlearned_accuracy": None,
            "top_k": self.options.top_k,
            "top_k_accuracy": float(self._found[-1] / documents),
            "precision_at_k": (np.cumsum(self._hits) / np.arange(1, len(self._hits) + 1) / documents).tolist(),
            "recall_at_k": (self._recall / documents).tolist(),
            "f1_at_k": (self._f1 / documents).tolist(),
            "ndcg_at_k": (self._ndcg / documents).tolist(),
            "micro_f1": self.classes.micro_f1,
            "macro_f1": self.classes.macro_f1,
            "hierarchical_precision": sums["shared"] / sums["answered_nodes"],
            "hierarchical_recall": sums["shared"] / max(sums["true_nodes"], 1),
            "hierarchical_f1": 2 * sums["shared"] / (sums["answered_nodes"] + sums["true_nodes"]),
            "tree_distance": sums["distance"] / documents,
            "accuracy_by_level": self._by_level(),
            "calibration_error": float(np.abs(self.bins[1] - self.bins[2]).sum() / documents),
            "unseen_classes": len(self.unseen),
            "unseen_documents": self.unseen.total(),
            "no_evidence": sums["no_evidence"],
            "unseen_examples": unseen_examples,
            "model_version": version,
            "model_id": identity,
        }
        if self.options.threshold is not None:
            figures["threshold"] = self.options.threshold
        if self.options.precision is not None:
            figures["precision"] = sums["covering"] / sums["answered"] if sums["answered"] else None
            if self.options.threshold is not None:
                hits, given, _ = self.classes.counts.sum(1).tolist()
                figures["precision"] = hits / given if given else None
            figures["coverage"] = sums["answered"] / documents
            figures["exact_coverage"] = sums["exact"] / documents
            figures["mean_depth"] = sums["depth"] / max(sums["answered"], 1)
            figures["accepted"], figures["backed_off"], figures["abstained"] = (sums[name] for name in DECISIONS)
        return figures

    def _add_ranking(self, right: np.ndarray, labels: np.ndarray) -> None:
        """nDCG at k is Σ right_r / log2(r + 1) over the first k ranks, as a share of the most that it could be."""
        discounts = 1 / np.log2(np.arange(self._ranks) + 2)
        most = np.cumsum(discounts)[np.minimum(np.arange(self._ranks), labels[:, None] - 1)]
        self._recall += (np.cumsum(right, axis=1) / labels[:, None]).sum(0)
        self._f1 += (2 * np.cumsum(right, axis=1) / (labels[:, None] + np.arange(1, self._ranks + 1))).sum(0)
        self._ndcg += (np.cumsum(right * discounts, axis=1) / most).sum(0)

    def _by_level(self) -> list[float]:
        """Among the documents whose class is that deep."""
        depths, shared = np.array(list(self._levels)).T
        counts = np.array(list(self._levels.values()))
        return [
            float(counts[shared >= level].sum() / counts[depths >= level].sum()) for level in range(1, depths.max() + 1)
        ]

    def _true_nodes(self, truth: Truth) -> int:
        """The nodes on the documents' true paths, one that two paths share counting once."""
        total = int(truth.depths.sum())
        for row in np.flatnonzero(np.diff(truth.offsets) > 1).tolist():
            nodes = truth.nodes[truth.offsets[row] : truth.offsets[row + 1]].tolist()
            steps = [step for node in nodes for step in self.taxonomy.lineage(node)]
            total -= len(steps) - len(set(steps))
        return total
