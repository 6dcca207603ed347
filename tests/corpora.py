"""Small seeded corpora, and the few ways in which tests look at a model from outside."""

import csv
import json
import random
from functools import cache
from itertools import product

LETTERS = "abcdefghijklmnopqrstuvwxyz"
COMMON_WORDS = 300
JARGON_WORDS = 6


def tree(*widths):
    """The paths of a full tree: tree(2, 2) is a > aa, a > ab, b > ba and b > bb."""
    leaves = ("".join(letters) for letters in product(*(LETTERS[:width] for width in widths)))
    return [[leaf[: depth + 1] for depth in range(len(leaf))] for leaf in leaves]


PATHS = tree(3, 3, 2)


@cache
def _words(owner, count):
    chance = random.Random(repr(owner))
    return ["".join(chance.choices(LETTERS, k=7)) for _ in range(count)]


def jargon(path, depth):
    """The words of a class at one level: those of its ancestor there, and at the last level its very own."""
    return _words((*path[: depth + 1], depth + 1 >= len(path)), JARGON_WORDS)


def typical(path):
    """A text that any sound model puts in this class."""
    return " ".join(word for depth in range(len(path)) for word in jargon(path, depth))


def documents(count, paths=PATHS, *, seed=0, noise=0.0, ids=True):
    """The classes take turns. A text has common words and two of each node on its path.

    With `noise`, that share of the telling words are another class's, so that a model makes mistakes.
    """
    chance, made = random.Random(seed), []
    for number in range(count):
        path = paths[number % len(paths)]
        words = chance.choices(_words("common", COMMON_WORDS), k=4)
        for depth in [*range(len(path))] * 2:
            owner = chance.choice(paths) if chance.random() < noise else path
            words.append(chance.choice(jargon(owner, depth)))
        chance.shuffle(words)
        made.append({"id": f"{seed}-{number}"} if ids else {})
        made[-1] |= {"text": " ".join(words), "path": list(path)}
    return made


def texts(rows):
    return [row["text"] for row in rows]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_table(path, rows, *, delimiter=",", encoding="utf-8"):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(row | ({"path": " > ".join(row["path"])} if "path" in row else {}) for row in rows)
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_table(path, delimiter=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


PROBES = texts(documents(200, seed=999, noise=0.4))


def answers(model, probes=PROBES, **options):
    """Paths and scores, without the version: equal for two models only if they are as good as the same."""
    records = model.predict(probes, **{"top_k": 3} | options)
    return [{name: value for name, value in record.items() if not name.startswith("model_")} for record in records]


def best(model, probes, **options):
    return [record["path"] for record in model.predict(probes, **options)]


def finds(model, paths):
    """Whether a typical text of each class is put in that class."""
    return best(model, [typical(path) for path in paths]) == [list(path) for path in paths]


def contents(folder):
    """Every file's bytes, by its name in the folder."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def mislabelled(rows, share, seed=0):
    """That share of the rows get the path of another row."""
    chance = random.Random(seed)
    return [row | {"path": chance.choice(rows)["path"]} if chance.random() < share else row for row in rows]


def uneven(paths, most=30):
    """To pass to `documents`: some classes come `most` times as often as others."""
    return [path for at, path in enumerate(paths) for _ in range(max(1, most // (1 + at * 7 % len(paths))))]
