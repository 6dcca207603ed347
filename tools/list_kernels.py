"""Run every verb on small corpora, and list the kernels that they call in kernels.json."""

import inspect
import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

import streamhier
from streamhier.classifier.learning import parts
from streamhier.core.kernels.cache import KernelCache
from streamhier.core.kernels.precompiling import LISTING, spelled
from streamhier.corpus.features.weighting import Numbering
from tools.corpora.synthetic import Directory


def use_every_verb(folder: Path) -> None:
    file, more, vectors = folder / "train.jsonl", folder / "more.jsonl", folder / "train.svm"
    for path, count in (file, 1200), (more, 30):
        with path.open("wb") as stream:
            Directory(classes=30, words=3000, mean_length=50).write(stream, count, count)
    vectors.write_text("".join(f"{row % 3} {row % 3}:1 {3 + row}:2\n" for row in range(50)))
    streamhier.check(file)
    streamhier.train(vectors, folder / "vectors").evaluate(vectors)
    streamhier.train(((f"w{n} v{n // 9}", f"c{n}") for n in range(2100)), folder / "wide", tune=False)
    for learner in ("logistic", "bayes"):
        streamhier.train(more, folder / learner, learner=learner).update(file)
    streamhier.train(
        ((f"w{n % 7} v{n % 50}", f"c{n % 7}") for n in range(500)),
        folder / "weak",
        weak=[("w1", "c1")],
        unlabelled=more,
    )
    streamhier.train(None, folder / "named", taxonomy=["Toys", "Books"]).predict(["toys &amp; dolls"], explain=True)
    model = streamhier.train(file, folder / "model", encoder=_lengths)
    model.update(more, id_prefix="more/")
    model.predict(more, top_k=3, precision=0.9, explain=True, output=folder / "out.csv", review=folder / "review.csv")
    model.predict(more, precision=0.9, output=folder / "plain.csv", keep="text")
    model.report(more, folder / "report.html")
    model.advise(more)
    model.prune("bound", dry_run=True)
    model.prune("meta", dry_run=True)
    model.inspect(validation=more)
    model.export(folder / "model.h5")
    streamhier.load(folder / "model.h5", encoder=_lengths).predict(more)
    # Only a very large node would call these two.
    parts.scale_rows(np.zeros((1, 8), np.float32), np.ones(1, np.float32))
    Numbering.of(np.ones(1, np.uint8)).number(np.zeros(1, np.uint32))


def _lengths(texts: list[str]) -> list[list[int]]:
    return [[len(text), 1] for text in texts]


def called() -> dict[str, list[Any]]:
    """The longest first, since those are the slowest to compile."""
    modules = [module for name, module in sys.modules.items() if name.startswith("streamhier.")]
    kernels = {
        one
        for module in modules
        for one in vars(module).values()
        if isinstance(getattr(one, "_cache", None), KernelCache)
    }
    ordered = sorted(kernels, key=lambda one: (-len(inspect.getsource(one.py_func)), one.__name__))
    return {
        f"{one.__module__}:{one.__name__}": sorted(([*map(spelled, kinds)] for kinds in one.signatures), key=str)
        for one in ordered
        if one.signatures
    }


@click.command(help=__doc__)
@click.option("--check", is_flag=True, help="Write nothing, and fail if the list is out of date.")
def main(check: bool) -> None:
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
        use_every_verb(Path(folder))
    if not check:
        lines = [f"{json.dumps(name)}: {json.dumps(signatures)}" for name, signatures in called().items()]
        LISTING.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    elif json.loads(LISTING.read_bytes()) != called():
        raise click.ClickException(f"{LISTING.name} is out of date; run: python -m tools.list_kernels")


if __name__ == "__main__":
    main()
