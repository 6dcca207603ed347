"""Bringing the state of a stored model up to the current schema. This is the only code that knows earlier ones.

A migration works on the state as it is opened, and changes no file. The model is stored in the new schema when it is
next changed, and the version kept for rollback stays as it was. To change the schema, raise SCHEMA_VERSION and add a
function to _MIGRATIONS.
"""

from collections.abc import Callable
from typing import Any

from streamhier.corpus.records import KEYS
from streamhier.features.recipe import TOKENISER_VERSION
from streamhier_store.errors import newer_format
from streamhier_store.versions import Version

SCHEMA_VERSION = 4
IDENTITY_LENGTH = 12

State = dict[str, Any]
_GUESSED = "words", "words,pairs,chars:4", "words,chars:3"


def schema_of(state: State) -> int:
    return int(state.get("schema", 1))


def migrated(version: Version) -> State:
    path, state, stored = version.path, version.state, schema_of(version.state)
    if stored > SCHEMA_VERSION:
        raise newer_format(path, "format", stored, SCHEMA_VERSION)
    for schema in range(stored, SCHEMA_VERSION):
        state = _MIGRATIONS[schema](state) | {"schema": schema + 1}
    if "id" not in state:  # Before format 3.
        state["id"] = version.identity[:IDENTITY_LENGTH]
    if state["recipe"]["tokeniser"] > TOKENISER_VERSION:
        raise newer_format(path, "tokeniser", state["recipe"]["tokeniser"], TOKENISER_VERSION)
    return state


def _from_1(state: State) -> State:
    return state | {
        "recipe": state["recipe"] | {"tokeniser": 1, "dimensions": 0, "encoder": None},
        "vocabulary": state["vocabulary"] | {"dense_share": 0.0},
        "names_teach": False,
        "taxonomy": state["taxonomy"] | {"aliases": False},
        "taxonomy_layout": {},
        "options": state["options"] | {"tune": True},
        "settings": {"reranking": 0.0, "C_exponent": 0.0, "negative_cutoff": 1.0, "second_stage": False}
        | state["settings"],
        "tuning": None,
        "second_stage": {"centroid": 1.0} if state["settings"]["reranking"] else {},
        "calibration": {"documents": state["calibrated_on"], "threshold": None, "samples": "claims"},
    }


def _from_2(state: State) -> State:
    corpus, features, encoder = state["corpus"], state["recipe"]["features"], state["recipe"]["encoder"]
    prunings = [
        event.get("pruning", event)["method"] for event in state["history"] if event.keys() & {"pruning", "method"}
    ]
    chosen = "features" in (state["tuning"] or {}).get("chosen", ())
    return state | {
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
        "block_fields": 7,
        "tree_fixed": bool(prunings) and prunings[-1] != "auto",
        "ids": "named" if state["reading"].get("id") else "guessed",
    }


def _from_3(state: State) -> State:
    return state | {
        "recipe": state["recipe"] | {"group": None},
        "rules": [[phrase, node, 0, 0, 0] for phrase, node in state["rules"]],
        "calibration": state["calibration"] | {"familiar": [*state["calibration"]["familiar"], 0.0]},
        "tested_fields": 8,
        "contradicted_by": None,
    }


_MIGRATIONS: dict[int, Callable[[State], State]] = {1: _from_1, 2: _from_2, 3: _from_3}
