"""Line plots as SVG images. Their legends are left to the page, where long names can wrap."""

import base64
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import jinja2
import numpy as np

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
LEFT, RIGHT, TOP, BOTTOM = 50, 462, 10, 220
"""The edges of the drawing, in an image of 480 by 270."""


class Point(NamedTuple):
    x: float
    y: float
    interval: list[float] | None = None


class Plot(NamedTuple):
    title: str
    svg_base64: str
    legend: list[tuple[str, str]]
    """Names, with their colours."""
    note: str


def plot(
    template: jinja2.Template,
    title: str,
    lines: Mapping[str, list[Point]],
    ticks: Mapping[float, list[str]],
    note: str,
) -> Plot:
    """Each of `ticks` has a label, and may have a second one below it."""
    points = [point for line in lines.values() for point in line]
    heights = [value for point in points for value in (point.y, *(point.interval or ()))]
    levels = _round_levels(min(heights), max(heights))
    first, last = min(ticks), max(ticks)

    def across(x: float) -> float:
        return round(float(np.interp(x, [first, last], [LEFT + 12, RIGHT])), 1)

    def up(y: float) -> float:
        return round(float(np.interp(y, [levels[0], levels[-1]], [BOTTOM, TOP])), 1)

    drawn, legend = [], list(zip(lines, itertools.cycle(COLOURS)))
    for name, colour in legend:
        dots = [(across(point.x), up(point.y)) for point in lines[name]]
        ends = [
            (across(p.x), up(p.interval[0]), up(p.interval[1])) for p in lines[name] if p.interval
        ]
        band = [(x, low) for x, low, _ in ends] + [(x, high) for x, _, high in reversed(ends)]
        drawn.append({"colour": colour, "dots": dots, "band": band})
    svg = template.render(
        lines=drawn,
        levels=[(up(level), f"{level:.4g}") for level in levels],
        ticks=[(across(x), labels) for x, labels in ticks.items()],
        left=LEFT,
        right=RIGHT,
        bottom=BOTTOM,
    )
    return Plot(title, base64.b64encode(svg.encode()).decode(), legend, note)


def _round_levels(low: float, high: float) -> list[float]:
    """About five round values that span both."""
    rough = max(high - low, 0.004) / 4
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
    first, last = np.floor(low / step), np.ceil(high / step)
    return list(np.arange(first, max(last, first + 1) + 1) * step)
