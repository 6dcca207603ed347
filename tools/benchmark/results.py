"""One run's figures, how its labels are scored, and the JSON file that collects them."""

import json
import os
import platform
import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil


@dataclass
class Result:
    """A figure is None when the run did not get that far, and then `problem` says why."""

    corpus: str
    mode: str
    system: str
    setting: str
    features: str
    hardware: str
    problem: str = ""
    test_documents: int | None = None
    accuracy: float | None = None
    macro_f1: float | None = None
    precisions: list[float] | None = None  # at each of RANKS, where documents have several labels
    training_seconds: float | None = None
    training_cpu_seconds: float | None = None
    training_peak_bytes: int | None = None
    labelling_seconds: float | None = None
    labelling_peak_bytes: int | None = None
    model_bytes: int | None = None
    folder_bytes: int | None = None


def score(truth: Sequence[Hashable], answers: Sequence[Hashable]) -> tuple[float, float]:
    """Accuracy, and the mean F1 of the classes that the test documents have."""
    hits = Counter(true for true, answer in zip(truth, answers, strict=True) if true == answer)
    sizes, given = Counter(truth), Counter(answers)
    f1 = [2 * hits[label] / (size + given[label]) for label, size in sizes.items()]
    return hits.total() / len(truth), sum(f1) / len(f1)


def precision_at(rank: int, truth: Sequence[Collection[Hashable]], answers: Sequence[Sequence[Hashable]]) -> float:
    hits = sum(answer in true for true, best in zip(truth, answers, strict=True) for answer in best[:rank])
    return hits / rank / len(truth)


def read(file: Path) -> list[Result]:
    return [Result(**row) for row in json.loads(file.read_text())] if file.exists() else []


def append(file: Path, result: Result) -> None:
    """By a swap, so that an interrupted benchmark keeps what it has measured."""
    draft = file.with_name(file.name + ".new")
    draft.write_text(json.dumps([asdict(row) for row in [*read(file), result]], indent=1) + "\n")
    os.replace(draft, file)


def contests(results: list[Result]) -> list[list[Result]]:
    """Groups of comparable results: the latest of each system and setting, with streamhier's first."""
    groups: dict[tuple[str, ...], dict[tuple[str, str], Result]] = {}
    for row in results:
        group = groups.setdefault((row.corpus, row.mode, row.features, row.hardware), {})
        group.pop((row.system, ""), None)  # An earlier note that the system was not installed.
        group[row.system, row.setting] = row
    return [sorted(rows.values(), key=lambda row: (row.system != "streamhier", row.system)) for rows in groups.values()]


def hardware(cores: int) -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    processor = named[1] if named else platform.processor() or platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{cores} cores of {processor}, {memory:.0f} GB, {platform.system()}, Python {platform.python_version()}"
