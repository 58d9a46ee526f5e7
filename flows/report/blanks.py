"""Counts the answers that each column's blanks hold up, for the report's bar charts."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import AuditError, KenflowError
from ...schemas.settings.solve import DECISIVE_BLANKS
from ...stages.base.context import StageContext
from ...stages.store.solves import StoredRun
from ...stages.store.stored_files import StoredFile
from ...stages.tables.cells import pc
from ...stages.tables.sheets import sheet_columns
from ...stages.tables.stored import pieces_of
from ..runner.chain import run_chain
from ..terminal import count
from .listings import settings_of

MOST_BARS = 10
# A stage that kept neither reasons nor decisive blanks is solved again, within these limits.
MOST_ROWS, MOST_SECONDS = 200_000, 10

_CURE = "Set `why: true` on an output, or `decisive_blanks: true` on the stage."


class Bar(NamedTuple):
    label: str
    size: int
    detail: str = ""


class BarChart(NamedTuple):
    title: str
    note: str
    bars: list[Bar]
    """The longest first."""
    left_out: int = 0


class _Progress(NamedTuple):
    """Reports a second solve, whose warnings the run has given already."""

    show: Callable[[str], None]

    def warn(self, message: str) -> None: ...

    def progress(self, message: str) -> None:
        self.show(message)


def blank_charts(run: StoredRun, progress: Callable[[str], None]) -> list[BarChart]:
    charts: list[BarChart] = []
    for stage, row in run.completed().items():
        if row["kind"] == "solve" and row.get("world_views") != 0:
            with contextlib.suppress(AuditError):  # the page's audits name a damaged file
                charts += _of_stage(run, stage, progress)
    return charts


def _of_stage(run: StoredRun, stage: str, progress: Callable[[str], None]) -> Iterator[BarChart]:
    tables, row = run.tables_of(stage), run.stages[stage]
    view = " In the first world view only." * ((row.get("world_views") or 1) > 1)
    sheets = [file for file in tables.values() if "ask" in sheet_columns(file.schema())]
    columns = _columns_read(run, stage) if sheets else set[str]()
    for file in sheets:
        if bars := _asked(file, columns):
            note = "How many possible rows have this as the blank to find out next."
            yield _chart(f"{stage}.{file.name}", note + view, bars)
    if DECISIVE_BLANKS in tables and "answers" in tables[DECISIVE_BLANKS].headers():
        pieces = tables[DECISIVE_BLANKS].pieces()
    elif sheets or not _may_have_unknowns(run, stage):
        return
    elif row["rows_in"] > MOST_ROWS:
        yield BarChart(stage, f"Not counted, since it has over {MOST_ROWS:,} rows. {_CURE}", [])
        return
    else:
        try:
            pieces = _solved_again(run, stage, progress)
        except KenflowError:
            fault = f"solving it again failed, or took over {MOST_SECONDS} seconds"
            yield BarChart(stage, f"Not counted, since {fault}. {_CURE}", [])
            return
    bars, is_exact = _decisive(pieces)
    if bars:
        note = "How many answers depend on these blanks. One that depends on two counts twice."
        doubt = " Search gave up on some, so these are upper bounds." * (not is_exact)
        yield _chart(stage, note + doubt + view, bars)


def _may_have_unknowns(run: StoredRun, stage: str) -> bool:
    """An uncertain row has no domain, but it makes some answer possible."""
    own = [row for row in [*run.domains, *run.files] if row["stage"] == stage]
    return run.stages[stage]["rows_in"] > 0 and any(
        row.get("blanks") or row.get("possible") for row in own
    )


def _chart(title: str, note: str, bars: list[Bar]) -> BarChart:
    bars = sorted(bars, key=lambda bar: (-bar.size, bar.label))
    return BarChart(title, note, bars[:MOST_BARS], len(bars[MOST_BARS:]))


def _first_view(piece: pa.Table) -> pa.Table:
    return piece.filter(pc.field("world_view") == 1)


def _columns_read(run: StoredRun, stage: str) -> set[str]:
    tables = map(run.table, settings_of(run, stage).get("facts", {}).values())
    return {header for table in tables for header in table.headers()}


def _column_of(ask: str, columns: Collection[str]) -> str:
    """Takes the row's key out of `income of member 102` or `whether link (a, b) exists`."""
    if ask in columns:
        return ask
    if row := re.fullmatch(r"whether (\S+) .*exists", ask, re.DOTALL):
        return f"whether a row of {row[1]} exists"
    # A column's own name may have an `of` in it.
    column = max((name for name in columns if ask.startswith(f"{name} of ")), key=len, default="")
    cell = re.match(rf"({re.escape(column) or '.+?'}) of (\S+) ", ask)
    return f"{cell[2]}.{cell[1]}" if cell else ask


def _asked(sheet: StoredFile, columns: Collection[str]) -> list[Bar]:
    sizes = Counter[str]()
    for piece in sheet.pieces(["ask", "world_view"]):
        for row in _first_view(piece)["ask"].drop_null().value_counts().to_pylist():
            sizes[_column_of(row["values"], columns)] += row["counts"]
    return [Bar(label, size) for label, size in sizes.items()]


def _decisive(pieces: Iterable[pa.Table]) -> tuple[list[Bar], bool]:
    """Returns a bar for each column, and whether all of them are exact."""
    answers, blanks, is_exact = Counter[tuple[str, bool]](), Counter[tuple[str, bool]](), True
    for piece in pieces:
        groups = _first_view(piece).group_by(["table_name", "column_name"])
        totals = groups.aggregate([("answers", "sum"), ("exact", "all"), ([], "count_all")])
        for row in totals.to_pylist():
            table, column = row["table_name"], row["column_name"]
            key = f"{table}.{column}" if column else f"whether a row of {table} exists", not column
            answers[key] += row["answers_sum"]
            blanks[key] += row["count_all"]
            is_exact &= row["exact_all"]
    return [
        Bar(label, size, count(blanks[label, is_row], "row" if is_row else "blank"))
        for (label, is_row), size in answers.items()
    ], is_exact


def _solved_again(
    run: StoredRun, stage: str, progress: Callable[[str], None]
) -> Iterable[pa.Table]:
    from ...stages.builtin.solve import solve_whole  # The engine is slow to import.
    from ...stages.engine.solving.views import Deadline
    from ...stages.upstream.along import Whole

    progress(f"{stage}: finding the blanks that its answers depend on")
    (solve,) = run.solves(stage)
    only_blanks = {"outputs": {}, "bounds": {}, "plain_sql": False, "decisive_blanks": True}
    settings = solve.settings.model_copy(update=only_blanks | {"time_limit": MOST_SECONDS})
    facts = solve.any_tables()
    inputs = {settings.facts.get(name, name): table for name, table in facts.items()}
    context = StageContext(run.run_id, stage, "cpu", _Progress(progress), run_chain)
    whole = Whole(solve.sources(), facts, settings)
    result = solve_whole(whole, inputs, context, Deadline.after(MOST_SECONDS))
    return pieces_of(result.tables[DECISIVE_BLANKS])
