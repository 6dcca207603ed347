"""Revising a model's taxonomy, documents and rules by what has been read. A training revises an empty model."""

import logging
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from streamhier.classifier.learning.staleness import Change
from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.results.training import EditionReport, RevisionReport
from streamhier.corpus.census import widened
from streamhier.corpus.identities import Ids
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, TITLES, RecordFilter, documents_by_class, has_sets
from streamhier.corpus.rows import as_documents
from streamhier.corpus.shards import ShardSet
from streamhier.model.labelling.overrides import Rule
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.training.request import Request
from streamhier.training.revising import batches
from streamhier.training.revising.batches import Addition
from streamhier.training.revising.editions import move_documents
from streamhier.training.revising.first_intake import BlockFilter, first_intake
from streamhier.training.revising.intake import Intake, into_shards
from streamhier.training.revising.revision import Revision
from streamhier.training.revising.rule_trials import refuse_contradicted, try_rules
from streamhier.training.revising.rules import moved_rules, read_rules
from streamhier.training.revising.weak_intake import with_weak
from streamhier.training.screening.misreadings import label_signs
from streamhier.training.screening.screening import Screening
from streamhier.training.screening.slips import slips_within
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_GOLDEN = 0.6180339887  # Its multiples spread evenly, so each batch replays another range of keys.


class _Removal(NamedTuple):
    spec: TrainingSpec
    documents: int
    stale: np.ndarray  # the classes whose nodes may have weights that came from those documents
    edition: EditionReport


def first_revision(
    request: Request, session: WriteSession, screening: Screening | None = None, through: BlockFilter = iter
) -> Revision:
    """For the verbs that read as a training does, and make no model."""
    return revise(*first_intake(request, session, screening, through), request, session)


def revise(before: Snapshot, intake: Intake, request: Request, session: WriteSession) -> Revision:
    options, inputs = request.options, replace(intake.inputs, rules=_rules(intake, request))
    if not options.dry_run:
        session.writer.begin(fingerprint(before.history[-1:], intake.digests, asdict(request.learning)))
    removal = _remove(before, intake, request, session)
    addition, ids = _add(removal.spec, before, intake, request, session)
    spec, is_emptied = addition.spec, not before.is_empty and not _teaches(addition.spec, inputs.names_teach)
    if is_emptied and not (options.dry_run and removal.edition.get("vanished_documents")):
        raise InputError("this update would leave the model with no documents; train a new one instead")
    if is_emptied:
        spec, removal = before.spec, removal._replace(documents=0)
    if intake.weak:
        spec = replace(spec, stored_corpus=with_weak(spec.corpus, intake.weak, session))
    spec, report = _with_kind_of_labels(spec), _report(before, spec, removal, addition)
    inputs = replace(inputs, rules=_tried(inputs.rules, spec, report, request, session))
    if ids == "ignored":
        inputs = replace(inputs, ids=ids)
    if removal.documents and not spec.taxonomy.given:
        spec = batches.without_empty_classes(spec, inputs, session)
    if options.rules is not None:
        given, earlier = ({rule.phrase for rule in one.rules} for one in (inputs, before.inputs))
        report |= {"rules": len(given), "rules_removed": len(earlier - given)}
    change = None
    if _differs(before, spec, report) or inputs.rules != before.inputs.rules:
        change = _change(before, spec, addition)._replace(stale=removal.stale, adjust_only=options.defer)
    return Revision(spec, inputs, report, change, addition.unseen, intake.documents.order, intake.to_tune)


def _rules(intake: Intake, request: Request) -> tuple[Rule, ...]:
    documents, options = intake.documents, request.options
    if options.rules is not None:
        return read_rules(options.rules, documents.taxonomy, documents.recipe, intake.reading)
    if intake.move:
        return moved_rules(intake.inputs.rules, intake.move.edition, options)
    return intake.inputs.rules


def _remove(before: Snapshot, intake: Intake, request: Request, session: WriteSession) -> _Removal:
    """Move the stored documents to the new taxonomy, and leave out those that have no place in it or are to go."""
    spec, edition = _widened(before.spec, intake.documents), EditionReport()
    if intake.move:
        corpus, edition = move_documents(spec, intake.move, intake.documents, request.on_split, session)
        spec = replace(spec, stored_corpus=corpus)
    removed = before.spec.corpus.documents - spec.corpus.documents
    if intake.removed and len(intake.removed.hashes):
        spec, count = batches.without_ids(spec, intake.removed, session)
        removed += count
    if not removed:
        return _Removal(spec, 0, np.empty(0, np.int64), edition)
    return _Removal(batches.without_traces(spec, session), removed, spec.corpus.corrected_classes, edition)


def _widened(spec: TrainingSpec, ingest: Ingest) -> TrainingSpec:
    """With the taxonomy and the features of the batch. New classes are ranked last."""
    corpus, size = spec.corpus, len(ingest.taxonomy)
    ranks = np.append(corpus.shard_set.ranks, np.arange(len(corpus.shard_set.ranks), size, dtype=np.int32))
    shard_set = corpus.shard_set
    if ingest.recipe.has_names and not spec.recipe.has_names:
        shard_set = shard_set.reading(replace(spec.recipe, has_names=True))
    spec = replace(spec, taxonomy=ingest.taxonomy, recipe=replace(ingest.recipe, encoder=None))
    return spec.with_corpus(shard_set=replace(shard_set, ranks=ranks), census=widened(corpus.census, size))


def _add(
    spec: TrainingSpec, before: Snapshot, intake: Intake, request: Request, session: WriteSession
) -> tuple[Addition, Ids]:
    """Also returns what the batch's ids turned out to be."""
    marks, screening = intake.documents.marks(), intake.screening
    are_named = intake.reading.id or (len(marks) > 0 and spec.corpus.has_ids())
    sent, ids = _documents(spec, intake.documents, "named" if are_named else intake.inputs.ids, session)
    if before.is_empty:
        addition = batches.with_first_batch(spec, sent, marks, ids, intake, session)
        screening.judge(label_signs(spec.taxonomy, addition.fresh, intake.reading))
        screening.judge(slips_within(intake.documents.order, addition.spec))
    else:
        addition = batches.with_batch(spec, sent, marks, intake.documents, before, session, force=request.options.force)
        first_new = 1 if intake.move else len(before.spec.taxonomy)
        screening.judge(label_signs(spec.taxonomy, addition.fresh, intake.reading, first_new))
    return addition, ids


def _documents(spec: TrainingSpec, ingest: Ingest, ids: Ids, session: WriteSession) -> tuple[ShardSet, Ids]:
    stored = spec.corpus.shard_set
    rows = stored.holding(into_shards(ingest, stored.ranks, session))
    documents, found = as_documents(rows, ids, session.outbox, session.workers)
    if found != ids and spec.corpus.has_ids():
        raise InputError(
            "the ids of this batch repeat with different texts, and the model knows its documents by their ids. A "
            "spreadsheet may have rounded them, as in 4.00638E+12; if they are as meant, name their column with "
            f"{option.id}"
        )
    return documents, found


def _teaches(spec: TrainingSpec, names_teach: bool) -> bool:
    census, others_teach = spec.corpus.census, names_teach or spec.corpus.sources
    return bool(documents_by_class(census)[1:].any() or (others_teach and census[:, TITLES].any()))


def _with_kind_of_labels(spec: TrainingSpec) -> TrainingSpec:
    """A model gives sets of labels for as long as any of its documents has one."""
    if spec.corpus.sources and not spec.corpus.documents:
        return spec
    several = has_sets(spec.corpus.census)
    if several and not spec.several_labels:
        log.warning(
            "A document now has several labels or none, so the model will score each class by itself, for sets of "
            "labels. Rows with one id and one text are one document; to go back, send it again with one label"
        )
    return replace(spec, several_labels=several)


def _report(before: Snapshot, spec: TrainingSpec, removal: _Removal, addition: Addition) -> RevisionReport:
    came, replaced = int(addition.fresh[:, DOCUMENTS].sum()), int(addition.lost[:, DOCUMENTS].sum())
    known = len(before.spec.taxonomy)
    new_classes = [] if removal.edition else (known + np.flatnonzero(addition.fresh[known:, RECORDS])).tolist()
    return {
        **removal.edition,
        "added": max(0, came - replaced),
        "replaced": replaced,
        "unchanged": addition.unchanged,
        "removed": removal.documents,
        "new_classes": list(map(spec.taxonomy.path, new_classes)),  # A misspelt label would show here.
    }


def _tried(
    rules: tuple[Rule, ...], spec: TrainingSpec, report: RevisionReport, request: Request, session: WriteSession
) -> tuple[Rule, ...]:
    """With their hits and errors among the stored documents. A batch that only adds is all that has to be read."""
    are_new = request.options.rules is not None
    if are_new or "edition" in report or report["removed"] or report["replaced"]:
        rules = try_rules(rules, spec, session.workers)
    elif report["added"]:
        rules = try_rules(rules, spec, session.workers, spec.corpus.batches)
    if are_new and not request.options.force:
        refuse_contradicted(rules, spec)
    return rules


def _differs(before: Snapshot, spec: TrainingSpec, report: RevisionReport) -> bool:
    if report["added"] or report["replaced"] or report["removed"] or "split_documents" in report:
        return True
    if spec.corpus.sources is not before.spec.corpus.sources:
        return True
    return spec.taxonomy.digest != before.spec.taxonomy.digest or spec.corpus.origins is not before.spec.corpus.origins


def _change(before: Snapshot, spec: TrainingSpec, addition: Addition) -> Change:
    number = before.spec.corpus.batches + 1
    replayed = RecordFilter(fresh_batch=number, replay_low=int(number * _GOLDEN % 1 * KEYS))
    return Change(spec.corpus.census, replayed, addition.fresh, addition.lost, addition.corrected)
