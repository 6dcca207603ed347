"""The peers: how each is installed, which program drives it, and the settings that it is tried with."""

import shutil
import subprocess
import venv
from dataclasses import dataclass, replace
from pathlib import Path

import click

Setting = dict[str, str | float]


@dataclass(frozen=True)
class Peer:
    package: str  # Names the environment, and the program peers/run_PACKAGE.py.
    installs: tuple[str, ...]  # The arguments of each `pip install`.
    settings: tuple[Setting, ...]  # The most promising first.
    own_vectoriser: bool = False
    takes_vectors: bool = True
    takes_several_labels: bool = True


_PECOS = Peer(
    "pecos",
    # Its declared dependencies bring in PyTorch, which XR-Linear does not use, and a NumPy too new for it.
    ("--no-deps libpecos==1.2.8", "--no-warn-conflicts numpy<2 scipy<1.14 scikit-learn orjson"),
    ({"C": 1}, {"C": 4}, {"C": 10}),
)
_VW = Peer(
    "vw",
    ("vowpalwabbit>=9.10,<10 scikit-learn orjson",),
    (
        {"tree": "ect", "step": 0.5, "passes": 8},
        {"tree": "log_multi", "step": 0.25, "passes": 16, "nodes_a_class": 2},
        {"tree": "ect", "step": 1, "passes": 3},
    ),
    takes_several_labels=False,
)
PEERS = {
    "pecos": _PECOS,
    "pecos-own-tfidf": replace(_PECOS, own_vectoriser=True, takes_vectors=False),
    "omikuji": Peer(
        "omikuji",
        ("omikuji==0.5.2 scikit-learn orjson",),
        ({"trees": 1, "C": 1}, {"trees": 3, "C": 1}, {"trees": 1, "C": 4}),
    ),
    "napkinxc": Peer("napkinxc", ("napkinxc==0.7.2 scikit-learn orjson",), ({"C": 10}, {"C": 100}, {"C": 30})),
    "fasttext": Peer(
        "fasttext",
        ("orjson",),
        (
            {"loss": "hs", "epoch": 50, "lr": 0.5},
            {"loss": "hs", "epoch": 25, "lr": 1},
            {"loss": "softmax", "epoch": 25, "lr": 1},
        ),
        takes_vectors=False,
    ),
    "vw": _VW,
    "vw-own-hashing": replace(_VW, own_vectoriser=True, takes_vectors=False),
    "hiclass": Peer(
        "hiclass", ("hiclass==5.0.8 scikit-learn orjson",), ({"C": 1}, {"C": 3}, {"C": 10}), takes_several_labels=False
    ),
}


class UnavailableError(Exception):
    """A peer that cannot run on this machine; the message says how to get it."""


def interpreter(peer: Peer, environments: Path) -> Path:
    """The Python of the peer's environment, which is made if it is missing, unfinished or out of date."""
    if peer.package == "fasttext" and not shutil.which("fasttext"):
        raise UnavailableError("no fasttext program on PATH; on Debian or Ubuntu, run: apt-get install fasttext")
    folder = environments / peer.package
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join(peer.installs)
    if receipt.exists() and receipt.read_text() == wanted:
        return python
    click.echo(f"Installing {peer.package} in {folder}", err=True)
    venv.create(folder, with_pip=True, symlinks=True)
    log = folder / "install.log"
    with log.open("wb") as stream:
        for arguments in peer.installs:
            command = [str(python), "-m", "pip", "install", *arguments.split()]
            if subprocess.run(command, stdout=stream, stderr=stream, check=False).returncode:
                raise UnavailableError(f"pip could not install it; see {log}")
    receipt.write_text(wanted)
    return python
