"""What a `solve` stage's `outputs` and `bounds` add to a run's summary."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from ...schemas.settings.solve import SolveSettings
from ..terminal import count

MOST_GROUPS = 8


def bound_lines(settings: SolveSettings, tables: Mapping[str, pa.Table]) -> Iterator[str]:
    for name in (name for name, output in settings.outputs.items() if output.over):
        counts = {
            row["values"]: row["counts"]
            for row in tables[name]["status"].value_counts().to_pylist()
        }
        statuses = (f"{counts.get(status, 0):,} {status}" for status in ("known", "possible", "no"))
        yield f"{name} over {settings.outputs[name].over}: {', '.join(statuses)}"
    for name, bound in settings.bounds.items():
        table = tables[name]
        several_views = len(table) and table["world_view"][-1].as_py() > 1
        if not len(table):
            yield f"{name}: no rows"
        for row in table[:MOST_GROUPS].to_pylist():
            labels = [f"{column} {row[column]}" for column in bound.by]
            labels += [f"world view {row['world_view']}"] * several_views
            ends = dict.fromkeys(f"{row[end]:,}" for end in ("min", "max"))
            yield f"{', '.join([name, *labels])}: {' to '.join(ends)}"
        if len(table) > MOST_GROUPS:
            yield f"... and {count(len(table) - MOST_GROUPS, 'more row')} of {name}"
