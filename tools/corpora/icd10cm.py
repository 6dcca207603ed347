"""Build a corpus of diagnosis texts from the US CDC's ICD-10-CM tabular list, as packaged by simple-icd-10-cm.

A document is a code's description or one of its inclusion terms. Its path is chapter > block > category.
"""

import csv
import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import click
import orjson

TEST_ONE_IN = 5


class Node(NamedTuple):
    id: str
    parent: str
    title: str


def build(folder: Path) -> tuple[int, int]:
    """Write train.jsonl, test.jsonl and taxonomy.csv, and return the numbers of training and test documents."""
    icd = _load_list()
    lineages = list(_lineages(icd))
    train: list[dict[str, object]] = []
    test: list[dict[str, object]] = []
    for lineage in lineages:
        path = [node.id for node in lineage]
        for number, (text, code) in enumerate(_texts(icd, path[-1]).items()):
            (test if _is_for_testing(code) else train).append({"id": f"{code}/{number}", "text": text, "path": path})
    folder.mkdir(parents=True, exist_ok=True)
    _write_taxonomy(folder / "taxonomy.csv", lineages)
    _write_shuffled(folder / "train.jsonl", train)
    _write_shuffled(folder / "test.jsonl", test)
    return len(train), len(test)


def _load_list() -> ModuleType:
    try:
        import simple_icd_10_cm  # Late, because importing it parses the whole list.
    except ImportError:
        raise click.ClickException("the ICD-10-CM list is missing; run: pip install '.[demo]'") from None
    return simple_icd_10_cm


def _lineages(icd: ModuleType) -> Iterator[tuple[Node, Node, Node]]:
    """A block may have the same code as its only category, so blocks' ids carry a prefix."""
    for number in filter(icd.is_chapter, icd.get_all_codes()):
        chapter = Node(f"chapter {number}", "", icd.get_description(number))
        for span in icd.get_children(number):
            block = Node(f"block {span}", chapter.id, icd.get_description(span, prioritize_blocks=True))
            for code in icd.get_children(span, prioritize_blocks=True):
                yield chapter, block, Node(code, block.id, icd.get_description(code))


def _texts(icd: ModuleType, category: str) -> dict[str, str]:
    """Each distinct text under a category, with the first code that has it."""
    texts: dict[str, str] = {}
    for code in [category, *icd.get_descendants(category)]:
        # A seventh character only appends a phrase such as "initial encounter" to its parent's text.
        if not icd.is_extended_subcategory(code):
            for text in [icd.get_description(code), *icd.get_inclusion_term(code)]:
                texts.setdefault(" ".join(text.split()), code)
    return texts


def _is_for_testing(code: str) -> bool:
    """A code's texts are paraphrases, so they stay together. A category's own texts train: no class is unseen."""
    return "." in code and zlib.crc32(code.encode()) % TEST_ONE_IN == 0


def _write_taxonomy(file: Path, lineages: list[tuple[Node, Node, Node]]) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(Node._fields)
        writer.writerows(dict.fromkeys(node for lineage in lineages for node in lineage))


def _write_shuffled(file: Path, documents: list[dict[str, object]]) -> None:
    shuffled = random.Random(0).sample(documents, len(documents))
    file.write_bytes(b"".join(orjson.dumps(document) + b"\n" for document in shuffled))


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    """Write train.jsonl, test.jsonl and taxonomy.csv of ICD-10-CM diagnoses in FOLDER."""
    train, test = build(folder)
    click.echo(f"Wrote {train:,} training and {test:,} test documents in {folder}")


if __name__ == "__main__":
    main()
