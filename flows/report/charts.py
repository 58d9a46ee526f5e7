"""Computes where the points of the report's line charts lie. The template draws them as SVG."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

MOST_LINES = 8

Series = dict[str, list[tuple[datetime, float]]]


class Point(NamedTuple):
    """Lies at percentages of the chart's width and height, so that a chart fits any screen."""

    x: float
    y: float
    title: str


class Line(NamedTuple):
    name: str
    colour: int
    points: list[Point]


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    top: str
    start: datetime
    end: datetime
    left_out: int


def short(number: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def series_of(rows: Iterable[Mapping[str, Any]]) -> Series:
    """Each row has a `line`, a `started_at` and a `value`. The highest line comes first."""
    series: Series = defaultdict(list)
    for row in rows:
        if row["value"] is not None:
            series[row["line"]].append((row["started_at"], float(row["value"])))
    highest = sorted(series, key=lambda name: (-max(value for _, value in series[name]), name))
    return {name: sorted(series[name]) for name in highest}


def colours_of(names: Iterable[str]) -> dict[str, int]:
    """Numbers the first names from 1. The others are not drawn."""
    return dict(zip(dict.fromkeys(names), range(1, MOST_LINES + 1), strict=False))


def line_chart(title: str, series: Series, colours: Mapping[str, int]) -> Chart | None:
    """The axis starts at zero. Returns None for a single run, and where all is zero."""
    shown = {name: series[name] for name in colours if name in series}
    if all(len(points) < 2 for points in shown.values()):
        return None
    times, values = zip(*(point for points in shown.values() for point in points), strict=True)
    start, end, top = min(times), max(times), max(values)
    if not top or start == end:
        return None

    def point(name: str, time: datetime, value: float) -> Point:
        x, y = 100 * (time - start) / (end - start), 100 * (1 - value / top)
        return Point(round(x, 2), round(y, 2), f"{name}, {time:%Y-%m-%d %H:%M:%S}: {value:,.7g}")

    lines = [
        Line(name, colours[name], [point(name, *own) for own in points])
        for name, points in shown.items()
    ]
    return Chart(title, lines, short(top), start, end, len(series) - len(shown))
