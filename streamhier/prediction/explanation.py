"""Why each step of a path was taken: the words that decided it against the runner-up, and the second stage."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamhier.features.embeddings import dense_features
from streamhier.features.terms import FEATURE_SHIFT
from streamhier.features.weighting import Weighted
from streamhier.prediction.beam import Documents
from streamhier.prediction.candidates import Ranker
from streamhier.prediction.predictor import Predictor
from streamhier.prediction.records import Answers
from streamhier.prediction.second_stage import SecondStage
from streamhier.reading.batch import Batch, Vectors
from streamhier.strings import Strings

WORDS_SHOWN = 10
_WORD = re.compile(rb"[^\s!-/:-@\[-`{-~]+")
_LONGEST_WORD = 40  # in bytes; a longer run is a sequence, or a script without spaces


def explanations_of(
    predictor: Predictor, batch: Batch, documents: Weighted, answers: Answers, beam: int, most: int | None
) -> list[list[dict[str, Any]]]:
    found = [_steps(predictor, batch, documents, row, leaf, most) for row, leaf in enumerate(answers.leaves.tolist())]
    for steps, known in zip(found, predictor.taxonomy.depths[answers.within].tolist(), strict=True):
        steps[:] = [step for step in steps if len(step["path"]) > known or step is steps[-1]]
    if beam > 1 and predictor.second_stage != SecondStage():
        for steps, shares in zip(found, _second_stage_shares(predictor, documents, answers, beam), strict=True):
            if steps and shares:
                steps[-1]["second_stage"] = shares
    return found


def _second_stage_shares(
    predictor: Predictor, documents: Weighted, answers: Answers, beam: int
) -> Iterator[dict[str, Any] | None]:
    """What makes up each answer's lead in log-score over the other class that the classifiers alone like best."""
    searcher, stage = predictor.ranker.searcher, predictor.second_stage
    vectors, best = Documents(*documents[:3]), Ranker(searcher).candidates(documents, beam, 2)
    rivals = np.where(best.classes[:, 0] == answers.classes[:, 0], best.leaves[:, -1], best.leaves[:, 0])
    pairs = np.column_stack([answers.leaves, rivals])
    sizes = stage.size_bonuses(predictor.tree_model.statistics["records"][pairs])
    centroids = stage.centroid * searcher.centroid_margins(vectors, pairs) if stage.centroid else np.zeros(pairs.shape)
    for row, (leaf, rival) in enumerate(pairs.tolist()):
        if rival in (leaf, -1):
            yield None
            continue
        yield {
            "against": predictor.taxonomy.path(searcher.classes[rival]),
            "classifiers": round(searcher.log_score(vectors, row, leaf) - searcher.log_score(vectors, row, rival), 6),
            "class_size": round(float(sizes[row, 0] - sizes[row, 1]), 6),
            "centroid": round(float(centroids[row, 0] - centroids[row, 1]), 6),
        }


def _steps(
    predictor: Predictor, batch: Batch, documents: Weighted, row: int, leaf: int, most: int | None
) -> list[dict[str, Any]]:
    """One entry for each choice on the way to the leaf, in which bias + Σ words + other_words + embedding = margin."""
    run = slice(documents.offsets[row], documents.offsets[row + 1])
    features, values = documents.features[run].copy(), documents.values[run].copy()
    dense = dense_features(predictor.recipe.dimensions)
    sparse = len(features) - len(dense) * np.array_equal(features[-len(dense) :], dense)  # The dense terms come last.
    owners = _owners(predictor, batch, row, features[:sparse])
    # Each feature as a document of its own, and then an empty one for the bias.
    singles = Documents(np.append(np.arange(len(features) + 1), len(features)), features, values)
    routing, steps = predictor.tree_model.routing, []
    while leaf:
        node = int(routing.parents[leaf])
        margins = predictor.ranker.searcher.margins(node, singles, np.arange(len(features) + 1))[0].astype(np.float64)
        parts, chosen = margins[:-1] - margins[-1], leaf - routing.first_child[node]
        totals = parts.sum(0) + margins[-1]
        rival = int(np.argmax(np.where(np.arange(len(totals)) == chosen, -np.inf, totals)))
        leads = parts[:, chosen] - parts[:, rival]
        words = _by_word(owners, leads[:sparse])
        step = {
            "path": predictor.taxonomy.path(routing.nodes[leaf]),
            "against": predictor.taxonomy.path(routing.nodes[routing.first_child[node] + rival]),
            "margin": round(float(totals[chosen] - totals[rival]), 6),
            "bias": round(float(margins[-1, chosen] - margins[-1, rival]), 6),
            "words": [{"word": word, "weight": round(weight, 6)} for word, weight in words[:most]],
            "other_words": round(sum(weight for _, weight in words[len(words[:most]) :]), 6),
        }
        steps.append(step | ({"embedding": round(float(leads[sparse:].sum()), 6)} if len(dense) else {}))
        leaf = node
    return steps[::-1]


def _by_word(owners: list[list[str]], contributions: np.ndarray) -> list[tuple[str, float]]:
    """A pair or an n-gram is shared equally among the words that it touches."""
    weights: dict[str, float] = defaultdict(float)
    spellings: dict[str, str] = {}
    for words, contribution in zip(owners, contributions.tolist(), strict=True):
        for word in words if contribution else ():
            weights[spellings.setdefault(word.casefold(), word)] += contribution / len(words)
    return sorted(weights.items(), key=lambda item: -abs(item[1]))


def _owners(predictor: Predictor, batch: Batch, row: int, features: np.ndarray) -> list[list[str]]:
    if isinstance(batch.content, Strings):
        return _words_of(predictor, batch.content.get(row), features)
    offsets, indices, _ = batch.content
    indices = indices[offsets[row] : offsets[row + 1]].copy()
    each = predictor.recipe.hashed(Vectors(np.arange(len(indices) + 1), indices, np.ones(len(indices), np.float32)))
    names = dict(zip((each.terms >> FEATURE_SHIFT).tolist(), indices[np.diff(each.offsets) > 0].tolist(), strict=True))
    return [[f"feature {names[feature]}"] for feature in features.tolist()]


def _words_of(predictor: Predictor, text: str, features: np.ndarray) -> list[list[str]]:
    terms, spans = predictor.recipe.locate(text)
    places = dict(zip((terms >> FEATURE_SHIFT).tolist(), spans.tolist(), strict=True))
    data = text.encode()
    words = [match for match in _WORD.finditer(data) if len(match[0]) <= _LONGEST_WORD]
    starts, stops = [match.start() for match in words], [match.end() for match in words]
    owners = []
    for feature in features.tolist():
        start, stop = places[feature]
        touched = [match[0] for match in words[bisect_right(stops, start) : bisect_left(starts, max(stop, start + 1))]]
        owners.append([word.decode("utf-8", "ignore") for word in touched or [data[start:stop].strip()]])
    return owners
