"""Trying the user's rules on the stored documents, which is the evidence for their answers.

The store has terms and no texts. So a phrase is taken to be in a document that has all its words and pairs of words.
Where that cannot tell, a rule stays untried: if it has a sign, as C++ has; or several words, and no pairs are kept.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted
from streamhier.corpus.features.phrases import Phrases
from streamhier.corpus.features.terms import FAMILY_SHIFT, FEATURE_SHIFT
from streamhier.corpus.features.tokeniser import tokenise
from streamhier.corpus.identities import Selection, among, distinct, with_keys
from streamhier.corpus.records import KEY, TERMS, RecordFilter
from streamhier.corpus.shards import EVERYTHING, Records, ShardSet
from streamhier.model.labelling.overrides import Rule
from streamhier.model.scores.promises import lower_bound
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.reading.values import shown

_RISK_OF_REFUSING = 0.001  # a rule that is right half of the time


def try_rules(
    rules: tuple[Rule, ...], spec: TrainingSpec, workers: Workers, batch: int | None = None
) -> tuple[Rule, ...]:
    """With their hits and errors among all the documents; or with those of one batch added."""
    if not rules:
        return rules
    matcher, record_filter = _Matcher(rules, spec), EVERYTHING if batch is None else RecordFilter.only(batch=batch)
    counts = np.array([(0, 0, 0) if batch is None else (rule.hits, rule.errors, rule.deeper) for rule in rules])
    parts = matcher.reading(spec.corpus.shard_set).one_by_one(record_filter)
    for found in workers.map(partial(matcher.counts, record_filter), parts, here=True):
        counts += found
    return tuple(Rule(rule.phrase, rule.node, *own) for rule, own in zip(rules, counts.tolist(), strict=True))


def refuse_contradicted(rules: tuple[Rule, ...], spec: TrainingSpec) -> None:
    """Those that are proven to be wrong more often than right."""
    doubted = [rule for rule in rules if 2 * rule.errors > rule.hits]
    if wrong := [rule for rule in doubted if lower_bound(rule.errors, rule.hits, _RISK_OF_REFUSING) > 0.5]:
        listed = "; ".join(
            f'{shown(rule.phrase)} is not "{spec.taxonomy.describe(rule.node)}" in {rule.errors:,} of the '
            f"{rule.hits:,} that have it"
            for rule in sorted(wrong, key=lambda rule: -rule.errors)[:5]
        )
        raise InputError(
            f"the documents contradict {counted(len(wrong), 'rule')}: {listed}. Correct or delete each; or, if it is "
            f"the labels that are wrong, give the rules to `update` with {option.force(True)}"
        )


def with_rule_outcomes(snapshot: Snapshot) -> Snapshot:
    """With the rule that answers each sample, if any, so that the estimate is of the answers that users get."""
    rules, samples, corpus = snapshot.inputs.rules, snapshot.samples, snapshot.spec.corpus
    if not rules and not samples.documents["rule"].any():
        return snapshot
    tested, matcher, outcomes = samples.documents.copy(), _Matcher(rules, snapshot.spec), dict[int, tuple[int, bool]]()
    stored = matcher.reading(corpus.shard_set.holding(corpus.shard_set.shards + corpus.validation))
    for documents in Selection.of(stored.shards, with_keys(stored.shards, distinct(tested["key"]))).records(stored):
        rows, found = matcher.matches(documents)
        right = matcher.are_right(documents.subset(rows), found, exactly=True)
        outcomes.update(zip(documents.pair(KEY)[rows].tolist(), zip(1 + found, right, strict=True), strict=True))
    tested[["rule", "rule_right"]] = [outcomes.get(key, (0, False)) for key in tested["key"].tolist()] or 0
    return replace(snapshot, stored_samples=samples._replace(documents=tested))


class _Matcher:
    def __init__(self, rules: tuple[Rule, ...], spec: TrainingSpec) -> None:
        kept, texts = spec.recipe.kept.split(","), [rule.phrase for rule in rules]
        families, phrases = [family for family in ("words", "pairs") if family in kept], Phrases(texts)
        terms = tokenise(
            Strings.of(texts), "words" in kept, "pairs" in kept, np.empty(0, np.int64), spec.recipe.tokeniser
        )
        self._kinds, self._taxonomy = spec.recipe.kinds(families, embedded=False), spec.taxonomy
        self._nodes, self._lengths = np.array([rule.node for rule in rules], np.int64), phrases.lengths
        self._is_tried = ~phrases.have_signs & ((phrases.lengths == 1) | ("pairs" in kept))
        # Each rule's terms, without their counts, and the rarest first. A term that is unknown is the rarest of all.
        owners = np.repeat(np.arange(len(rules)), np.diff(terms.offsets))
        rarity = spec.vocabulary.weighting.idf[terms.terms >> FEATURE_SHIFT] - np.uint8(1)
        self._terms, self._offsets = terms.terms[np.lexsort([~rarity, owners])] >> FAMILY_SHIFT, terms.offsets
        self._searched = np.flatnonzero((np.diff(terms.offsets) > 0) & ~phrases.have_signs)

    def reading(self, shard_set: ShardSet) -> ShardSet:
        return replace(shard_set, kinds=self._kinds)

    def counts(self, record_filter: RecordFilter, shard_set: ShardSet) -> np.ndarray:
        """Each rule's `hits`, `errors` and `deeper`, among distinct texts."""
        documents = shard_set.read(None, record_filter).documents()
        documents = documents.subset(np.unique(documents.pair(KEY), return_index=True)[1])
        rows, found = self.matches(documents)
        under, exact = (self.are_right(documents.subset(rows), found, exactly=one) for one in (False, True))
        kinds = found, found[~under], found[under & ~exact]
        return np.column_stack([np.bincount(some, minlength=len(self._nodes)) for some in kinds])

    def matches(self, documents: Records) -> tuple[np.ndarray, np.ndarray]:
        """The documents that a rule answers, and that rule. One that cannot be tried still outranks shorter ones."""
        terms, rows = (
            documents.terms() >> FAMILY_SHIFT,
            np.repeat(np.arange(len(documents.starts)), documents.field(TERMS)),
        )
        is_wanted = np.isin(terms, self._terms)
        held = np.sort(terms[is_wanted].astype(np.int64) << 32 | rows[is_wanted])
        rarest = self._terms[self._offsets[self._searched]].astype(np.int64) << 32
        starts, stops = held.searchsorted(rarest), held.searchsorted(rarest + (1 << 32))
        best = np.full(len(documents.starts), -1)
        for at in sorted(np.flatnonzero(stops > starts), key=lambda at: (self._lengths[self._searched[at]], -at)):
            rule, rows = self._searched[at], held[starts[at] : stops[at]] & 0xFFFFFFFF
            for term in self._terms[self._offsets[rule] + 1 : self._offsets[rule + 1]].tolist():
                rows = rows[among(term << 32 | rows, held[slice(*held.searchsorted([term << 32, term + 1 << 32]))])]
            best[rows] = rule if self._is_tried[rule] else -1
        return np.flatnonzero(best >= 0), best[best >= 0]

    def are_right(self, documents: Records, rules: np.ndarray, *, exactly: bool) -> np.ndarray:
        """Whether each document has its rule's class; or, unless `exactly`, one below that."""
        offsets, classes = documents.labels()
        pairs = list(zip(np.repeat(self._nodes[rules], np.diff(offsets)).tolist(), classes.tolist(), strict=True))
        verdicts = {
            (node, own): node == own or (not exactly and self._taxonomy.route(node, own) is not None)
            for node, own in set(pairs)
        }
        rows = np.repeat(np.arange(len(rules)), np.diff(offsets))
        return np.bincount(rows, [verdicts[pair] for pair in pairs], len(rules)) > 0
