"""Running every chosen system and setting on a corpus, one at a time."""

import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from tools.benchmark import corpora, entrants, results, shared_vectors, timing
from tools.benchmark.corpora import CorpusSettings, Inputs
from tools.benchmark.entrants import Entrant
from tools.benchmark.peer_list import PEERS, UnavailableError, interpreter
from tools.benchmark.results import Result


@dataclass(frozen=True)
class Race:
    systems: list[str]
    modes: list[str]
    settings: int
    streamhier_flags: str
    time_limit: float
    cores: int
    environments: Path
    output: Path

    def run(self, source: Path, settings: CorpusSettings) -> Iterator[Result]:
        """Each result as it arrives. Scratch files go in the output folder: the system's may be held in memory."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.output) as name:
            scratch = Path(name)
            raw = corpora.lay_out(source, settings, scratch / "raw")
            features = ",".join(raw.features) or "counts"
            able = [
                name for name in self.systems if raw.top_k == 1 or name not in PEERS or PEERS[name].takes_several_labels
            ]
            if "raw" in self.modes:
                yield from self._contest(able, raw, features, settings, scratch / "run")
            systems = [system for system in able if system not in PEERS or PEERS[system].takes_vectors]
            if "vectors" in self.modes and systems and raw.top_k == 1:
                click.echo(f"{raw.corpus}: writing the shared vectors", err=True)
                vectors = shared_vectors.prepare(raw, systems, scratch / "vectors")
                yield from self._contest(systems, vectors, features, settings, scratch / "run")

    def _contest(
        self, systems: list[str], inputs: Inputs, features: str, settings: CorpusSettings, folder: Path
    ) -> Iterator[Result]:
        hardware = results.hardware(self.cores)
        for system in systems:
            try:
                entered = self._enter(system, inputs, settings, folder)
            except UnavailableError as error:
                yield Result(inputs.corpus, inputs.mode, system, "", features, hardware, str(error))
                continue
            for entrant in entered:
                result = Result(inputs.corpus, inputs.mode, system, entrant.setting, features, hardware)
                name = re.sub(r"[^\w.]+", "-", f"{inputs.corpus} {inputs.mode} {system} {entrant.setting}")
                timing.run(entrant, inputs, result, self.time_limit, self.output / "logs" / f"{name}.log")
                yield result

    def _enter(self, system: str, inputs: Inputs, settings: CorpusSettings, folder: Path) -> list[Entrant]:
        if system == "streamhier":
            flags = shlex.split(f"{settings.streamhier} {self.streamhier_flags}")
            return [entrants.streamhier(inputs, flags, self.cores, folder)]
        python = interpreter(PEERS[system], self.environments)
        tried = settings.settings.get(system, PEERS[system].settings)[: self.settings]
        return [entrants.peer(system, setting, python, inputs, self.cores, folder) for setting in tried]
