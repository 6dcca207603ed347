"""Moving the stored documents to a new edition of the taxonomy."""

import logging
import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.options.training import UpdateOptions
from streamhier.core.results.training import EditionReport
from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted
from streamhier.corpus import editing
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import RECORDS, TITLES, documents_by_class
from streamhier.corpus.stored import Corpus
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.editions import GONE, Edition, match
from streamhier.taxonomy.files.advice import advice_lines, advised_edition
from streamhier.taxonomy.files.mapping import read_mapping
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.request import OnSplit
from streamhier.training.revising.titles import class_texts, named_text
from streamhier.training.screening.reading_checks import read_outline
from streamhier.training.screening.screening import Screening

log = logging.getLogger("streamhier")


class Move(NamedTuple):
    outline: Outline
    edition: Edition
    classes: np.ndarray  # where each old class's documents go, unless it is split
    report: EditionReport


def planned_move(
    before: Snapshot, structure: TaxonomyOptions, reading: ReadOptions, options: UpdateOptions, workers: Workers
) -> Move:
    old, advice = before.spec.taxonomy, advice_lines(options.mapping)
    if advice is None and structure.taxonomy is None:
        raise OptionError(f"{option.mapping} needs the new edition; give it with {option.taxonomy}")
    if advice is None:
        outline, edition = _read_edition(before, structure, reading, options, workers)
    elif structure.taxonomy is None:
        with_documents = documents_by_class(before.spec.corpus.census) > 0
        outline, edition = advised_edition(os.fsdecode(options.mapping), advice, old, with_documents)
    else:
        raise OptionError(f"the table of `advise` changes the model's own taxonomy; leave {option.taxonomy} out")
    documents, classes = documents_by_class(before.spec.corpus.census), edition.classes.copy()
    vanished = [node for node in edition.removed.tolist() if documents[node] and node not in edition.splits]
    if reused := [edition.reused[node] for node in vanished if node in edition.reused]:
        _refuse(
            f"the new taxonomy reuses {counted(len(reused), 'code')} with stored documents: {reused[0]}; say what "
            f"each became with {option.mapping('FILE')}, mapping a code to itself if only its title has changed",
            options,
        )
    if options.vanished == "parent":
        classes[vanished] = [edition.surviving_ancestor(node) for node in vanished]
    if (lost := [node for node in vanished if classes[node] == GONE]) and options.vanished != "drop":
        names = ", ".join(f'"{old.describe(node)}"' for node in lost[:5])
        _refuse(
            f"the new taxonomy lacks {counted(len(lost), 'class', 'classes')} with "
            f"{counted(int(documents[lost].sum()), 'stored document')}, "
            f"such as {names}; say what these became with {option.mapping('FILE')}, move their documents up with "
            f"{option.vanished('parent')} (if there is one), or give them up with {option.vanished('drop')}",
            options,
        )
    difference = edition.difference()
    counts = {change: len(nodes) for change, nodes in difference.items()}
    report = EditionReport(taxonomy=difference, edition=counts, vanished_documents=int(documents[vanished].sum()))
    return Move(outline, edition, classes, report)


def _read_edition(
    before: Snapshot, structure: TaxonomyOptions, reading: ReadOptions, options: UpdateOptions, workers: Workers
) -> tuple[Outline, Edition]:
    old, schema = before.spec.taxonomy, before.inputs.columns
    known = {*old.names.tolist()[1:], *old.aliases.tolist()} - {""}
    screening = Screening(replace(reading, remembered=schema))
    outline = read_outline(structure, screening, known, workers, before.inputs.taxonomy)
    assert outline is not None
    moves = []
    if options.mapping is not None:
        sides = Lookup(old), Lookup(Taxonomy.of(outline))
        separators = [reading.separator or ">", reading.separator or schema.separator or ">"]
        moves = read_mapping(options.mapping, separators, *sides, options.mapping_column)
    return outline, match(old, outline, moves)


def move_documents(
    spec: TrainingSpec, move: Move, ingest: Ingest, on_split: OnSplit | None, session: WriteSession
) -> tuple[Corpus, EditionReport]:
    """Merging, splitting or dropping classes rewrites the shards. The batch helps to tell successors apart."""
    classes, census = np.append(move.classes, np.arange(len(move.classes), len(spec.taxonomy))), spec.corpus.census
    splits = {old: new for old, new in move.edition.splits.items() if census[old, RECORDS] > census[old, TITLES]}
    choices, report = None, move.report.copy()
    if splits:
        from streamhier.training.revising.splitting import choose_successors  # SciPy takes long to import.

        is_successor = np.isin(np.arange(len(ingest.taxonomy)), [node for new in splits.values() for node in new])
        texts = class_texts(move.outline, move.edition.ids, is_successor, named_text)
        batch, spec = ingest.sharded(spec.corpus.shard_set.ranks), replace(spec, recipe=ingest.recipe)
        choices = choose_successors(spec, splits, move.classes, texts, batch)
        session.writer.discard(shard.segment for shard in batch)
        report |= {"split_documents": choices.documents(), "unsure_documents": choices.documents(unsure=True)}
        if on_split:
            on_split(choices, spec)
    return editing.relabelled(spec.corpus, classes, choices, session.outbox, session.workers), report


def _refuse(message: str, options: UpdateOptions) -> None:
    """A dry run goes on to show its plan."""
    if not options.dry_run:
        raise InputError(message)
    log.warning("This update would be refused, because %s", message)
