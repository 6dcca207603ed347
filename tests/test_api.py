"""The Python interface as a type checker and a caller see it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamhier
from streamhier import OptionError, StreamhierError

ROOT = Path(__file__).parent.parent
PROGRAM = """
import streamhier

model = streamhier.train("train.csv", "model", memory="1GB", learner="logistic", text=["name", "brand"])
path: list[str] = model.predict(["a text"], top_k=3)[0]["path"]
accuracy: float = model.evaluate("test.csv", precision=0.9)["accuracy"]
added: int = model.update("more.csv", refit=True, C=2)["added"]
rows: int = streamhier.check("train.csv", code_levels=[2, 4])["rows"]
streamhier.train("train.csv", "model", memroy="1GB")  # wrong
streamhier.train("train.csv", "model", learner="forest")  # wrong
streamhier.lode("model")  # wrong
model.predict(["a text"], top_k="3")  # wrong
model.predict(["a text"])[0]["pth"]  # wrong
model.prune("auto", buget=3)  # wrong
name: str = model.inspect()["documents"]  # wrong
"""


def test_mypy_finds_just_the_mistakes_in_a_users_program(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    result = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    found = {int(line) for line in re.findall(r"program\.py:(\d+): error", result.stdout)}
    assert found == {at for at, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}, result.stdout


def test_an_error_names_the_argument_in_python_and_the_flag_on_the_command_line(stock, cli):
    with pytest.raises(OptionError, match=r"^top_k=0: give a whole number"):
        stock.predict(["a text"], top_k=0)
    assert "--top-k 0: give a whole number" in cli("predict", "-", "--model", stock.path, "--top-k", 0, status=2).output


def test_a_pruning_method_is_named_as_train_takes_it(tmp_path):
    with pytest.raises(OptionError, match=r'^prune="best": choose one of'):
        streamhier.train([("a text", "A")], tmp_path / "model", prune="best")


def test_the_users_text_is_never_taken_for_an_option(tmp_path):
    with pytest.raises(StreamhierError, match="a --force b"):
        streamhier.train(tmp_path / "a --force b.csv", tmp_path / "model")


def test_a_warning_names_arguments_in_python(stock, caplog):
    stock.predict([{"text": "a text", "kind": "A"}], label="kind")
    assert 'within="COL"' in caplog.text and "--" not in caplog.text


def test_the_store_names_arguments_in_python(stock):
    with pytest.raises(StreamhierError, match="use force=True to replace it"):
        streamhier.train([("a text", "A")], stock.path)
