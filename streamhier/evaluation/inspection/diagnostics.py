"""What the papers' theory says of a model: the generalisation bound and its terms, and the confusion at each node.

Theorem 1 of Babbar et al. 2016, with the ramp loss A and so L = 1: with probability 1 - δ, top-down error is at most

    mean of A(g(x, y))  +  8 B R / √m × Σ |D(v)| (|D(v)| - 1)  +  3 √(ln(2 / δ) / 2m)

where g is the least lead of the true child over its siblings along the path, B = ‖W‖ and R = max ‖x‖.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from streamhier.classifier.learning.panel import SOFTMAX
from streamhier.classifier.search.beam import Documents
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.results.inspection import BoundTerms, Diagnostics
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import Terms
from streamhier.corpus.features.weighting import TFIDF, Weighted
from streamhier.corpus.records import RECORDS, documents_by_class
from streamhier.model.labelling.run import cache_bytes
from streamhier.model.scores.matching import Truth, TruthReader
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.reading.batch import Batch, InputBlock
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier.taxonomy.routing import Routing, Shape, route
from streamhier.training.selection.holdout import Holdout, evaluate

DELTA = 0.05
_MARGINS_AT_ONCE = 1 << 20
_OF_A_PRUNING = (
    "method",
    "chosen",
    "nodes_pruned",
    "beam",
    "accuracy_before",
    "accuracy_after",
    "squared_norms_before",
    "squared_norms_after",
)

Result = dict[str, Any]
Labelled = tuple[Weighted, np.ndarray]  # documents, and a true class for each, or -1


def diagnose(snapshot: Snapshot, source: Any, tau: float, reading: ReadOptions, resources: Resources) -> Diagnostics:
    """Apart from the confusion it is from stored statistics only, so it is quick and works on an export."""
    spec, tree_model, census = snapshot.spec, snapshot.tree_model, snapshot.spec.corpus.census
    given = route(spec.taxonomy, census[:, RECORDS] > 0, Shape())
    # Only tf-idf vectors have a length that is known without reading them.
    radius = math.hypot(1, spec.settings.bias) if spec.vocabulary.mode == TFIDF else None
    pairs, ratio = complexity(given)
    return {
        "given_complexity": pairs,
        "given_complexity_ratio": ratio,
        **bound_terms(spec, tree_model, radius),
        "distance_by_level": _distance_by_level(spec, tree_model),
        "class_sizes": _class_sizes(documents_by_class(census)[np.unique(given.classes)]),
        "prunings": _prunings(snapshot.history),
        "confusion": confusion(snapshot, source, tau, reading, resources),
    }


def complexity(routing: Routing) -> tuple[int, float | None]:
    """Σ |D(v)| (|D(v)| - 1), and CR: that over its value for a flat model."""
    widths, classes = routing.widths.astype(np.int64), len(np.unique(routing.classes))
    pairs = int((widths * (widths - 1)).sum())
    return pairs, pairs / (classes * (classes - 1)) if classes > 1 else None


def bound_terms(spec: TrainingSpec, tree_model: TreeModel, radius: float | None) -> BoundTerms:
    """All but the empirical term. `squared_norms` is B², and also the D' of Babbar et al. 2013."""
    (pairs, ratio), m = complexity(tree_model.routing), max(spec.corpus.documents, 1)
    squares = None
    if spec.settings.learner != "bayes":
        squares = float(np.square(tree_model.statistics["norm"], dtype=float).sum())
    rademacher = None if squares is None or radius is None else 8 * math.sqrt(squares / m) * radius
    return {
        "complexity": pairs,
        "complexity_ratio": ratio,
        "squared_norms": squares,
        "radius": radius,
        "bound_complexity": None if rademacher is None else rademacher * pairs,
        "bound_confidence": 3 * math.sqrt(math.log(2 / DELTA) / (2 * m)),
    }


def measured_bound(spec: TrainingSpec, tree_model: TreeModel, workers: Workers) -> Result:
    """All of the bound's terms, and the top-down error, on a sample of the training documents."""
    corpus, weighting = spec.corpus, spec.vocabulary.weighting
    holdout = Holdout(
        corpus.shard_set,
        Holdout.sample(corpus.documents),
        spec.taxonomy,
        weighting,
        spec.several_labels,
        with_repeats=True,
    )
    error = 1 - float(
        evaluate(
            [(holdout, holdout.ranker(holdout.searcher(tree_model, workers), SecondStage()))], workers, 1
        ).right.mean()
    )
    if spec.settings.learner == "bayes":
        return {**bound_terms(spec, tree_model, None), "training_error": error, "bound_confidence": None}
    # Each node is visited once for a shard, so a large cache would buy little.
    searcher, leads, square = Searcher(tree_model, spec.taxonomy, cache_bytes(workers, tree_model) // 4), [], 0.0
    for documents in (
        shard_set.read(None, holdout.record_filter).documents()
        for shard_set in corpus.shard_set.one_by_one(holdout.record_filter)
    ):
        vectors = documents.weighed(weighting)
        leads.append(_least_leads(searcher, (vectors, documents.classes)))
        square = max(square, float(vectors.squares.max(initial=0)))
    terms = bound_terms(spec, tree_model, math.sqrt(square + spec.settings.bias**2))
    return {**terms, "training_error": error, "bound_empirical": float(np.clip(1 - np.concatenate(leads), 0, 1).mean())}


def _least_leads(searcher: Searcher, labelled: Labelled) -> np.ndarray:
    """g(x, y) for each document. Of several routes to a class, the first is taken."""
    leads = np.full(len(labelled[1]), np.inf)
    for _, rows, children, margins, _ in _decisions(searcher, labelled):
        places = np.arange(len(rows)), children
        own = margins[places]
        margins[places] = -np.inf
        leads[rows] = np.minimum(leads[rows], own - margins.max(1))
    return leads


def confusion(snapshot: Snapshot, source: Any, tau: float, reading: ReadOptions, resources: Resources) -> Result | None:
    """G(τ) at each node: of the documents that belong under it, the share whose two best scores are within 2τ.

    The model must not have learned `source`. Without one, the model's own validation documents are used; if it has
    none, the result is None. Scores are margins for svm, probabilities for logistic and log-likelihoods for bayes.
    """
    spec, routing = snapshot.spec, snapshot.tree_model.routing
    if not (isinstance(tau, Real) and 0 < float(tau) < math.inf):
        raise OptionError(f"{option.tau(tau)}: give a number above 0")
    with Workers(resources) as workers:
        if source is None and not spec.corpus.validation:
            return None
        reading = reading.following(snapshot.inputs.columns)
        parts = _validation(spec) if source is None else _weighed(source, spec, reading, workers)
        searcher = Searcher(snapshot.tree_model, spec.taxonomy, cache_bytes(workers, snapshot.tree_model))
        seen, close = _count_close(searcher, parts, 2 * tau, spec.settings.learner == "logistic")
    nodes = [
        {
            "path": spec.taxonomy.path(int(routing.nodes[node])),
            "children": int(routing.widths[node]),
            "documents": int(seen[node]),
            "confusion": float(close[node] / seen[node]),
        }
        for node in np.flatnonzero(seen).tolist()
    ]
    return {"tau": tau, "documents": int(seen[0]), "nodes": nodes}


def read_labelled(
    data: Any, spec: TrainingSpec, reading: ReadOptions, workers: Workers
) -> Iterator[tuple[Terms, np.ndarray, Truth]]:
    """For each block: its documents, the rows that have labels, and those labels."""
    source, found = Source(data, reading, labelled=True, block_bytes=spec.recipe.block_bytes), False
    truth_reader = TruthReader(spec.taxonomy, codes=bool(reading.code_levels))
    with Rejects(reading) as rejects:
        for batch, terms in workers.map(partial(_tokenised, spec.recipe), source.blocks(), here=True):
            rejects.take(batch, batch.rejects)
            rows, truth = truth_reader.truth(batch)
            if len(rows):
                found = True
                yield terms, rows, truth
    if not found:
        raise InputError(f"{source.name}: there are no labelled documents")


def _tokenised(recipe: Recipe, block: InputBlock) -> tuple[Batch, Terms]:
    batch = block.parse()
    return batch, recipe.terms(batch)


def _weighed(data: Any, spec: TrainingSpec, reading: ReadOptions, workers: Workers) -> Iterator[Labelled]:
    for terms, rows, truth in read_labelled(data, spec, reading, workers):
        classes = np.full(len(terms.offsets) - 1, -1)
        classes[rows] = truth.classes[truth.offsets[:-1]]
        yield spec.vocabulary.weighting.weigh(terms), classes


def _validation(spec: TrainingSpec) -> Iterator[Labelled]:
    for shard_set in spec.corpus.shard_set.holding(spec.corpus.validation).one_by_one():
        documents = shard_set.read().documents()
        yield documents.weighed(spec.vocabulary.weighting), documents.classes


def _count_close(searcher: Searcher, parts: Iterable[Labelled], gap: float, as_probabilities: bool) -> np.ndarray:
    """By node: the documents, and those whose two best scores are closer than `gap`."""
    counts = np.zeros((2, len(searcher.tree_model.routing)), np.int64)
    for part in parts:
        for node, rows, _, scores, link in _decisions(searcher, part):
            if as_probabilities:
                scores = special.softmax(scores, axis=1) if link == SOFTMAX else special.expit(scores)
            second, best = np.partition(scores, -2, axis=1)[:, -2:].T
            counts[:, node] += [len(rows), int(np.count_nonzero(best - second < gap))]
    return counts


def _decisions(searcher: Searcher, labelled: Labelled) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, int]]:
    """Each node on the documents' true paths: the rows under it, their true children, the margins and their link."""
    routing, (documents, classes) = searcher.tree_model.routing, labelled
    known, first_places = np.unique(routing.classes, return_index=True)
    rows = np.flatnonzero(np.isin(classes, known))
    places = first_places[known.searchsorted(classes[rows])]
    order = np.argsort(places, kind="stable")
    rows, places, inner = rows[order], places[order], routing.inner[routing.widths[routing.inner] > 1]
    starts = places.searchsorted(routing.leaf_starts[inner])
    stops = places.searchsorted(routing.leaf_starts[inner] + routing.leaf_counts[inner])
    for node, start, stop in np.column_stack([inner, starts, stops])[stops > starts].tolist():
        child_starts = routing.leaf_starts[routing.first_child[node] : routing.first_child[node + 1]]
        step = max(1, _MARGINS_AT_ONCE // len(child_starts))
        for part in (slice(at, min(stop, at + step)) for at in range(start, stop, step)):
            children = child_starts.searchsorted(places[part], "right") - 1
            yield node, rows[part], children, *searcher.margins(node, Documents(*documents[:3]), rows[part])


def _distance_by_level(spec: TrainingSpec, tree_model: TreeModel) -> list[Result]:
    """Figure 3: the mean of C(v). A node's level is that of the choice between it and its siblings."""
    if spec.settings.learner == "bayes":
        return []
    routing = tree_model.routing
    levels = spec.taxonomy.depths[routing.nodes[routing.parents[1:]]] + 1
    counts, sums = np.bincount(levels), np.bincount(levels, tree_model.statistics["distance"][1:])
    return [
        {"level": level, "nodes": int(counts[level]), "distance": float(sums[level] / counts[level])}
        for level in np.flatnonzero(counts).tolist()
    ]


def _class_sizes(sizes: np.ndarray) -> list[Result]:
    """Figure 5, in bins that double: 0, 1, 2 to 3, 4 to 7 and so on."""
    bins = np.frexp(sizes.astype(float))[1]
    classes, documents = np.bincount(bins), np.bincount(bins, sizes)
    return [
        {"least": (1 << at) // 2, "most": (1 << at) - 1, "classes": int(classes[at]), "documents": int(documents[at])}
        for at in np.flatnonzero(classes).tolist()
    ]


def _prunings(history: list[Result]) -> list[Result]:
    """Figures 6 and 7: held-out accuracy against nodes pruned, for each pruning and each tree that it tried."""
    events = [(event["version"], event.get("pruning", event)) for event in history]
    return [
        {"version": version, **{name: event.get(name) for name in _OF_A_PRUNING}}
        | {"trials": [trial for trial in event["trials"] if trial["accuracy"] is not None]}
        for version, event in events
        if event["action"] == "prune"
    ]
