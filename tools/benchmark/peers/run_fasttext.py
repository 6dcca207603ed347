"""fastText's own program, on lower-case words."""

import subprocess

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve

PREFIX = b"__label__"


def train(job: Job, documents: Documents) -> None:
    data, lines = job.scratch("train.txt"), documents.take_words()
    with data.open("wb") as stream:
        for row in documents.shuffled_rows():
            stream.writelines(
                [*(b"%b%d " % (PREFIX, number) for number in documents.label_sets[row]), lines[row], b"\n"]
            )
    del lines
    options = {"input": data, "output": job.model / "fasttext", "thread": job.threads, "verbose": 0}
    options |= _feature_options(job) | job.setting
    words = [word for name, value in options.items() for word in (f"-{name}", str(value))]
    subprocess.run(["fasttext", "supervised", *words], check=True)
    (job.model / "fasttext.vec").unlink()  # A text copy of the word vectors, which labelling does not need.


def label(job: Job, documents: Documents) -> list[list[int]]:
    data = job.scratch("test.txt")
    data.write_bytes(b"\n".join(documents.take_words()) + b"\n")
    answers = subprocess.check_output(
        ["fasttext", "predict", str(job.model / "fasttext.bin"), str(data), str(job.top_k)]
    )
    return [[int(word.removeprefix(PREFIX)) for word in line.split()] for line in answers.splitlines()]


def _feature_options(job: Job) -> dict[str, int]:
    widths = job.gram_widths or [0]
    return {"wordNgrams": 1 + ("pairs" in job.features), "minn": min(widths), "maxn": max(widths)}


if __name__ == "__main__":
    serve(train, label)
