"""Prints an answer as eclingo does, so that scripts written for eclingo can read it."""

from collections.abc import Iterator, Sequence

from ...schemas.traces.record import Record
from ...schemas.traces.solver import ModelFilteringRow, SearchRow
from ...stages.engine.answers.answer import Answer


def eclingo_lines(answer: Answer | None, stopped: bool) -> Iterator[str]:
    yield "Solving..."
    for number, (known, possible) in enumerate(answer.subjective_views() if answer else (), 1):
        yield f"World view: {number}"
        yield " ".join([*(f"&k{{{atom}}}" for atom in known), *(f"&m{{{a}}}" for a in possible)])
    status = "SATISFIABLE" if answer and answer.world_views else "UNSATISFIABLE"
    yield "UNKNOWN" if stopped else status


def statistics_lines(rows: Sequence[Record], seconds: float) -> Iterator[str]:
    enumerated = sum(row.candidates for row in rows if isinstance(row, ModelFilteringRow))
    searched = sum(row.candidates_tested for row in rows if isinstance(row, SearchRow))
    yield f"Time          : {seconds:.3f}s"
    yield f"Candidates    : {enumerated + searched} (Kernels: {enumerated} Search: {searched})"
