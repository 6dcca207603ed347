"""Vowpal Wabbit's LOMTree and Filter Tree: baselines that ignore the taxonomy and build a tree of their own."""

import importlib.util
import logging
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import orjson

from streamhier.core.errors import InputError, OptionError, StreamhierError

log = logging.getLogger("streamhier")

BASELINES = ("lomtree", "filtertree")

_FEATURES = 1 << 22
_ENTRIES_AT_ONCE = 1 << 18
_BYTES_A_WEIGHT = 16
_PROCESS_BYTES = 64 << 20  # Vowpal Wabbit's process, without its weights.
_LEAST_BITS, _MOST_BITS = 18, 30


class LabelledVectors(NamedTuple):
    """Rows of sparse vectors: row i is features[offsets[i]:offsets[i + 1]], with the same run of values."""

    offsets: np.ndarray  # int64
    features: np.ndarray  # int32, below 2 ** 22
    values: np.ndarray  # float32
    classes: np.ndarray  # int32, from 0; -1 for a test row whose class is unknown
    held_out: np.ndarray  # bool


class BaselineResult(NamedTuple):
    """The best setting's answers and costs. The training time is one training's, without the tuning."""

    predicted: np.ndarray
    training_seconds: float
    labelling_seconds: float
    model_bytes: int
    settings: str


class _Setting(NamedTuple):
    step: float
    passes: int
    loss: str = "squared"  # Filter Tree only: LOMTree always uses the quantile loss.
    swap_resistance: int = 4  # LOMTree only.
    nodes_a_class: int = 1  # LOMTree only.


_STEPS = (0.15, 0.25, 0.5, 0.75, 1, 2, 4, 8)
_FIRST = {"lomtree": _Setting(step=0.25, passes=16), "filtertree": _Setting(step=0.5, passes=8)}


def available() -> bool:
    """Whether Vowpal Wabbit is installed."""
    return importlib.util.find_spec("vowpalwabbit") is not None


class Baselines:
    """One corpus, written once in Vowpal Wabbit's format in `folder`, for any number of runs.

    `memory` is the bytes that Vowpal Wabbit's process may take. Both iterables are read once, a chunk at a time.
    """

    def __init__(
        self,
        folder: Path,
        train: Iterable[LabelledVectors],
        test: Iterable[LabelledVectors],
        classes: int,
        memory: int,
        seed: int,
    ) -> None:
        if not available():
            raise OptionError("these baselines need Vowpal Wabbit; run: pip install 'streamhier[baselines]'")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._classes, self._memory, self._seed = folder, classes, memory, seed
        vocabulary = _Vocabulary()
        self._fitted_rows, self._held_out_classes = self._write_training(train, vocabulary)
        if not self._fitted_rows and not len(self._held_out_classes):
            raise InputError("the baselines need at least one training document")
        with (folder / "test.vw").open("wb") as stream:
            self._test_rows = sum(_write(stream, _vectors(chunk, vocabulary.numbers)) for chunk in test)
        self._features = vocabulary.size

    def run(self, name: str, trials: int) -> BaselineResult:
        """Choose among up to `trials` settings on the held-out rows, train on all rows, and label the test rows."""
        if name not in BASELINES:
            raise OptionError(f'there is no baseline "{name}"; choose from {", ".join(BASELINES)}')
        if self._classes == 1:
            return BaselineResult(np.zeros(self._test_rows, np.int32), 0.0, 0.0, 0, "one class: nothing to learn")
        options = self._options(name, self._tune(name, trials))
        started = time.perf_counter()
        self._train("all.vw", options)
        trained = time.perf_counter()
        predicted = self._label("test.vw", self._test_rows)
        labelled = time.perf_counter()
        model_bytes = (self._folder / "model").stat().st_size
        return BaselineResult(predicted, trained - started, labelled - trained, model_bytes, options)

    def _write_training(self, train: Iterable[LabelledVectors], vocabulary: "_Vocabulary") -> tuple[int, np.ndarray]:
        """Returns the number of rows that trials learn from, and the classes of the rest."""
        random = np.random.default_rng(self._seed)
        fitted_rows, held_out_classes = 0, [np.empty(0, np.int32)]
        with (
            (self._folder / "all.vw").open("wb") as everything,
            (self._folder / "fitted.vw").open("wb") as fitted,
            (self._folder / "held_out.vw").open("wb") as held_out,
        ):
            for chunk in train:
                vocabulary.add(chunk.features)
                vectors = _vectors(chunk, vocabulary.numbers)
                lines = [b"%d %b" % pair for pair in zip((chunk.classes + 1).tolist(), vectors, strict=True)]
                order = random.permutation(len(lines))  # Online learning fails on rows sorted by class.
                is_held_out = chunk.held_out[order]
                _write(everything, [lines[row] for row in order])
                fitted_rows += _write(fitted, [lines[row] for row in order[~is_held_out]])
                _write(held_out, [lines[row] for row in order[is_held_out]])
                held_out_classes.append(chunk.classes[order[is_held_out]])
        return fitted_rows, np.concatenate(held_out_classes)

    def _tune(self, name: str, trials: int) -> _Setting:
        if trials < 2 or not self._fitted_rows or not len(self._held_out_classes):
            return _FIRST[name]
        accuracies: dict[_Setting, float] = {}
        while len(accuracies) < trials and (setting := _next_trial(name, accuracies)):
            options = self._options(name, setting)
            self._train("fitted.vw", options)
            predicted = self._label("held_out.vw", len(self._held_out_classes))
            accuracies[setting] = float(np.mean(predicted == self._held_out_classes))
            log.info("%s: %.1f%% on held-out documents with %s", name, 100 * accuracies[setting], options)
        return max(accuracies, key=accuracies.__getitem__)

    def _options(self, name: str, setting: _Setting) -> str:
        nodes = self._classes * setting.nodes_a_class
        if name == "lomtree":
            tree = f"--log_multi {nodes} --swap_resistance {setting.swap_resistance}"
        else:
            tree = f"--ect {nodes} --loss_function {setting.loss}"
        return f"{tree} --learning_rate {setting.step} --passes {setting.passes} --bit_precision {self._bits(nodes)}"

    def _bits(self, nodes: int) -> int:
        """All nodes share one table, a row a feature: make it free of collisions, or as large as memory allows."""
        needed = (nodes - 1).bit_length() + self._features.bit_length()
        affordable = (max(0, self._memory - _PROCESS_BYTES) // _BYTES_A_WEIGHT).bit_length() - 1
        return max(_LEAST_BITS, min(needed, affordable, _MOST_BITS))

    def _train(self, data: str, options: str) -> None:
        passes = "--cache_file cache --kill_cache --holdout_off"
        saving = "--final_regressor model --predict_only_model"
        self._execute(f"--data {data} {options} {passes} --random_seed {self._seed % 2**31} {saving}", "model")

    def _label(self, data: str, rows: int) -> np.ndarray:
        if not rows:
            return np.empty(0, np.int32)
        self._execute(f"--data {data} --testonly --initial_regressor model --predictions labels", "labels")
        labels = np.loadtxt(self._folder / "labels", np.int32, ndmin=1)
        if len(labels) != rows:
            raise StreamhierError(f"Vowpal Wabbit labelled {len(labels)} of {rows} documents; is the disk full?")
        return labels - 1

    def _execute(self, arguments: str, product: str) -> None:
        """Vowpal Wabbit often exits with 0 after an error, so success is judged by its product too."""
        (self._folder / product).unlink(missing_ok=True)
        command = [sys.executable, "-m", "vowpalwabbit", "--quiet", *arguments.split()]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode or not (self._folder / product).exists():
            reason = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
            raise StreamhierError(f"Vowpal Wabbit failed with {arguments}: {reason}")


def _next_trial(name: str, accuracies: Mapping[_Setting, float]) -> _Setting | None:
    """Hill climbing: an untried neighbour of the best setting that has one.

    A change that no trial has made yet goes first, so that a few trials touch every option.
    """
    if not accuracies:
        return _FIRST[name]
    tried_values = {choice for setting in accuracies for choice in enumerate(setting)}
    for setting in sorted(accuracies, key=accuracies.__getitem__, reverse=True):
        untried = [neighbour for neighbour in _neighbours(name, setting) if neighbour not in accuracies]
        if untried:
            return min(untried, key=lambda neighbour: tried_values.issuperset(enumerate(neighbour)))
    return None


def _neighbours(name: str, setting: _Setting) -> Iterator[_Setting]:
    """Settings that differ in one option, those likeliest to gain first."""
    larger = [step for step in _STEPS if step >= 2 * setting.step] or [_STEPS[-1]]
    smaller = [step for step in _STEPS if step <= setting.step / 2] or [_STEPS[0]]
    yield setting._replace(step=larger[0])
    if name == "lomtree":
        yield setting._replace(nodes_a_class=min(4, 2 * setting.nodes_a_class))
    else:
        yield setting._replace(loss="hinge")
    yield setting._replace(step=smaller[-1])
    yield setting._replace(passes=min(32, 2 * setting.passes))
    if name == "lomtree":
        yield setting._replace(swap_resistance=min(256, 4 * setting.swap_resistance))
    else:
        yield setting._replace(loss="logistic", step=min(_STEPS[-1], 4 * setting.step))  # Its gradients are smaller.
        yield setting._replace(loss="squared")
    yield setting._replace(passes=max(1, setting.passes // 2))


class _Vocabulary:
    """Numbers the training features 1, 2, 3...; scattered numbers would collide in a table with room for them all."""

    def __init__(self) -> None:
        self.numbers = np.zeros(_FEATURES, np.int32)
        self.size = 0

    def add(self, features: np.ndarray) -> None:
        new = np.unique(features[self.numbers[features] == 0])
        self.numbers[new] = self.size + 1 + np.arange(len(new))
        self.size += len(new)


def _vectors(chunk: LabelledVectors, numbers: np.ndarray) -> list[bytes]:
    """Each row as an unlabelled line, `| 7:0.5 9:0.25`, without the features that have no number."""
    lines: list[bytes] = []
    while (first := len(lines)) < len(chunk.classes):
        last = int(np.searchsorted(chunk.offsets, chunk.offsets[first] + _ENTRIES_AT_ONCE, side="right")) - 1
        offsets = chunk.offsets[first : max(last, first + 1) + 1]
        features = numbers[chunk.features[offsets[0] : offsets[-1]]]
        known = np.flatnonzero(features)
        text, starts = _spell(features[known], chunk.values[offsets[0] : offsets[-1]][known])
        bounds = starts[np.searchsorted(known, offsets - offsets[0])].tolist()
        lines.extend(
            b"|%b\n" % text[bounds[row] : bounds[row + 1]].replace(b".0:", b":") for row in range(len(bounds) - 1)
        )
    return lines


def _spell(features: np.ndarray, values: np.ndarray) -> tuple[bytes, np.ndarray]:
    """The text ` 7.0:0.5 9.0:0.25`, and where each entry starts and the last ends.

    orjson prints numbers many times faster than Python, so this edits a JSON array. float32 holds features exactly.
    """
    pairs = np.column_stack([features.astype(np.float32), values.astype(np.float32)]).ravel()
    text = np.frombuffer(orjson.dumps(pairs, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8).copy()
    text[[0, -1]] = ord(",")
    commas = np.flatnonzero(text == ord(","))
    text[commas[0::2]] = ord(" ")
    text[commas[1::2]] = ord(":")
    return text.tobytes(), commas[0::2]


def _write(stream: BinaryIO, lines: list[bytes]) -> int:
    stream.writelines(lines)
    return len(lines)
