"""Writes the page of `kenflow report`: one file that loads nothing, so it can be mailed."""

import base64
import hashlib
import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import jinja2

from ...stages.audits.auditing import built_in_findings
from ...stages.base.publication import Publication, check_destination
from ...stages.store.layout import Store
from ...stages.store.solves import StoredRun, read_run
from ..runner.verdicts import verdict_of
from ..terminal import count, shortest
from . import listings
from .blanks import blank_charts
from .changes import cause_lines, changes
from .listings import Listing
from .machinery import about_the_stages, over_time

MOST_ROWS = 10_000
FIRST_ROWS = 10

_TEMPLATES = Path(__file__).parent / "templates"
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?|unbounded")

Progress = Callable[[str], None]


def write_report(
    store: Store, run_id: str, path: Path, rows: bool = True, progress: Progress = lambda _: None
) -> None:
    check_destination(path)
    page = report_page(store, run_id, rows, progress)
    publication = Publication()
    with publication.drafting(path, rows=0) as file:
        file.write_text(page, encoding="utf-8", errors="replace")
    publication.publish()


def report_page(
    store: Store, run_id: str, rows: bool = True, progress: Progress = lambda _: None
) -> str:
    """Without `rows` the page has no cell of a table, nor any message that could quote one."""
    run, most = read_run(store, run_id), MOST_ROWS if rows else 0
    progress("reading the results")
    results = listings.results(run, most)
    bounds = [_totals_only(own, most) for own in listings.bounds(run, MOST_ROWS)]
    progress("comparing with the run before")
    changed = changes(run, most)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": count, "grouped": _grouped, "column_classes": _column_classes}
    templates.globals |= {"with_rows": rows, "first_rows": FIRST_ROWS, "run_id": run.run_id}
    script = (_TEMPLATES / "tables.js").read_text(encoding="utf-8")
    return templates.get_template("report.html").render(
        run=run.row,
        results=results,
        bounds=bounds,
        changed=changed,
        cause_lines=cause_lines,
        blanks=blank_charts(run, progress),
        audits=_audits(run, most, progress),
        **about_the_stages(run),
        **over_time(run, [result.title for result in results]),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _totals_only(bound: Listing, most: int) -> Listing:
    """The groups of a bound are cells, and may be single people, so they count as rows."""
    return bound if bound.headers[:1] == ["min"] else bound._replace(rows=bound.rows[:most])


def _audits(run: StoredRun, most: int, progress: Progress) -> dict[str, Any]:
    """An audit has passed only if the run says so. The built-in ones can still fail later."""
    verdicts = listings.verdicts(run)
    failed = [verdict for verdict in verdicts if verdict.offending_rows]
    passed = [verdict for verdict in verdicts if not verdict.offending_rows]
    failing_now = [
        verdict_of(found)
        for found in built_in_findings(run.store, run.run_id, progress)
        if found.offending_rows and found.name not in {own.name for own in failed if own.built_in}
    ]
    own = {verdict.name for verdict in verdicts if not verdict.built_in}
    return {
        "failed": [listings.offenders(verdict, most) for verdict in failed],
        "failing_now": [listings.offenders(verdict, most) for verdict in failing_now],
        "passed": [verdict.name for verdict in passed if not verdict.built_in],
        "built_in": [
            verdict.name
            for verdict in passed
            if verdict.built_in and verdict.name not in {later.name for later in failing_now}
        ],
        "built_in_ran": any(verdict.built_in for verdict in verdicts),
        "not_run": [name for name in run.row.get("audits") or () if name not in own],
    }


def _grouped(end: str) -> str:
    return end if end == "unbounded" else shortest(Decimal(end), ",")


def _column_classes(table: Listing) -> list[str]:
    """Returns each column's class: numbers are aligned and sorted as such, and dates never wrap."""
    columns = ([cell for cell in own if cell is not None] for own in zip(*table.rows, strict=True))
    forms = {"n": _NUMBER, "date": _DATE}
    return [
        next((kind for kind in forms if cells and all(map(forms[kind].fullmatch, cells))), "text")
        for cells in columns
    ]
