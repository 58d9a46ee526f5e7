"""Lets a small stored solve pass for a large one, whose files are read a few rows at a time."""

import contextlib
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq

from kenflow.stages.engine.analysis import surveys
from kenflow.stages.store.layout import file_digest
from kenflow.stages.tables import spool, stored, survey

from .explaining import stored as stored_solve
from .loading import load
from .random_households import loaded, random_case

HOUSEHOLD_RULES = """
adult(P) :- age(P,A), A >= 18.
exposed(P) :- lead(P,L), L > 0.3, not job(P,"vet").
poor(H) :- rent(H,R), #sum{I,P : home(P,H), income(P,I), adult(P)} < 40 + R / 2.0.
#show poor/1. #show exposed/1.
"""
PEOPLE = {
    "key": "id",
    "uncertain_if": "age is not distinct from 56",
    "columns": {
        "income": {"domain": {"min": "low", "max": 90}},
        "job": {"absent_if": "low < 20"},
        "lead": {"ranges": True},
    },
}


@contextlib.contextmanager
def as_large():
    """Within it, every table counts as large, and a survey has few of its rows."""
    with (
        mock.patch.object(spool, "MOST_ROWS_IN_MEMORY", 0),
        mock.patch.object(stored, "ROWS_AT_ONCE", 7),
        mock.patch.object(surveys, "_PIECE_ROWS", 7),
        mock.patch.object(survey, "FIRST_ROWS", 1),
    ):
        yield


def in_row_groups(solve, rows=4):
    """Returns the solve with its tables and results written again, in row groups of this size."""

    def cut(file):
        pq.write_table(file.read(), path := Path(f"cut-{file.path.name}"), rows)
        return file._replace(path=path, digest=file_digest(path))

    return solve._replace(
        inputs={name: cut(file) for name, file in solve.inputs.items()},
        results={name: cut(file) for name, file in solve.results.items()},
    )


def write_households():
    """Writes synthetic households, with ranges, absent cells, uncertain rows and other blanks."""

    def person(n):
        age, income = ("" if n % 11 == 0 else n), ("" if n % 7 == 0 else f"{n % 30}.5")
        job, lead = ["cook", "", "vet", "cook", ""][n % 5], ["2.5", "<0.5", "0.1", "1-3"][n % 4]
        return f"p{n},{n * 7 % 20},{age},{income},{n % 40},{job},{lead}\n"

    people, homes = map(person, range(60)), (f"{n},{n % 6 * 10}\n" for n in range(20))
    Path("people.csv").write_text("id,home,age,income,low,job,lead\n" + "".join(people))
    Path("homes.csv").write_text("id,rent\n" + "".join(homes))


def households(more_rules=""):
    """Returns a stored solve over those."""
    write_households()
    tables = {
        "person": load(path="people.csv", **PEOPLE),
        "household": load(path="homes.csv", key="id"),
    }
    tables = {name: loaded.table for name, loaded in tables.items()}
    return in_row_groups(stored_solve(HOUSEHOLD_RULES + more_rules, tables, evidence=True)[0])


def random_solve(seed):
    """Returns a solve of a random policy over people and households, and its world view."""
    case = random_case(seed, is_plain=False)
    solve, (view,) = stored_solve(case.rules, loaded(case), evidence=True)
    return in_row_groups(solve), view
