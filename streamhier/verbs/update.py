"""Updating a model: change its taxonomy and its stored documents, then learn whatever that has made stale."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamhier.corpus.census import count_features, widened
from streamhier.corpus.identities import Overlap, Removals, find_ids, find_overlap
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, TITLES, Choice, hash_ids
from streamhier.errors import InputError, OptionError
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import SCALED
from streamhier.learning.staleness import Change
from streamhier.options import Keywords, LearningOptions, TaxonomyOptions, UpdateOptions
from streamhier.prediction.calibration import LEAST_DOCUMENTS, MOST_DOCUMENTS, Calibration, latest
from streamhier.reading.lists import read_ids
from streamhier.reading.options import ReadOptions
from streamhier.reading.source import Source
from streamhier.strings import Strings
from streamhier.taxonomy.editions import GONE, Edition, match
from streamhier.taxonomy.files.mapping import read_mapping
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import Taxonomy
from streamhier.verbs import restocking
from streamhier.verbs.exams import Exam
from streamhier.verbs.held_out import Bench, learn_afresh
from streamhier.verbs.regrouping import regrouped
from streamhier.verbs.snapshot import Corpus, Snapshot
from streamhier.verbs.train import dealt, read_outline, relearning, title_texts, warn_about
from streamhier.wording import counted
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_MOST_SCORED = 2500  # enough for a standard error of one point
_MANY_REWRITTEN = 5
_MOST_UNKNOWN = 0.2  # A batch with more of its documents in new classes says little about calibration.


class Update:
    """`run()` returns the report, which is also the event in the model's history."""

    def __init__(self, before: Snapshot, keywords: Keywords, bench: Bench) -> None:
        self.before, self.keywords, self.bench = before, keywords, bench
        self.options, self.reading = keywords[UpdateOptions], keywords[ReadOptions]
        self.syllabus, self.claims = before.syllabus, before.claims
        self.number = before.syllabus.corpus.batches + 1
        self.report: dict[str, Any] = {"action": "update", "added": 0, "replaced": 0, "unchanged": 0, "removed": 0}
        self.fresh = np.zeros_like(before.syllabus.corpus.census)

    def run(self, data: Any) -> dict[str, Any]:
        learning = self._learning_options(data)
        outline = read_outline(self.keywords[TaxonomyOptions], self.reading)
        moves = read_mapping(self.options.mapping, self.reading.separator)
        edition = match(self.syllabus.taxonomy, outline, moves) if outline else None
        classes = self._classes_after(edition) if edition else None
        removed = read_ids(self.options.remove) if self.options.remove is not None else []
        ingest = self._read(data, outline, edition)
        if not self.options.dry_run:
            job = self.before.history[-1], ingest.digest, ingest.taxonomy.digest, removed, asdict(learning)
            self.bench.writer.begin(fingerprint("update", *job, None if classes is None else classes.tolist()))
        self._adopt(ingest.taxonomy, classes)
        self._remove(removed)
        self._add(ingest)
        if not self.syllabus.corpus.documents:
            raise InputError("this update would leave the model with no documents; train a new one instead")
        changed = any(self.report[count] for count in ("added", "replaced", "removed"))
        changed |= self.options.refit or self.syllabus.taxonomy.digest != self.before.syllabus.taxonomy.digest
        self.report |= {
            "classifiers": len(self.before.cascade.routing.inner),
            "nodes_retrained": 0,
            "nodes_adjusted": 0,
        }
        after = self._learn(learning) if changed else None
        event = {name: value for name, value in self.report.items() if name != "taxonomy"}
        version = self.before.number if after is None else after.commit(self.bench.writer, event)
        del self.report["digest"]
        return self.report | {
            "new_classes": [] if edition else self._new_classes(),
            "version": version,
            "changed": after is not None,
            "refit_due": self.syllabus.corpus.refit_due,
        }

    def _new_classes(self) -> list[list[str]]:
        """Those that the batch added to the taxonomy, where a misspelt label would show."""
        known, taxonomy = len(self.before.syllabus.taxonomy), self.syllabus.taxonomy
        return [taxonomy.path(node) for node in (known + np.flatnonzero(self.fresh[known:, RECORDS])).tolist()]

    def _learning_options(self, data: Any) -> LearningOptions:
        given, options = self.keywords.given(LearningOptions), self.options
        taxonomy = self.keywords[TaxonomyOptions].taxonomy
        if options.mapping is not None and taxonomy is None:
            raise OptionError("--mapping needs the new edition; give it with --taxonomy")
        if data is None and taxonomy is None and options.remove is None and not options.refit:
            raise OptionError("there is nothing to update with; give documents, --taxonomy, --remove or --refit")
        stored = asdict(self.syllabus.options)
        if given.get("learner", stored["learner"]) != stored["learner"]:
            stored = {"seed": stored["seed"]}
        learning = LearningOptions(**stored | given)
        if learning != self.syllabus.options and not options.refit:
            raise OptionError("other learning options apply to every node; add --refit")
        return learning

    def _read(self, data: Any, outline: Outline | None, edition: Edition | None) -> Ingest:
        taxonomy = edition.new if edition else self.syllabus.taxonomy
        ingest = Ingest(taxonomy, self.syllabus.recipe, self.bench.writer.outbox, self.bench.workers)
        ingest.id_prefix = self.options.id_prefix
        if outline:
            ingest.taxonomy_name = outline.source
        self.bench.make_room(taxonomy, self.syllabus.settings, self.syllabus.corpus.shelf.size)
        if data is not None:
            reading = self.reading.following(self.syllabus.habits)
            source = Source(data, reading, labelled=True)
            ingest.read(source, source.blocks(), reading, self.number)
            self.bench.make_room(
                ingest.taxonomy, self.syllabus.settings, self.syllabus.corpus.shelf.size + ingest.words
            )
        if ingest.first_fraction and self.syllabus.vocabulary.mode != SCALED:
            raise InputError(
                f"{ingest.first_fraction}: these vectors are not counts, and the model's were; give counts"
            )
        if outline and edition and self.syllabus.titles:
            texts = title_texts(outline, edition.ids, ingest)
            ingest.add_titles({node: text for node, text in texts.items() if node >= len(edition.old)})
        return ingest

    def _classes_after(self, edition: Edition) -> np.ndarray:
        """Where each class's documents go."""
        census, classes = self.syllabus.corpus.census, edition.classes.copy()
        documents = census[:, RECORDS] - census[:, TITLES]
        vanished = [node for node in edition.removed.tolist() if documents[node]]
        self.report["taxonomy"] = difference = edition.difference()
        self.report["edition"] = {change: len(nodes) for change, nodes in difference.items()}
        self.report["vanished_documents"] = int(documents[vanished].sum())
        if self.options.vanished == "parent":
            classes[vanished] = [edition.surviving_ancestor(node) for node in vanished]
        lost = [node for node in vanished if classes[node] == GONE]
        if lost and self.options.vanished != "drop":
            names = ", ".join(f'"{edition.old.describe(node)}"' for node in lost[:5])
            message = (
                f"the new taxonomy lacks {counted(len(lost), 'class', 'classes')} with "
                f"{counted(int(documents[lost].sum()), 'stored document')}, "
                f"such as {names}; say what these became with --mapping FILE, move their documents up with "
                "--vanished parent (if there is one), or give them up with --vanished drop"
            )
            if not self.options.dry_run:
                raise InputError(message)
            log.warning("%s", message)
        return classes

    def _adopt(self, taxonomy: Taxonomy, classes: np.ndarray | None) -> None:
        """New classes are ranked last. Merging or dropping classes rewrites the shards."""
        corpus, size = self.syllabus.corpus, len(taxonomy)
        ranks = np.append(corpus.shelf.ranks, np.arange(len(corpus.shelf.ranks), size, dtype=np.int32))
        shelf, census = replace(corpus.shelf, ranks=ranks), widened(corpus.census, size)
        self.syllabus = replace(self.syllabus, taxonomy=taxonomy).with_corpus(shelf=shelf, census=census)
        self.fresh = widened(self.fresh, size)
        if classes is not None:
            classes = np.append(classes, np.arange(len(classes), size))
            self.report["removed"] += self._shrink(restocking.relabelled(self.syllabus.corpus, classes, self.bench))

    def _remove(self, ids: list[str]) -> None:
        if not ids:
            return
        hashes = hash_ids(*Strings.of(ids), Strings.of([self.options.id_prefix]).data)
        distinct, firsts = np.unique(hashes, return_index=True)
        corpus, removals = self.syllabus.corpus, Removals(self.bench.writer.outbox)
        present = find_ids(corpus.shelf.shards, distinct, removals)
        if not present.all():
            missing = ", ".join(f'"{ids[at]}"' for at in np.sort(firsts[~present])[:3])
            log.warning(
                "The model does not have %s to remove, such as %s", counted(int((~present).sum()), "id"), missing
            )
        self.report["removed"] += self._shrink(restocking.without(corpus, removals, self.bench))

    def _add(self, ingest: Ingest) -> None:
        corpus, workers = self.syllabus.corpus, self.bench.workers
        self.report["digest"] = digest = f"{ingest.digest:016x}" if ingest.documents else None
        seen = [event["version"] for event in self.before.history if digest and event.get("digest") == digest]
        if seen and ingest.with_ids < ingest.documents and not self.options.force:
            log.warning(
                "This batch was sent before, in version %d, and is left out. If some of its rows were skipped or "
                "removed since, send only those; --force adds all of it again",
                seen[-1],
            )
            self.report["unchanged"] = ingest.documents
            return
        batch = corpus.shelf.holding(dealt(ingest, corpus.shelf.ranks, self.bench))
        warn_about(ingest, batch.shards)
        removals = Removals(self.bench.writer.outbox)
        overlap = find_overlap(corpus.shelf.shards, batch.shards, ingest.with_ids, removals)
        self._check_overlap(overlap)
        batch = batch.holding(removals.apply(batch, workers))
        replaced = self._shrink(restocking.without(corpus, removals, self.bench))
        self.syllabus = self.syllabus.with_corpus(changed=corpus.changed)  # A replacement counts once, as it comes.
        self.fresh, frequencies = count_features(batch, workers)
        added = int(self.fresh[:, DOCUMENTS].sum())
        self.report |= {"added": max(0, added - replaced), "replaced": replaced, "unchanged": ingest.documents - added}
        if not batch.shards:
            return
        weighting, several = self.syllabus.vocabulary.weighting, self.syllabus.several_labels
        self._score(Exam(batch, Exam.sample(added, _MOST_SCORED), ingest.taxonomy, weighting, several))
        corpus = restocking.with_batch(self.syllabus, batch.shards, self.fresh, self.bench)
        vocabulary = Vocabulary.write(weighting.extended(frequencies, corpus.documents), self.bench.writer.outbox)
        several |= ingest.most_labels > 1
        self.syllabus = replace(self.syllabus, stored_corpus=corpus, vocabulary=vocabulary, several_labels=several)

    def _shrink(self, corpus: Corpus) -> int:
        """Take on this corpus, and return how many documents fewer it has."""
        before, self.syllabus = self.syllabus.corpus, replace(self.syllabus, stored_corpus=corpus)
        return before.documents - corpus.documents

    def _check_overlap(self, overlap: Overlap) -> None:
        if overlap.rewritten <= overlap.unchanged + overlap.relabelled or self.options.force:
            return
        if overlap.rewritten >= _MANY_REWRITTEN:
            raise InputError(
                f"{overlap.rewritten:,} ids of this batch belong to stored documents with different texts, as when an "
                "export restarts its ids at 1; to keep both, give this batch an --id-prefix such as 2026-03/; "
                "to replace the stored ones, use --force"
            )
        log.warning(
            "This batch replaces the text of %s. If its ids are only row numbers, `rollback` and give an --id-prefix",
            counted(overlap.rewritten, "stored document"),
        )

    def _score(self, exam: Exam) -> None:
        """How the model does on the batch before learning it: the user's view of drift, and fresh calibration data."""
        results = exam.sit(self.before.cascade, self.bench.workers)
        if not len(results.right):
            return
        unknown = float(np.mean(~np.isin(results.classes, self.before.cascade.routing.classes)))
        self.report |= {"scored": len(results.right), "accuracy_before": results.accuracy, "in_new_classes": unknown}
        if unknown <= _MOST_UNKNOWN and not self.report["replaced"]:
            most = int(np.clip(self.syllabus.corpus.documents // 5, 10 * LEAST_DOCUMENTS, MOST_DOCUMENTS))
            self.claims = latest(np.concatenate([self.claims, results.claims]), most)

    def _learn(self, learning: LearningOptions) -> Snapshot | None:
        """None for a dry run."""
        syllabus = relearning(self.syllabus, learning, self.bench) if self.options.refit else self.syllabus
        self.syllabus = syllabus = regrouped(syllabus, self.bench)
        routing, trainer = syllabus.routing(), self.bench.trainer(syllabus)
        # Each batch replays another range of keys.
        choice = Choice(fresh_batch=self.number, replay_low=int(self.number * 0.6180339887 % 1 * KEYS))
        change = Change(syllabus.corpus.census, choice, self.fresh)
        after, stored = None, None if self.options.refit else self.before.cascade
        if self.options.dry_run or self.options.refit:
            plan = trainer.plan(routing, change, stored)
            if not self.options.dry_run:
                after = replace(learn_afresh(syllabus, self.bench), history=self.before.history)
                self.report |= {"action": "refit", "held_out": after.held_out}
        else:
            cascade, plan = trainer.train(routing, change, stored, "Updating")
            calibration = (
                self.before.calibration
                if self.claims is self.before.claims
                else Calibration.fit(self.claims, not syllabus.several_labels)
            )
            after = replace(
                self.before, syllabus=syllabus, cascade=cascade, calibration=calibration, stored_claims=self.claims
            )
        self.report |= {
            "classifiers": len(routing.inner),
            "nodes_retrained": plan.fitted,
            "nodes_adjusted": plan.adjusted,
        }
        return after
