"""Computes where the points of the report's line charts lie. The template draws them as SVG."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

WIDTH, HEIGHT = 420, 140
MOST_LINES = 8


class Point(NamedTuple):
    x: float
    y: float
    title: str


class Chart(NamedTuple):
    title: str
    lines: dict[str, list[Point]]
    top: str
    start: datetime
    end: datetime
    left_out: int


def short(number: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def line_chart(title: str, rows: Iterable[Mapping[str, Any]], top: float = 0) -> Chart | None:
    """Each row has a `line`, a `started_at` and a `value`. The axis starts at zero."""
    series: dict[str, list[tuple[datetime, float]]] = defaultdict(list)
    for row in rows:
        if row["value"] is not None:
            series[row["line"]].append((row["started_at"], float(row["value"])))
    if not series:
        return None
    highest = sorted(series, key=lambda name: (-max(value for _, value in series[name]), name))
    shown = {name: sorted(series[name]) for name in highest[:MOST_LINES]}
    times, values = zip(*(point for points in shown.values() for point in points), strict=True)
    start, end, top = min(times), max(times), top or max(values) or 1
    lines = {
        name: [
            Point(
                round(WIDTH * ((time - start) / (end - start) if end > start else 0.5), 1),
                round(HEIGHT * (1 - value / top), 1),
                f"{name}, {time:%Y-%m-%d %H:%M:%S}: {value:,.6g}",
            )
            for time, value in points
        ]
        for name, points in shown.items()
    }
    return Chart(title, lines, short(top), start, end, len(series) - len(shown))
