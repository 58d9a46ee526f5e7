"""Carries out `run --from --to`, and says how each of its runs ended."""

from itertools import takewhile
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from ...schemas.errors import InputError, KenflowError
from ...stages.base.files import read_bytes
from ...stages.store.layout import Store
from ..pipeline.parameters import RUN_DATE
from ..pipeline.pipeline import GivenParams, Pipeline
from ..pipeline.pipeline_file import read_outline, read_pipeline
from ..report.summary import findings_as_json
from ..runner.backfill import Turn, still_missing, turns
from ..runner.failures import describe
from ..terminal import count, keeping_stdout_for_results, print_json, printable
from .options import terminal
from .runner import Runner


class Period(NamedTuple):
    first: str
    last: str
    only_missing: bool


class _FailedRunsError(KenflowError):
    """Ends a backfill with the exit status of its first failure."""


def backfill(
    runner: Runner, given: GivenParams, period: Period, dry_run: bool, as_json: bool
) -> None:
    """A failed run does not stop the rest. Ctrl-C does."""
    if RUN_DATE in given.values:
        raise InputError(f"--from gives each run its `{RUN_DATE}`. Leave out that --param.")
    file, _ = read_outline(runner.path, read_bytes(runner.path))
    wanted = turns(file, period.first, period.last)
    labels = _labels(wanted, file.schedule.timezone if file.schedule else "UTC")
    pipeline = _read(runner, given, wanted[0])  # a mistake in it is told once, before any run
    if period.only_missing:
        wanted = still_missing(wanted, Store.at(runner.store), file.name)
    params = [f"{name}={pipeline.masked(value)}" for name, value in given.values.items()]

    def again(first: str, only_missing: bool) -> str:
        flags = ["--from", first, "--to", period.last, *["--missing"] * only_missing]
        flags += [word for param in params for word in ("--param", param)]
        return runner.again(*flags, *["--force"] * runner.force)

    rows, failures = [], {}
    try:
        for turn in wanted:
            row = {RUN_DATE: turn.run_date, "scheduled_for": turn.due, "status": "planned"}
            if not dry_run and (failure := _run(runner, given, turn, row)):
                failures[labels[turn]] = failure
            rows.append(row)
            terminal.clear()
            if not as_json:
                print(printable(f"{labels[turn]}  {_outcome(row)}"), flush=True)
    except (KenflowError, KeyboardInterrupt) as stop:
        # --missing would pass over the days that an earlier backfill completed.
        done = takewhile(lambda row: row["status"] == "completed", rows)
        for turn in wanted[len(list(done)) :][:1]:
            first = period.first if turn == wanted[0] else labels[turn]
            stop.add_note(f"To go on: {again(first, period.only_missing)}")
        raise
    if as_json:
        print_json({"runs": rows, "failed": len(failures)})
    elif dry_run:
        print(f"Would make {count(len(rows), 'run')}.")
    else:
        print(f"{count(len(rows) - len(failures), 'run')} completed, {len(failures):,} failed.")
    if failures:
        lines = [f"{label} failed: {describe(failure)}" for label, failure in failures.items()]
        lines.append(f"To try those again: {again(period.first, only_missing=True)}")
        error = _FailedRunsError("\n".join(lines))
        error.exit_status = getattr(next(iter(failures.values())), "exit_status", 1)
        raise error


def _read(runner: Runner, given: GivenParams, turn: Turn) -> Pipeline:
    with keeping_stdout_for_results():
        values = {**given.values, RUN_DATE: turn.run_date}
        return read_pipeline(runner.path, given._replace(values=values))


def _run(runner: Runner, given: GivenParams, turn: Turn, row: dict[str, Any]) -> Exception | None:
    """Fills in the row, and returns the failure if there is one."""
    current, failure = None, None
    try:
        current = runner.new_run(_read(runner, given, turn))
        runner.carry_out(current, scheduled_for=turn.due, backfilled=True)
    except Exception as error:
        was_stopped = error.__cause__ and not isinstance(error.__cause__, Exception)
        if was_stopped or (current and current.row.status == "cancelled"):
            raise
        # Its traceback would keep the run's tables in memory until the end.
        failure = KenflowError(describe(error))
        failure.exit_status = getattr(error, "exit_status", 1)
    finished = current.finished if current else {}
    published = current.publication.rows if current and not failure else {}
    row |= {
        "run_id": current and current.recorder.run_id,
        "status": "failed" if failure else "completed",
        "reused": {
            name: own.row.reused_from for name, own in finished.items() if own.row.reused_from
        },
        "exports": {str(place): rows for place, rows in published.items()},
        "audits": findings_as_json(
            [f for f in current.findings if f.offending_rows] if current else []
        ),
        "error": failure and str(failure),
    }
    return failure


def _outcome(row: dict[str, Any]) -> str:
    if row["status"] == "planned":
        return "would run"
    parts = [f"run {row['run_id']}"] * bool(row["run_id"])
    parts += [f"{count(len(row['reused']), 'stage')} reused"] * bool(row["reused"])
    parts += [f"{count(sum(row['exports'].values()), 'row')} exported"] * bool(row["exports"])
    return f"{row['status']:<9}  {', '.join(parts)}"


def _labels(wanted: list[Turn], zone: str) -> dict[Turn, str]:
    """Names each by its day, with the time of day if a day has several."""
    is_daily = len({turn.run_date for turn in wanted}) == len(wanted)
    return {
        turn: turn.due.astimezone(ZoneInfo(zone)).isoformat()
        if turn.due and not is_daily
        else turn.run_date
        for turn in wanted
    }
