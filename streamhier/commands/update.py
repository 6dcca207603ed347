"""`update`: change a model's taxonomy and its stored documents, then learn whatever that has made stale."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np

from streamhier.checking.batches import refuse_reused_ids, refuse_unrelated_labels
from streamhier.commands.preparation import into_shards
from streamhier.commands.reading_checks import read_outline, warn_of_labels, with_texts_checked
from streamhier.commands.titles import add_titles, class_texts, named_text
from streamhier.corpus import upkeep
from streamhier.corpus.census import count_features, take_census, widened
from streamhier.corpus.choices import Choices
from streamhier.corpus.identities import IdList, find_overlap, with_ids, with_texts_of
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, TITLES, RecordFilter, documents_by_class
from streamhier.corpus.rows import as_documents
from streamhier.corpus.shards import ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.errors import InputError, OptionError
from streamhier.features.encoder import Encoder
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import SCALED
from streamhier.learning.staleness import Change
from streamhier.options import LearningOptions, TaxonomyOptions, UpdateOptions
from streamhier.prediction.calibration import CLASS, LEAST_DOCUMENTS, MOST_DOCUMENTS, Calibration, latest
from streamhier.pruning.regrouping import regrouped
from streamhier.reading.batch import Label
from streamhier.reading.lists import read_ids
from streamhier.reading.options import ReadOptions
from streamhier.reading.reviews import is_review
from streamhier.reading.source import Source
from streamhier.selection.holdout import Holdout, Results, are_own_answers
from streamhier.selection.settings import resurveyed, texts_in
from streamhier.selection.tuning import retuned
from streamhier.selection.validation import learn_afresh
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot
from streamhier.taxonomy.editions import GONE, Edition, match
from streamhier.taxonomy.files.mapping import read_mapping
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import ROOT, Taxonomy
from streamhier.wording import counted, percent
from streamhier.workers import Workers
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_MOST_SCORED = 2500  # enough for a standard error of one point
_MANY_CORRECTED, _LARGE_SHARE = 250, 0.1  # So many new labels for stored texts are doubted as a batch's labels are.
_OUR_COLUMNS = {"candidate_1", "model_version"}
_MOST_UNKNOWN = 0.2  # A batch with more of its documents in new classes says little about calibration.


class Update:
    """`run()` returns the report, which is also the event in the model's history."""

    def __init__(
        self,
        before: Snapshot,
        session: WriteSession,
        *,
        options: UpdateOptions,
        reading: ReadOptions,
        structure: TaxonomyOptions,
        learning: Mapping[str, Any],
        find_encoder: Callable[[], Encoder | None],
    ) -> None:
        """`learning` holds just those fields of LearningOptions that the user gave. The model has the others."""
        self.before, self.session, self.find_encoder = before, session, find_encoder
        self.options, self.reading, self.structure, self.learning = options, reading, structure, dict(learning)
        self.spec, self.inputs = before.spec, before.inputs
        self.unseen: Holdout | None = None  # a sample of the batch's new texts
        self.checked = False  # the batch is a review or an audit
        self.number = before.spec.corpus.batches + 1
        self.report: dict[str, Any] = {"action": "update", "added": 0, "replaced": 0, "unchanged": 0, "removed": 0}
        self.from_our_file = False  # the batch is in a file that `predict` wrote
        self.fresh = np.zeros_like(before.spec.corpus.census)

    def run(self, data: Any) -> dict[str, Any]:
        learning = self._learning_options(data)
        outline, edition = self._read_edition() if self.structure.taxonomy is not None else (None, None)
        classes = self._classes_after(edition) if edition else None
        ids = () if self.options.remove is None else read_ids(self.options.remove)
        removed = IdList(ids, self.options.id_prefix, self.session.outbox.scratch())
        ingest = self._read(data, outline, edition)
        if not self.options.dry_run:
            gone = int(removed.hashes.sum()), edition and sorted(edition.splits.items())
            job = self.before.history[-1], ingest.digest, ingest.taxonomy.digest, gone, asdict(learning)
            self.session.writer.begin(fingerprint("update", *job, None if classes is None else classes.tolist()))
        self._widen(ingest.taxonomy)
        if outline and edition and classes is not None:
            self._relabel(classes, self._split(outline, edition, classes, ingest))
        self._remove(removed)
        if self.report["removed"]:
            self._forget_words()
        self._add(ingest)
        since = 1 if edition else len(self.before.spec.taxonomy)
        warn_of_labels(self.spec.taxonomy, self.fresh, self.reading.following(self.inputs.columns), since)
        corpus = self.spec.corpus
        if not corpus.documents and not (self.inputs.names_teach and corpus.census[:, TITLES].any()):
            raise InputError("this update would leave the model with no documents; train a new one instead")
        changed = any(self.report[count] for count in ("added", "replaced", "removed"))
        changed |= (
            "split_documents" in self.report
            or self.options.refit
            or self.spec.taxonomy.digest != self.before.spec.taxonomy.digest
        )
        self.report |= {
            "classifiers": len(self.before.tree_model.routing.inner),
            "nodes_retrained": 0,
            "nodes_adjusted": 0,
        }
        after = self._learn(learning) if changed else None
        event = {name: value for name, value in self.report.items() if name != "taxonomy"}
        version = self.before.number if after is None else self.session.commit(after, event)
        return self.report | {
            "new_classes": [] if edition else self._new_classes(),
            "version": version,
            "changed": after is not None,
            "refit_due": self.spec.corpus.refit_due,
        }

    def _new_classes(self) -> list[list[str]]:
        """Those that the batch added to the taxonomy, where a misspelt label would show."""
        known, taxonomy = len(self.before.spec.taxonomy), self.spec.taxonomy
        return [taxonomy.path(node) for node in (known + np.flatnonzero(self.fresh[known:, RECORDS])).tolist()]

    def _learning_options(self, data: Any) -> LearningOptions:
        given, options = self.learning, self.options
        taxonomy = self.structure.taxonomy
        if options.mapping is not None and taxonomy is None:
            raise OptionError("--mapping needs the new edition; give it with --taxonomy")
        if options.review is not None and (options.mapping is None or options.originals is None):
            raise OptionError(
                "--review lists the unsure documents of classes that a --mapping splits. The model keeps only hashes "
                "of their ids and texts, so also give the files that it learned them from, with --originals FILE"
            )
        if data is None and taxonomy is None and options.remove is None and not (options.refit or options.erase):
            raise OptionError("there is nothing to update with; give documents, --taxonomy, --remove or --refit")
        stored = asdict(self.spec.options)
        if given.get("learner", stored["learner"]) != stored["learner"]:
            stored = {name: stored[name] for name in ("seed", "tune")}
        learning = LearningOptions(**stored | given)
        if learning != self.spec.options and not options.refit:
            raise OptionError("other learning options apply to every node; add --refit")
        return learning

    def _read_edition(self) -> tuple[Outline | None, Edition | None]:
        old, schema = self.spec.taxonomy, self.inputs.columns
        known = {*old.names.tolist()[1:], *old.aliases.tolist()} - {""}
        outline = read_outline(self.structure, replace(self.reading, remembered=schema), known, self.inputs.taxonomy)
        assert outline is not None
        self.inputs = replace(self.inputs, taxonomy=self.structure.following(self.inputs.taxonomy).lasting())
        moves = []
        if self.options.mapping is not None:
            sides = Lookup(old), Lookup(Taxonomy.of(outline))
            separators = [self.reading.separator or ">", self.reading.separator or schema.separator or ">"]
            moves = read_mapping(self.options.mapping, separators, *sides, self.options.mapping_column)
        return outline, match(old, outline, moves)

    def _read(self, data: Any, outline: Outline | None, edition: Edition | None) -> Ingest:
        taxonomy = edition.new if edition else self.spec.taxonomy
        if nowhere := self.reading.nowhere:
            self.inputs = replace(self.inputs, columns=replace(self.inputs.columns, nowhere=nowhere))
            if not Lookup(taxonomy).find(Label((nowhere,))).found:
                taxonomy = taxonomy.grown([(ROOT, [nowhere])])[0]
        recipe = self.spec.recipe
        if (data is not None or edition) and (encoder := self.find_encoder()):
            recipe = replace(recipe, encoder=self.session.with_room(encoder))
        ingest = Ingest(taxonomy, recipe, self.session.outbox, self.session.workers)
        ingest.id_prefix = self.options.id_prefix
        if outline:
            ingest.taxonomy_name = outline.source
        self.session.make_room(taxonomy, self.spec.settings, self.spec.corpus.shard_set.size)
        if data is not None:
            reading = self.reading.following(self.inputs.columns)
            source = Source(data, reading, labelled=True, block_bytes=recipe.block_bytes)
            ingest.read(source, with_texts_checked(source.blocks()), reading, self.number)
            self.checked = bool(source.readings) and all(
                one.columns and is_review(one.columns.names) for one in source.readings
            )
            self.from_our_file = any(
                one.columns and _OUR_COLUMNS & {*one.columns.names} and not one.checked for one in source.readings
            )
            self.session.make_room(ingest.taxonomy, self.spec.settings, self.spec.corpus.shard_set.size + ingest.size)
        if ingest.first_fraction and self.spec.vocabulary.mode != SCALED:
            raise InputError(
                f"{ingest.first_fraction}: these vectors are not counts, and the model's were; give counts"
            )
        if outline and edition and self.inputs.titles:
            add_titles(outline, edition.ids, ingest, names=self.inputs.names_teach, since=len(edition.old))
        return ingest

    def _classes_after(self, edition: Edition) -> np.ndarray:
        """Where each class's documents go."""
        census, classes = self.spec.corpus.census, edition.classes.copy()
        documents = documents_by_class(census)
        vanished = [node for node in edition.removed.tolist() if documents[node] and node not in edition.splits]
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

    def _widen(self, taxonomy: Taxonomy) -> None:
        """New classes are ranked last."""
        corpus, size = self.spec.corpus, len(taxonomy)
        ranks = np.append(corpus.shard_set.ranks, np.arange(len(corpus.shard_set.ranks), size, dtype=np.int32))
        shard_set, census = replace(corpus.shard_set, ranks=ranks), widened(corpus.census, size)
        self.spec = replace(self.spec, taxonomy=taxonomy).with_corpus(shard_set=shard_set, census=census)
        self.fresh = widened(self.fresh, size)

    def _split(self, outline: Outline, edition: Edition, classes: np.ndarray, ingest: Ingest) -> Choices | None:
        """Where each document of a class with several successors goes. The unsure ones are written for review."""
        census = self.spec.corpus.census
        splits = {old: new for old, new in edition.splits.items() if census[old, RECORDS] > census[old, TITLES]}
        if not splits:
            return None
        from streamhier.commands.splitting import choose_successors, review_choices

        texts = class_texts(outline, edition.ids, ingest, named_text)
        batch = ingest.sharded(self.spec.corpus.shard_set.ranks)
        spec = replace(self.spec, recipe=ingest.recipe)
        choices = choose_successors(spec, splits, classes, texts, batch)
        self.session.writer.discard(shard.segment for shard in batch)
        self.report |= {"split_documents": choices.documents(), "unsure_documents": choices.documents(unsure=True)}
        if self.options.review is not None:
            reading = self.reading.following(self.inputs.columns)
            review_choices(choices, spec, self.options, reading, self.session)
        return choices

    def _relabel(self, classes: np.ndarray, choices: Choices | None) -> None:
        """Merging, splitting or dropping classes rewrites the shards."""
        classes = np.append(classes, np.arange(len(classes), len(self.spec.taxonomy)))
        corpus = upkeep.relabelled(self.spec.corpus, classes, choices, self.session.outbox, self.session.workers)
        self.report["removed"] += self._shrink(corpus)

    def _remove(self, ids: IdList) -> None:
        if not len(ids.hashes):
            return
        corpus = self.spec.corpus
        leaving, present = with_ids(corpus.shard_set.shards + corpus.validation, ids.hashes)
        if not leaving and not corpus.has_ids():
            raise InputError(
                "the model's documents have no ids, so none can be removed by one; train again without them, naming "
                "a column of ids with --id"
            )
        if missing := ", ".join(f'"{id_}"' for id_ in dict.fromkeys(islice(ids.spellings(~present), 3))):
            log.warning(
                "The model does not have %s to remove, such as %s", counted(int((~present).sum()), "id"), missing
            )
        if leaving:
            self.report["removed"] += int(
                leaving.census(corpus.shard_set.holding(corpus.validation))[:, DOCUMENTS].sum()
            )
            self.report["removed"] += self._shrink(
                upkeep.without(corpus, leaving, self.session.outbox, self.session.workers, erase=True)
            )

    def _forget_words(self) -> None:
        """Those that only removed documents had."""
        frequencies = count_features(self.spec.corpus.shard_set, self.session.workers)[1]
        weighting = self.spec.vocabulary.weighting.only(frequencies > 0)
        self.spec = replace(self.spec, vocabulary=Vocabulary.write(weighting, self.session.outbox))

    def _add(self, ingest: Ingest) -> None:
        corpus, outbox, workers = self.spec.corpus, self.session.outbox, self.session.workers
        stored, weighting = corpus.shard_set, self.spec.vocabulary.weighting
        sent = self._documents(stored.holding(into_shards(ingest, stored.ranks, self.session)))
        overlap = find_overlap(stored.shards, sent.shards, checked=self.checked)
        if not self.options.force:
            refuse_reused_ids(overlap, stored, sent, weighting)
        batch = overlap.unchanged.erased_from(sent, outbox, workers)
        leaving = overlap.replaced | with_texts_of(corpus.validation, batch.shards)
        replaced = self._shrink(upkeep.without(corpus, leaving, outbox, workers)) if leaving else 0
        self.spec = self.spec.with_corpus(changed=corpus.changed)  # A replacement counts once, as it comes.
        self.fresh, frequencies = count_features(batch, workers)
        added = int(self.fresh[:, DOCUMENTS].sum())
        unchanged = int(overlap.unchanged.census(sent)[:, DOCUMENTS].sum())
        self.report |= {"added": max(0, added - replaced), "replaced": replaced, "unchanged": unchanged}
        if not batch.shards:
            return
        several = self.spec.several_labels
        unseen = (overlap.unchanged | overlap.learned).removed_from(sent)
        count = int(take_census(unseen, workers)[:, DOCUMENTS].sum())
        self.unseen = Holdout(unseen, Holdout.sample(count, _MOST_SCORED), ingest.taxonomy, weighting, several)
        if added - count > min(_MANY_CORRECTED, _LARGE_SHARE * corpus.documents) and not self.options.force:
            corrections = replace(self.unseen, shard_set=batch, record_filter=Holdout.sample(added, _MOST_SCORED))
            refuse_unrelated_labels(corrections, self.before, workers)
        corpus = upkeep.with_batch(self.spec.corpus, batch.shards, self.fresh, self.spec.routing, outbox, workers)
        vocabulary = Vocabulary.write(weighting.extended(frequencies, texts_in(corpus.census)), outbox)
        several |= corpus.labels_a_document > 1
        self.spec = replace(self.spec, stored_corpus=corpus, vocabulary=vocabulary, several_labels=several)

    def _documents(self, rows: ShardSet) -> ShardSet:
        ids = "named" if self.reading.id or (self.checked and self.spec.corpus.has_ids()) else self.inputs.ids
        documents, found = as_documents(rows, ids, self.session.outbox, self.session.workers)
        if found != ids and self.spec.corpus.has_ids():
            raise InputError(
                "the ids of this batch repeat with different texts, and the model knows its documents by their ids. A "
                "spreadsheet may have rounded them, as in 4.00638E+12; if they are as meant, name their column with --id"
            )
        if found == "ignored":
            self.inputs = replace(self.inputs, ids=found)
        return documents

    def _shrink(self, corpus: Corpus) -> int:
        """Take on this corpus, and return how many documents fewer it has."""
        before, self.spec = self.spec.corpus, replace(self.spec, stored_corpus=corpus)
        return before.documents - corpus.documents

    def _scored(self, workers: Workers) -> Snapshot:
        """How the model does on the batch before learning it: the user's view of drift, and fresh calibration data."""
        before, corpus = self.before, self.spec.corpus
        results = self.unseen.evaluate(before.tree_model, before.second_stage, workers) if self.unseen else None
        if self.unseen is None or results is None:
            return before
        self.report["accuracy_before"] = None
        if not len(results.right):
            return before
        if not self.options.force and _falls_short(results, before.calibration):
            refuse_unrelated_labels(self.unseen, before, workers)
        if are_own_answers(results, before.calibration, from_our_file=self.from_our_file):
            log.warning(
                "%s of this batch's labels are the model's own answers, too many for labels that were checked. They "
                "are learned, but do not count as a test. If they were not checked, `rollback` and send only the rows "
                "that were",
                percent(results.accuracy),
            )
            return before
        unknown = float(np.mean(~np.isin(results.classes, before.tree_model.routing.classes)))
        self.report |= {"scored": len(results.right), "accuracy_before": results.accuracy, "in_new_classes": unknown}
        if unknown > _MOST_UNKNOWN:
            return before
        most = int(np.clip(corpus.documents // 5, 10 * LEAST_DOCUMENTS, MOST_DOCUMENTS))
        samples = latest(np.concatenate([before.samples, results.samples]), most)
        calibration = Calibration.fit(samples, not self.spec.several_labels, corpus.labels_a_document)
        return replace(before, calibration=calibration, stored_samples=samples)

    def _learn(self, learning: LearningOptions) -> Snapshot | None:
        """None for a dry run."""
        spec = resurveyed(self.spec, learning, self.session) if self.options.refit else self.spec
        self.spec = spec = regrouped(spec, self.session)
        routing, trainer = spec.routing(), self.session.trainer(spec)
        # Each batch replays another range of keys.
        record_filter = RecordFilter(fresh_batch=self.number, replay_low=int(self.number * 0.6180339887 % 1 * KEYS))
        change = Change(spec.corpus.census, record_filter, self.fresh)
        after, stored = None, None if self.options.refit else self.before.tree_model
        if self.options.dry_run or self.options.refit:
            self._scored(self.session.workers)
            plan = trainer.plan(routing, change, stored)
            if not self.options.dry_run:
                fit = learn_afresh(retuned(spec, self.session), self.session)
                after = Snapshot.of(fit, self.inputs, self.before.history)
                self.report |= {"action": "refit", "held_out": fit.held_out, "C": fit.spec.settings.C}
        else:
            trained, scored = self.session.workers.both(
                lambda workers: replace(trainer, workers=workers).train(routing, change, stored, "Updating"),
                self._scored,
            )
            tree_model, plan = trained
            after = replace(scored, inputs=self.inputs, spec=spec, tree_model=tree_model)
        self.report |= {
            "classifiers": len(routing.inner),
            "nodes_retrained": plan.fitted,
            "nodes_adjusted": plan.adjusted,
        }
        return after


def _falls_short(results: Results, calibration: Calibration) -> bool:
    """Whether the model is right much less often than its scores promise."""
    chances = calibration.chances(results.samples[results.samples["kind"] == CLASS])
    return bool(results.right.sum() < 0.8 * chances.sum())
