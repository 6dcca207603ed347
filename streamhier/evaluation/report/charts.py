"""Small charts as inline SVG."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from streamhier.evaluation.report.markup import Html, joined, tag

_WIDTH, _HEIGHT = 520, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 500, 12, 226
_MOST_TICKS = 6


class Point(NamedTuple):
    x: float
    y: float
    hint: str = ""


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float]  # the first and the last are its ends
    style: str = ",.10g"
    logarithmic: bool = False

    @classmethod
    def linear(cls, title: str, low: float, high: float, style: str = ",.10g", least_step: float = 1e-3) -> "Axis":
        rough = max((high - low) / (_MOST_TICKS - 1), least_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
        last = math.ceil(high / step - 1e-9)
        first = min(math.floor(low / step + 1e-9), last - 1)
        shift = max(0, -first)  # Nothing that is drawn is negative.
        return cls(title, [step * (tick + shift) for tick in range(first, last + 1)], style)

    @classmethod
    def shares(cls, title: str, low: float = 0, high: float = 1) -> "Axis":
        return cls.linear(title, low, high, ".0%", 0.01)

    @classmethod
    def powers(cls, title: str, high: float) -> "Axis":
        return cls(title, [10**power for power in range(max(1, math.ceil(math.log10(high))) + 1)], logarithmic=True)

    def share(self, value: float) -> float:
        low, at, high = (math.log(v) if self.logarithmic else v for v in (self.ticks[0], value, self.ticks[-1]))
        return (at - low) / (high - low)


class Chart(NamedTuple):
    across: Axis
    up: Axis

    def line(self, points: Iterable[Point], kind: str = "line") -> Html:
        places = " ".join(f"{self._x(point.x)},{self._y(point.y)}" for point in points)
        return tag("polyline", points=places, class_=kind)

    def dots(self, points: Iterable[Point], kind: str = "dot") -> Html:
        return joined(
            tag("circle", tag("title", hint), cx=self._x(x), cy=self._y(y), r=4, class_=kind) for x, y, hint in points
        )

    def drawn(self, *marks: Html) -> Html:
        name = f"{self.up.title} against {self.across.title}"
        return tag("svg", *self._frame(), *marks, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=name)

    def _frame(self) -> Iterator[Html]:
        for tick in self.up.ticks:
            y = self._y(tick)
            yield tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, class_="grid")
            yield tag("text", format(tick, self.up.style), x=_LEFT - 8, y=y + 4, text_anchor="end")
        for tick in self.across.ticks:
            yield tag("text", format(tick, self.across.style), x=self._x(tick), y=_BOTTOM + 18, text_anchor="middle")
        yield tag("text", self.across.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 5, text_anchor="middle")
        turned = f"translate(11 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
        yield tag("text", self.up.title, transform=turned, text_anchor="middle")

    def _x(self, value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * self.across.share(value), 1)

    def _y(self, value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * self.up.share(value), 1)
