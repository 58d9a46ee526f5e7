"""What a `.sql` file is resolved into: its views, parameters, measures, places and refusals."""

import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.language.sql import expressions as e
from kenflow.stages.engine.language.sql import relations as r
from kenflow.stages.engine.language.sql.resolving import resolve
from kenflow.stages.engine.language.sql.walking import walk
from support.resolving import data, plan, rows_of_duckdb, rows_of_plan, script, views


def nodes(query, kind):
    return [node for node in walk(plan(query)) if isinstance(node, kind)]


def stack(relation):
    """Returns the names of the relations from the top down to the table."""
    below = stack(relation.input) if hasattr(relation, "input") else []
    return [type(relation).__name__, *below]


def names(view):
    return [field.name for field in view.relation.fields]


def test_a_script_says_what_it_reads_without_any_table():
    found = script(
        "create view v as with w as (from first.rich) select Age from w, People where b > ${least};"
        "select '${day}' from v join other using (id) -- ${unused}"
    )
    assert found.view_names == ["v", "policy"]
    assert sorted(found.tables) == ["first.rich", "other", "people"]
    assert found.columns == {"age", "b", "id"}
    assert found.parameters == ["least", "day"]


def test_views_of_all_files_see_each_other_in_any_order():
    scripts = [script("create view late as from early"), script("create view Early(n) as select 1")]
    early, late = resolve(scripts, {})
    assert (early.name, late.name, names(late)) == ("Early", "late", ["n"])
    assert late.relation.input.input is early.relation


def test_a_bare_select_may_read_the_table_that_its_file_is_named_for():
    (view,) = resolve([script("select id from t", "t.sql")], data().catalog)
    assert stack(view.relation) == ["Project", "Scan"]
    assert [field.name for field in view.relation.input.fields] == ["id"]


def test_columns_get_distinct_names():
    (view,) = views("select t.A, u.a, work_class, k + 1 from t, u")
    assert names(view) == ["a", "a_1", "work_class", "k + 1"]


def test_a_views_own_status_is_published_under_another_name_with_a_warning():
    warnings = []
    text = "create view v as select s as status from t; select status as s from v"
    assert list(map(names, views(text, warn=warnings.append))) == [["status_1"], ["s"]]
    assert ["published as `status_1`" in warning for warning in warnings] == [True]


def test_parameters_are_values():
    given = {"n": -2, "x": Decimal("0.5"), "day": "2026-01-15", "s": "a' or '1", "on": True}
    assert rows_of_plan(
        "select ${n} ** 2, ${n}+${x}, '${n}' || s, s = ${s}, ${day} - d, d + interval ${n} day, "
        "'${other} $' from t where ${on} order by id limit 4 + ${n}",
        parameters=given,
    ) == rows_of_duckdb(
        "select 4, -1.5, '-2' || s, false, date '2026-01-15' - d, d - interval 2 day, "
        "'${other} $' from t order by id limit 2"
    )


def test_a_condition_is_quoted_as_it_was_written():
    text = (
        "select id from t\nwhere (a + 1) * 2 >= abs(b) -- why\n and s not like 'a%' /* or */ or f"
    )
    assert [node.place.text for node in nodes(text, e.Compare | e.Compute | e.Like)] == [
        *("(a + 1) * 2 >= abs(b)", "(a + 1) * 2", "a + 1", "abs(b)", "s not like 'a%'")
    ]
    (where,) = nodes(text, r.Filter)
    assert str(where.place) == "policy.sql:2:1"
    assert " ".join(where.place.text.split()).endswith("abs(b) and s not like 'a%' or f")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select lowest(a) from t where b > 1", "Project Filter Measured Scan"),
        ("select a from t where known(a > lowest(b))", "Project Filter Measured Measured Scan"),
        ("select lowest(sum(a)) from t having count(*) > 1", "Project Filter Measured Group Scan"),
        ("select sum(lowest(a)) from t where f", "Project Group Filter Measured Scan"),
        ("select known(f) as k, count(*) from t group by all", "Project Group Measured Scan"),
        ("select highest(a) from t group by a", "Project Measured Group Scan"),
        ("select a from t order by lowest(b)", "Project Scan"),
    ],
)
def test_a_measure_is_taken_before_where_or_before_having(query, expected):
    assert stack(plan(query)) == expected.split()


def test_a_comma_join_has_no_product_that_its_conditions_avoid():
    joins = nodes("select 1 from t, u, u v where v.k = u.a and v.a = id and f", r.Join)
    assert [join.condition.place.text for join in joins] == ["v.k = u.a", "v.a = id"]


def test_a_measure_sees_a_comma_join_before_its_conditions():
    (join,) = nodes("select known(id = k) from t, u where id = k", r.Join)
    assert join.condition is None


def test_a_test_on_a_year_becomes_tests_on_the_date():
    tests = nodes("select id from t where year(d) = 2024", e.Compare)
    found = [(test.relation, test.right.value) for test in tests]
    assert found == [(">=", date(2024, 1, 1)), ("<", date(2025, 1, 1))]


REFUSED = {
    "": "1:1: there is no query here",
    "select a from t where (a = 1": "1:29: syntax error: expected `)`",
    "select 'a', 'b from t": "1:13: syntax error: this quote or comment is never closed",
    "create view v as select 1 as n\ncreate view w as select 2": "2:1: syntax error: unexpected",
    "drop table t": "1:1: a policy holds only `create view",
    "select 1; select 2": "1:11: only one SELECT",
    "create view v as from t; create view V as from u": "1:38: there is already a view `v`",
    "create view v as from w; create view w as from v": "`v` reads `w`, which reads `v`",
    "create view t as from u; from t": "1:31: more than one table or view is named `t`",
    "select idd from t": "1:8: there is no column `idd`. Did you mean `id`?",
    'select "yes" from u': "Text goes in plain single quotes: 'yes'.",
    "from tt": "1:6: there is no table `tt`. Did you mean `t`?",
    "select a from t, u": "1:8: `a` could be more than one column. Write `t.a` or `u.a`.",
    "select * from t join u": "1:17: this JOIN needs ON or USING",
    "select ${n}": "1:8: there is no parameter `n`",
    "select s > 1 from t": "1:8: `s` is text, but `1` is a number",
    "select 1 < a < 5 from t": "1:8: comparisons cannot be chained",
    "select d > 'soon' from t": "1:12: DuckDB cannot run this. invalid date",
    "select a from t where sum(a) > 1": "1:23: `sum(a)` cannot stand in WHERE",
    "select sum(sum(a)) from t": "1:12: `sum(a)` cannot stand in another aggregate",
    "select a, lowest(b) from t group by a": "1:18: `b` may differ within a group",
    "select 1 from t join u on known(id = k)": "1:27: this cannot stand in a join's condition",
    "select lowest(rank() over ()) from t": "1:15: `rank() over ()` cannot stand in `lowest`",
    "from (from t order by a) limit 1": "1:26: this depends on the order of rows",
    "from 'people.csv'": "1:6: a policy reads only the tables that it is given",
    "from read_text('people.csv')": "1:6: a policy reads only the tables that it is given",
    "select [v + random() for v in [1]]": "1:13: this may differ from run to run",
    "select current_date": "1:8: this may differ from run to run",
    "from t using sample 1": "this may differ from run to run",
    "select coalesce(*columns(*)) from t": "list these columns by name",
    f"select {'(' * 2000}1{')' * 2000}": "nested too deeply",
    f"select a{' + a' * 500} from t": "nested more than 400 deep",
}


@pytest.mark.parametrize("query", REFUSED, ids=lambda query: query[:50])
def test_a_refusal_says_where_and_why(query):
    with pytest.raises(InputError) as caught:
        views(query)
    assert REFUSED[query] in str(caught.value)


def test_a_long_chain_is_one_node():
    (either,) = nodes("from t where " + " or ".join(f"a = {n}" for n in range(600)), e.Connect)
    (union,) = nodes(" union all ".join(["select 1"] * 600), r.UnionAll)
    assert len(either.arguments) == len(union.inputs) == 600


def test_a_plain_policy_does_not_import_duckdb():
    code = """
import sys, pathlib
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.language.sql.resolving import resolve
text = b"select round(n / 3, 1), d > '2026-01-01' from (values (1, date '2026-01-02')) v(n, d)"
resolve([Source.parse(pathlib.Path("p.sql"), text).sql], {})
sys.exit("duckdb" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
