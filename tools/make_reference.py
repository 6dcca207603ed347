"""Write the manual's pages of options and of result fields, from their declarations in the source.

$ python -m tools.make_reference
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import click

from streamhier.cli.flags import Flag
from streamhier.cli.main import main as verbs

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "streamhier" / "core" / "results"
_RESULT_FILES = "labelling", "evaluation", "training", "inspection", "advice", "surveys"
_NOTICE = "<!-- Written by `python -m tools.make_reference`. To change it, change the source. -->"


def pages() -> dict[Path, str]:
    folder = ROOT / "docs" / "reference"
    written = {"options.md": _options(), "results.md": _results()}
    return {folder / name: "\n".join(lines) + "\n" for name, lines in written.items()}


def _options() -> Iterator[str]:
    yield from ("# Options", "", _NOTICE, "")
    yield "`streamhier VERB --help` shows a verb's common options, and `--help-all` all of them. In Python they are"
    yield from ("keywords, with `_` for `-`.", "", "| Verb | Does |", "|---|---|")
    groups: dict[str, dict[tuple[str, str], list[str]]] = {}
    for name, command in verbs.commands.items():
        yield f"| `{name}` | {command.help} |"
        for flag in command.params:
            if isinstance(flag, Flag) and (record := flag.get_help_record(click.Context(command))):
                groups.setdefault(flag.group, {}).setdefault(record, []).append(name)
    for group, options in groups.items():
        yield from ("", f"## {group}", "", "| Option | Meaning | Verbs |", "|---|---|---|")
        for (spelling, meaning), names in options.items():
            yield f"| `{_cell(spelling)}` | {_cell(meaning)} | {', '.join(names)} |"


def _results() -> Iterator[str]:
    yield from ("# Results", "", _NOTICE, "")
    yield "A result is a plain dict, and what `--json` prints. These types are in `streamhier.api.results`. A field"
    yield "that is marked with ? may be absent."
    sources = [(RESULTS / f"{name}.py").read_text("utf-8") for name in _RESULT_FILES]
    kinds = [[node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)] for source in sources]
    names = {kind.name for some in kinds for kind in some}
    for source, some in zip(sources, kinds, strict=True):
        for kind in reversed(some):  # A type is declared after those that it holds, and is read before them.
            yield from _result_type(kind, source.splitlines(), names)


def _result_type(kind: ast.ClassDef, lines: list[str], names: set[str]) -> Iterator[str]:
    bases = [_link(base.id) for base in kind.bases if isinstance(base, ast.Name) and base.id in names]
    yield from ("", f"## {kind.name}", "", ast.get_docstring(kind) or "")
    if bases:
        yield f"It also has the fields of {' and '.join(bases)}."
    yield from ("", "| Field | Type | Meaning |", "|---|---|---|")
    for field in kind.body:
        if isinstance(field, ast.AnnAssign):
            declared = ast.unparse(field.annotation).replace("'", "").replace("NodePath", "path")
            shown = re.sub(r"^NotRequired\[(.*)\]$", r"\1", declared)
            mark = "?" if shown != declared or kind.keywords else ""
            shown = re.sub(r"\w+", lambda word: _link(word[0]) if word[0] in names else word[0], shown)
            yield f"| `{ast.unparse(field.target)}`{mark} | {_cell(shown)} | {_comment(lines, field.lineno - 1)} |"


def _comment(lines: list[str], at: int) -> str:
    """That at the end of a line, or else that of the lines above it."""
    if "  # " in lines[at]:
        return lines[at].partition("  # ")[2]
    first = at
    while lines[first - 1].lstrip().startswith("# "):
        first -= 1
    if first == at:
        raise ValueError(f"this field of a result has no comment: {lines[at].strip()}")
    return " ".join(line.lstrip().removeprefix("# ") for line in lines[first:at])


def _link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
