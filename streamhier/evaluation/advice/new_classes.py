"""Groups of new rows that fit no class.

A sample of the new rows is mixed with as many stored documents. A row of a known class has neighbours of both kinds.
Rows of a class that the model lacks have only each other, and the model is unsure of them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamhier.core.kernels.strings import Strings
from streamhier.core.options.reading import ReadOptions
from streamhier.core.results.advice import NewClassAdvice
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import FEATURE_SHIFT, FEATURES, Terms
from streamhier.corpus.features.weighting import TFIDF, Weighting
from streamhier.corpus.records import KEYS, TERMS, RecordFilter
from streamhier.evaluation.advice.neighbours import Neighbours, compact, nearest, strongest
from streamhier.model.snapshot import Snapshot
from streamhier.reading.rejects import Rejects
from streamhier.reading.source import Source
from streamhier.taxonomy.tree import Taxonomy

_MOST_ROWS, _MOST_TERMS = 20_000, 1_500_000  # of either sample
_KEPT_LETTERS, _SHOWN_LETTERS = 1000, 150  # of a text
_TERMS_A_ROW, _NEIGHBOURS = 40, 10
_LEAST_EXCESS = 0.4  # of new neighbours: 0 is the usual share, and 1 is all
_ROUNDS = 10  # in which each row joins the group of most of its neighbours
_LEAST_GROUP, _ANSWERED, _WORDS, _EXAMPLES = 5, 100, 8, 3

Answerer = Callable[[list[str]], tuple[np.ndarray, np.ndarray]]  # gives each text's best class, and its score


class NewRow(NamedTuple):
    id: str
    text: str
    terms: np.ndarray


def plain_recipe(recipe: Recipe) -> Recipe:
    """Of words alone, where the stored documents have those."""
    recipe = replace(recipe, dimensions=0, encoder_info=None, encoder=None)
    return recipe.using(["words"]) if "words" in recipe.kept.split(",") and not recipe.is_unspaced else recipe


def sampled_rows(source: Source, reading: ReadOptions, recipe: Recipe, workers: Workers) -> list[NewRow]:
    """The distinct texts with the lowest keys, as many as there is room for."""
    rows, last_key, before = dict[int, NewRow](), 1 << 64, 0
    with Rejects(reading) as rejects:
        for batch in workers.map(lambda block: block.parse(), source.blocks(), here=True):
            rejects.take(batch, batch.rejects)
            terms = recipe.terms(batch, np.zeros((len(batch), 0), np.int8))
            assert isinstance(batch.content, Strings)
            for row, key in enumerate(recipe.keys(batch, terms).tolist()):
                if key < last_key and len(own := terms.terms[terms.offsets[row] : terms.offsets[row + 1]]):
                    name = batch.ids.get(row) or str(before + row + 1)
                    rows.setdefault(key, NewRow(name, batch.content.get(row)[:_KEPT_LETTERS], own.copy()))
            keys, before = sorted(rows), before + len(batch)
            fitting = max(
                1, min(_MOST_ROWS, int(np.cumsum([len(rows[key].terms) for key in keys]).searchsorted(_MOST_TERMS)))
            )
            if fitting < len(keys):
                rows, last_key = {key: rows[key] for key in keys[:fitting]}, keys[fitting]
    return [rows[key] for key in sorted(rows)]


def new_classes(snapshot: Snapshot, rows: list[NewRow], answer: Answerer, workers: Workers) -> Iterator[NewClassAdvice]:
    """The largest and most distinct first."""
    if len(rows) < _LEAST_GROUP:
        return
    matrix, weighting = _mixed(snapshot, rows)
    near, _ = nearest(matrix, _NEIGHBOURS, np.zeros(matrix.shape[0]), workers, len(rows))
    links = _links(near)
    shares = np.count_nonzero((near.rows >= 0) & (near.rows < len(rows)), axis=1) / _NEIGHBOURS
    for _ in range(2):
        shares = (shares + links @ shares) / (1 + links.sum(1))
    usual = len(rows) / matrix.shape[0]
    excess = (shares - usual) / (1 - usual)
    typical = snapshot.typical()["score"]
    for members in sorted(_groups(links, np.flatnonzero(excess >= _LEAST_EXCESS)), key=lambda one: -excess[one].sum()):
        centroid = matrix[members].sum(0)
        likeness = matrix @ centroid
        members = members[np.argsort(-likeness[members], kind="stable")]
        # Short texts that share one common word are neighbours too, but as many stored documents are just as like them.
        alike = np.flatnonzero(likeness >= np.median(likeness[members]))
        if np.mean(alike < len(rows)) < usual + _LEAST_EXCESS * (1 - usual):
            continue
        texts = [rows[at].text for at in members[:_ANSWERED]]
        classes, scores = answer(texts)
        if len(typical) and scores.mean() >= typical.mean():  # They are just many of a class that the model has.
            continue
        yield {
            "words": _telling_words(texts, plain_recipe(snapshot.spec.recipe), weighting),
            "examples": [" ".join(text.split())[:_SHOWN_LETTERS] for text in texts[:_EXAMPLES]],
            "ids": [rows[at].id for at in members],
            "parent": snapshot.spec.taxonomy.path(_likely_parent(snapshot.spec.taxonomy, classes)),
            "evidence": f"{len(members):,} of {len(rows):,} new rows are like each other, and unlike the stored "
            f"documents. The model's answers to them score {scores.mean():.2f} on average",
        }


def _mixed(snapshot: Snapshot, rows: list[NewRow]) -> tuple[sparse.csr_array, Weighting]:
    """The new rows and then the stored sample, by an idf of their own, since the model's lacks the new words."""
    corpus, recipe = snapshot.spec.corpus, plain_recipe(snapshot.spec.recipe)
    parts, sizes = [row.terms for row in rows], [np.array([len(row.terms) for row in rows])]
    sample, room = RecordFilter.only(0, KEYS * len(rows) // max(corpus.documents, len(rows))), _MOST_TERMS
    for part in corpus.shard_set.reading(recipe, embedded=False).one_by_one(sample):
        documents = part.read(None, sample).documents()
        parts.append(documents.terms())
        sizes.append(documents.field(TERMS))
        if (room := room - len(parts[-1])) < 0:
            break
    offsets = np.append(0, np.cumsum(np.concatenate(sizes), dtype=np.int64))
    terms = Terms(offsets, np.concatenate(parts), np.empty(0, np.float32))
    frequencies = np.bincount(terms.terms >> FEATURE_SHIFT, minlength=FEATURES).astype(np.uint32)
    weighting = (
        Weighting(TFIDF, np.zeros(FEATURES, np.uint8)).extended(frequencies, len(offsets) - 1).only(frequencies > 1)
    )
    return compact(strongest(weighting.weigh(terms).matrix(), _TERMS_A_ROW)), weighting


def _links(near: Neighbours) -> sparse.csr_array:
    """Between new rows of which either is a neighbour of the other."""
    count = len(near.rows)
    rows, ranks = np.nonzero((near.rows >= 0) & (near.rows < count))
    links = sparse.csr_array((np.ones(len(rows)), (rows, near.rows[rows, ranks])), (count, count))
    return links + links.T


def _groups(links: sparse.csr_array, rows: np.ndarray) -> list[np.ndarray]:
    """By label propagation (Raghavan et al., 2007)."""
    links, groups = links[rows][:, rows], np.arange(len(rows))
    linked = np.split(links.indices, links.indptr[1:-1])
    for _ in range(_ROUNDS):
        for row in np.flatnonzero(np.diff(links.indptr)).tolist():
            groups[row] = Counter(groups[linked[row]].tolist()).most_common(1)[0][0]
    return [rows[groups == group] for group in np.flatnonzero(np.bincount(groups) >= _LEAST_GROUP)]


def _telling_words(texts: list[str], recipe: Recipe, weighting: Weighting) -> list[str]:
    counts = Counter(word for text in texts for word in dict.fromkeys(re.findall(r"\w{2,30}", text.casefold())))
    terms = recipe.text_terms(Strings.of(counts), np.zeros((len(counts), 0), np.int8))
    firsts = np.append(terms.terms, 0)[terms.offsets[:-1]] >> FEATURE_SHIFT
    # The squared idf, less its least, keeps out the words that are merely common.
    rarities = (
        np.maximum(weighting.idf[firsts].astype(float) - weighting.idf[weighting.idf > 0].min(initial=255), 0) ** 2
    )
    words = list(counts)
    return [words[at] for at in np.argsort(-rarities * list(counts.values()), kind="stable")[:_WORDS]]


def _likely_parent(taxonomy: Taxonomy, answers: np.ndarray) -> int:
    """The deepest inner node under which most of the answers lie."""
    votes = taxonomy.below(np.bincount(taxonomy.parents[answers], minlength=len(taxonomy)))
    holders = np.flatnonzero(2 * votes > len(answers))
    return int(holders[taxonomy.depths[holders].argmax()]) if len(holders) else 0
