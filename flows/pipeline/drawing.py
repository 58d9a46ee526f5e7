"""Draws a pipeline's graph: as Mermaid text for `check`, and on a grid for the report."""

import graphlib
from collections import Counter
from collections.abc import Mapping, Sequence

from .pipeline import Pipeline


def mermaid(pipeline: Pipeline) -> str:
    # Numbered, since a stage may be called `end`, or anything else that Mermaid reserves.
    nodes = {stage.name: f"s{number}" for number, stage in enumerate(pipeline.stages)}
    lines = [f'{nodes[s.name]}["{s.name}<br>{_label(s.settings.uses)}"]' for s in pipeline.stages]
    readers = [(nodes[stage.name], stage.references) for stage in pipeline.stages]
    for number, audit in enumerate(pipeline.audits):
        lines.append(f'a{number}{{{{"{_label(audit.name)}<br>audit"}}}}')
        readers.append((f"a{number}", audit.references))
    for node, references in readers:
        for stage, output in dict.fromkeys((table.stage, table.output) for table in references):
            label = f'|"{_label(output)}"|' if output else ""
            lines.append(f"{nodes[stage]} -->{label} {node}")
    return "\n    ".join(["flowchart LR", *lines])


def _label(text: str) -> str:
    return "".join(c if c.isalnum() or c in " _-.:" else f"#{ord(c)};" for c in text)


def grid(graph: Mapping[str, Sequence[str]]) -> dict[str, tuple[int, int]]:
    """The column and row of each stage, with every edge pointing to the right."""
    places: dict[str, tuple[int, int]] = {}
    heights: Counter[int] = Counter()
    for stage in graphlib.TopologicalSorter(graph).static_order():
        column = max((places[need][0] + 1 for need in graph.get(stage, ())), default=0)
        places[stage] = column, heights[column]
        heights[column] += 1
    return places
