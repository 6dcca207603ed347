"""What a model is, and its tree with each node's statistics."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from streamhier.classifier.search.second_stage import SecondStage
from streamhier.core.results.inspection import Embedding, Inspection, TreeNode
from streamhier.core.results.training import Source, Tuning
from streamhier.corpus.features.weighting import MODES
from streamhier.corpus.records import RECORDS, documents_by_class
from streamhier.corpus.weak import WeakSource
from streamhier.model.migrations import SCHEMA_VERSION, schema_of
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.tree import ROOT

_SECOND_STAGE_TERMS = ("log_size", "inverse_size", "centroid", "last_step")


def summary(snapshot: Snapshot, depth: int | None = 0) -> Inspection:
    spec, routing, version = snapshot.spec, snapshot.tree_model.routing, snapshot.version
    taxonomy, corpus, settings = spec.taxonomy, spec.corpus, spec.settings
    stage = snapshot.second_stage
    below = taxonomy.below(corpus.census[:, RECORDS])
    return {
        "version": snapshot.number,
        "model_id": snapshot.identity,
        "format": schema_of(version.state) if version else SCHEMA_VERSION,
        "exported": not corpus.all_shards,
        "documents": corpus.documents,
        "classes": int(np.count_nonzero(np.unique(routing.classes))),
        "nodes": len(taxonomy.nodes),
        "nodes_untrained": int(np.count_nonzero(below[taxonomy.nodes] == 0)),
        "depth": int(taxonomy.depths[taxonomy.nodes].max()),
        "classifiers": len(routing.inner),
        "widest": int(routing.widths.max()),
        "flat": spec.shape.flat,
        "nodes_pruned": int(np.count_nonzero(_pruned(snapshot))),
        "several_labels": spec.several_labels,
        "features": spec.recipe.features,
        "embedding": _embedding(spec) if spec.recipe.dimensions else None,
        "weighting": MODES[spec.vocabulary.mode],
        "vocabulary": spec.vocabulary.size,
        "learner": settings.learner,
        "solver": settings.solver,
        "C": settings.C,
        "C_exponent": settings.C_exponent,
        "seed": settings.seed,
        "second_stage": None
        if stage == SecondStage()
        else {name: getattr(stage, name) for name in _SECOND_STAGE_TERMS} | stage.reranking,
        "threshold": snapshot.calibration.threshold,
        "tuning": cast(Tuning | None, spec.tuning),
        "held_out": snapshot.held_out,
        "estimate": snapshot.history[-1].get("estimate"),
        "curve": list(
            {
                event["estimate"]["checked"]: event["estimate"] for event in snapshot.history if "estimate" in event
            }.values()
        ),
        "names_in_text": snapshot.naming is not None,
        "rules": len(snapshot.inputs.rules),
        "sources": [described_source(source) for source in corpus.sources],
        "calibrated": snapshot.calibration.calibrated,
        "calibrated_on": snapshot.calibration.documents,
        "refit_due": corpus.refit_due,
        "weight_bytes": snapshot.tree_model.size,
        "bytes": sum(segment.file_size for segment in version.segments.values()) if version else 0,
        "history": snapshot.history,
        "tree": list(tree(snapshot, depth)),
    }


def tree(snapshot: Snapshot, depth: int | None = None) -> Iterator[TreeNode]:
    """The taxonomy's nodes down to `depth`, depth first, each under its first parent."""
    taxonomy, tree_model, census = snapshot.spec.taxonomy, snapshot.tree_model, snapshot.spec.corpus.census
    own, routing = documents_by_class(census), tree_model.routing
    documents, records, pruned = taxonomy.below(own), taxonomy.below(census[:, RECORDS]), _pruned(snapshot)
    routed = np.full(len(taxonomy), -1)
    routed[routing.nodes[::-1]] = np.arange(len(routing))[::-1]  # the highest routing node of each
    widths = np.bincount(taxonomy.parents[taxonomy.nodes], minlength=len(taxonomy))
    for node in taxonomy.depth_first(depth):
        at = int(routed[node])
        fit = tree_model.statistics[at] if at > 0 and not pruned[node] else None
        yield {
            "path": taxonomy.path(node),
            "title": taxonomy.titles.get(node),
            "state": "pruned"
            if pruned[node]
            else "trained"
            if at >= 0
            else "single child"
            if records[node]
            else "untrained",
            "documents": int(documents[node]),
            "own_documents": int(own[node]),
            "children": int(widths[node]),
            "objective": _rounded(fit, "objective"),
            "norm": _rounded(fit, "norm"),
            "distance": _rounded(fit, "distance"),
            "epochs": None if fit is None else int(fit["epochs"]),
        }


def described_source(source: WeakSource) -> Source:
    return {
        "name": source.name,
        "has_labels": source.has_labels,
        "rows": source.rows,
        "no_class": source.no_class,
        "use": source.use,
        "learned": source.learned_rows,
        "seems_right": source.findings.get("seems_right"),
        "habits": source.findings.get("habits", []),
    }


def _embedding(spec: TrainingSpec) -> Embedding:
    record = spec.recipe.encoder_info
    return {
        "dimensions": spec.recipe.dimensions,
        "share": spec.vocabulary.dense_share,
        "encoder": record.name if record else None,
        "revision": record.revision if record else None,
        "checksum": record.checksum if record else None,
        "fine_tuned": spec.recipe.tuned is not None,
    }


def _rounded(fit: np.void | None, name: str) -> float | None:
    return None if fit is None or np.isnan(fit[name]) else float(f"{fit[name]:.6g}")


def _pruned(snapshot: Snapshot) -> np.ndarray:
    taxonomy, shape = snapshot.spec.taxonomy, snapshot.spec.shape
    pruned = np.zeros(len(taxonomy), bool)
    pruned[taxonomy.edges()[:, 1] if shape.flat else shape.pruned] = True
    pruned[ROOT] = False
    return pruned & (taxonomy.parents >= 0)
