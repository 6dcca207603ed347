"""`prune`: adapt the routing tree of a stored model."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from streamhier.core.options.naming import option
from streamhier.core.options.training import PruningOptions
from streamhier.core.results.training import PruneReport
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.model.writing.earlier import check_replaceable
from streamhier.model.writing.targets import drafted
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
    if output is not None:
        check_replaceable(option.output, output, partial(_is_tree, before.spec), force)
    if not dry_run:
        session.writer.begin(fingerprint("prune", before.history[-1]))
    adaptation = Adaptation(before.spec, before.tree_model, options, session, beam, seed)
    trial, report = adaptation.choose()
    if output is not None:
        check_replaceable(option.output, output, lambda path: not _loses_given_tree(trial.spec, path), force)
    version, changed = before.number, not dry_run and adaptation.alters(trial)
    if changed:
        after = pruned_version(before, trial, report, session)
        version = session.commit(after, as_event(report))
    if output is not None:
        with drafted(output, [session.writer.folder]) as draft, open(draft, "w", encoding="utf-8") as file:
            file.writelines(_lines(trial.spec))
    return {**report, "version": version, "changed": changed}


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
    """A path a line, without the pruned nodes. Where names are not ids, a promoted node carries its old parents'."""
    taxonomy, routing = spec.taxonomy, spec.unpruned().routing()
    gone = routing.nodes[routing.prunable] if spec.shape.flat else spec.shape.pruned
    gone_set = set(taxonomy.nodes.tolist() if spec.shape.flat else gone.tolist())
    for class_ in dict.fromkeys(routing.classes.tolist()):
        steps, carried = [], ""
        for node in taxonomy.lineage(class_):
            name = " ".join(taxonomy.names.get(node).split())
            if node in gone_set and node != class_:
                carried += "" if taxonomy.has_ids else f"{name} / "
            else:
                steps.append(carried + name)
                carried = ""
        yield " > ".join(steps) + "\n"
