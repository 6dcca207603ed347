"""`prune`: adapt the routing tree of a stored model."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from streamhier.core.options.naming import option
from streamhier.core.options.training import PruningOptions
from streamhier.core.results.training import PruneReport
from streamhier.corpus.records import RECORDS
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.model.writing.earlier import check_replaceable
from streamhier.model.writing.targets import drafted
from streamhier.review.taxonomies import TAXONOMY_SUFFIXES, check_taxonomy_target, write_taxonomy
from streamhier.taxonomy.reshaping import Reshaping
from streamhier.taxonomy.tree import ROOT, Taxonomy
from streamhier.training.pipeline import pruned_version
from streamhier.training.pruning.adaptation import Adaptation, as_event
from streamhier_store.versions import fingerprint


def prune(
    before: Snapshot,
    options: PruningOptions,
    session: WriteSession,
    *,
    beam: int,
    seed: int | None,
    dry_run: bool,
    output: Path | None,
    force: bool,
) -> PruneReport:
    """Returns the report. Unless it is a dry run, a tree that differs is committed."""
    is_lines = output is not None and output.suffix.lower() not in TAXONOMY_SUFFIXES
    if output is not None and not is_lines:
        check_taxonomy_target(output, force)
    elif output is not None:
        check_replaceable(option.output, output, partial(_is_tree, before.spec), force)
    if not dry_run:
        session.writer.begin(fingerprint("prune", before.history[-1]))
    adaptation = Adaptation(before.spec, before.tree_model, options, session, beam, seed)
    trial, report = adaptation.choose()
    if output is not None and is_lines:
        check_replaceable(option.output, output, lambda path: not _loses_given_tree(trial.spec, path), force)
    version, changed = before.number, not dry_run and adaptation.alters(trial)
    if changed:
        after = pruned_version(before, trial, report, session)
        version = session.commit(after, as_event(report))
    if output is not None and not is_lines:
        write_taxonomy(_adapted(trial.spec), output, [session.writer.folder])
    elif output is not None:
        with drafted(output, [session.writer.folder]) as draft, open(draft, "w", encoding="utf-8") as file:
            file.writelines(_lines(trial.spec))
    return {**report, "version": version, "changed": changed}


def _adapted(spec: TrainingSpec) -> Taxonomy:
    """Without the pruned nodes."""
    reshaping = Reshaping(spec.taxonomy, spec.corpus.census[:, RECORDS] > 0)
    inner = np.unique(spec.taxonomy.edges()[:, 1])
    reshaping.remove(inner[inner != ROOT] if spec.shape.flat else spec.shape.pruned)
    return reshaping.edition("")[1].new


def _is_tree(spec: TrainingSpec, path: Path) -> bool:
    """An earlier tree has no mark, but each of its lines leads to another of the model's classes."""
    names = Counter(_last_name(line) for line in _lines(spec))
    with open(path, encoding="utf-8") as file:
        for name in map(_last_name, file):
            names[name] -= 1
            if names[name] < 0:
                return False
    return True


def _loses_given_tree(spec: TrainingSpec, path: Path) -> bool:
    """A tree from which nothing was pruned may be the user's own taxonomy."""
    with open(path, encoding="utf-8") as file:
        lines = {line.rstrip("\n") + "\n" for line in file}
    return lines.issubset(_lines(spec.unpruned())) and not lines.issubset(_lines(spec))


def _last_name(line: str) -> str:
    return re.split(" [>/] ", line.rstrip("\n"))[-1]


def _lines(spec: TrainingSpec) -> Iterator[str]:
    """A path a line, without the pruned nodes."""
    taxonomy = _adapted(spec)
    for class_ in dict.fromkeys(spec.unpruned().routing().classes.tolist()):
        yield " > ".join(" ".join(name.split()) for name in taxonomy.path(class_)) + "\n"
