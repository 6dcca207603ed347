"""Finding corpora, and laying each out as the plain files that every system starts from."""

import bz2
import gzip
import itertools
import lzma
import re
import shutil
import statistics
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import click
import orjson

from tools.benchmark.peer_list import Setting
from tools.corpora import icd10cm, synthetic

DEFAULT_SETTINGS = Path(__file__).with_name("corpora.toml")
SHORT_TEXT_WORDS = 40
RANKS = (1, 3, 5)
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True)
class CorpusSettings:
    """One table of corpora.toml, which describes the fields."""

    features: str = ""
    taxonomy: str = "cat_hier.txt"
    ignored_features: list[int] = field(default_factory=list)
    streamhier: str = ""
    settings: dict[str, list[Setting]] = field(default_factory=dict)


@dataclass(frozen=True)
class Inputs:
    """A corpus in one mode. `train` and `test` are for the peers; streamhier's differ only for prepared vectors."""

    corpus: str
    mode: str
    train: Path
    test: Path
    features: list[str]
    ignored_features: list[int]
    taxonomy: Path | None
    top_k: int = 1  # more where documents have several labels

    def for_streamhier(self, file: Path) -> Path:
        return file.with_suffix(".svm") if self.mode == "vectors" else file


def read_settings(file: Path) -> dict[str, CorpusSettings]:
    try:
        return {name: CorpusSettings(**table) for name, table in tomllib.loads(file.read_text("utf-8")).items()}
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise click.UsageError(f"{file}: {error}; {DEFAULT_SETTINGS} shows the format") from None


def choose(folder: Path | None, names: list[str], built: Path) -> list[Path]:
    """The named corpora, or all those in `folder`. Those that can be built are, under `built`, if it lacks them."""
    found = {path.name: path for path in sorted(folder.iterdir()) if _is_corpus(path)} if folder else {}
    if not found and not names:
        raise click.UsageError("give a folder whose subfolders hold train.* and test.*, or --corpora icd10cm")
    return [found.get(name) or _build(name, built / name, list(found)) for name in names or found]


def lay_out(source: Path, settings: CorpusSettings, folder: Path) -> Inputs:
    """Decompress the corpus into `folder`, so that no system's time is that of a decompressor."""
    folder.mkdir(parents=True, exist_ok=True)
    with _open(_part(source, "train")) as stream:
        is_text = stream.read(100).lstrip().startswith(b"{")
    train, test = (folder / f"{part}.{'jsonl' if is_text else 'svm'}" for part in ("train", "test"))
    for target in (train, test):
        with _open(_part(source, target.stem)) as stream, target.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    if is_text:
        features = settings.features or _usual_features(train)
        if not re.fullmatch(r"((words|pairs|chars:[1-9]\d*),)+", features + ","):
            raise click.UsageError(
                f'{source.name}: features are a comma list of words, pairs and chars:N: "{features}"'
            )
        return Inputs(source.name, "raw", train, test, features.split(","), [], None, _top_k(train))
    if not (source / settings.taxonomy).is_file():
        raise click.UsageError(f"{source} is not JSON Lines, so it needs the taxonomy file {settings.taxonomy}")
    taxonomy = shutil.copyfile(source / settings.taxonomy, folder / "taxonomy.txt")
    return Inputs(source.name, "raw", train, test, [], settings.ignored_features, taxonomy)


def _build(name: str, folder: Path, others: list[str]) -> Path:
    if name == "icd10cm":
        icd10cm.build(folder)
    elif size := re.fullmatch(r"synthetic-([1-9]\d*)", name):
        synthetic.build(folder, int(size[1]))
    else:
        choices = ", ".join(sorted({*others, "icd10cm", "synthetic-DOCUMENTS"}))
        raise click.UsageError(f'there is no corpus "{name}"; choose from {choices}')
    return folder


def _is_corpus(folder: Path) -> bool:
    return any(folder.glob("train.*")) and any(folder.glob("test.*"))


def _part(folder: Path, name: str) -> Path:
    return min(folder.glob(f"{name}.*"))


def _open(file: Path) -> IO[bytes]:
    return _OPENERS.get(file.suffix, open)(file, "rb")


def _first_records(train: Path) -> list[dict[str, Any]]:
    with train.open("rb") as stream:
        lines = itertools.islice((line for line in stream if not line.isspace()), 1000)
        records = [orjson.loads(line) for line in lines]
    if not all("text" in record and record.keys() & {"path", "labels"} for record in records):
        raise click.UsageError(f'{train}: the benchmark needs "text", and "path" or "labels", in every record')
    return records


def _top_k(train: Path) -> int:
    return RANKS[-1] if any(len(record.get("labels", ())) > 1 for record in _first_records(train)) else 1


def _usual_features(train: Path) -> str:
    records = _first_records(train)
    words = statistics.fmean(len(record["text"].split()) for record in records)
    return "words,pairs,chars:4" if words < SHORT_TEXT_WORDS else "words"
