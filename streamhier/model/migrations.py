"""Bringing a stored model up to the current schema. This is the only code that knows earlier ones.

A migration works on the state and on the arrays of the tree segment as they are read, and changes no file. The model is
stored in the new schema when it is next changed, and the version kept for rollback stays as it was. To change the
schema, raise SCHEMA_VERSION and add a function to _MIGRATIONS.

Two things cannot be migrated, since a model keeps no texts and opening one must not read its corpus. It keeps the
tokeniser that it was trained with, and its shards keep their layout until they are next written.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streamhier.classifier.tree_model import BLOCK
from streamhier.corpus.features.recipe import TOKENISER_VERSION
from streamhier.corpus.records import KEYS
from streamhier.model.scores.calibration import TERMS
from streamhier.model.scores.samples import CLAIM, KINDS, TESTED, Samples
from streamhier_store.errors import newer_format
from streamhier_store.segment import Segment
from streamhier_store.versions import Version

SCHEMA_VERSION = 4
IDENTITY_LENGTH = 12
_ALL_WAITING = 1 << 30  # samples, so that the next batch has the cut-offs fitted by the present rules

State = dict[str, Any]
_GUESSED = "words", "words,pairs,chars:4", "words,chars:3"


@dataclass(frozen=True)
class TreeArrays:
    """The arrays of a tree segment, of which migrations have replaced some. Each is made when it is read."""

    segment: Segment
    replaced: Mapping[str, Callable[[], np.ndarray]] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.replaced or name in self.segment

    def read(self, name: str, dtype: DTypeLike, start: int = 0, stop: int | None = None) -> np.ndarray:
        if name in self.replaced:
            return self.replaced[name]()[start:stop]
        return self.segment.read(name, dtype, start, stop)

    def replacing(self, **arrays: Callable[[], np.ndarray]) -> "TreeArrays":
        return TreeArrays(self.segment, {**self.replaced, **arrays})


def schema_of(state: State) -> int:
    return int(state.get("schema", 1))


def migrated(version: Version) -> tuple[State, TreeArrays]:
    path, state, stored = version.path, version.state, schema_of(version.state)
    if stored > SCHEMA_VERSION:
        raise newer_format(path, "format", stored, SCHEMA_VERSION)
    arrays = TreeArrays(version.segment(state["tree"]))
    for schema in range(stored, SCHEMA_VERSION):
        state, arrays = _MIGRATIONS[schema](state, arrays)
    if "id" not in state:  # Before format 3.
        state["id"] = version.identity[:IDENTITY_LENGTH]
    if state["recipe"]["tokeniser"] > TOKENISER_VERSION:
        raise newer_format(path, "tokeniser", state["recipe"]["tokeniser"], TOKENISER_VERSION)
    return state, arrays


def _from_1(state: State, arrays: TreeArrays) -> tuple[State, TreeArrays]:
    state = state | {
        "recipe": state["recipe"] | {"tokeniser": 1, "dimensions": 0, "encoder": None},
        "vocabulary": state["vocabulary"] | {"dense_share": 0.0},
        "names_teach": False,
        "taxonomy": state["taxonomy"] | {"aliases": False},
        "taxonomy_layout": {},
        "options": state["options"] | {"tune": True},
        "settings": {"reranking": 0.0, "C_exponent": 0.0, "second_stage": False} | state["settings"],
        "tuning": None,
        "second_stage": {"centroid": 1.0} if state["settings"]["reranking"] else {},
        "calibration": {"documents": state["calibrated_on"], "threshold": None, "samples": "claims"},
    }
    return state, arrays


def _from_2(state: State, arrays: TreeArrays) -> tuple[State, TreeArrays]:
    corpus, features, encoder = state["corpus"], state["recipe"]["features"], state["recipe"]["encoder"]
    prunings = [
        event.get("pruning", event)["method"] for event in state["history"] if event.keys() & {"pruning", "method"}
    ]
    chosen = "features" in (state["tuning"] or {}).get("chosen", ())
    claims = partial(_or_empty, arrays, state["calibration"]["samples"], CLAIM)
    arrays = arrays.replacing(
        blocks=partial(_with_all_fields, arrays, "blocks", BLOCK, 7),
        coefficients=partial(_with_all_terms, arrays),
        calibration_samples=claims,
        tested=lambda: Samples.of_claims(claims()).documents,
        **{name: partial(_or_empty, arrays, name, np.float64) for name in ("cutoffs", "level_cutoffs", "lacking")},
    )
    state = state | {
        # It is not recorded who chose the features. Those that a first guess gives are taken to be open.
        "recipe": state["recipe"]
        | {"kept": features, "is_open": chosen or features in _GUESSED, "declined": False}
        | {"encoder": encoder and encoder | {"files": [], "settings": [], "base": None}},
        "tuned_encoder": None,
        "corpus": corpus
        and corpus
        | {"lapsed": 0, "changed_before": 0, "reviewed": 0, "checked": 0, "unfair_batches": [], "untuned_keys": KEYS}
        | {part: [[*one, 0] for one in corpus[part]] for part in ("shards", "validation")},
        "history": [{name: value for name, value in event.items() if name != "digest"} for event in state["history"]],
        "settings": {
            "centroid_length" if name == "reranking" else name: value for name, value in state["settings"].items()
        },
        "calibration": state["calibration"] | {"familiar": [0.0, 10.0], "known_scale": 1.0},
        "rules": [],
        "tree_fixed": bool(prunings) and prunings[-1] != "auto",
        "ids": "named" if state["reading"].get("id") else "guessed",
    }
    return state, arrays


def _from_3(state: State, arrays: TreeArrays) -> tuple[State, TreeArrays]:
    stage = {"allowance" if name == "optimism" else name: weight for name, weight in state["second_stage"].items()}
    state = state | {
        "recipe": state["recipe"] | {"group": None, "has_names": False},
        "taxonomy": state["taxonomy"] | {"wordings": False, "languages": []},
        "naming": None,
        "rules": [[phrase, node, 0, 0, 0] for phrase, node in state["rules"]],
        "calibration": state["calibration"]
        | {"familiar": [*state["calibration"]["familiar"], 0.0], "waiting": _ALL_WAITING},
        "second_stage": stage,
        "settings": {name: value for name, value in state["settings"].items() if name != "negative_cutoff"},
        "contradicted_by": None,
        "corpus": state["corpus"] and state["corpus"] | {"sources": [], "has_new_weak": False},
        "opinion": None,
        "weak_texts": [],
    }
    return state, arrays.replacing(
        tested=partial(_with_all_fields, arrays, "tested", TESTED, 8),
        set_cutoffs=partial(np.empty, 0),
        calibration_samples=partial(_or_empty, arrays, "calibration_samples", CLAIM),
    )


def _or_empty(arrays: TreeArrays, name: str, dtype: DTypeLike) -> np.ndarray:
    return arrays.read(name, dtype) if name in arrays else np.empty(0, dtype)


def _with_all_fields(arrays: TreeArrays, name: str, dtype: np.dtype, stored: int) -> np.ndarray:
    """Records that were `stored` with just their first so many fields. The others are zero."""
    listed = arrays.read(name, np.dtype(dtype.descr[:stored]))
    whole = np.zeros(len(listed), dtype)
    whole[list(listed.dtype.names or ())] = listed
    return whole


def _with_all_terms(arrays: TreeArrays) -> np.ndarray:
    """The calibration's later terms get no weight."""
    weights = arrays.read("coefficients", np.float64).reshape(KINDS, -1)
    return np.pad(weights, ((0, 0), (0, TERMS - weights.shape[1]))).ravel()


_MIGRATIONS = {1: _from_1, 2: _from_2, 3: _from_3}
