"""The public interface is what the manual shows, and its declared types are true."""

import inspect
import pickle
import re
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import streamhier
from streamhier.api import results as typed
from streamhier.cli.main import main
from streamhier.core.options.verbs import TAKEN
from tests import corpora
from tests.typing_checks import assert_of_type

ROOT = Path(__file__).parents[2]
ROWS = corpora.documents(360, noise=0.3)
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


def function_of(verb):
    return getattr(streamhier.Model, verb, None) or getattr(streamhier, verb)


@pytest.mark.parametrize("verb", TAKEN)
def test_the_types_of_a_verbs_keywords_name_just_the_options_that_it_takes(verb):
    *named, rest = inspect.signature(function_of(verb)).parameters.values()
    (keywords,) = get_args(rest.annotation)
    assert get_type_hints(keywords).keys() == TAKEN[verb].keys() - {one.name for one in named}


def test_every_option_that_a_message_names_exists():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "streamhier").rglob("*.py"))
    known = {one.name for command in main.commands.values() for one in command.params}
    assert set(re.findall(r"(?<![\w.])option\.([a-zA-Z]\w*)", source)) - known == set()


def test_every_flag_in_the_manuals_commands_exists():
    pages = "".join(path.read_text("utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
    commands = re.findall(rf"streamhier ({'|'.join(main.commands)}) ([^`|\n]*)", pages)
    assert len(commands) > 20
    for verb, rest in commands:
        known = {flag for one in main.commands[verb].params for flag in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known | {"--help"}, f"{verb} {rest}"


@pytest.mark.parametrize("format_", [1, 2])
def test_a_classifier_pickled_by_an_earlier_release_answers_and_learns(format_):
    classifier = pickle.loads((ROOT / "tests" / "formats" / f"format-{format_}-classifier.pickle").read_bytes())
    assert classifier.predict(["pine table", "wool hat"]).tolist() == ["Furniture > Tables", "Clothing"]
    assert classifier.partial_fit(["desk lamp"], ["Lighting"]).predict(["lamp"]).tolist() == ["Lighting"]


def test_results_are_of_their_declared_types(tmp_path):
    model = streamhier.train(ROWS, tmp_path / "model", tune=False)
    tuned = streamhier.train(
        corpora.documents(900, corpora.uneven(corpora.PATHS), noise=0.6), tmp_path / "tuned", C=0.05
    )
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
