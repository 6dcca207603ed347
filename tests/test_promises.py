"""The public interface: names, parameters, flags and output fields. A line of promises.txt is never removed."""

import inspect
import re
from pathlib import Path

import pytest

import streamhier
from streamhier import OptionError
from streamhier.api import keywords
from streamhier.api import results as typed
from streamhier.cli.main import main
from tests import corpora
from tests.typing_checks import assert_of_type

ROWS = corpora.documents(360, noise=0.3)
OWN_METHODS = ("fit", "partial_fit", "predict", "predict_proba", "score")
RESULT_TYPES = {
    "predict": list[list[typed.Prediction]],
    "explain": list[typed.ExplanationStep],
    "evaluate": list[typed.Evaluation],
    "update": list[typed.UpdateReport],
    "prune": list[typed.PruneReport],
    "inspect": list[typed.Inspection],
    "weights": dict,
    "verify": typed.Verification,
    "check": typed.CheckReport,
    "audit": typed.AuditReport,
    "compare": list[typed.ComparisonRow],
}


def functions():
    yield from ((name, getattr(streamhier, name)) for name in ("train", "load", "check", "audit", "compare"))
    yield from ((f"metrics.{name}", getattr(streamhier.metrics, name)) for name in streamhier.metrics.__all__)
    members = inspect.getmembers(streamhier.Model, inspect.isfunction)
    yield from ((f"Model.{name}", member) for name, member in members if not name.startswith("_"))
    classifier = streamhier.HierarchicalClassifier
    yield "HierarchicalClassifier", classifier
    yield from ((f"HierarchicalClassifier.{name}", getattr(classifier, name)) for name in OWN_METHODS)


def parameters(function):
    """Those that can be given by position carry their position."""
    for at, (name, one) in enumerate(inspect.signature(function).parameters.items()):
        if name != "self" and one.kind is not one.VAR_KEYWORD:
            yield f"{name}@{at}" if one.kind is one.POSITIONAL_OR_KEYWORD else name


def options(call):
    with pytest.raises(OptionError, match="has no option") as refusal:
        call(unheard_of=1)
    return re.findall(r"\w+", str(refusal.value).partition("its options are")[2])


def fields(value, prefix=""):
    if isinstance(value, list):
        return {name for item in value for name in fields(item, prefix)}
    items = value.items() if isinstance(value, dict) else ()
    return {name for key, inner in items for name in (prefix + key, *fields(inner, f"{prefix}{key}."))}


def interface(folder):
    model = streamhier.train(ROWS, folder / "model", tune=False)
    tuned = streamhier.train(corpora.documents(900, corpora.uneven(corpora.PATHS), noise=0.6), folder / "tuned", C=0.05)
    yield "names", streamhier.__all__
    yield from ((f"parameters of {name}", parameters(function)) for name, function in functions())
    calls = {
        "train": lambda **more: streamhier.train(ROWS, folder / "other", **more),
        "load": lambda **more: streamhier.load(model.path, **more),
        "check": lambda **more: streamhier.check(ROWS, **more),
        "audit": lambda **more: streamhier.audit(ROWS, **more),
        "compare": lambda **more: streamhier.compare(ROWS, ROWS, **more),
        "predict": lambda **more: model.predict(ROWS, **more),
        "evaluate": lambda **more: model.evaluate(ROWS, **more),
        **{name: getattr(model, name) for name in ("update", "prune", "inspect")},
    }
    for name, call in calls.items():
        declared = getattr(keywords, "ResourceKeywords" if name == "load" else f"{name.title()}Keywords")
        assert set(declared.__annotations__) ^ set(options(call)) <= {"method", "learner", "beam", "baseline_trials"}
        yield f"options of {name}", options(call)
    for verb, command in main.commands.items():
        yield f"flags of {verb}", [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
    edition = [[name.replace("aaa", "first") for name in path] for path in corpora.PATHS]
    results = {
        "predict": [
            model.predict([ROWS[0]["text"], ""], **more)
            for more in ({"top_k": 2}, {"threshold": 0}, {"precision": 0.9})
        ],
        "explain": tuned.explain(ROWS[0]["text"]),
        "evaluate": [model.evaluate(ROWS, **more) for more in ({"precision": 0.9}, {"threshold": 0.5})],
        "update": [
            model.update(corpora.documents(20, seed=1)),
            model.update(refit=True),
            model.update(taxonomy=edition, mapping={"aaa": "first"}),
        ],
        "prune": [model.prune(budget=3, dry_run=True), model.prune("margin")],
        "inspect": [model.inspect(depth=1, validation=ROWS), tuned.inspect()],
        "weights": model.weights(),
        "verify": model.verify(),
        "check": streamhier.check([*ROWS, ROWS[0]]),
        "audit": streamhier.audit(
            [*ROWS, *({**row, "path": ["twin"]} for row in corpora.documents(20, corpora.PATHS[:1], seed=3))],
            tune=False,
        ),
        "compare": streamhier.compare(ROWS, ROWS, method="none"),
    }
    for name, result in results.items():
        assert_of_type(result, RESULT_TYPES[name])
    yield from ((f"fields of {name}", fields(result)) for name, result in results.items())


def test_the_interface_is_what_has_been_promised(tmp_path):
    lines = Path(__file__).with_name("promises.txt").read_text().splitlines()
    promised = {
        f"{kind}: {name}" for kind, _, names in (line.partition(":") for line in lines) for name in names.split()
    }
    found = {f"{kind}: {name}" for kind, names in interface(tmp_path) for name in names}
    assert not promised - found, "users' programs rely on these"
    assert sorted(found - promised) == [], "list these in promises.txt, if they are meant to last"
