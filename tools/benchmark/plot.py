"""Accuracy against training time, a panel for each corpus and mode."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from tools.benchmark.peer_list import PEERS
from tools.benchmark.results import Result, contests
from tools.benchmark.table import title

_STYLES = {"streamhier": ("black", "*", 220)} | {
    name: (f"C{place}", "osD^vPXh"[place % 8], 45) for place, name in enumerate(PEERS)
}


def draw(results: list[Result], file: Path) -> None:
    panels = contests(results)
    columns = min(2, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(5.5 * columns, 3.6 * rows + 0.7), layout="constrained")
    for place, entries in enumerate(panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, place), entries)
    markers = {points.get_label(): points for axes in figure.axes for points in axes.collections}
    if markers:
        figure.legend(handles=list(markers.values()), loc="outside lower center", ncols=3 * columns, frameon=False)
    figure.savefig(file, dpi=130)


def _draw_panel(axes: Axes, entries: list[Result]) -> None:
    for row in entries:
        if row.accuracy is not None and row.training_seconds is not None:
            colour, marker, size = _STYLES[row.system]
            axes.scatter(row.training_seconds, 100 * row.accuracy, size, colour, marker=marker, label=row.system)
    axes.set(title=title(entries[0]), xlabel="Training time, seconds", ylabel="Accuracy, %", xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.1)
    axes.grid(alpha=0.3)
