"""Kill streamhier, fail its writes and flip its bytes, and check that the model survives: `python -m tools.faults`.

After a kill or a failed write, the model must open as exactly the old or the new version, and the same command must
then succeed and leave nothing behind. A flipped byte must give a clear error or the same answers.
The commands train with and without tuning and an encoder, update with and without choosing the settings again, and make
the first change to a model of format 1.

Each command runs in a fork of this process, which has loaded the kernels and runs no threads in between. That makes a
round quick, and puts every kill inside the work rather than inside start-up. It needs a system that has fork.
"""

import json
import logging
import os
import random
import resource
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import click

import streamhier
from streamhier.cli.main import main as streamhier_main
from tools import word_vectors

assert sys.platform != "win32"  # This also tells mypy to check the rest only where there is fork.

RELEASED = Path(__file__).parents[1] / "tests" / "formats" / "format-1-kinds" / "logistic"
KILLED = -signal.SIGKILL
HANG_SECONDS = 120.0
ATTEMPTS = 50
CLEAR_CAUSES = ("damaged", "edited", "truncated", "newer format")


class Broken(Exception):
    """A promise that the store did not keep."""


class Outcome(NamedTuple):
    status: int  # minus the signal, if one ended it
    output: str
    seconds: float


class State(NamedTuple):
    version: int
    documents: int
    answers: list[Any]


@dataclass
class Job:
    """A command that changes the model, and what an unbroken run of it does."""

    arguments: list[str]
    new: State
    seconds: float
    largest_file: int
    start: Path  # the model that it is run on a copy of
    old: State


def run(*arguments: object, kill_after: float = HANG_SECONDS, trap: Callable[[], None] | None = None) -> Outcome:
    """`trap` is called in the command's process, before it starts."""
    reader, writer = os.pipe()
    started, child = time.monotonic(), os.fork()
    if not child:
        _be_the_command([str(argument) for argument in arguments], writer, trap)
    os.close(writer)
    output = b""
    with open(reader, "rb", buffering=0) as pipe:
        while select.select([pipe], [], [], max(0, started + kill_after - time.monotonic()))[0]:
            if not (data := pipe.read(1 << 16)):
                break
            output += data
        else:
            os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return Outcome(status, output.decode(errors="replace"), time.monotonic() - started)


def _be_the_command(arguments: list[str], pipe: int, trap: Callable[[], None] | None) -> NoReturn:
    status = 1
    try:
        sys.stdout = sys.stderr = open(pipe, "w", encoding="utf-8")  # noqa: SIM115
        if trap:
            trap()
        streamhier_main(arguments)
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def _die_in_the_commit(steps: int) -> None:
    """Be killed so many operations on files after the new version's own file is begun."""
    left = None

    def count(event: str, details: tuple[Any, ...]) -> None:
        nonlocal left
        if left is None and event == "open" and Path(str(details[0])).match("versions/*.tmp"):
            left = steps
        elif left is not None and event in ("open", "os.rename", "os.remove", "os.rmdir"):
            left -= 1
        if left == 0 and event != "os.kill":
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


def require(kept: bool, promise: str, outcome: Outcome | None = None) -> None:
    if not kept:
        raise Broken(promise + (f"; it ended with status {outcome.status}: {outcome.output[-600:]}" if outcome else ""))


class Rig:
    """A corpus, a model with two versions, and a place for the copy that each round mistreats."""

    def __init__(self, folder: Path, documents: int, seed: int) -> None:
        self.chance = random.Random(seed)
        self.original, self.model, self.export = folder / "original", folder / "model", folder / "export.h5"
        first, second, third, other, self.probes, doubling = (
            _write_corpus(folder / f"{part}.jsonl", max(1, int(documents * share)), part)
            for part, share in enumerate((1, 0.05, 0.05, 0.8, 0.2, 1.1))
        )
        self._texts = [json.loads(line)["text"] for line in self.probes.read_bytes().splitlines()]
        removed = folder / "removed.txt"
        removed.write_text(json.loads(first.read_bytes().splitlines()[0])["id"])
        # In this process, so that its forks find every kernel loaded.
        model = streamhier.train(first, self.original, features="words", quiet=True)
        model.update(second)
        model.export(self.export)
        self.reset(self.original)
        streamhier.load(self.model, quiet=True).update(third, remove=removed)
        # In this process too: tuning, embeddings, and the centroids that those bring.
        streamhier.train(first, folder / "warm", encoder=lambda texts: [[len(text), 1] for text in texts], quiet=True)
        encoder, encoded = word_vectors.write(folder / "encoder", self._texts), folder / "encoded"
        require(run("train", first, "--encoder", encoder, "--model", encoded).status == 0, "training must succeed")
        self.jobs = [
            self._rehearse(self.original, "train", other, "--features", "words", "--no-tune", "--force"),
            self._rehearse(self.original, "update", third),
            self._rehearse(self.original, "update", doubling),
            self._rehearse(self.original, "train", first, third, "--force"),
            self._rehearse(RELEASED, "update", third),
            self._rehearse(self.original, "train", other, "--encoder", encoder, "--no-tune", "--force"),
            self._rehearse(encoded, "update", third),
            self._rehearse(self.original, "update", third, "--remove", removed),
        ]
        self._labels, self._exported_labels = (self._predict(one).output for one in (self.original, self.export))

    def reset(self, start: Path) -> None:
        shutil.rmtree(self.model, ignore_errors=True)
        shutil.copytree(start, self.model)

    def state(self, path: Path) -> State:
        try:
            model = streamhier.load(path, quiet=True)
            model.verify()
            answers = [(one["path"], one["score"]) for one in model.predict(self._texts)]
        except streamhier.ModelError as error:
            raise Broken(f"the model does not open: {error}") from None
        return State(model.version, model.inspect()["documents"], answers)

    def kill(self, round_: int) -> str:
        job = self.jobs[round_ % len(self.jobs)]
        for _ in range(ATTEMPTS):
            self.reset(job.start)
            if round_ % 3:
                outcome = run(*job.arguments, kill_after=self.chance.uniform(0, job.seconds))
            else:  # The commit and the cleaning up are a fiftieth of the time, and most of the risk.
                outcome = run(*job.arguments, trap=partial(_die_in_the_commit, int(self.chance.expovariate(1 / 10))))
            if outcome.status == KILLED:
                require(outcome.seconds < HANG_SECONDS, "the command hung", outcome)
                return self.recover(job)
            require(outcome.status == 0, "the command failed before it was killed", outcome)
            job.seconds = outcome.seconds
        raise Broken("no kill came before the command's end")

    def fail_a_write(self, round_: int) -> str:
        job = self.jobs[round_ % len(self.jobs)]
        self.reset(job.start)
        limit = int(self.chance.random() ** 3 * job.largest_file)  # Only small limits reach the small files.
        outcome = run(*job.arguments, trap=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit)))
        said = "free some disk space" in outcome.output and "Traceback" not in outcome.output
        require(outcome.status == 1 and said, "a failed write must be reported in one message", outcome)
        return self.recover(job)

    def recover(self, job: Job) -> str:
        found = self.state(self.model)
        require(found in (job.old, job.new), f"version {found.version} is neither the old model nor the new one")
        again = run(*job.arguments)
        require(again.status == 0, "the command must succeed when run again", again)
        job.seconds = max(0.98 * job.seconds, again.seconds)  # This follows the machine's changing load.
        require(self.state(self.model)[1:] == job.new[1:], "the second run must give the model of an unbroken run")
        needed, kept = streamhier.load(self.model).verify()["files"], len(list(self.model.glob("segments/*")))
        require(kept == needed, f"{kept - needed} files of the broken run were left behind")
        return "old version" if found == job.old else "new version"

    def flip(self, round_: int) -> str:
        self.reset(self.original)
        files = sorted(path for path in self.model.rglob("*") if path.is_file() and path.stat().st_size)
        model = Path(shutil.copy(self.export, self.model / self.export.name)) if round_ % 5 == 4 else self.model
        path = model if model.is_file() else self.chance.choice(files)
        data = bytearray(path.read_bytes())
        # Headers are a small part of the bytes, and decide how the rest are read.
        offset = self.chance.randrange(min(len(data), self.chance.choice([64, 4096, *[len(data)] * 4])))
        data[offset] ^= self.chance.randrange(1, 256)
        path.write_bytes(data)
        try:
            return self._judge_damage(model)
        except Broken as error:
            raise Broken(f"byte {offset} of {path.name}: {error}") from None

    def _judge_damage(self, model: Path) -> str:
        verified, labelled = run("verify", "--model", model), self._predict(model)
        if _refused(labelled):
            require(_refused(verified), "verify must find what predict finds", verified)
            return "clear error"
        undamaged = self._labels if model.is_dir() else self._exported_labels
        require(labelled.output == undamaged, "the answers changed with no error")
        noticed = _refused(verified)
        if model.is_dir():
            updated = run(*self.jobs[-1].arguments)
            if _refused(updated):
                require(noticed, "verify must find what update finds", verified)
            else:
                lines = self._predict(model).output.splitlines()
                answers = [json.loads(line) for line in lines if not line.startswith("warning: ")]
                same = [(one["path"], one["score"]) for one in answers] == self.jobs[-1].new.answers
                require(same, "an update of the damaged model gave other answers with no error")
        return "same answers, found by verify" if noticed else "same answers, harmless"

    def _predict(self, model: Path) -> Outcome:
        return run("predict", self.probes, "--model", model, "--quiet")

    def _rehearse(self, start: Path, *given: object) -> Job:
        self.reset(start)
        old = self.state(self.model)
        arguments = [*map(str, given), "--model", str(self.model), "--quiet"]
        outcome = run(*arguments)
        require(outcome.status == 0, "the command must succeed when nothing is done to it", outcome)
        written = [path for path in self.model.glob("segments/*") if not (start / "segments" / path.name).exists()]
        return Job(
            arguments, self.state(self.model), outcome.seconds, max(path.stat().st_size for path in written), start, old
        )


def _refused(outcome: Outcome) -> bool:
    """False for success. Anything but success or a clear refusal is a fault."""
    clear = outcome.status == 2 and any(cause in outcome.output for cause in CLEAR_CAUSES)
    require(clear or outcome.status == 0, "damage must give an error that names it", outcome)
    return clear


def _write_corpus(path: Path, documents: int, seed: int) -> Path:
    from tools.corpora.synthetic import Directory

    with path.open("wb") as stream:
        Directory(classes=30, words=3000, mean_length=30).write(stream, documents, seed)
    return path


def campaign(name: str, rounds: int, one_round: Callable[[int], str]) -> int:
    """Prints a line of counts, and returns the number of faults."""
    results: Counter[str] = Counter()
    faults, started = 0, time.monotonic()
    for round_ in range(rounds):
        try:
            results[one_round(round_)] += 1
        except Broken as error:
            faults += 1
            click.echo(f"{name}, round {round_}: {error}", err=True)
    counts = "".join(f"; {result}: {count}" for result, count in sorted(results.items()))
    click.echo(f"{name}: {rounds} rounds, {faults} faults{counts} ({time.monotonic() - started:.0f} s)")
    return faults


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--kills", type=click.IntRange(0), default=200, help="SIGKILLs during train --force and update.")
@click.option("--failed-writes", type=click.IntRange(0), default=50, help="Runs under a limit on the size of a file.")
@click.option("--flips", type=click.IntRange(0), default=200, help="Changed bytes, in a model or its export.")
@click.option("--documents", type=click.IntRange(100), default=600, help="The size of the corpus.")
@click.option("--seed", type=int, default=0, help="Of the moments, limits and bytes.")
def main(kills: int, failed_writes: int, flips: int, documents: int, seed: int) -> None:
    for library in ("OPENBLAS", "OMP", "MKL"):  # A fork has none of a BLAS's threads.
        os.environ[f"{library}_NUM_THREADS"] = "1"
    logging.getLogger("streamhier").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="streamhier-faults-") as folder:
        rig = Rig(Path(folder), documents, seed)
        faults = campaign("Kills", kills, rig.kill)
        faults += campaign("Failed writes", failed_writes, rig.fail_a_write)
        faults += campaign("Byte flips", flips, rig.flip)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
