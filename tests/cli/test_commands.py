import json
import os
import re

import pytest

import streamhier
from streamhier.cli.main import main
from tests.corpora import PATHS, answers, documents, read_table, typical, write_jsonl, write_table

ROWS = documents(36, seed=1)


@pytest.fixture
def data(tmp_path):
    return write_table(tmp_path / "data.csv", ROWS).name


def records(result):
    return [json.loads(line) for line in result.stdout_bytes.splitlines()]


def test_a_models_life(cli, tmp_path, data):
    write_jsonl(tmp_path / "train.jsonl", documents(180))
    model = "--model", "m"
    trained = cli("train", "train.jsonl", *model, "--features", "words").stdout
    assert re.search(r"180 documents in 18 classes.*\nHeld-out accuracy: \d+\.\d% on \d+ documents", trained)
    assert re.search(r"Documents +36\nAccuracy +\d+\.\d%", cli("evaluate", data, *model).stdout)
    assert cli("predict", data, *model, "--output", "out.csv", "--top-k", 3).stdout == ""
    assert [row["id"] for row in read_table(tmp_path / "out.csv")] == [row["id"] for row in ROWS]
    updated = cli("update", data, *model).stdout
    assert all(part in updated for part in ("before learning it", "36 added", "now at version 2"))
    assert "Nothing has changed" in cli("update", data, *model).stdout
    assert "now at version 3" in cli("prune", *model, "--method", "flat").stdout
    shown = cli("inspect", *model).stdout
    assert re.search(r"train +180 added\n.*update +36 added, .* right before learning\n.*prune +flat", shown)
    assert "C(v)" not in shown and "Mean C(v)" in cli("inspect", *model, "--diagnostics").stdout
    assert "sound" in cli("verify", *model).stdout
    assert "version 2" in cli("rollback", *model).stdout
    assert "m.h5" in cli("export", *model, "--output", "m.h5").stdout
    assert "for prediction only" in cli("inspect", "--model", "m.h5").stdout
    assert records(cli("predict", data, "--model", "m.h5")) == records(cli("predict", data, *model))


def test_the_command_and_the_library_have_the_same_defaults_and_results(cli, data):
    info = json.loads(cli("train", data, "--model", "one", "--json").stdout)
    model = streamhier.train(data, "other")
    assert answers(streamhier.load("one")) == answers(model)
    assert info == streamhier.load("one").inspect()
    assert records(cli("predict", data, "--model", "one")) == model.predict(data)
    assert json.loads(cli("evaluate", data, "--model", "one", "--json").stdout) == model.evaluate(data)
    assert json.loads(cli("update", "--refit", "--model", "one", "--json").stdout) == model.update(refit=True)


def test_learning_and_column_flags_reach_the_model(cli, tmp_path):
    (tmp_path / "a.csv").write_text("k,p,q,top,low\n1,red,apple,food,fruit\n2,oak,table,home,\n")
    columns = "--text", "p", "--text", "q", "--label", "top", "--label", "low", "--id", "k"
    learning = "--solver", "adagrad", "-C", 2, "--seed", 5, "--features", "pairs,words", "--epochs", 9
    info = json.loads(cli("train", "a.csv", "--model", "m", "--json", *columns, *learning).stdout)
    assert {"solver": "adagrad", "C": 2, "seed": 5, "features": "words,pairs"}.items() <= info.items()
    labelled = records(cli("predict", "a.csv", "--model", "m", "--text", "q", "--id", "p", "--keep", "k"))
    assert [(one["id"], one["path"], one["k"]) for one in labelled] == [
        ("red", ["food", "fruit"], "1"),
        ("oak", ["home"], "2"),
    ]


def test_standard_input_is_a_source(cli, tmp_path):
    cli("train", "-", "--model", "m", input=write_jsonl(tmp_path / "a", ROWS).read_text())
    labelled = records(cli("predict", "-", "--model", "m", input=f"{typical(PATHS[2])}\n\n"))
    assert (labelled[0]["path"], labelled[1]["no_evidence"]) == (PATHS[2], True)


def test_quiet_keeps_warnings_and_drops_the_rest(cli, stock, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{broken\n')
    command = "predict", "a.jsonl", "--model", stock.path, "--output", "o.csv", "--on-error", "skip"
    assert "Labelled 2 rows" in cli(*command).stderr
    assert [line[:26] for line in cli(*command, "--quiet").stderr.splitlines()] == ["warning: Skipped 1 bad row"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.csv --model new", "missing.csv: no such file"),
        ("train data.csv --model model", "--force"),
        ("train data.csv --model data.csv/below", "data.csv"),
        ("train data.csv --model new --memory 1MB", "384MB"),
        ("train data.csv --model new --text nothing", "nothing"),
        ("train data.csv --model new --taxonomy missing.txt", "missing.txt"),
        ("train data.csv --model new --validation missing.csv", "missing.csv"),
        ("train empty.csv --model new", "empty.csv"),
        ("update --model model", "nothing to update"),
        ("update data.csv --model new", "no such model"),
        ("update --model model --remove model", "model"),
        ("predict data.csv --model model --top-k 0", "--top-k"),
        ("predict data.csv --model model --precision 90", "--precision"),
        ("predict data.csv --model model --keep nothing", "nothing"),
        ("predict data.csv --model model --output data.csv", "also an input"),
        ("predict data.csv --model data.csv", "not a model"),
        ("evaluate empty.csv --model model", "empty.csv"),
        ("prune --model model --method shears", "--method"),
        ("inspect --model .", "not a model"),
        ("rollback --model model", "no earlier version"),
        ("rollback --model model --undo", "no rollback"),
        ("update --model model --remove a --remove=b", "--remove is given more than once"),
        ("inspect --model new --model model", "--model is given more than once"),
        ("train data.csv --model new --tune --no-tune", "--tune/--no-tune is given more than once"),
        ("predict - --model model --output data.csv", "--force"),
        ("train data.csv --model new --budget 3", "--budget has no effect without --prune auto"),
        ("predict data.csv --model model --top-k many", "--top-k many: give a whole number"),
        ("predict data.csv --model model --force", "--force has no effect"),
        ("rollback --model new", "no such model"),
        ("export --model model --output model.zip", ".h5"),
    ],
)
def test_a_users_mistake_is_one_line_and_status_two(cli, model, data, tmp_path, command, message):
    (tmp_path / "empty.csv").touch()
    result = cli(*command.split(), status=2)
    assert result.stdout == ""
    assert re.fullmatch(f"streamhier: error: .*{message}.*\n", result.stderr)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("verb", ["predict", "evaluate"])
def test_an_enormous_k_or_beam_is_just_all_of_the_classes(cli, stock, data, verb):
    result = cli(verb, data, "--model", stock.path, "--top-k", 10**15, "--beam", 10**15)
    assert len(result.stdout) < 100_000


@pytest.mark.parametrize("verb", list(main.commands))
def test_every_flag_has_help(cli, verb):
    flags = [flag for flag in main.commands[verb].params if flag.param_type_name == "option"]
    common = cli(verb, "--help").stdout
    shown = cli(verb, "--help-all").stdout if "--help-all" in common else common
    assert all(flag.help and flag.opts[0] in shown for flag in flags)
    assert len(re.findall(r"^  -", common, re.MULTILINE)) <= 20


def test_each_verbs_help_starts_with_an_example_that_runs(cli, tmp_path):
    for name, seed in ("products", 0), ("train", 0), ("more", 1), ("new", 2), ("test", 3):
        write_table(tmp_path / f"{name}.csv", documents(72, seed=seed))
    (tmp_path / "taxonomy.txt").write_text("".join(" > ".join(path) + "\n" for path in PATHS))
    for verb in main.commands:
        _, example, *rest = cli(verb, "--help").stdout.split("\n\n")
        assert example.startswith(f"  $ streamhier {verb} ")
        assert next(part for part in rest if not part.startswith(" ")).startswith("Common options:")
        cli(*example.split()[2:])


def test_labels_cannot_control_the_terminal_or_forge_a_line(cli, tmp_path):
    label = "\x1b]0;title\x07\x1b[2J\r\x9b\u202eevil\nThe model is sound"
    write_jsonl(tmp_path / "a.jsonl", [{"text": "one", "path": [label, "x"]}, {"text": "two", "path": ["plain"]}])
    write_jsonl(tmp_path / "b.jsonl", [{"text": "one", "path": [label + "?"]}])
    (tmp_path / "taxonomy.txt").write_text("plain > leaf\n")
    cli("train", "a.jsonl", "--model", "m")
    results = [
        cli("inspect", "--model", "m", "--json"),
        cli("inspect", "--model", "m"),
        cli("evaluate", "b.jsonl", "--model", "m"),
        cli("update", "--model", "m", "--taxonomy", "taxonomy.txt", "--dry-run"),
        cli("update", "--model", "m", "--taxonomy", "taxonomy.txt", status=2),
    ]
    assert json.loads(results[0].stdout)["tree"][0]["path"] == [label]
    assert records(cli("predict", "a.jsonl", "--model", "m"))[0]["path"] == [label, "x"]
    for result in results:
        assert "evil" in result.output
        assert not re.search("[\x1b\x07\r\x9b\u202e]", result.output_bytes.decode().replace(os.linesep, "\n"))
        assert "\nThe model is sound" not in result.output
