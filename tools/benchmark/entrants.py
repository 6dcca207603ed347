"""The commands with which streamhier and each peer train and label."""

import itertools
import json
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tools.benchmark.corpora import Inputs
from tools.benchmark.peer_list import PEERS, Setting
from tools.benchmark.peers.job import Job

# What the installed command runs, whether or not its folder is on PATH.
STREAMHIER = [sys.executable, "-m", "streamhier"]
# pip does this for the peers, but not for an editable installation.
COMPILE_SOURCES = [
    sys.executable,
    "-m",
    "compileall",
    "-q",
    *(str(Path(__file__).parents[2] / name) for name in ("streamhier", "store")),
]
MODEL, LABELS, EXPORT = "model", "labels.jsonl", "export.h5"
WARM_UP_DOCUMENTS = 3000

Command = list[str]


@dataclass(frozen=True)
class Entrant:
    """A system at one setting. Its commands write MODEL, LABELS and EXPORT in `folder`."""

    system: str
    setting: str
    folder: Path
    train: Command
    label: Command
    export: Command | None = None
    warm_up: tuple[Command, ...] = ()


def streamhier(inputs: Inputs, flags: list[str], cores: int, folder: Path) -> Entrant:
    """It chooses its own features, as it does for a user, and the time of that counts."""
    options = ["--taxonomy", str(inputs.taxonomy)] if inputs.taxonomy else []
    options += [word for feature in inputs.ignored_features for word in ("--ignore-feature", str(feature))]
    common = ["--model", str(folder / MODEL), "--workers", str(cores)]

    def commands(train: Path, test: Path) -> tuple[Command, Command]:
        return (
            [*STREAMHIER, "train", str(train), *common, *options, *flags],
            [
                *STREAMHIER,
                "predict",
                str(test),
                *common,
                "--output",
                str(folder / LABELS),
                "--top-k",
                str(inputs.top_k),
            ],
        )

    train, test = inputs.for_streamhier(inputs.train), inputs.for_streamhier(inputs.test)
    export = [*STREAMHIER, "export", "--model", str(folder / MODEL), "--output", str(folder / EXPORT), "--keep-rare"]
    sample = _sample(train)
    setting = " ".join(flags) or "defaults"
    warm_up = (COMPILE_SOURCES, *commands(sample, sample))
    return Entrant("streamhier", setting, folder, *commands(train, test), export, warm_up)


def peer(name: str, setting: Setting, python: Path, inputs: Inputs, cores: int, folder: Path) -> Entrant:
    full_setting = {**setting, "own_vectoriser": True} if PEERS[name].own_vectoriser else setting
    training = Job(str(inputs.train), str(folder), None, inputs.features, inputs.ignored_features, cores, full_setting)
    labelling = replace(training, data=str(inputs.test), output=str(folder / LABELS), top_k=inputs.top_k)
    module = f"tools.benchmark.peers.run_{PEERS[name].package}"
    train, label = ([str(python), "-m", module, json.dumps(asdict(job))] for job in (training, labelling))
    return Entrant(name, describe(setting), folder, train, label, warm_up=([str(python), "-c", f"import {module}"],))


def describe(setting: Setting) -> str:
    return " ".join(f"{option}={value}" for option, value in setting.items())


def _sample(train: Path) -> Path:
    sample = train.with_stem("sample")
    with train.open("rb") as stream:
        sample.write_bytes(b"".join(itertools.islice(stream, WARM_UP_DOCUMENTS)))
    return sample
