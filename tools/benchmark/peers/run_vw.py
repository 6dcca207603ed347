"""Vowpal Wabbit's Filter Tree and LOMTree, on tf-idf vectors or on words that it hashes itself."""

import os
import sys
from pathlib import Path

import vowpalwabbit

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve

BYTES_A_WEIGHT = 16
HASHED_FEATURES = 1 << 18  # Vowpal Wabbit's default for a single classifier.


def train(job: Job, documents: Documents) -> None:
    data, features = _write(job, documents)
    nodes = len(documents.classes) * job.setting.get("nodes_a_class", 1)
    arguments = [f"--{job.setting['tree']}", nodes, "--bit_precision", _bits(nodes, features)]
    arguments += ["--learning_rate", job.setting["step"], "--passes", job.setting["passes"]]
    if job.setting.get("own_vectoriser") and "pairs" in job.features:
        arguments += ["--ngram", 2]
    arguments += ["--cache_file", job.scratch("cache"), "--kill_cache", "--holdout_off"]
    _execute("--data", data, *arguments, "--final_regressor", job.model / "vw", "--predict_only_model")


def label(job: Job, documents: Documents) -> list[list[int]]:
    data, answers = _write(job, documents)[0], job.scratch("answers")
    _execute("--data", data, "--testonly", "--initial_regressor", job.model / "vw", "--predictions", answers)
    return [[int(line) - 1] for line in answers.read_bytes().splitlines()]


def _write(job: Job, documents: Documents) -> tuple[Path, int]:
    """The job's documents in Vowpal Wabbit's format, and how many features to make room for."""
    data, training = job.scratch("data.vw"), job.output is None
    if prepared := job.prepared(".vw"):
        return prepared, int(prepared.with_name("features").read_text())
    if job.setting.get("own_vectoriser"):
        lines = documents.take_words()
        rows = documents.shuffled_rows() if training else range(len(lines))
        widths = [] if "words" in job.features else job.gram_widths
        with data.open("wb") as stream:
            for row in rows:
                tokens = _grams(lines[row], widths) if widths else lines[row]
                stream.write(b"%d | %b\n" % (documents.labels[row] + 1 if training else 1, tokens))
        return data, HASHED_FEATURES
    from tools.benchmark.peers.vectors import vectors, write_for_vw  # The other two ways need no SciPy.

    matrix = vectors(job, documents)
    write_for_vw(data, matrix, documents, training)
    return data, matrix.shape[1]


def _grams(line: bytes, widths: list[int]) -> bytes:
    """Vowpal Wabbit splits only at spaces, so a text without words, such as a gene, is cut up for it."""
    joined = b"_".join(line.split())
    return b" ".join(joined[at : at + width] for width in widths for at in range(max(1, len(joined) - width + 1)))


def _bits(nodes: int, features: int) -> int:
    """A weight for each node and feature, as far as a third of the machine's memory allows."""
    if sys.platform == "win32":
        raise OSError("the benchmark needs Linux or macOS")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    affordable = (memory // 3 // BYTES_A_WEIGHT).bit_length() - 1
    return max(18, min((nodes - 1).bit_length() + (features - 1).bit_length(), affordable, 30))


def _execute(*arguments: object) -> None:
    vowpalwabbit.Workspace(arg_list=["--quiet", *map(str, arguments)]).finish()


if __name__ == "__main__":
    serve(train, label)
