"""What the benchmark asks of a peer's program, and the steps that all those programs share."""

import json
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from tools.benchmark.peers.documents import Documents, read_documents


@dataclass(frozen=True)
class Job:
    """Train on `data`, or label it if there is an `output`. `folder` holds the model and any scratch files."""

    data: str
    folder: str
    output: str | None
    features: list[str]
    ignored_features: list[int]
    threads: int
    setting: dict[str, Any]
    top_k: int = 1

    @property
    def model(self) -> Path:
        return Path(self.folder, "model")

    @property
    def gram_widths(self) -> list[int]:
        return [int(name.removeprefix("chars:")) for name in self.features if name.startswith("chars:")]

    def scratch(self, name: str) -> Path:
        return Path(self.folder, name)

    def prepared(self, suffix: str) -> Path | None:
        """The shared vectors in the format with that suffix, or None if this job starts from raw documents."""
        return Path(self.data).with_suffix(suffix) if self.data.endswith(".vectors") else None

    def save(self, name: str, value: object) -> None:
        with (self.model / name).open("wb") as stream:
            pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)

    def load(self, name: str) -> Any:
        with (self.model / name).open("rb") as stream:
            return pickle.load(stream)


def serve(train: Callable[[Job, Documents], None], label: Callable[[Job, Documents], Iterable[list[int]]]) -> None:
    """Do the job on the command line. `label` gives the numbers of each document's best classes."""
    job = Job(**json.loads(sys.argv[1]))
    documents = read_documents(Path(job.data), job.ignored_features)
    if job.output is None:
        job.model.mkdir(parents=True)
        job.save("classes", documents.classes)
        train(job, documents)
        return
    paths = [*job.load("classes"), ()]
    with open(job.output, "wb") as stream:
        for name, numbers in zip(documents.ids, label(job, documents), strict=True):
            best, *others = [paths[number] for number in numbers or [-1]]
            alternatives = {"alternatives": [{"path": path} for path in others]} if others else {}
            stream.write(orjson.dumps({"id": name, "path": best} | alternatives) + b"\n")
