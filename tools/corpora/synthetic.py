"""Generate a corpus shaped like a web directory, of any size. It measures speed and memory, not real accuracy.

The default numbers of classes and words are those of DMOZ in the LSHTC challenge. A document mixes common words with
the jargon of the nodes above its class, and with the jargon of a second class nearby, which makes it confusable.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
import orjson

CLASSES = 12_294
WORDS = 347_255
MEAN_LENGTH = 100
LEVELS = 5
JARGON_SIZE = 256
JARGON_RATE = 0.19
DIGRESSION_RATE = 0.4
DOCUMENTS_A_STEP = 4096


class Directory:
    """A population of documents. It depends on its shape alone, so that each seed draws a new sample of it."""

    def __init__(self, classes: int = CLASSES, words: int = WORDS, mean_length: int = MEAN_LENGTH) -> None:
        random = np.random.default_rng([classes, words])
        self._mean_length = mean_length
        self._nodes = _nest(classes, random)
        self._class_by_size = random.permutation(classes)
        # Jargon avoids the commonest words, which no topic owns.
        shape = (self._nodes.max() + 1, JARGON_SIZE)
        self._jargon = np.exp(random.uniform(np.log(words) / 3, np.log(words), shape)).astype(np.int32) - 1
        self._spellings = _spellings(words)
        self._paths = [orjson.dumps([f"topic{node}" for node in nodes]) for nodes in self._nodes.tolist()]

    def write(self, stream: BinaryIO, documents: int, seed: int) -> None:
        """Write JSON Lines in constant memory. A smaller sample with the same seed is the start of a larger one."""
        for first in range(0, documents, DOCUMENTS_A_STEP):
            drawn = self._draw(np.random.default_rng([seed, first]))
            stream.writelines(
                b'{"id":"s%d-%d","text":"%b","path":%b}\n' % (seed, number, text, path)
                for number, (text, path) in zip(range(first, documents), drawn, strict=False)
            )

    def _draw(self, random: np.random.Generator) -> Iterator[tuple[bytes, bytes]]:
        classes = self._class_by_size[_power_law(len(self._nodes), 0.8, DOCUMENTS_A_STEP, random)]
        lengths = 1 + random.poisson(random.gamma(2, (self._mean_length - 1) / 2, DOCUMENTS_A_STEP))
        letters = self._spellings[self._draw_words(classes, lengths, random)].tobytes()
        bounds = (np.concatenate([[0], np.cumsum(lengths)]) * self._spellings.itemsize).tolist()
        for row, label in enumerate(classes.tolist()):
            yield letters[bounds[row] : bounds[row + 1]].translate(None, b"\0")[:-1], self._paths[label]

    def _draw_words(self, classes: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        words = _power_law(len(self._spellings), 1.05, int(lengths.sum()), random)
        places = np.flatnonzero(random.random(len(words), np.float32) < JARGON_RATE)
        rows = np.repeat(np.arange(len(classes)), lengths)[places]
        nearby = (classes + np.rint(10 * random.standard_t(2, len(classes))).astype(np.int64)) % len(self._nodes)
        subjects = np.where(random.random(len(rows)) < DIGRESSION_RATE, nearby[rows], classes[rows])
        nodes = self._nodes[subjects, random.integers(LEVELS, size=len(rows))]
        words[places] = self._jargon[nodes, _power_law(JARGON_SIZE, 0.8, len(rows), random)]
        return words


def _nest(classes: int, random: np.random.Generator) -> np.ndarray:
    """Each class's node at each level: the classes stand in a row, and every level cuts it in more places."""
    order_of_cuts = np.concatenate([[0], 1 + random.permutation(classes - 1)])
    nodes = np.empty((classes, LEVELS), np.int64)
    used = 0
    for level in range(LEVELS):
        width = round(classes ** (0.25 + 0.75 * level / (LEVELS - 1)))
        nodes[:, level] = used + np.cumsum(order_of_cuts < width) - 1
        used += width
    return nodes


def _power_law(size: int, exponent: float, count: int, random: np.random.Generator) -> np.ndarray:
    """Ranks in 0..size-1 whose probability falls as rank ** -exponent, by inverting the continuous distribution."""
    power = 1 - exponent
    ranks = (1 + random.random(count) * ((size + 1) ** power - 1)) ** (1 / power)
    return np.minimum(ranks.astype(np.int64), size) - 1


def _spellings(words: int) -> np.ndarray:
    """Distinct strings of letters, each followed by a space; their length grows with their rank, as in a language."""
    alphabet = np.frombuffer(b"etaoinshrdlu", np.uint8)
    remaining = np.arange(words) + len(alphabet) ** 2
    columns = []
    while remaining.any():
        columns.append(np.where(remaining > 0, alphabet[remaining % len(alphabet)], 0))
        remaining //= len(alphabet)
    columns.append(np.full(words, ord(" ")))
    return np.column_stack(columns).astype(np.uint8).view(f"V{len(columns)}").ravel()


def build(folder: Path, documents: int) -> None:
    """Write train.jsonl with that many documents, and test.jsonl with a quarter as many, up to 50,000."""
    directory = Directory()
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (name, count) in enumerate([("train", documents), ("test", min(50_000, max(1, documents // 4)))]):
        with (folder / f"{name}.jsonl").open("wb") as stream:
            directory.write(stream, count, seed)


@click.command(context_settings={"show_default": True})
@click.argument("documents", type=click.IntRange(min=0))
@click.option("--output", type=click.File("wb"), default="-", help="Where to write; - is standard output.")
@click.option("--classes", type=click.IntRange(min=1), default=CLASSES)
@click.option("--words", type=click.IntRange(min=2), default=WORDS, help="Size of the vocabulary.")
@click.option("--length", type=click.IntRange(min=1), default=MEAN_LENGTH, help="Mean words in a document.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Another seed gives a test set or a later batch.")
def main(documents: int, output: BinaryIO, classes: int, words: int, length: int, seed: int) -> None:
    """Write DOCUMENTS synthetic web-directory documents as JSON Lines."""
    Directory(classes, words, length).write(output, documents, seed)


if __name__ == "__main__":
    main()
