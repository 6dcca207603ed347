"""Taking one entrant through training and labelling, each a whole process, and scoring what it wrote."""

import os
import shutil
from pathlib import Path

import orjson

from tools.benchmark.corpora import RANKS, Inputs
from tools.benchmark.entrants import EXPORT, LABELS, MODEL, Command, Entrant
from tools.benchmark.measure import Measurement, measure, size_on_disk
from tools.benchmark.peers.documents import read_documents
from tools.benchmark.results import Result, precision_at, score

PROJECT = Path(__file__).resolve().parents[2]
COMPILING = b"Compiling kernels"
WARM_UP_SECONDS = 600


class _StoppedError(Exception):
    """A step that failed or ran out of time."""


def run(entrant: Entrant, inputs: Inputs, result: Result, time_limit: float, log: Path) -> None:
    """Fill in `result` as far as the entrant gets."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    try:
        _empty(entrant.folder)
        for command in entrant.warm_up:
            _step("warming up", command, WARM_UP_SECONDS, log)
        log.write_bytes(b"")
        _time(entrant, result, time_limit, log)
        if COMPILING in log.read_bytes():  # The whole corpus needed a kernel that the warm-up did not.
            _time(entrant, result, time_limit, log)
        _score(entrant.folder / LABELS, inputs, result)
        if entrant.export:
            _step("exporting", entrant.export, time_limit, log)
            result.model_bytes = size_on_disk(entrant.folder / EXPORT)
    except _StoppedError as stopped:
        result.problem = str(stopped)
    finally:
        shutil.rmtree(entrant.folder, ignore_errors=True)


def _time(entrant: Entrant, result: Result, time_limit: float, log: Path) -> None:
    _empty(entrant.folder)
    training = _step("training", entrant.train, time_limit, log)
    result.training_seconds, result.training_cpu_seconds = training.seconds, training.cpu_seconds
    result.training_peak_bytes = training.peak_bytes
    if entrant.export:
        result.folder_bytes = size_on_disk(entrant.folder / MODEL)
    else:
        result.model_bytes = size_on_disk(entrant.folder / MODEL)
    labelling = _step("labelling", entrant.label, time_limit, log)
    result.labelling_seconds, result.labelling_peak_bytes = labelling.seconds, labelling.peak_bytes


def _step(name: str, command: Command, time_limit: float, log: Path) -> Measurement:
    with log.open("ab") as stream:
        measurement = measure(command, time_limit, stream, {**os.environ, "PYTHONPATH": str(PROJECT)})
    if measurement.timed_out:
        raise _StoppedError(f"{name} ran over the limit of {time_limit:g} s")
    if measurement.status:
        raise _StoppedError(f"{name} failed with status {measurement.status}; see logs/{log.name}")
    return measurement


def _score(labels: Path, inputs: Inputs, result: Result) -> None:
    documents = read_documents(inputs.test)
    truth = documents.paths
    lines = labels.read_bytes().splitlines() if labels.exists() else []
    answers = [tuple(orjson.loads(line)["path"]) for line in lines]
    if len(answers) != len(truth):
        raise _StoppedError(f"labelled {len(answers):,} of {len(truth):,} documents")
    if inputs.taxonomy:  # Ids are unique, and systems may differ on whether a lone top node is part of a path.
        truth, answers = [path[-1:] for path in truth], [path[-1:] for path in answers]
    result.test_documents = len(truth)
    if inputs.top_k == 1:
        result.accuracy, result.macro_f1 = score(truth, answers)
        return
    records = map(orjson.loads, lines)
    ranked = [[tuple(one["path"]) for one in (record, *record.get("alternatives", ()))] for record in records]
    result.precisions = [precision_at(rank, list(map(documents.paths_of, range(len(truth)))), ranked) for rank in RANKS]
    result.accuracy = result.precisions[0]


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
