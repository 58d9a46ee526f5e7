"""`lowest` and `highest` where no list of fillings can check them, and `bounds` on views."""

from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin.solve import KIND
from kenflow.stages.tables.stored import in_memory
from support.loading import load
from support.solving import Listener

PEOPLE = """id,region,job,income,weight,height,bonus,age
1,north,cook,500.0,90.0,1.8,10,30
2,north,,,81.0,,,40
3,south,cook,500.0,,2.0,10,
4,,nurse,200.5,,,,30
"""
COLUMNS = {
    "region": {"domain": ["north", "south"]},
    "income": {"domain": {"min": 0}},
    "weight": {"domain": {"min": 40, "max": 200}},
    "height": {"domain": {"min": 1.5, "max": 2}},
    "bonus": {"blank": "absent"},
    "age": {"domain": {"min": 30, "max": 32}},
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solved(sql, table="answer", csv=PEOPLE, columns=COLUMNS, rules=None, **settings):
    """Returns the table's rows as text, with a dash for null, and without `world_view`."""
    program = {"answer.sql": sql} | ({"more.lp": rules} if rules else {})
    for name, text in program.items():
        Path(name).write_text(text)
    people = load(csv, key="id", columns=columns).table
    chosen = SolveSettings(uses="solve", program=[*program], facts={"people": "people"}, **settings)
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    rows = in_memory(KIND.run(chosen, {"people": people}, context).tables[table]).to_pylist()

    def spelt(cell):
        return (
            f"{cell.normalize():f}"
            if isinstance(cell, Decimal)
            else "-"
            if cell is None
            else str(cell)
        )

    return sorted(" ".join(map(spelt, [*row.values()][:-1])) for row in rows)


def ends(value, rest="from people", **settings):
    return solved(f"select lowest({value}), highest({value}) {rest}", **settings)


def test_each_row_has_the_ends_of_its_own_value():
    assert ends("weight / (height * height)") == [
        "10 50 known",
        "10 88.888888888889 known",
        "20.25 36 known",
        "27.777777777778 27.777777777778 known",
    ]


@pytest.mark.parametrize(
    ("value", "rest", "expected"),
    [
        ("sum(income)", "", "1200.5 -"),
        ("sum(income)", "where income < 300", "200.5 500.5"),
        ("sum(income)", "where income > 600", "600 -"),
        ("coalesce(sum(bonus), 0)", "where id = 3 and age > 30", "0 10"),
        ("sum(weight)", "where id = 3 and age > 30", "40 200"),
        ("sum(income)", "where income < 0", "- -"),
        ("avg(-income)", "", "- -300.125"),
        ("avg(weight)", "where weight < 85", "53.666666666667 83.666666666667"),
        ("count(distinct age)", "", "2 3"),
        ("sum(distinct weight)", "where id in (1, 3)", "90 290"),
        ("min(income)", "", "0 200.5"),
        ("max(income)", "where id = 2", "0 -"),
        ("round(max(weight))", "where weight < 100.5", "90 100"),
        ("max(least(weight, 240 - weight))", "where id = 3", "40 120"),
        (
            "sum(weight * height) / sum(height)",
            "where id in (1, 2)",
            "85.263157894737 85.909090909091",
        ),
    ],
)
def test_the_ends_of_an_aggregate_are_an_infimum_and_a_supremum(value, rest, expected):
    assert ends(value, f"from people {rest}") == [f"{expected} known"]


def test_a_total_of_many_unlike_fractions_is_rounded():
    csv = "id,income\n" + "".join(f"{n},{10**6 + n}.0\n" for n in range(400)) + "400,\n"
    columns = {"income": {"domain": {"min": 1, "max": 2}}}
    (row,) = ends("sum(id / income)", csv=csv, columns=columns)
    low, high = (sum(Fraction(n, 10**6 + n) for n in range(400)) + own for own in (200, 400))
    expected = round(low * 10**12), round(high * 10**12)
    assert tuple(Fraction(end) * 10**12 for end in row.split()[:2]) == expected


def test_later_clauses_read_an_end_exactly():
    sql = """create view mean as select lowest(avg(weight)) as least from people where id < 4;
             create view answer as select least * 3 from mean where least = 211 / 3"""
    assert solved(sql) == ["211 known"]


def test_possible_groups_keep_their_dependence_for_a_view_that_reads_them():
    sql = """create view by_region as
               select region, highest(sum(weight)) as most from people where id = 4 group by region;
             create view answer as select most from by_region"""
    assert solved(sql, "by_region") == ["north 200 possible", "south 200 possible"]
    assert solved(sql) == ["200 known"]


def test_a_small_range_is_listed_to_be_a_key():
    sql = "select age, highest(count(*)) from people where id > 2 group by age"
    assert solved(sql) == ["- 1 possible", "30 2 known"]
    assert solved("select lowest(age) from people where id = 3 group by age") == [
        f"{age} possible" for age in (30, 31, 32)
    ]


def test_an_open_text_can_be_a_key():
    sql = "select job, lowest(count(*)), highest(count(*)) from people group by job"
    assert solved(sql) == ["- 1 1 possible", "cook 2 3 known", "nurse 1 2 known"]


def test_two_open_texts_may_be_alike_or_not():
    csv, rest = "id,job\n1,cook\n2,\n3,\n", "from people where job <> 'cook' group by job"
    assert ends("count(*)", rest, csv=csv, columns={}) == ["1 2 possible"]
    sql = f"select lowest(count(*)) {rest} having job = 'judge'"
    assert solved(sql, csv=csv, columns={}) == ["1 possible"]


def test_a_key_that_comes_with_a_row_makes_no_groups_of_its_own():
    sql = """select q.id, q.job, q.weight, lowest(sum(p.age)), highest(count(*))
             from people p join people q on p.id <= q.id where q.weight > 85 group by all"""
    assert solved(sql) == [
        "1 cook 90 30 1 known",
        "3 cook - 100 3 possible",
        "4 nurse - 130 4 possible",
    ]


def test_rules_can_give_the_rows():
    rules = "heavy(P) :- weight(P, W), W > 85. #show heavy/1."
    assert ends("count(*)", "from heavy", rules=rules) == ["1 3 known"]


def test_shared_blanks_and_their_products_need_no_solver(monkeypatch):
    monkeypatch.delattr("kenflow.stages.engine.answers.bounds.solved_weights.extreme")
    csv = "id,weight,height\n" + "".join(f"{n},,{'' if n < 2 else 1.75}\n" for n in range(500))
    columns = {name: COLUMNS[name] for name in ("weight", "height")}
    rest = "from people p join people q on q.id = p.id % 2"
    found = ends("sum(p.weight * (1.6 - q.height))", rest, csv=csv, columns=columns)
    assert found == ["-40000 10000 known"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select highest(count(*)) from people group by income", r"1:8: .* the key `income`"),
        (
            "select lowest(sum(income)) from people group by make_time(id, 0, 0)",
            r"1:8: .* of the type TIME",
        ),
        ("select lowest(job) from people", r"1:8: `lowest` of text needs"),
        (
            "select (select lowest(sum(income)) from people q where q.id < p.id) from people p",
            r"1:16: `lowest` over an unknown cannot be in a subquery that reads `id`",
        ),
    ],
)
def test_a_refusal_names_the_call(sql, message):
    with pytest.raises(InputError, match=message):
        solved(sql)


def test_a_form_that_needs_all_values_listed_is_refused_for_a_large_group():
    csv = "id,weight\n" + "".join(f"{n},\n" for n in range(30))
    with pytest.raises(InputError, match="in a group with 30 rows that may or may not count"):
        ends(
            "max(weight) - min(weight)",
            "from people where weight > 50",
            csv=csv,
            columns={"weight": COLUMNS["weight"]},
        )


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize(
    ("sql", "bound", "expected"),
    [
        ("select job from people where id in (1, 3)", {"count": "answer"}, ["2 2"]),
        (
            "select 0.1 * income as tax from people where income < 1000",
            {"sum": "answer.tax"},
            ["120.05 220.05"],
        ),
        ("select bonus from people where weight > 85", {"sum": "answer.bonus"}, ["10 20"]),
        (
            "select bonus from people where weight > 85",
            {"count": "answer", "by": "bonus"},
            ["- 0 1", "10 1 2"],
        ),
        (
            "select region, weight from people",
            {"sum": "answer.weight", "by": "region"},
            ["north 171 371", "south 40 400"],
        ),
        ("select id from people where weight > 85", {"sum": "answer.bonus"}, ["10 20"]),
    ],
)
def test_a_bound_takes_a_view_as_a_bag(sql, bound, expected, engine):
    assert solved(sql, "total", bounds={"total": bound}, engine=engine) == expected


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        ({"sum": "answer.incme"}, "`answer` has no column `incme`. Did you mean `income`"),
        ({"sum": "answer.region"}, "`region` of `answer` is no number"),
        ({"count": "answer", "by": "income"}, "`income` rests on a blank.*\n.*CASE"),
    ],
)
def test_a_bound_is_refused_in_the_terms_of_the_view(bound, message):
    with pytest.raises(InputError, match=message):
        solved("select region, income from people", "total", bounds={"total": bound})


def test_a_check_does_not_solve(monkeypatch):
    monkeypatch.delattr("kenflow.stages.queries.extremes.solving.solve")
    Path("answer.sql").write_text("select lowest(sum(income)) from people")
    chosen = SolveSettings(uses="solve", program=["answer.sql"], facts={"people": "people"})
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    people = load(PEOPLE, key="id", columns=COLUMNS).table
    (foreseen,) = KIND.check_tables(chosen, {"people": people}, context).tables.values()
    assert (foreseen.column_names[0], len(foreseen)) == ("lowest(sum(income))", 0)
