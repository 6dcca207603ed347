"""Every verb keeps to the least budget in a real process, with the options and inputs that make rows wide."""

import random
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamhier
from streamhier.core.options.resources import LEAST_MEMORY, MB
from tests import corpora
from tests.systems import linux_only
from tools import word_vectors

pytestmark = linux_only

PATHS = corpora.tree(6, 6, 6)
# The command leaves by os._exit. VmHWM is its own peak, whereas ru_maxrss starts at that of its parent.
MEASURED = """
import os, re, sys
from streamhier.cli.main import run
leave = os._exit
def report(status):
    os.write(2, re.search(rb"VmHWM:\\s*\\d+", open("/proc/self/status", "rb").read())[0])
    leave(status)
os._exit = report
run()
"""
COMMANDS = {
    "train": "train train.jsonl --model new",
    "train with an encoder": "train few.jsonl --model new --encoder encoder",
    "train on vectors": "train vectors.jsonl --vector v --model new",
    "train on repeated texts in Parquet": "train repeated.parquet --model new --features words --no-tune",
    "train with 2,000 labels": "train 2000.jsonl --model new",
    "train on a workbook with a cell in XFD": "train far.xlsx --model new",
    "check": "check train.jsonl",
    "audit": "audit train.jsonl --output audit.xlsx --top 5000 --no-tune",
    "update": "update few.jsonl --model model --id-prefix more/ --dry-run",
    "update removing 3 million ids": "update --remove ids.txt --model model --dry-run",
    "update splitting a class": "update z.jsonl --taxonomy split.txt --mapping changes.txt --model model --dry-run",
    "predict the best 100": "predict train.jsonl --model model --top-k 100 --output out.jsonl",
    "predict a low threshold": "predict train.jsonl --model model --threshold 1e-9 --output out.csv",
    "predict into Parquet": "predict train.jsonl --model model --top-k 20 --output out.parquet",
    "workbooks": "predict train.jsonl --model model --keep-all --precision 0.9 --output out.xlsx --review r.xlsx",
    "predict within a branch": "predict train.jsonl --model model --branch a --top-k 30 --output out.jsonl",
    "predict repeated texts in Parquet": "predict repeated.parquet --model model --output out.jsonl --beam 1",
    "explain a text of 1 MB": "predict long.jsonl --model model --explain",
    "evaluate": "evaluate train.jsonl --model model --top-k 100",
    "report": "report train.jsonl --model model --output report.html",
    "advise": "advise train.jsonl --model model --output advice.xlsx",
    "inspect": "inspect --model model --validation few.jsonl",
    "prune": "prune --model model --method bound --dry-run",
    "compare": "compare few.jsonl few.jsonl --method flat --no-tune",
}
USUAL = {"train", "check", "update", "predict the best 100", "predict into Parquet", "report", "advise", "prune"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("resident"), random.Random(0)
    rows = corpora.documents(20_000, PATHS, noise=0.3)
    streamhier.train(corpora.write_jsonl(folder / "train.jsonl", rows), folder / "model")
    corpora.write_jsonl(folder / "few.jsonl", rows[:2000])
    word_vectors.write(folder / "encoder", corpora.texts(rows))
    vectors = ({"v": [round(chance.random(), 2) for _ in range(1000)], "path": row["path"][:1]} for row in rows[:2000])
    corpora.write_jsonl(folder / "vectors.jsonl", vectors)
    long = " ".join(corpora.texts(rows))
    corpora.write_jsonl(folder / "long.jsonl", [{"text": long[: 1 << 20]}])
    repeated = pa.DictionaryArray.from_arrays([0, 1] * 1500, [long[:54_000], long[-54_000:]])
    pq.write_table(
        pa.table({"text": repeated, "label": ["a", "b"] * 1500}), folder / "repeated.parquet", store_schema=False
    )
    for count in (2000, 20_000):
        corpora.write_jsonl(folder / f"{count}.jsonl", [{"text": "a b", "labels": [f"c{n}" for n in range(count)]}])
    book = openpyxl.Workbook()
    for row in [["text", "label"], *([row["text"], row["path"][0]] for row in rows[:6000])]:
        book.active.append(row)
    book.active["XFD3"] = "a note"
    book.save(folder / "far.xlsx")
    (folder / "ids.txt").write_text("".join(f"document-{number}\n" for number in range(3_000_000)))
    corpora.write_jsonl(folder / "z.jsonl", corpora.documents(432, [*PATHS, ["z"]], seed=1))
    (folder / "split.txt").write_text("".join(" > ".join(path) + "\n" for path in [*PATHS, ["z"]]))
    (folder / "changes.txt").write_text("".join(f"{path[2]} -> z\n{path[2]} -> {path[2]}\n" for path in PATHS))
    (folder / "commas.csv").write_text("text,label" + "," * 15_000_000 + "\na,b\n")
    return folder


def measured(folder, command, memory=LEAST_MEMORY):
    """The outcome and its peak. A run that has to compile kernels is made again, since the compiler is not bounded."""
    arguments = [
        *command.split(),
        *["--force"] * command.startswith("train"),
        "--memory",
        str(memory),
        "--workers",
        "4",
    ]
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", MEASURED, *arguments], cwd=folder, capture_output=True, text=True)
        if "Compiling kernels" not in done.stderr:
            break
    return done, int(done.stderr.rpartition("VmHWM:")[2]) * 1024


@pytest.mark.parametrize(
    "name", [one if one in USUAL else pytest.param(one, marks=pytest.mark.slow) for one in COMMANDS]
)
def test_it_keeps_to_the_budget(folder, name):
    done, peak = measured(folder, COMMANDS[name])
    assert done.returncode == 0, done.stderr
    assert 100 < peak / MB <= LEAST_MEMORY / MB


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("20000.jsonl", "20000.jsonl:1, a document with 20,000 labels; the least"),
        ("commas.csv", "over the limit of 100,000"),
    ],
)
def test_what_cannot_fit_is_refused_within_the_budget(folder, file, message):
    done, peak = measured(folder, f"train {file} --model new")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert peak <= LEAST_MEMORY
