"""Accuracy with 0, 1, 5 and 20 documents a class, with and without an encoder, beside two simple methods."""

import csv
import logging
import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np
import orjson
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import streamhier
from streamhier.corpus.features.encoders.encoder import Encoder

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SIZES = (0, 1, 5, 20)
METHODS = ("streamhier", "streamhier with the encoder", "nearest title", "logistic regression")
_REGRESSION_C = 300  # the best of 3, 30 and 300 on held-out training documents

Rows = list[tuple[str, str]]


class Remembered:
    """An encoder that encodes each text once, and gives vectors of unit length."""

    def __init__(self, name: str) -> None:
        self._encode, self._vectors = Encoder.named(name).encode, dict[str, np.ndarray]()

    def __call__(self, texts: list[str]) -> np.ndarray:
        if new := list({text for text in texts if text not in self._vectors}):
            self._vectors.update(zip(new, self._encode(new), strict=True))
        vectors = np.array([self._vectors[text] for text in texts])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def read(file: Path) -> Rows:
    records = map(orjson.loads, file.read_bytes().splitlines())
    return [(record["text"], record["path"][-1]) for record in records]


def first_of_each_class(rows: Rows, count: int) -> Rows:
    seen, kept = Counter[str](), []
    for text, label in rows:
        seen[label] += 1
        kept += [(text, label)] * (seen[label] <= count)
    return kept


def accuracies(rows: Rows, test: Rows, taxonomy: Path, encode: Remembered) -> list[float]:
    """By METHODS. The regression learns the titles as documents too."""
    found = []
    for encoder in (None, encode):
        with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
            model = streamhier.train(
                rows or None, Path(folder, "model"), taxonomy=taxonomy, encoder=encoder, quiet=True
            )
            found.append(model.evaluate(test)["accuracy"])
    nodes = list(csv.DictReader(taxonomy.read_text("utf-8").splitlines()))
    parents = {node["parent"] for node in nodes}
    titles = [(node["title"], node["id"]) for node in nodes if node["id"] not in parents]
    (named, classes), (learned, labels), (asked, truth) = (
        (encode([text for text, _ in part]), np.array([label for _, label in part]))
        for part in (titles, titles + rows, test)
    )
    regression = LogisticRegression(C=_REGRESSION_C, max_iter=300).fit(learned, labels)
    answers = classes[(asked @ named.T).argmax(1)], regression.predict(asked)
    return found + [float(np.mean(one == truth)) for one in answers]


@click.command(context_settings={"show_default": True})
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.argument("taxonomy", type=FILE)
@click.option("--encoder", default="Xenova/all-MiniLM-L6-v2", help="It is downloaded if need be.")
@click.option("--plot", type=click.Path(dir_okay=False), default="few-labels.png")
def main(train: Path, test: Path, taxonomy: Path, encoder: str, plot: str) -> None:
    """TRAIN and TEST are JSON Lines, and TAXONOMY a table of id, parent and title, as the demo writes them."""
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    rows, encode = read(train), Remembered(encoder)
    table = 100 * np.array([accuracies(first_of_each_class(rows, n), read(test), taxonomy, encode) for n in SIZES]).T
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Labelled documents a class, at most", ylabel="Accuracy, %")
    click.echo(f"| Documents a class | {' | '.join(map(str, SIZES))} |\n|---|{'---|' * len(SIZES)}")
    for method, figures in zip(METHODS, table, strict=True):
        click.echo(f"| {method} | {' | '.join(f'{one:.1f}' for one in figures)} |")
        axes.plot(list(map(str, SIZES)), figures, marker="o", label=method)
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main()
