"""`kenflow diff`."""

import shutil
from pathlib import Path

import pytest

import kenflow as api
from kenflow.flows.report.difference import compare, difference_as_json, difference_lines
from kenflow.flows.terminal import print_json, print_long_json
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from kenflow.stages.tables.stored import StoredTable
from support.large_runs import as_large

pytestmark = pytest.mark.filterwarnings("ignore::kenflow.KenflowWarning")

RULES = "adult(P) :- age(P, A), A >= limit."
PEOPLE = "id,age\n1,30\n2,\n3,17\n"


def solve(rules=RULES, people=PEOPLE, file="people.csv", limit=18, **options):
    Path("rules.lp").write_text(rules)
    Path(file).write_text(people)
    options = {"keys": {"person": "id"}, "constants": {"limit": limit}} | options
    return api.solve("rules.lp", {"person": file}, **options).run_id


def compared(*runs):
    return compare(*(read_run(Store.open(None), getattr(run, "run_id", run)) for run in runs))


def summary(*runs):
    found = difference_as_json(compared(*runs))
    rows = [(t["table"], *row.values()) for t in found["answers"] for row in t["rows"]]
    return [(one["kind"], one["name"]) for one in found["inputs"]], rows


def test_each_cause_is_told_from_the_others():
    first = solve()
    assert summary(first, solve(file="moved.csv")) == ([], [])
    assert summary(first, solve(limit=17)) == (
        [("settings", "constants.limit")],
        [("adult", [3], "false", "known")],
    )
    assert summary(first, solve(people=PEOPLE.replace("2,", "2,40"))) == (
        [("data", "people.csv")],
        [("adult", [2], "possible", "known")],
    )
    assert summary(first, solve(domains={"person.age": [1, 17]})) == (
        [("settings", "columns.age.domain")],
        [("adult", [2], "possible", "false")],
    )
    inputs, rows = summary(first, solve(RULES.replace("adult(P)", "adult(P,1)")))
    assert inputs == [("rules", "rules.lp")]
    assert [row[1:] for row in rows if row[1][0] == 1] == [
        ([1], "known", "false"),
        ([1, 1], "false", "known"),
    ]


def test_tables_from_python_and_columns_that_change_their_type():
    def run(values, **options):
        return api.solve("p(X) :- t(X).", {"t": {"x": values}}, **options)

    first = run([1, 2])
    assert summary(first, run([1, 2])) == ([], [])
    assert ("data", "the stage") in summary(api.solve("p(1..2)."), first)[0]
    assert summary(first, run(["1", "b"])) == (
        [("data", "its table")],
        [("p", ["2"], "known", "false"), ("p", ["b"], "false", "known")],
    )


def test_the_order_of_world_views_is_no_change():
    rules = ["a :- not &k{b}.", "b :- not &k{a}."]
    first, second = (api.solve(" ".join(one), world_views="all") for one in (rules, rules[::-1]))
    assert summary(first, second)[1] == []
    third = api.solve(" ".join([*rules, ":- &k{b}."]))
    assert summary(first, third)[1] == [
        ("a", [], "known in 1 of 2 world views", "known"),
        ("b", [], "known in 1 of 2 world views", "false"),
    ]


def test_bounds_and_rows_of_status_no():
    options = {"outputs": {"adult": {"over": "person"}}, "bounds": {"n": {"count": "adult"}}}
    assert summary(solve(), solve(**options))[1] == [("n", [], "none", "1 to 2")]
    assert summary(solve(**options), solve(limit=1, **options))[1][1:] == [
        ("n", [], "1 to 2", "2 to 3")
    ]


def test_a_failed_run_changes_no_answer():
    first = solve()
    with pytest.raises(api.KenflowError, match="no world view"):
        solve(RULES + ":- adult(1).", world_views="unique")
    found = compared(first, None)
    assert (found.not_compared, found.answers) == (["solve"], [])
    assert "Rules: changed" in difference_lines(found)


@pytest.mark.slow
def test_the_text_fits_a_screen_and_the_json_is_whole(kenflow):
    def rules(shift):
        return "\n".join(f'p{n}({shift}..{shift + 99}, "\x1b[2J").' for n in range(40))

    first, second = (api.solve(rules(shift)).run_id for shift in (0, 50))
    text = kenflow("diff", first, second[-8:]).stdout
    assert "Answers: 4,000 changed" in text
    assert len(text.splitlines()) <= 40
    assert "\x1b" not in text
    found = kenflow.json("diff", first, second)
    assert found["changed"] == {"rules": True, "data": False, "settings": False, "code": False}
    assert sum(len(table["rows"]) for table in found["answers"]) == 4000
    assert "no run `nope`" in kenflow("diff", first, "nope", status=2).stderr


def test_runs_from_before_settings_were_recorded():
    shutil.copytree(Path(__file__).parents[2] / "stages/store/stores/format-1/store", ".kenflow")
    assert compared("e204bbb0", "fc150d01").world_views == {"decide": (None, None)}


def test_many_changes_stay_on_disk_and_are_printed_alike(capsys):
    people = "id,age\n" + "".join(f"{n},{'' if n % 9 == 0 else n}\n" for n in range(60))
    runs = solve(people=people), solve(people=people, limit=50, domains={"person.age": [1, 20]})
    whole = difference_as_json(small := compared(*runs))
    whole["answers"][0]["rows"] = list(whole["answers"][0]["rows"])
    print_json(whole)
    expected = capsys.readouterr().out, list(difference_lines(small))
    with as_large():
        found = compared(*runs)
        assert isinstance(found.answers[0].rows, StoredTable)
        print_long_json(difference_as_json(found))
        assert (capsys.readouterr().out, list(difference_lines(found))) == expected
