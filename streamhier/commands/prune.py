"""`prune`: adapt the routing tree of a stored model."""

from pathlib import Path
from typing import Any

from streamhier.options import PruningOptions
from streamhier.selection.adaptation import Adaptation, as_event
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot
from streamhier.state.spec import TrainingSpec
from streamhier.writing.targets import drafted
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
) -> dict[str, Any]:
    """Returns the report. Unless it is a dry run, a tree that differs is committed."""
    if not dry_run:
        session.writer.begin(fingerprint("prune", before.history[-1]))
    adaptation = Adaptation(before.spec, before.tree_model, options, session, beam, seed)
    trial, report = adaptation.choose()
    version, changed = before.number, not dry_run and adaptation.alters(trial)
    if changed:
        after = Snapshot.of(adaptation.complete(trial, report), before.inputs, before.history)
        version = session.commit(after, as_event(report))
    if output is not None:
        _write_tree(output, trial.spec)
    return report | {"version": version, "changed": changed}


def _write_tree(path: Path, spec: TrainingSpec) -> None:
    """A path a line, without the pruned nodes. Where names are not ids, a promoted node carries its old parents'."""
    taxonomy, routing = spec.taxonomy, spec.unpruned().routing()
    gone = routing.nodes[routing.prunable] if spec.shape.flat else spec.shape.pruned
    gone_set = set(taxonomy.nodes.tolist() if spec.shape.flat else gone.tolist())
    with drafted(path) as draft, open(draft, "w", encoding="utf-8") as file:
        for class_ in dict.fromkeys(routing.classes.tolist()):
            steps, carried = [], ""
            for node in taxonomy.lineage(class_):
                name = " ".join(taxonomy.names.get(node).split())
                if node in gone_set and node != class_:
                    carried += "" if taxonomy.has_ids else f"{name} / "
                else:
                    steps.append(carried + name)
                    carried = ""
            file.write(" > ".join(steps) + "\n")
