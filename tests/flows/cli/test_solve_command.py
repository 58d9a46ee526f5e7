from pathlib import Path

import pyarrow.parquet as pq
import pytest

from support.outside import ADULT

TWO_VIEWS = "a :- not &k{b}. b :- not &k{a}. {c(1)}."


@pytest.fixture(autouse=True)
def _files():
    Path("two.lp").write_text(TWO_VIEWS)
    Path("people.csv").write_text("id,age\n1,30\n2,\n")
    Path("adults.lp").write_text("adult(P) :- age(P,A), A >= limit.")


def test_json(kenflow):
    first = kenflow.json("solve", "two.lp")
    assert list(first) == ["run_id", "status", "more", "world_views"]
    assert (first["status"], first["more"], len(first["world_views"])) == ("sat", True, 1)
    both = kenflow.json("solve", "two.lp", "-n", "0", "--semantics", "g91")
    assert both["more"] is False
    assert sorted(both["world_views"], key=str) == [
        {"known": [atom], "possible": ["c(1)"]} for atom in "ab"
    ]
    assert [run["run_id"] for run in kenflow.json("runs")] == [both["run_id"], first["run_id"]]


def test_a_run_that_fails_on_a_syntax_error_keeps_its_rule_files(kenflow):
    Path("main.lp").write_text('#include "broken.lp".')
    Path("broken.lp").write_text("p(1. q.")
    assert "broken.lp:1:4: syntax error" in kenflow("solve", "main.lp", status=2).stderr
    kept = kenflow.json("query", "select name from files where role = 'rules' order by name")
    assert [row["name"] for row in kept] == ["broken.lp", "main.lp"]
    assert "broken.lp:1:4: syntax error" in kenflow("explain", "q", status=2).stderr


def test_no_world_view_is_an_answer(kenflow):
    Path("none.lp").write_text("a;b. :- not &k{a}.")
    answer = kenflow.json("solve", "none.lp")
    assert (answer["status"], answer["more"], answer["world_views"]) == ("unsat", False, [])
    kenflow("audit")


def test_tables_in_and_out(kenflow):
    flags = ["--facts", "person=people.csv", "--key", "person=id", "-c", "limit=18", "--out", "out"]
    kenflow("solve", "adults.lp", *flags, "--domain", "person.age=17..90")
    assert pq.read_table("out/adult.parquet").to_pylist() == [
        {"arg1": 1, "status": "known", "world_view": 1},
        {"arg1": 2, "status": "possible", "world_view": 1},
    ]
    answer = kenflow.json("solve", "adults.lp", *flags, "--domain", "person.age=20,40")
    assert answer["world_views"] == [{"known": ["adult(1)", "adult(2)"], "possible": []}]
    assert [path.name for path in Path("out").iterdir()] == ["adult.parquet"]


def test_the_text_fits_a_screen_and_says_what_did_the_work(kenflow):
    Path("big.lp").write_text(
        "".join(f"{{p{n}(1..500)}}. " for n in range(60)) + "x;y. x :- y. y :- x. " + TWO_VIEWS
    )
    lines = kenflow("solve", "big.lp", "-n", "0", "--verbose").stdout.splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) <= 100
    assert any(line.startswith("Search, on the host: 1 component (head cycle)") for line in lines)
    assert any(line.startswith("  on cpu") for line in lines)


def test_a_cell_cannot_steer_the_terminal(kenflow):
    Path("odd.csv").write_text("x\n\x1b[2Jgone\n")
    Path("show.lp").write_text("#show t/1.")
    assert "\\x1b[2Jgone" in kenflow("solve", "show.lp", "--facts", "t=odd.csv").stdout


def test_where_the_store_is(kenflow):
    kenflow("solve", "two.lp", KENFLOW_STORE="from-environment")
    kenflow("solve", "two.lp", "--store", "odd [name]/k=v", KENFLOW_STORE="unused")
    assert {path.parent for path in Path().rglob("format.json")} == {
        Path("from-environment"),
        Path("odd [name]/k=v"),
    }
    assert kenflow.json("audit", "--store", "odd [name]/k=v")["passed"]


def test_cuda_without_a_gpu_fails_and_says_why(kenflow):
    Path("fact.lp").write_text("a.")
    done = kenflow("solve", "fact.lp", "--device", "cuda", status=1, CUDA_VISIBLE_DEVICES="")
    assert "`cuda` was required, but" in done.stderr
    assert [run["status"] for run in kenflow.json("runs")] == ["failed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("twoo.lp", "twoo.lp does not exist. Check the path. Did you mean `two.lp`?"),
        ("two.lp --semantics banana", "g94, k15, s16 and faeel"),
        ("two.lp --time-limit 0", "--time-limit: "),
        ("two.lp --facts people.csv", "write it as --facts NAME=PATH"),
        ("two.lp --facts Person=people.csv", "starts with a lower-case letter"),
        ("two.lp --facts person=people.csv --key persn=id", "Did you mean `person`?"),
        ("two.lp --facts person=people.csv --key person=ide", "Did you mean `id`?"),
        (
            "two.lp --facts person=people.csv --key person=id --domain person.age=9..1",
            "no value lies between 9 and 1",
        ),
        ("two.lp --out two.lp", "two.lp is a file"),
    ],
)
def test_bad_usage(kenflow, arguments, message):
    done = kenflow("solve", *arguments.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


RULE_A = """company("Private"; "Self-emp-inc").
q(P) :- hours_per_week(P,H), H >= 40, workclass(P,W), company(W), native_country(P,"United-States").
#show q/1."""
RULE_B = """gov("Federal-gov"; "State-gov"; "Local-gov").
q(P) :- workclass(P,W), gov(W), education_num(P,E), E >= 13.
q(P) :- workclass(P,W), not gov(W), hours_per_week(P,H), H >= 40.
#show q/1."""


@pytest.mark.skipif(not ADULT.exists(), reason=f"UCI Adult is not at {ADULT}")
@pytest.mark.parametrize(("rules", "counts"), [(RULE_A, (16403, 1179)), (RULE_B, (22315, 896))])
def test_adult(kenflow, rules, counts):
    Path("rule.lp").write_text(rules)
    solve = ("solve", "rule.lp", "--facts", f"person={ADULT}", "--key", "person=id")
    (view,) = kenflow.json(*solve)["world_views"]
    assert (len(view["known"]), len(view["possible"])) == counts
    assert kenflow.query("select rows_read, units_from_chain from row_totals") == [
        {"rows_read": 32561, "units_from_chain": 32561}
    ]
    assert kenflow.json("audit")["passed"]

    assert kenflow.json(*solve, "--engine", "kernel", "--store", "general")["world_views"] == [view]
    (work,) = kenflow.json(
        "query",
        "select sum(kernel_components) as kernels, sum(search_components) as searched, "
        "(select sum(stable_models) from model_filtering) as models from plans",
        *("--store", "general"),
    )
    assert work["kernels"] >= 1836
    assert work["models"] > 0
    assert work["searched"] == 0
    assert kenflow.json("audit", "--store", "general")["passed"]
