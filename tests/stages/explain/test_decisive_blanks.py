"""The table of what to find out next lists a blank exactly if a shown answer depends on it."""

import itertools
import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin import solve
from kenflow.stages.explain import influence
from support import fillings
from support.fillings import Case, Table
from support.random_tables import loaded, random_case
from support.solving import Listener

COUNT = int(os.environ.get("KENFLOW_TEST_EXPLANATIONS", "16"))


def listed(case, listener=None, **settings):
    Path("rules.lp").write_text(case.rules)
    tables = loaded(replace(case, layers=[*case.layers, *(f"%{name}(" for name in case.tables)]))
    facts = {name: name for name in tables}
    chosen = SolveSettings(
        uses="solve", program=["rules.lp"], facts=facts, decisive_blanks=True, **settings
    )
    context = StageContext("run", "solve", "cpu", listener or Listener(), run_chain)
    return solve.run(chosen, tables, context).tables["decisive_blanks"].to_pylist()


def cells(rules, shown, optional=(), **settings):
    columns = {"id": [1, 2], "x": [None, "a"], "y": [None, None]}
    table = Table(
        columns, ["id"], {"x", "y"}, {"x": ["a", "b"], "y": ["a", "b"]}, {}, set(optional)
    )
    rows = listed(Case([rules], {"t": table}, shown.split()), **settings)
    return sorted(f"{row['column_name'] or 'row'}{row['key']}" for row in rows)


def test_a_row_that_qualifies_whatever_its_blank_is_not_listed():
    people = {"id": [7, 8, 9], "work": ["State", None, None], "years": [9, 15, 9]}
    rules = """public(P) :- work(P,"State"). ok(P) :- public(P), years(P,Y), Y > 12.
               ok(P) :- person(P), not public(P). ask(P) :- &m{ok(P)}, not &k{ok(P)}."""
    case = Case([rules], {"person": Table(people, ["id"], {"work"})}, ["ok/1", "ask/1"])
    assert listed(case) == [
        {
            **{"table_name": "person", "key": "9", "column_name": "work", "source": "person.csv"},
            **{"source_row": 3, "answers": 2, "example": "ok(9)", "exact": True, "world_view": 1},
        }
    ]


@pytest.mark.parametrize("semantics", ["g94", "k15"])
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ('e(P) :- x(P,"a"). out(P) :- &m{e(P)}, not &k{e(P)}.', ["x1"]),
        ('e(P) :- x(P,"a"). out(P) :- t(P), not &m{e(P)}.', ["x1"]),
        ('e(P) :- y(P,"a"). i(P) :- &m{e(P)}, not &k{e(P)}. out(P) :- &k{i(P)}, P > 1.', ["y2"]),
        ('e(P) :- x(P,"a"). e(P) :- x(P,"b"). out(P) :- &k{e(P)}.', []),
        ('e(P) :- x(P,"a"). out(P) :- &k{e(P)}. out(P) :- t(P), not &k{e(P)}.', []),
        ("out(P) :- x(P,V), y(P,V).", ["x1", "y1", "y2"]),
        ('out(P) :- x(P,"a"). out(P) :- x(P,"a"), y(P,"a").', ["x1"]),
        ('out(1) :- x(1,"a"). :- x(1,V), not y(1,V).', ["x1", "y1"]),
        ('out(1) :- x(1,"a"). :- x(1,"b").', []),
        ('{out(1)} :- x(1,"a"). z :- out(1), y(1,"a").', ["x1"]),
        ('{c}. out(1) :- c, x(1,"a"). out(1) :- c, y(2,"a"). z :- c, y(1,"a").', ["x1", "y2"]),
        ('c :- not d. d :- not c. out(1) :- c, x(1,"a"). z :- c, y(1,"a").', ["x1"]),
    ],
)
def test_just_the_blanks_that_matter(rules, expected, semantics):
    assert cells(rules, "out/1", semantics=semantics, evidence=True) == expected


def test_an_optional_row_is_listed_without_the_blanks_that_do_not_matter():
    assert cells("out(P) :- x(P,_).", "out/1", optional=[0]) == ["row1"]
    assert cells('out(P) :- x(P,"a").', "out/1", optional=[0]) == ["row1", "x1"]


def test_where_search_gives_up_the_rows_say_so(monkeypatch):
    monkeypatch.setattr(influence, "MOST_CONFLICTS", 1)
    table = Table({"id": list(range(8)), "x": [None] * 8}, ["id"], domains={"x": range(7)})
    case = Case(["clash :- x(P,V), x(Q,V), P < Q."], {"t": table}, ["clash/0"])
    rows = listed(case, listener := Listener())
    assert rows
    assert not any(row["exact"] for row in rows)
    assert any("Search gave up" in warning for warning in listener.warnings)


def test_a_predicate_of_the_tables_name_is_refused():
    with pytest.raises(InputError, match="another table `decisive_blanks`"):
        cells("decisive_blanks(1).", "decisive_blanks/1")


def by_finding_out(case):
    """For each unknown, the atoms whose status can change when it is learnt."""
    unknowns = {}
    for name, table in case.tables.items():
        unknowns |= {(name, row, None): [True, False] for row in table.optional}
        for column, row in itertools.product(table.columns, range(len(table.rows))):
            if table.columns[column][row] is None and row not in table.absent.get(column, ()):
                unknowns[name, row, column] = table.values_for(column)

    def statuses(learnt):
        evidence = [
            f":- exists_{name}({row}), not cell_{column}({row + 1},{fillings.term(value)})."
            if column
            else f":- {'not ' * value}exists_{name}({row})."
            for (name, row, column), value in zip(unknowns, learnt, strict=True)
            if value is not None
        ]
        layers = [case.layers[0] + "".join(evidence), *case.layers[1:]]
        known, possible = fillings.answer(replace(case, layers=layers))
        return {(atom, atom in known) for atom in known + possible}

    states = itertools.product(*([None, *values] for values in unknowns.values()))
    found = {learnt: statuses(learnt) for learnt in states}
    changed = {unknown: set() for unknown in unknowns}
    for (learnt, now), (index, unknown) in itertools.product(found.items(), enumerate(unknowns)):
        before = found[(*learnt[:index], None, *learnt[index + 1 :])]
        changed[unknown] |= {atom for atom, _ in now ^ before}
    return {unknown: atoms for unknown, atoms in changed.items() if atoms}


@pytest.mark.slow
def test_random_tables_agree_with_finding_out_every_way():
    seen = Counter()
    for seed in range(COUNT):
        case = random_case(seed, most_blanks=2)
        person = case.tables["person"]
        narrow = {"age": [1, 3, 6], "pay": [2, 5], "job": ["a", "c"], "town": ["b", "d"]}
        tables = {name: table for name, table in case.tables.items() if f"{name}(" in case.rules}
        case = replace(case, tables=tables | {"person": replace(person, domains=narrow)})
        if re.search(r"^:-|left\(", case.rules, re.MULTILINE):
            continue
        rows = {(r["table_name"], r["source_row"] - 1, r["column_name"]): r for r in listed(case)}
        expected, where = by_finding_out(case), f"seed {seed}\n{case.rules}\n{case.tables}"
        assert rows.keys() >= expected.keys(), where
        assert all(rows[one]["answers"] >= len(atoms) for one, atoms in expected.items()), where
        seen["listed"] += len(rows)
        seen["too many"] += len(rows) - len(expected)
        if "&" not in case.rules:
            assert {one: row["answers"] for one, row in rows.items()} == {
                one: len(atoms) for one, atoms in expected.items()
            }, where
            assert all(row["example"] in expected[one] for one, row in rows.items()), where
    print(seen)
    assert seen["listed"] > COUNT / 4
