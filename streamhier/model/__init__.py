"""One version of a model, how it is stored, and what it does with documents.

Takes: a model's folder or an export, and a source to label.
Gives: a `Snapshot`. `scores/` makes probabilities and promises of its log-scores, `labelling/` runs it over a source,
and `writing/` puts the answers in files.
Imports: core, reading, taxonomy, corpus and classifier.
"""

from importlib import import_module


def __getattr__(name: str) -> object:
    """A classifier that was pickled in format 1 looks for `Model` here."""
    if name != "Model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("streamhier").Model
