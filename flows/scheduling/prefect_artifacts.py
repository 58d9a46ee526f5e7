"""Leaves a run's results in the Prefect UI as artifacts, with links to its report and exports."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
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
# Prefect's older UI, which a team's server may offer, reads cells as Markdown. An invisible
# character in these places keeps a cell from becoming an image, a link or HTML there.
_LINK_OR_TAG = re.compile(r"!(?=\[)|\](?=[(:])|<(?=[a-zA-Z/!?])|:(?=//)")


class Attempt(NamedTuple):
    """Names a run's artifacts. Retry keeps the flow run, and makes a new run of ours in it."""

    run: Run
    flow_run: FlowRun

    @property
    def label(self) -> str:
        return f"Attempt {self.flow_run.run_count}, run {self.run.recorder.run_id}"

    @property
    def is_on_own_server(self) -> bool:
        """Only such a server can hand out the store's files."""
        return self.run.row.prefect_server == OWN_DATABASE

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
    run, tables, changed = attempt.run, list[_Artifact](), None

    @contextlib.contextmanager
    def or_warning(what: str) -> Iterator[None]:
        try:
            yield
        except Exception as lost:
            run.keep_warning(f"Prefect's artifacts lack {what} ({describe(lost)}).")

    # A cancelled run must end soon.
    if (most := run.pipeline.ui_rows) and isinstance(failure, Exception | None):
        run.reporters[0].progress("gathering the rows for Prefect's artifacts")
        with or_warning("some rows"):
            stored = read_run(run.recorder.store, run.recorder.run_id)
            tables += _tables("offending rows", listings.offending_rows(stored, most))
            tables += _tables("rows", listings.results(stored, most))
            tables += _tables("bounds", listings.bounds(stored, most))
            changed = changes(stored, most) if run.finished else None
            tables += _tables("changes", changed.tables if changed else [])
    with or_warning("the counts"):
        for name, rows in tables_of_evidence(run).items():
            if first := rows[:MOST_EVIDENCE_ROWS]:
                texts = [[str(value) for value in row.values()] for row in first]
                tables.append(_table(name, name, [*rows[0]], texts, len(rows)))
    with or_warning("some tables or the links"), get_client(sync_client=True) as client:
        contents = []  # the UI shows a run's artifacts in no order
        keys = _distinct([attempt.key(table.name) for table in tables], "-")
        for table, key in zip(tables, keys, strict=True):
            # Relative, since each server has its own prefix.
            link = f"../../artifacts/artifact/{_send(client, attempt, key, table)}"
            contents.append(f"- [{table.description.splitlines()[0]}]({link})")
        paragraphs = [*_overview(attempt, failure, changed)]
        paragraphs += ["#### Tables", "\n".join(contents)] if contents else []
        about = "Start here: the report, exports and tables"
        overview = _Artifact("report", about, "markdown", "\n\n".join(paragraphs))
        _send(client, attempt, attempt.key(overview.name), overview)


def _send(client: SyncPrefectClient, attempt: Attempt, key: str, artifact: _Artifact) -> UUID:
    data = artifact.data
    if artifact.type == "table" and not attempt.is_on_own_server:
        data = _LINK_OR_TAG.sub(r"\g<0>\\u2060", data)
    request = ArtifactCreate(
        key=key,
        description=attempt.description(artifact.description),
        type=artifact.type,
        data=data,
        flow_run_id=attempt.flow_run.id,
    )
    return client.create_artifact(request).id


def _tables(kind: str, found: Sequence[Listing]) -> list[_Artifact]:
    tables = []
    for number, listing in enumerate(found[:MOST_TABLES], 1):
        about = f"{kind.capitalize()} of {_code(listing.title)}"
        about += f": {_escaped(listing.note)}" if listing.note else ""
        if number == MOST_TABLES < len(found):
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
    """Yields paragraphs of Markdown."""
    run, run_id = attempt.run, attempt.run.recorder.run_id
    if attempt.is_on_own_server:
        yield f"### [Open the whole report]({report_link(run_id)})"
    else:
        command = ["kenflow", "report", run_id, "--store", str(run.recorder.store.root.absolute())]
        yield f"For the whole report, run {_code(shlex.join(command))} on {_code(run.row.machine)}."
    if not run.publication.published:
        yield "#### The run did not complete"
        yield from map(_code, describe(failure).splitlines() if failure else ())
    elif run.publication.rows:
        yield from ("#### Exports", "\n".join(_exports(attempt)))
    if changed:
        yield from (f"#### Since run {changed.before}", _escaped(changed.summary))
        yield "\n".join(f"- {_code(cause)}" for cause in changed.causes[:MOST_TABLES])
        if (rest := len(changed.causes) - MOST_TABLES) > 0:
            yield f"The report has {count(rest, 'more cause')}."


def _exports(attempt: Attempt) -> list[str]:
    """Returns a line for each. It records the digests, without which the links lead nowhere."""
    run, lines, digests = attempt.run, [], {}
    for place, rows in run.publication.rows.items():
        shown = _code(str(place))
        if attempt.is_on_own_server and isinstance(place, Path) and (digest := file_digest(place)):
            digests[str(place.absolute())] = digest
            near = os.path.relpath(place, run.pipeline.folder)
            shown = f"[{_escaped(near)}]({export_link(run.recorder.run_id, digest, place)})"
        lines.append(f"- {shown}: {count(rows, 'row')}")
    run.note(export_digests=digests)
    return lines


def _escaped(text: str) -> str:
    return re.sub(r"[][\\`*_<>&#|~$]", r"\\\g<0>", " ".join(text.splitlines()))


def _code(text: str) -> str:
    """Unlike escaped text, code does not become a link where it looks like an address."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"
