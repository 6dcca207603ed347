"""Sort diagnoses into ICD-10-CM: first from the titles of its classes alone, and then from labelled documents."""

import shlex
import subprocess
import sys
from pathlib import Path

import click
import orjson

from tools.corpora import icd10cm

PHRASES = (
    "fracture of the left wrist",
    "type 2 diabetes with kidney damage",
    "bitten by a dog",
    "migraine with visual aura",
    "asthma attack after exercise",
    "malignant tumor in the upper lobe of the lung",
)


def streamhier(*arguments: str | Path) -> None:
    """Show a command as a user would type it, then run it."""
    words = [str(argument) for argument in arguments]
    click.secho(f"\n$ streamhier {shlex.join(words)}", bold=True)
    # Through this interpreter, because its environment need not be on PATH.
    program = [sys.executable, "-m", "streamhier"]
    if status := subprocess.run([*program, *words], check=False).returncode:
        raise SystemExit(status)


def show_answers(labelled: Path) -> None:
    for phrase, line in zip(PHRASES, labelled.read_bytes().splitlines(), strict=True):
        answer = orjson.loads(line)
        *ancestors, category = answer["titles"]
        click.echo(f"\n{phrase}\n    {answer['path'][-1]}  {category}  (score {answer['score']:.2f})")
        click.echo(f"    in {' > '.join(ancestors)}")


@click.command(help=__doc__)
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), default="demo", show_default=True)
@click.option("--encoder", help="Add this sentence encoder, such as Xenova/all-MiniLM-L6-v2. It is downloaded.")
def main(folder: Path, encoder: str | None) -> None:
    click.secho(f"$ python -m tools.corpora.icd10cm {shlex.quote(str(folder))}", bold=True)
    train, test = icd10cm.build(folder)
    click.echo(f"Wrote {train:,} training and {test:,} test documents in {folder}")
    model, phrases, labelled = folder / "model", folder / "phrases.jsonl", folder / "labelled.jsonl"
    options = ["--taxonomy", str(folder / "taxonomy.csv"), "--force", *(["--encoder", encoder] if encoder else [])]
    for documents in ([], [folder / "train.jsonl"]):
        streamhier("train", *documents, "--model", model, *options)
        streamhier("evaluate", folder / "test.jsonl", "--model", model)
    phrases.write_bytes(b"".join(orjson.dumps({"text": phrase}) + b"\n" for phrase in PHRASES))
    labelled.unlink(missing_ok=True)
    streamhier("predict", phrases, "--model", model, "--output", labelled)
    show_answers(labelled)


if __name__ == "__main__":
    main()
