"""Why each step of a path was taken: the words that decided it against the runner-up, and the second stage."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from streamhier.classifier.search.beam import Documents
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.core.kernels.runs import run_positions
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features.embeddings import dense_features
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import FEATURE_SHIFT
from streamhier.corpus.features.weighting import Weighted
from streamhier.model.labelling.predictor import Predictor
from streamhier.model.labelling.records import Answers
from streamhier.reading.batch import Batch, Vectors

WORDS_SHOWN = 10
_WORD = re.compile(rb"[^\s!-/:-@\[-`{-~]+")
_PIECE_LETTERS, _OVERLAP_LETTERS = 1 << 19, 1000
_LONGEST_WORD = 40  # in bytes; a longer run is a sequence, or a script without spaces


def explanations_of(
    predictor: Predictor, batch: Batch, documents: Weighted, answers: Answers, beam: int, most: int | None
) -> list[list[dict[str, Any]]]:
    found = [_steps(predictor, batch, documents, row, leaf, most) for row, leaf in enumerate(answers.leaves.tolist())]
    for steps, known in zip(found, predictor.taxonomy.depths[answers.within].tolist(), strict=True):
        steps[:] = [step for step in steps if len(step["path"]) > known or step is steps[-1]]
    if beam > 1 and predictor.second_stage != SecondStage() and predictor.ranker.searcher.leaves > 1:
        for steps, shares in zip(found, _second_stage_shares(predictor, documents, answers, beam), strict=True):
            if steps and shares:
                steps[-1]["second_stage"] = shares
    if beam > 1 and (finder := predictor.name_finder) and isinstance(batch.content, Strings):
        texts = predictor.recipe.readable(batch.content).tolist()
        for steps, text, class_ in zip(found, texts, answers.classes[:, 0].tolist(), strict=True):
            if steps and (match := finder.described(text, class_)):
                steps[-1]["match"] = match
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
    products = {"centroid": np.zeros(pairs.shape)} | predictor.ranker.products(documents, pairs)
    steps = stage.last_step * searcher.last_steps(vectors, pairs) if stage.last_step else np.zeros(pairs.shape)
    plain = searcher.log_scores(vectors, np.repeat(np.arange(len(pairs)), 2), np.maximum(pairs, 0).ravel())
    for row, (leaf, rival) in enumerate(pairs.tolist()):
        if rival in (leaf, -1):
            yield None
            continue
        yield {
            "against": predictor.taxonomy.path(searcher.classes[rival]),
            "classifiers": round(float(plain[2 * row] - plain[2 * row + 1]), 6),
            "class_size": round(float(sizes[row, 0] - sizes[row, 1]), 6),
            **{name: round(float(one[row, 0] - one[row, 1]), 6) for name, one in products.items()},
            "last_step": round(float(steps[row, 0] - steps[row, 1]), 6),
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
    whole = Documents(np.array([0, len(features)]), features, values)
    searcher, routing, steps = predictor.ranker.searcher, predictor.tree_model.routing, []
    while leaf:
        node = int(routing.parents[leaf])
        totals, chosen = searcher.margins(node, whole, np.arange(1))[0][0], leaf - routing.first_child[node]
        rival = int(np.argmax(np.where(np.arange(len(totals)) == chosen, -np.inf, totals)))
        parts = searcher.parts(node, np.arange(len(features) + 1))
        pairs = np.concatenate([searcher.margins(node, singles, part)[0][:, [chosen, rival]] for part in parts])
        leads = pairs[:, 0].astype(np.float64) - pairs[:, 1]
        leads, bias = leads[:-1] - leads[-1], float(leads[-1])
        weights = np.bincount(owners.words, leads[owners.features] * owners.shares, len(owners.spellings))
        order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
        shown = order[:most].tolist()
        step = {
            "path": predictor.taxonomy.path(routing.nodes[leaf]),
            "against": predictor.taxonomy.path(routing.nodes[routing.first_child[node] + rival]),
            "margin": round(float(leads.sum()) + bias, 6),
            "bias": round(bias, 6),
            "words": [{"word": owners.spellings[word], "weight": round(float(weights[word]), 6)} for word in shown],
            "other_words": round(float(weights[order[len(shown) :]].sum()), 6),
        }
        steps.append(step | ({"embedding": round(float(leads[sparse:].sum()), 6)} if len(dense) else {}))
        leaf = node
    return steps[::-1]


class _Owners(NamedTuple):
    """The word words[i] has shares[i] of the feature features[i]: a pair or n-gram is shared among those it touches."""

    features: np.ndarray  # positions in the document
    words: np.ndarray  # positions in `spellings`
    shares: np.ndarray
    spellings: list[str]


def _owners(predictor: Predictor, batch: Batch, row: int, features: np.ndarray) -> _Owners:
    if isinstance(batch.content, Strings):
        return _words_of(predictor, predictor.recipe.readable(Strings.of([batch.content.get(row)])), 0, features)
    offsets, indices, _ = batch.content
    indices = indices[offsets[row] : offsets[row + 1]].copy()
    each = predictor.recipe.hashed(Vectors(np.arange(len(indices) + 1), indices, np.ones(len(indices), np.float32)))
    names = dict(zip((each.terms >> FEATURE_SHIFT).tolist(), indices[np.diff(each.offsets) > 0].tolist(), strict=True))
    places = np.arange(len(features))
    return _Owners(places, places, np.ones(len(places)), [f"feature {names[feature]}" for feature in features.tolist()])


def _first_spans(recipe: Recipe, text: str, features: np.ndarray) -> np.ndarray:
    """The bytes at which each feature first occurs. A long text is searched in pieces, which overlap."""
    spans, offset, lines = np.zeros((len(features), 2), np.int32), 0, 0
    unfound = np.arange(len(features))
    for start in range(0, len(text), _PIECE_LETTERS):
        # The line that a word is on tells its column, so the earlier lines are kept, empty.
        terms, places = recipe.locate("\n" * lines + text[start : start + _PIECE_LETTERS + _OVERLAP_LETTERS])
        found, firsts = np.unique(terms >> FEATURE_SHIFT, return_index=True)
        is_here = np.isin(features[unfound], found)
        here, unfound = unfound[is_here], unfound[~is_here]
        spans[here] = places[firsts[found.searchsorted(features[here])]] + (offset - lines)
        piece = text[start : start + _PIECE_LETTERS]
        offset, lines = offset + len(piece.encode()), lines + piece.count("\n")
    return spans


def _words_within(data: bytes, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The spans of the words that these spans touch. A long text has far more words than distinct features."""
    order = np.argsort(starts)
    starts, reached = starts[order], np.append(0, np.maximum.accumulate(np.maximum(stops, starts + 1)[order]))
    found = (match.span() for match in _WORD.finditer(data) if len(match[0]) <= _LONGEST_WORD)
    touched = [np.empty((0, 2), np.int32)]
    while len(words := np.fromiter(chain.from_iterable(islice(found, 1 << 16)), np.int32).reshape(-1, 2)):
        touched.append(words[reached[starts.searchsorted(words[:, 1])] > words[:, 0]])
    return np.concatenate(touched)


def _words_of(predictor: Predictor, texts: Strings, row: int, features: np.ndarray) -> _Owners:
    starts, stops = _first_spans(predictor.recipe, texts.get(row), features).T
    data = texts.data[texts.offsets[row] : texts.offsets[row + 1]].tobytes()
    words = _words_within(data, starts, stops)
    firsts = np.asarray(np.searchsorted(words[:, 1], starts, "right"))
    counts = np.searchsorted(words[:, 0], np.maximum(stops, starts + 1)) - firsts
    alone = np.flatnonzero(counts <= 0)  # A feature that touches no word stands for itself.
    firsts[alone], counts[alone] = len(words) + np.arange(len(alone)), 1
    words = np.concatenate([words, np.column_stack([starts[alone], stops[alone]])])
    touched = run_positions(firsts, counts)
    used, touched = np.unique(touched, return_inverse=True)
    numbers, spellings, codes = dict[str, int](), list[str](), np.empty(len(used), np.int64)
    for at, (start, stop) in enumerate(words[used]):
        spelling = data[start:stop].strip().decode("utf-8", "ignore")
        codes[at] = numbers.setdefault(spelling.casefold(), len(numbers))
        if len(numbers) > len(spellings):
            spellings.append(spelling)
    return _Owners(
        np.repeat(np.arange(len(features)), counts), codes[touched], np.repeat(1 / counts, counts), spellings
    )
