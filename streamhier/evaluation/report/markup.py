"""Building HTML. Whatever is not `Html` already is escaped, so users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape


class Html(str):
    """Markup that is safe as it stands."""


def joined(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`class_` gives class, and `data_node` data-node."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>{joined(children)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> Html:
    """The first `left` columns are words, and the others numbers."""

    def line(cell: str, values: Sequence[object]) -> Html:
        kinds = ["words"] * left + ["number"] * len(values)
        return tag("tr", *(tag(cell, value, class_=kind) for value, kind in zip(values, kinds, strict=False)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body), class_="scroll")


def note(*text: object) -> Html:
    return tag("p", *text, class_="note")
