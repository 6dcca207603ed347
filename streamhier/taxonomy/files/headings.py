"""The usual names of the columns of a taxonomy's table."""

import re
from collections.abc import Sequence

from streamhier.reading.columns import level_columns, plain_name

# For each role, patterns in order of preference. @ stands for the language.
_USUAL = {
    "parent": ("parent ?(id|code|key)", "parents?|broader|pid", r"parent ?\w+( id)?"),
    "path": ("path|(full|category) ?(path|taxonomy)|breadcrumbs?",),
    "id": (
        "id|child( ?id)?",
        "code|key|node|notation|identifier|tree number",
        r".+ (id|code)|\w+code|(category|node|class|cat)id",
        "uri|concept ?uri",
    ),
    "title": (
        "title|name|label|pref(erred)? ?label",
        r".+ (title|name|label)",
        r"(.*(title|name|label|heading) )?@( \w\w)?",
        "category|class|term|topic|heading",
        "(title|name|label) [a-z][a-z]",
        r".+ name \d.*|.+ category",
    ),
    "description": (r"(.+ )?(description|definition)|desc|scope ?note", r"(desc|defin).* @( \w\w)?"),
    "other names": (r"((alt(ernative)?|hidden) ?(label|name|title)s?|synonyms?)( @)?",),
    "depth": ("level|depth|indent",),
    "group": (r"(.+ )?(group|category|section|sector|division|chapter|department|family)( (name|title|code))?",),
}
_RANKS = (
    ("section", "division", "group", "class", "subclass"),
    ("segment", "family", "class", "commodity", "brick"),
    ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species"),
)


def plain(name: str) -> str:
    return plain_name(re.sub("[()@]", " ", name))


def usual(names: Sequence[str], role: str, language: str | None = None) -> list[list[int]]:
    """The positions that match each of the role's patterns. A language that is asked for comes first."""
    patterns = sorted(_USUAL[role], key=lambda pattern: not (language and "@" in pattern))
    free = [(at, plain(name)) for at, name in enumerate(names[:200]) if ">" not in name]
    free = [(at, name) for at, name in free if role == "parent" or "parent" not in name]
    wanted = (pattern.replace("@", re.escape(plain(language or "en"))) for pattern in patterns)
    return [found for pattern in wanted if (found := [at for at, name in free if re.fullmatch(pattern, name)])]


def usual_levels(names: Sequence[str]) -> tuple[int, ...]:
    positions = {plain(name).removesuffix(" code").replace("sub ", "sub"): at for at, name in enumerate(names[:200])}
    ranks = max((tuple(positions[name] for name in family if name in positions) for family in _RANKS), key=len)
    has_ids = any(at not in ranks for found in usual(names, "id")[:2] for at in found)  # which the ranks only repeat
    return level_columns(names[:200]) or (ranks if not has_ids and len(ranks) >= max(2, min(3, len(names))) else ())


def is_usual_header(names: Sequence[str]) -> bool:
    own = {
        at
        for role in ("parent", "id", "title", "description", "path")
        for found in usual(names, role)[:1]
        for at in found[:1]
    }
    first = plain(names[0]) if names else ""
    lone = first == "code" or (len(names) == 1 and first in ("category", "id", "name", "label", "title"))
    return (
        len(own) + len(usual_levels(names)) >= 2 or lone or not {"parent", "path"}.isdisjoint(map(plain, names[:200]))
    )
