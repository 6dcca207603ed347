"""Subject indexing, beside Annif: F1 at 5, and the subjects found that had no training document.

TRAIN and TEST are JSON Lines with `text` and `labels`, and VOCABULARY is a .tsv of id and title. Annif's ensemble gets
its weights from its own `hyperopt` on the rows of --tuning, which streamhier does not see. Annif fetches NLTK's data.
"""

import csv
import json
import logging
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import click

import streamhier
from tools.benchmark.peer_list import Peer, interpreter

ANNIF = Peer("annif", ("annif[omikuji]==1.5.0",), ())
BACK_ENDS = {
    "mllm": "backend=mllm",
    "bonsai": "backend=omikuji\ncluster_balanced=False\ncluster_k=100\nmax_depth=3",
    "tfidf": "backend=tfidf",
}
_URI = "http://example.org/subject/"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
Rows = list[dict[str, Any]]


def read(file: Path) -> Rows:
    return list(map(json.loads, file.read_bytes().splitlines()))


def ours(train: Path, test: Path, vocabulary: Path, known: set[str], folder: Path) -> tuple[float, int, float, float]:
    """F1 at 5, the subjects found, and the seconds of training and of measuring."""
    started = time.monotonic()
    model = streamhier.train(train, folder / "model", taxonomy=vocabulary, quiet=True)
    trained = time.monotonic()
    f1, measured = model.evaluate(test)["f1_at_k"][4], time.monotonic()
    found = 0
    for record, row in zip(model.predict(test, top_k=5), read(test), strict=True):
        answers = {one["path"][-1] for one in (record, *record["alternatives"])}
        found += len(answers.intersection(row["labels"]) - known)
    return f1, found, trained - started, measured - trained


class Annif:
    def __init__(self, python: Path, folder: Path, vocabulary: Path, language: str) -> None:
        self._program, self._folder, self._language = python.with_name("annif"), folder, language
        rows = [line.split(None, 1) for line in vocabulary.read_text("utf-8").splitlines()]
        (folder / "subjects.tsv").write_text(
            "".join(f"<{_URI}{id_}>\t{' '.join(title.split())}\n" for id_, title in rows[1:]), "utf-8"
        )
        self.configure(",".join(BACK_ENDS))
        self.run("load-vocab", "--language", language, "subjects", "subjects.tsv")

    def configure(self, sources: str) -> None:
        common = f"language={self._language}\nvocab=subjects\nanalyzer=simplemma({self._language})"
        projects = BACK_ENDS | {"ensemble": f"backend=ensemble\nsources={sources}"}
        text = "".join(f"[{name}]\nname={name}\n{common}\n{own}\n\n" for name, own in projects.items())
        (self._folder / "projects.cfg").write_text(text)

    def corpus(self, name: str, rows: Rows) -> str:
        def line(row: dict[str, Any]) -> str:
            return " ".join(row["text"].split()) + "\t" + " ".join(f"<{_URI}{one}>" for one in row["labels"]) + "\n"

        (self._folder / f"{name}.tsv").write_text("".join(map(line, rows)), "utf-8")
        return f"{name}.tsv"

    def run(self, *arguments: str) -> tuple[str, float]:
        started, settings = time.monotonic(), os.environ | {"PYTHONPATH": ""}
        done = subprocess.run(
            [self._program, *arguments], cwd=self._folder, env=settings, capture_output=True, text=True
        )
        if done.returncode:
            raise click.ClickException(f"annif {arguments[0]} failed: {done.stderr[-2000:]}")
        return done.stdout, time.monotonic() - started

    def measured(self, project: str, test: str, known: set[str]) -> tuple[float, int, float]:
        files = "--metrics-file", "metrics.json", "--results-file", "results.tsv"
        _, seconds = self.run("eval", project, test, "--limit", "5", "--metric", "F1@5", "--jobs", "2", *files)
        subjects = csv.DictReader((self._folder / "results.tsv").read_text("utf-8").splitlines(), delimiter="\t")
        found = sum(int(one["True_positives"]) for one in subjects if one["URI"].removeprefix(_URI) not in known)
        return json.loads((self._folder / "metrics.json").read_bytes())["F1@5"], found, seconds


@click.command(help=__doc__)
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.argument("vocabulary", type=FILE)
@click.option("--tuning", type=FILE, required=True, help="Further labelled rows, for the ensemble's weights.")
@click.option("--language", default="en", show_default=True)
@click.option("--envs", type=click.Path(path_type=Path), default="build/peers", show_default=True)
def main(train: Path, test: Path, vocabulary: Path, tuning: Path, language: str, envs: Path) -> None:
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    known, line = {label for row in read(train) for label in row["labels"]}, "| {} | {:.3f} | {} | {:.0f} | {:.1f} |"
    click.echo("| System | F1 at 5 | Found with no document | Training, s | Measuring, s |")
    with tempfile.TemporaryDirectory(prefix="streamhier-") as name:
        click.echo(line.format("streamhier", *ours(train, test, vocabulary, known, Path(name))))
        annif = Annif(interpreter(ANNIF, envs.absolute()), Path(name), vocabulary, language)
        corpora = {"train": train, "test": test, "tuning": tuning}
        learned, tested, tuned = (annif.corpus(role, read(file)) for role, file in corpora.items())
        training = sum(annif.run("train", project, learned)[1] for project in BACK_ENDS)
        said, tuning_seconds = annif.run("hyperopt", "ensemble", tuned, "--trials", "100", "--metric", "F1@5")
        annif.configure(sources := re.findall(r"sources=(.*)", said)[-1])
        f1, found, seconds = annif.measured("ensemble", tested, known)
        click.echo(line.format(f"Annif, {sources}", f1, found, training + tuning_seconds, seconds))


if __name__ == "__main__":
    main()
