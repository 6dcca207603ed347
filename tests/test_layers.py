"""Imports point one way: a part of the package may use only those listed before it."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "streamhier"
LAYERS = [
    *("core", "reading", "taxonomy", "corpus", "classifier", "model", "training", "review", "evaluation", "api"),
    *("metrics", "estimator", "__init__", "cli", "__main__"),
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                if top == "streamhier":
                    yield rest[0] if rest and rest[0] in LAYERS else "__init__"


def test_no_part_imports_a_later_one():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {used}"
        for path in PACKAGE.rglob("*.py")
        for used in imported_parts(path)
        if LAYERS.index(used) > LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert not upward


def test_the_store_knows_nothing_of_the_library():
    paths = list((PACKAGE.parent / "store").rglob("*.py"))
    assert paths
    assert not [path for path in paths if any(imported_parts(path))]


def test_every_part_says_what_it_takes_gives_and_may_import():
    for part in LAYERS[:10]:
        said = ast.get_docstring(ast.parse((PACKAGE / part / "__init__.py").read_text(encoding="utf-8")))
        assert all(f"\n{word}: " in said for word in ("Takes", "Gives", "Imports")), part
