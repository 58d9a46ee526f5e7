"""Leaves a run's results in the Prefect UI as artifacts, with links to its report and exports."""

import contextlib
import json
import re
import shlex
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.objects import FlowRun

from ...stages.store.layout import file_digest
from ...stages.store.solves import read_run
from ..report import listings
from ..report.changes import Changes, changes
from ..report.evidence import tables_of_evidence
from ..report.listings import Listing
from ..runner.crash_notes import OWN_DATABASE
from ..runner.failures import describe
from ..runner.run import Run
from ..terminal import count
from .run_files import export_link, report_link

MOST_EVIDENCE_ROWS = 500
MOST_TABLES = 30
"""Of each kind: results, bounds, changes and offending rows."""
MOST_TABLE_BYTES = 500_000


class Attempt(NamedTuple):
    """Names a run's artifacts. Retry keeps the flow run, and makes a new run of ours in it."""

    run: Run
    flow_run: FlowRun

    @property
    def label(self) -> str:
        return f"Attempt {self.flow_run.run_count}, run {self.run.recorder.run_id}"

    def key(self, name: str) -> str:
        again = f" attempt {self.flow_run.run_count}" * (self.flow_run.run_count > 1)
        words = f"{self.run.pipeline.name[:100]} {name[:100]}{again}".lower()
        return re.sub(r"[^a-z0-9]+", "-", words).strip("-")

    def description(self, markdown: str) -> str:
        return f"{markdown}\n\n{self.label}"


class _Artifact(NamedTuple):
    name: str
    description: str
    type: str
    data: str


def show_results(attempt: Attempt, failure: BaseException | None) -> None:
    """Sends what it can. Prefect is only a view, so what goes wrong here is a warning."""
    run, artifacts, changed = attempt.run, [], None

    @contextlib.contextmanager
    def or_warning(what: str) -> Iterator[None]:
        try:
            yield
        except Exception as lost:
            run.keep_warning(f"Prefect's artifacts lack {what} ({describe(lost)}).")

    # A cancelled run must end soon.
    if (most := run.pipeline.ui_rows) and isinstance(failure, Exception | None):
        run.reporters[0].progress("gathering the rows for Prefect's artifacts")
        with or_warning("the rows"):
            stored = read_run(run.recorder.store, run.recorder.run_id)
            artifacts += _tables("offending rows", listings.offending_rows(stored, most))
            artifacts += _tables("rows", listings.results(stored, most))
            artifacts += _tables("bounds", listings.bounds(stored, most))
            changed = changes(stored, most)
            artifacts += _tables("changes", changed.tables if changed else [])
    for name, rows in tables_of_evidence(run).items():
        if rows:
            texts = [[str(value) for value in row.values()] for row in rows[:MOST_EVIDENCE_ROWS]]
            artifacts.append(_table(name, name, [*rows[0]], texts, len(rows)))
    with or_warning("the links"):
        overview = "\n\n".join(_overview(attempt, failure, changed))
        artifacts.insert(0, _Artifact("report", _contents(run), "markdown", overview))
    with or_warning("some tables"), get_client(sync_client=True) as client:
        keys = _distinct([attempt.key(artifact.name) for artifact in artifacts], "-")
        # The UI puts the latest first.
        for key, artifact in reversed([*zip(keys, artifacts, strict=True)]):
            client.create_artifact(
                ArtifactCreate(
                    key=key,
                    description=attempt.description(artifact.description),
                    type=artifact.type,
                    data=artifact.data,
                    flow_run_id=attempt.flow_run.id,
                )
            )


def _contents(run: Run) -> str:
    return "The whole report" + ", and the exports" * bool(_exports(run))


def _exports(run: Run) -> dict[Path | str, int]:
    return dict(run.publication.rows) if run.publication.published else {}


def _tables(kind: str, found: Sequence[Listing]) -> list[_Artifact]:
    tables = []
    for listing in found[:MOST_TABLES]:
        about = f"{kind.capitalize()} of {_code(listing.title)}"
        about += f": {_escaped(listing.note)}" * bool(listing.note)
        if listing is found[:MOST_TABLES][-1] and len(found) > MOST_TABLES:
            about += f". The report has {count(len(found) - MOST_TABLES, 'more table')}"
        name = f"{kind} {listing.title}"
        tables.append(_table(name, about, listing.headers, listing.rows, listing.total))
    return tables


def _table(
    name: str, about: str, headers: list[str], rows: Sequence[Sequence[str | None]], total: int
) -> _Artifact:
    """The UI shows a table's cells as text. They are sent as text too, or it would round them."""
    # JavaScript would move a column that is named by a number to the front.
    headers = _distinct([header + " " * header.isdigit() for header in headers], " ")
    shown, size = [], 0
    for row in rows:
        written = json.dumps(dict(zip(headers, row, strict=True)))
        if (size := size + len(written)) > MOST_TABLE_BYTES:
            break
        shown.append(written)
    if len(shown) < total:
        about += f"\n\n{len(shown):,} of {count(total, 'row')} are here"
    return _Artifact(name, about, "table", f"[{', '.join(shown)}]")


def _distinct(names: list[str], separator: str) -> list[str]:
    """Numbers each name that came before."""
    taken: dict[str, None] = {}
    for name in names:
        spellings = (f"{name}{separator}{number}" for number in range(2, len(names) + 2))
        taken[next(own for own in (name, *spellings) if own not in taken)] = None
    return list(taken)


def _overview(
    attempt: Attempt, failure: BaseException | None, changed: Changes | None
) -> Iterator[str]:
    """Yields paragraphs of Markdown. Only a server of our own can hand out the store's files."""
    run, run_id = attempt.run, attempt.run.recorder.run_id
    is_linked = run.row.prefect_server == OWN_DATABASE
    yield f"### {attempt.label}"
    if is_linked:
        yield f"**[Open the whole report]({report_link(run_id)})**"
    else:
        store = str(run.recorder.store.root.absolute())
        yield f"For the whole report, on {_code(run.row.machine)}:"
        yield _block(shlex.join(["kenflow", "report", run_id, "--store", store]))
    if failure and not run.publication.published:
        yield from ("#### It did not complete", _block(describe(failure)))
    if exports := _exports(run):
        files = [place for place in exports if is_linked and isinstance(place, Path)]
        digests = {path: digest for path in files if (digest := file_digest(path))}
        run.note(export_digests={str(path.absolute()): digests[path] for path in digests})
        yield "#### Exports"
        for place, rows in exports.items():
            shown = _code(str(place))
            if isinstance(place, Path) and place in digests:
                shown = f"[{_escaped(place.name)}]({export_link(run_id, digests[place], place)})"
            yield f"- {shown}: {count(rows, 'row')}"
    if changed:
        yield from (f"#### Since run {changed.before}", _escaped(changed.summary))
        if changed.causes:
            yield _block("\n".join(changed.causes))


def _escaped(text: str) -> str:
    return "".join(f"&#{ord(c)};" if c in string.punctuation or c < " " else c for c in text)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def _code(text: str) -> str:
    """Unlike escaped text, code does not become a link where it looks like an address."""
    line = " ".join(text.splitlines())
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}"


def _block(text: str) -> str:
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"
