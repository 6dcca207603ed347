"""A model's summary, for a notebook to show."""

from streamhier.core.results.inspection import Inspection
from streamhier.evaluation.report.markup import tag
from streamhier.evaluation.report.structure import facts

_LEFT = "text-align: left"
_BRANCHES = 8


def summary_html(info: Inspection) -> str:
    """info: as `Model.inspect` gives it. If it has the tree's top level, the largest branches are listed."""
    last = info["history"][-1]
    rows = [*facts(info), ("Last change", f"{last['action']}, {last['time'][:16].replace('T', ' ')} UTC")]
    branches = [node for node in info.get("tree", ()) if len(node["path"]) == 1]
    if largest := sorted(branches, key=lambda node: -node["documents"])[:_BRANCHES]:
        named = [f"{node['title'] or node['path'][0]} ({node['documents']:,})" for node in largest]
        rows.append(("Top level", "; ".join(named + (["…"] if len(branches) > len(largest) else []))))
    caption = tag("caption", f"streamhier model, version {info['version']}", style=f"{_LEFT}; caption-side: top")
    lines = (tag("tr", tag("th", name, style=_LEFT), tag("td", value, style=_LEFT)) for name, value in rows)
    return tag("table", caption, *lines, class_="tex2jax_ignore mathjax_ignore")  # A "$" in a name is no formula.
