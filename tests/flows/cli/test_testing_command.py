import textwrap
from pathlib import Path

import pytest

PIPELINE = """\
name: t
params: {people: , out: , limit: 40}
stages:
  people:
    uses: load
    path: ${people}
    key: id
    columns: {hours: {domain: [20, 60]}, pay: {scale: 100}}
  decide:
    uses: solve
    program: rules.lp
    facts: {person: people}
    constants: {limit: "${limit}"}
    outputs:
      eligible: {columns: id, over: people}
      cost: {columns: [id, amount]}
    bounds:
      spend: {sum: cost.amount, by: region}
      heads: {count: eligible}
  refused: {uses: sql, query: "select id, 1.50 as fee from decide.eligible where status = 'no'"}
  out: {uses: export, input: decide.spend, path: "${out}"}
audits:
  budget: from decide.spend where max > 500
tests:
  one:
    given:
      people:
        - {id: 1, hours: 45, pay: 1.5, region: north}
        - {id: 2, pay: 2, region: north}
        - {id: 3, hours: 10, pay: 9, region: "007"}
"""
RULES = "eligible(P) :- hours(P, H), H >= limit. cost(P, A) :- eligible(P), pay(P, A)."


def write(rest, pipeline=PIPELINE, rules=RULES):
    Path("rules.lp").write_text(rules)
    Path("p.yaml").write_text(pipeline + textwrap.indent(textwrap.dedent(rest), "    "))


def test_passing_tests_leave_nothing_behind(kenflow):
    write("""
        expect:
          decide.eligible: {known: [1], possible: [2], no: [3]}
          decide.cost: {known: [[1, 150]], possible: [[2, 200]], no: [3]}
          decide.heads: {min: 1, max: 2}
          decide.spend: [{region: north, min: 150, max: 350}, {region: "007", min: 0, max: 0}]
          refused: [{id: 3, fee: 1.5}]
        audits: {budget: pass}
    """)
    with Path("p.yaml").open("a") as file:
        file.write("""
  two:
    params: {limit: 5}
    given:
      people: |
        id,hours,pay,region
        3,?,9,south
    expect: {refused: []}
    audits: {budget: fail}
""")
    assert kenflow("test", "p.yaml").stdout == "pass  one\npass  two\n2 tests passed.\n"
    assert {path.name for path in Path().iterdir()} == {"p.yaml", "rules.lp"}


def test_a_failure_shows_expected_beside_actual(kenflow):
    write("""
        expect:
          decide.eligible: {known: [3], no: [1]}
          decide.spend: [{region: north, min: 150, max: 300}, {region: east, min: 0, max: 0}]
          refused: []
        audits: {budget: fail}
    """)
    done = kenflow("test", "p.yaml", status=3)
    assert "FAIL  one (p.yaml:25)" in done.stdout
    assert "decide.eligible id: 3 known no" in " ".join(done.stdout.split())
    assert "1 of 1 test failed" in done.stderr
    report = kenflow.json("test", "p.yaml", status=3)
    assert not report["passed"]
    assert [tuple(one.values()) for one in report["tests"][0]["differences"]] == [
        ("decide.eligible", {"id": 3}, "known", "no"),
        ("decide.eligible", {"id": 1}, "no", "known"),
        ("decide.eligible", {"id": 2}, "no", "possible"),
        ("decide.spend", {"region": "north"}, {"min": 150, "max": 300}, {"min": 150, "max": 350}),
        ("decide.spend", {"region": "east"}, {"min": 0, "max": 0}, None),
        ("decide.spend", {"region": "007"}, None, {"min": 0, "max": 0}),
        ("refused", {"id": 3, "fee": 1.5}, None, "this row"),
        ("audits", {"name": "budget"}, "fail", "pass"),
    ]


def test_rules_with_no_world_view_fail_the_test(kenflow):
    write("expect: {decide.eligible: {no: [1]}}", rules=f"{RULES} :- person(1).")
    assert "has no world view" in kenflow("test", "p.yaml", status=3).stdout
    anyhow = PIPELINE.replace("    constants:", "    world_views: all\n    constants:")
    write("expect: {decide.eligible: {no: [1]}}", anyhow, f"{RULES} :- person(1).")
    assert "0 world views" in kenflow("test", "p.yaml", status=3).stdout


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("", "p.yaml:25: `one`: say what to `expect`"),
        ("expected: {}", "p.yaml:31: unknown key `expected`. Did you mean `expect`?"),
        ("expect: {decide.eligible: {knwon: [1]}}", "Did you mean `known`?"),
        ("expect: {decide.eligable: []}", "p.yaml:31: there is no table `decide.eligable`"),
        ("expect: {decide.cost: {known: [1]}}", "is written [id, amount]"),
        ("expect: {decide.heads: {known: [1]}}", "has no statuses"),
        ("expect: {decide.heads: {least: 1}}", "has no column `least`"),
        ("audits: {budgit: pass}", "Did you mean `budget`?"),
        ("  decide: [{a: 1}]\nexpect: {refused: []}", "no `load` stage `decide`"),
        ("    - {id: 4, pay: 0.001}\nexpect: {refused: []}", 'p.yaml:31: "0.001" in column `pay`'),
        ("    - {id: 2}\nexpect: {refused: []}", "31: the key `id` = 2 is repeated from p.yaml:29"),
    ],
)
def test_mistakes_are_placed(kenflow, rest, message):
    write(rest)
    assert message in kenflow("test", "p.yaml", status=2).stderr


def test_rows_get_the_real_files_columns_in_its_order(kenflow):
    Path("links.csv").write_text("Source,Target\n")
    Path("people.csv").write_text("id,hours,pay\n")
    Path("rules.lp").write_text("to(B) :- link(_,B). busy(P) :- hours(P,H), H > 9, pay(P,0).")
    Path("p.yaml").write_text("""
name: t
stages:
  links: {uses: load, path: links.csv}
  people: {uses: load, path: people.csv, key: id, columns: {pay: {scale: 100}}}
  decide: {uses: solve, program: rules.lp, facts: {link: links, person: people}}
tests:
  one:
    given: {links: [{target: 2, source: 1}], people: [{id: 1}]}
    expect: {decide.to: {known: [2]}, decide.busy: {possible: [1]}}
""")
    assert "1 test passed" in kenflow("test", "p.yaml").stdout


def test_a_pipeline_with_no_tests_is_shown_one(kenflow):
    write("", PIPELINE.partition("tests:")[0])
    assert "decide.eligible: {known: [1]" in kenflow("test", "p.yaml", status=2).stderr


def test_check_finds_a_misspelt_column_of_a_bound(kenflow):
    write("", PIPELINE.partition("tests:")[0].replace("by: region", "by: regoin"))
    Path("people.csv").write_text("id,hours,pay,region\n")
    done = kenflow(
        "check", "p.yaml", "--param", "people=people.csv", "--param", "out=o.csv", status=2
    )
    assert "p.yaml:18: `cost` has no column `regoin`. Did you mean `region`?" in done.stderr


def test_decimals_dates_and_ranges_are_compared_by_value(kenflow):
    Path("rules.lp").write_text("cost(P, I/3, D+1) :- income(P, I), seen(P, D).")
    Path("p.yaml").write_text("""\
name: t
params: {people: }
stages:
  people: {uses: load, path: "${people}", key: id, columns: {income: {type: decimal, ranges: true}}}
  decide: {uses: solve, program: rules.lp, facts: {p: people}, bounds: {spend: {sum: cost.arg2}}}
tests:
  right:
    given: &rows
      people:
        - {id: 1, income: 10.5, seen: 2026-01-31}
        - {id: 2, income: ">=1", seen: 2026-01-31T08:30:00}
    expect:
      decide.cost: {known: [[1.0, 3.50, 2026-02-01], [2, null, "2026-02-01 08:30"]]}
      decide.spend: {min: 3.833333333333, max: null}
      people: [{seen: "2026-01-31T01:00+01:00"}, {seen: 2026-01-31T08:30:00Z}]
  day-numbers:
    given: {people: [{id: 1, income: 3, seen: 1970-01-10}]}
    expect: {decide.cost: {known: [[1, 1, 10]]}}
  wrong:
    given: *rows
    expect: {decide.spend: {min: 3.83, max: null}}
""")
    right, day_numbers, wrong = kenflow.json("test", "p.yaml", status=3)["tests"]
    assert right["passed"]
    assert day_numbers["passed"]
    assert [found["actual"] for found in wrong["differences"]] == [
        {"min": 3.833333333333, "max": None}
    ]
