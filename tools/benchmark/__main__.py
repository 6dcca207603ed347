"""The benchmark's command line."""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from tools.benchmark import corpora, plot, results, table
from tools.benchmark.peer_list import PEERS
from tools.benchmark.race import Race
from tools.benchmark.results import Result

SYSTEMS = ["streamhier", *PEERS]
FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


def comma_list(choices: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.replace(",", " ").split()
        if unknown := [name for name in names if choices and name not in choices]:
            raise click.BadParameter(f'"{unknown[0]}" is not one of {", ".join(choices)}')
        return names

    return parse


def pin_to_cores(count: int | None) -> int:
    """Confine this process, and so all that it starts, to the same cores, where the operating system can."""
    if sys.platform != "linux":
        return count or os.cpu_count() or 1
    cores = sorted(os.sched_getaffinity(0))[:count]
    os.sched_setaffinity(0, cores)
    return len(cores)


def announce(result: Result) -> None:
    figures = ""
    if result.accuracy is not None:
        figures = f"{result.accuracy:.1%}, training {result.training_seconds:.1f} s"
    outcome = "; ".join(filter(None, [figures, result.problem]))
    click.echo(f"{result.corpus}, {result.mode}, {result.system} {result.setting}: {outcome}", err=True)


def report(output: Path) -> None:
    collected = results.read(output / "results.json")
    if not collected:
        raise click.UsageError(f"there are no results in {output}; run the benchmark first")
    text = table.markdown(collected)
    (output / "results.md").write_text(text, "utf-8")
    click.echo(text)
    plot.draw(collected, output / "results.png")
    click.echo(f"Wrote results.json, results.md and results.png in {output}", err=True)


@click.command(context_settings={"show_default": True})
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--corpora",
    "names",
    type=comma_list([]),
    default="",
    metavar="LIST",
    help="Subfolders of FOLDER (all, if not given), or icd10cm and synthetic-200000 (any size), which are built.",
)
@click.option("--systems", type=comma_list(SYSTEMS), default=", ".join(SYSTEMS), metavar="LIST")
@click.option("--modes", type=comma_list(list(table.MODE_TITLES)), default="raw, vectors", metavar="LIST")
@click.option("--settings", type=click.IntRange(min=1), default=3, help="Settings to try for each peer.")
@click.option("--time-limit", type=click.FloatRange(0, min_open=True), default=900, help="Seconds for one process.")
@click.option("--cores", type=click.IntRange(min=1), help="Cores for every system (all, if not given).")
@click.option("--features", help="The peers' features on text corpora, such as words,pairs or chars:8.")
@click.option("--streamhier-flags", default="", help='Further flags for `streamhier train`, such as "-C 10".')
@click.option(
    "--corpus-settings",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Each corpus's features and flags, in place of tools/benchmark/corpora.toml.",
)
@click.option("--envs", type=FOLDER, default="build/peers", help="Where the peers' environments are made and kept.")
@click.option("--output", type=FOLDER, default="build/benchmark", help="For results, logs and scratch files.")
@click.option("--report-only", is_flag=True, help="Run nothing: redo the table and the plot.")
def main(
    folder: Path | None,
    names: list[str],
    systems: list[str],
    modes: list[str],
    settings: int,
    time_limit: float,
    cores: int | None,
    features: str | None,
    streamhier_flags: str,
    corpus_settings: Path | None,
    envs: Path,
    output: Path,
    report_only: bool,
) -> None:
    """Run streamhier beside its peers on the corpora in FOLDER, and print a table.

    A corpus is a subfolder with train.* and test.*, plain or compressed: JSON Lines with "text" and either "path" or
    "labels", or svmlight counts with a taxonomy file. Results are added to those already in the output folder; the
    latest of each is shown.
    """
    if not report_only:
        known = corpora.read_settings(corpus_settings or corpora.DEFAULT_SETTINGS)
        output.mkdir(parents=True, exist_ok=True)
        race = Race(systems, modes, settings, streamhier_flags, time_limit, pin_to_cores(cores), envs, output)
        with tempfile.TemporaryDirectory(prefix="built-", dir=output) as built:
            for source in corpora.choose(folder, names, Path(built)):
                own = known.get(source.name, corpora.CorpusSettings())
                for result in race.run(source, replace(own, features=features or own.features)):
                    results.append(output / "results.json", result)
                    announce(result)
    report(output)


if __name__ == "__main__":
    main()
