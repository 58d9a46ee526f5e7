"""Explains the rows of views, and finds the blanks that decide them."""

import json
import re

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.explain.errors import CannotExplainError
from kenflow.stages.queries.spelling import row_text
from support.explaining import nodes, texts, why
from support.loading import load
from support.random_queries import FAMILIES, random_case
from support.seeds import PROGRAMS
from support.stored_queries import stored_case, stored_queries
from support.verifying import forged

PEOPLE = """id,name,age,weight,height,job,hh,income
1,Ann,45,95.0,1.75,nurse,A,9000
2,Bob,60,120.5,,,A,
3,Cy,45,80.0,,clerk,B,500
4,O'Di,,70.0,1.6,clerk,B,700
"""
RANGES = {"height": (1.5, 2.0), "age": (0, 100), "income": (0, 50_000)}
INVITED = """create view measured as
  select id, age, weight / (height * height) as bmi from people;
create view invited as
  select id from measured where bmi >= 30 or (age >= 50 and bmi >= 27);
"""
MADE_UP = re.compile(r"sql__|__kenflow|:-|#sum|#count|<question|@|u0001")


def solved(sql, orders="cust,amount\n1,10\n,30\n", **settings):
    columns = {name: {"domain": {"min": low, "max": high}} for name, (low, high) in RANGES.items()}
    key = {"key": "id"} if "rules" in settings else {}
    tables = {
        "people": load(PEOPLE, path="people.csv", columns=columns, **key).table,
        "orders": load(orders, path="orders.csv").table,
    }
    return stored_queries(sql, tables, **settings)


def test_a_possible_row_gets_its_cut_off_and_the_conditions_on_each_side():
    found = why(solved(INVITED), "invited(3)")
    assert (found["atom"], found["status"]) == ("invited(3)", "possible")
    (blank,) = nodes(found, "blank")
    assert "`height` of people.csv row 4: it holds for up to about 1.633" in blank["text"]
    assert (blank["table"], blank["key"], blank["column"]) == ("people", {"id": 3}, "height")
    _, holds, fails = found["reasons"]
    assert "`bmi >= 30` is true: 80 / (height * height) >= 30" in texts(holds)
    assert "`bmi` is 80 / (height * height) for people.csv row 4 (policy.sql:2:19)" in texts(holds)
    assert texts(fails)[-2:] == [
        "`age >= 50` is false: 45 < 50 (policy.sql:4:47)",
        "`age` is 45 in people.csv row 4",
    ]
    assert {(n["line"], n["sql"]) for n in nodes(fails, "condition")} >= {(4, "age >= 50")}


def test_a_row_may_be_asked_about_in_several_ways():
    solve = solved(INVITED + "create view named as select name, id % 2 = 0 as even from people;")
    statuses = {
        "measured(1, 45, 31.020408163265)": "known",
        "measured(2, _, null)": "known",
        "MEASURED(bmi = 20, id = 3)": "possible",
        "measured where bmi > 60": "false",
        "invited(9)": "false",
        "named('O''Di', true)": "known",
        'named("Ann", true)': "false",
        "named(Ann, false)": "known",
    }
    assert {asked: why(solve, asked)["status"] for asked in statuses} == statuses
    assert texts(why(solve, "invited(9)"))[-1] == "the row of people.csv with id = 9 does not exist"
    for asked, message in {
        "invite(1)": "no view `invite`. Did you mean `invited`",
        "invited(1, 2)": r"has the columns \(id\)",
        "invited(idd = 1)": "no column `idd`. Did you mean `id`",
        "invited(x)": "holds numbers",
        "invited(null)": "never null",
        "invited(1": "is not a row",
        "invited where id = 1; select 1": "one condition",
        None: "Name a row of a view",
    }.items():
        with pytest.raises(InputError, match=message):
            why(solve, asked)


@pytest.mark.parametrize(
    ("sql", "asked", "status", "said"),
    [
        (
            "select hh from people group by hh having sum(income) <= 19000",
            "policy(A)",
            "possible",
            ["it holds for at most 10000; it fails for", "takes 9000 from people.csv row 2"],
        ),
        (
            "select name from people where id not in (select cust from orders)",
            "policy(Ann)",
            "false",
            ["`id not in (select cust from orders)` finds a match", "is 1 in orders.csv row 2"],
        ),
        (
            "select name, amount from people left join orders on cust = id",
            "policy(Bob, null)",
            "possible",
            ["finds no match for people.csv row 3", "`cust` of orders.csv row 3 is 2"],
        ),
        (
            "select id from people where age not between 18 and 50 or not job = 'nurse'",
            "policy(1)",
            "false",
            ["in `age not between 18 and 50`, 45 >= 18", "`job = 'nurse'` is true"],
        ),
        (
            "select id, known(age >= 18) from people",
            "policy(4, false)",
            "known",
            ["for example, if `age` of people.csv row 5 is at most 17"],
        ),
        (
            "select id from people where lowest(income) > 600",
            "policy(2)",
            "false",
            ["`lowest(income) > 600` is false: 0 <= 600"],
        ),
        (
            "select id from people where 100 / (income - 500) > 0",
            "policy(3)",
            "false",
            ["is null, as its arithmetic is undefined"],
        ),
        (
            "select id from people where job like 'nu%'",
            "policy(2)",
            "possible",
            ["the blank `job` of people.csv row 3: it holds for a text such as 'nu"],
        ),
        (
            "select id from people where age < 30 or age >= 30",
            "policy(4)",
            "known",
            ["in every case", "if `age` of people.csv row 5 is at least 30"],
        ),
    ],
)
def test_each_construct_is_told_in_its_own_words(sql, asked, status, said):
    found = why(solved(sql), asked)
    assert found["status"] == status
    assert [part for part in said if part not in "\n".join(texts(found))] == []
    assert not MADE_UP.search(json.dumps(found))


def test_a_blank_key_is_tried_only_at_the_values_that_matter():
    orders = "cust\n" + "".join(f"name {number}\n" for number in range(300))
    solve = solved("select cust from orders where cust in (select job from people)", orders)
    (blank,) = nodes(why(solve, "policy(name 7)"), "blank")
    assert (blank["holds_if"], blank["fails_if"]) == (['"name 7"'], ["other"])


def test_a_row_is_explained_although_only_a_shortcut_could_solve_them_all():
    orders = "cust\nclerk\n" + "?\n" * 70
    solve = solved("select id from people where job not in (select cust from orders)", orders)
    found = why(solve, "policy(1)")
    assert found["status"] == "possible"
    assert {tuple(blank["fails_if"]) for blank in nodes(found, "blank")} == {('"nurse"',)}
    with pytest.raises(CannotExplainError, match=r"all the texts that `job` of people\.csv row 3"):
        why(solve, "policy(2)")


def test_rules_and_views_are_followed_into_each_other():
    sql = "create view adults as select id from people where age >= 18;"
    solve = solved(sql, rules="child(P) :- people(P), not adults(P).")
    said = texts(why(solve, "child(4)"))
    assert "child(4), by rules.lp:1: child(P) :- people(P), not adults(P)." in said
    assert "`age >= 18` is false (policy.sql:1:51)" in said
    assert why(solve, "adults(1)")["status"] == "known"


def test_a_stored_status_that_the_queries_do_not_give_is_not_explained():
    changed = forged(solved(INVITED), "invited", lambda rows: rows.slice(1))
    with pytest.raises(CannotExplainError, match="stored as false but found known"):
        why(changed, "invited(1)")


@pytest.mark.parametrize("engine", ["auto", "search"])
def test_decisive_blanks_have_the_tables_names_and_the_views_rows(engine):
    sql = """create view paid as select name, job from people join orders on cust = id
      where amount > 20 and (job like 'n%' or job = 'clerk')"""
    solve = solved(sql, "cust,amount\n1,30\n,30\n", decisive_blanks=True, engine=engine)
    found = solve.results["decisive_blanks"].read().to_pylist()
    assert sorted((row["table_name"], row["key"], row["column_name"]) for row in found) == [
        ("orders", ", 30", "cust"),
        ("people", "2", "job"),
    ]
    assert {row["example"] for row in found if row["key"] == "2"} == {"paid('Bob', null)"}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_queries_are_explained_with_the_status_that_they_published(family):
    for seed in range(max(PROGRAMS // 2000, 1)):
        solve = stored_case(random_case(family, seed))
        table = solve.results["answer"].read()
        rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        assert rows or why(solve, "answer")["status"] == "false"
        for *cells, status, _ in rows[-1:]:
            found = why(solve, row_text("answer", cells))
            # A value that is published as null may be this one in the other outcomes.
            assert found["status"] == status or any(None in row for row in rows)
            assert found["reasons"]
            assert not MADE_UP.search(json.dumps(found))
