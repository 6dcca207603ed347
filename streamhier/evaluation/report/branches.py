"""The parts of the page that are about the taxonomy itself: where errors flow between its branches, and advice."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamhier.core.results.advice import Advice
from streamhier.evaluation.advice.wording import lines_of
from streamhier.evaluation.report.findings import Findings
from streamhier.evaluation.report.markup import Html, joined, note, table, tag
from streamhier.taxonomy.tree import ROOT, Taxonomy

_FLOWS = 16  # the largest
_WIDTH, _LEFT, _RIGHT, _BAR = 1000, 310, 690, 6
_BANDS, _GAP, _TOP = 220, 14, 26  # the height of all the bands together, and what lies between two branches
_LETTERS = 40  # of a name


def error_flows(findings: Findings) -> Html:
    """Under the first node that has several children."""
    taxonomy, fork = findings.taxonomy, ROOT
    children = taxonomy.children()
    while len(children.get(fork, ())) == 1:
        fork = children[fork][0]
    flows = {(one.true, one.answered): one.count for one in findings.confusions.at(fork)[:_FLOWS]}
    if not flows:
        return note("No document went to another branch than its own.")
    scale = _BANDS / sum(flows.values())
    sides = [_totals(flows, side) for side in range(2)]
    tops = [dict(zip(totals, _tops(list(totals.values()), scale), strict=True)) for totals in sides]
    marks = [tag("text", "Belongs under", x=_LEFT, y=12, text_anchor="end"), tag("text", "Went to", x=_RIGHT, y=12)]
    for side, totals in enumerate(sides):
        for node, count in totals.items():
            marks += _bar(side, _name(taxonomy, node), count, tops[side][node], count * scale)
    starts, ends = tops[0].copy(), tops[1].copy()
    for true, answered in sorted(flows, key=lambda pair: (tops[0][pair[0]], tops[1][pair[1]])):
        height = flows[true, answered] * scale
        left, right, middle = starts[true] + height / 2, ends[answered] + height / 2, (_LEFT + _RIGHT) / 2
        starts[true], ends[answered] = starts[true] + height, ends[answered] + height
        hint = tag("title", f"{_name(taxonomy, true)} → {_name(taxonomy, answered)}: {flows[true, answered]:,}")
        curve = f"M{_LEFT},{left:.1f} C{middle},{left:.1f} {middle},{right:.1f} {_RIGHT},{right:.1f}"
        marks.append(tag("path", hint, d=curve, stroke_width=f"{max(height, 1):.1f}", class_="flow"))
    height = _TOP + _BANDS + _GAP * max(map(len, sides))
    shown, lost = sum(flows.values()), findings.lost[fork]
    about = note(
        f"The {len(flows)} largest flows, with {shown:,} of the {lost:,} documents that went to another branch."
    )
    box = f"0 0 {_WIDTH} {height}"
    picture = tag("svg", *marks, viewBox=box, role="img", aria_label="Errors between branches", class_="flows")
    return joined([about, picture])


def advice_table(advice: Advice | None, taxonomy: Taxonomy) -> Html:
    if advice is None:
        return note("Advice rests on stored documents, and this model has none.")
    if not (rows := [(tag("bdi", line.summary), tag("bdi", line.evidence)) for line in lines_of(advice, taxonomy)]):
        return note("The documents show nothing to change.")
    about = note("From the training documents. ", tag("code", "streamhier advise"), " lists more, in a table to tick.")
    return joined([about, table(("Change", "Evidence"), rows, left=2)])


def _totals(flows: dict[tuple[int, int], int], side: int) -> dict[int, int]:
    """By branch, the largest first."""
    totals = Counter[int]()
    for pair, count in flows.items():
        totals[pair[side]] += count
    return dict(totals.most_common())


def _tops(counts: Sequence[int], scale: float) -> Iterator[float]:
    top = float(_TOP)
    for count in counts:
        yield top
        top += count * scale + _GAP


def _bar(side: int, name: str, count: int, top: float, height: float) -> list[Html]:
    x, anchor = (_RIGHT + _BAR + 6, "start") if side else (_LEFT - _BAR - 6, "end")
    shown = name if len(name) <= _LETTERS else name[: _LETTERS - 1] + "…"
    return [
        tag("rect", x=_RIGHT if side else _LEFT - _BAR, y=f"{top:.1f}", width=_BAR, height=f"{max(height, 1):.1f}"),
        tag("text", f"{shown} ({count:,})", x=x, y=f"{top + height / 2 + 4:.1f}", text_anchor=anchor),
    ]


def _name(taxonomy: Taxonomy, node: int) -> str:
    return taxonomy.titles.get(node) or taxonomy.names.get(node) or "No label"
