import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

PIPELINE = """\
name: trial
params: {people: people.csv, limit: 18, note: none}
stages:
  save:
    uses: export
    input: decide.adult
    status: known
    path: out/adults.csv
  people:
    uses: load
    path: ${people}
    key: id
    columns: {age: {domain: [10, 40]}}
  decide:
    uses: solve
    program: [policy.lp]
    facts: {person: people}
    constants: {limit: "${limit}"}
  noted:
    uses: sql
    query: with a as (from decide.adult) select arg1, ${note} note from a where status = 'possible'
  save_noted: {uses: export, input: noted, path: out/noted.parquet}
audits:
  few: select count(*) from decide.adult having count(*) > 2
"""
POLICY = "adult(P) :- age(P,A), A >= limit.\n#show adult/1.\n"
PEOPLE = "id,age\n1,30\n2,\n3,12\n"
RUN = ("run", "job/pipeline.yaml", "--local")


@pytest.fixture(autouse=True)
def _job():
    Path("job/out").mkdir(parents=True)
    Path("job/pipeline.yaml").write_text(PIPELINE)
    Path("job/policy.lp").write_text(POLICY)
    Path("job/people.csv").write_text(PEOPLE)
    Path("job/out/adults.csv").write_text("earlier")


def edit(name, old, new):
    path = Path("job") / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def assert_nothing_exported():
    assert {path.name: path.read_text() for path in Path("job/out").iterdir()} == {
        "adults.csv": "earlier"
    }
    assert not list(Path().rglob("*.tmp"))


def test_a_run(kenflow):
    report = kenflow.json(*RUN)
    assert report["tables"] == {"people": 3, "decide.adult": 2, "noted": 1}
    assert Path("job/out/adults.csv").read_text() == '"arg1","status","world_view"\n1,"known",1\n'
    assert pq.read_table("job/out/noted.parquet").to_pylist() == [{"arg1": 2, "note": "none"}]
    stages = kenflow.query(
        "select stage, status, rows_in, rows_out from stages order by started_at"
    )
    assert [tuple(row.values()) for row in stages[:2]] == [
        ("people", "completed", 0, 3),
        ("decide", "completed", 3, 2),
    ]
    exports = kenflow.query("select distinct rows_out from stages where kind = 'export'")
    assert exports == [{"rows_out": 1}]
    assert kenflow.query("select age from people join decide.adult on id = arg1 order by id") == [
        {"age": 30},
        {"age": None},
    ]
    assert "pass  few" in kenflow("audit").stdout


def test_parameters(kenflow):
    Path("others.csv").write_text("id,age\n7,\n8,50\n")
    note = "'; drop table people; --"
    kenflow(*RUN, "--param", "people=others.csv", "--param", "limit=40", "--param", f"note={note}")
    assert pq.read_table("job/out/noted.parquet").to_pylist() == [{"arg1": 7, "note": note}]
    assert "Did you mean `limit`?" in kenflow(*RUN, "--param", "limt=1", status=2).stderr


def test_equal_tables_and_rules_are_kept_once(kenflow):
    kenflow(*RUN)
    kept = sorted([*Path(".kenflow/tables").iterdir(), *Path(".kenflow/sources").iterdir()])
    kenflow(*RUN)
    assert sorted([*Path(".kenflow/tables").iterdir(), *Path(".kenflow/sources").iterdir()]) == kept
    assert POLICY in [path.read_text() for path in kept if path.suffix == ".lp"]
    digests = kenflow.query("select distinct stage, input_digest, output_digest from stages")
    assert len(digests) == 5


def test_a_sql_table_can_have_a_key(kenflow):
    edit("pipeline.yaml", "{person: people}", "{person: older}")
    sql = "select id, age + 10 as age from people"
    older = f"{{uses: sql, query: '{sql}', key: id, columns: {{age: {{domain: [40]}}}}}}"
    edit("pipeline.yaml", "  noted:", f"  older: {older}\n  noted:")
    edit("pipeline.yaml", "> 2", "> 3")
    kenflow(*RUN)
    assert kenflow.query("select count(*) as n from decide.adult where status = 'known'") == [
        {"n": 3}
    ]


def test_a_failed_audit_publishes_nothing(kenflow):
    done = kenflow(*RUN, "--param", "limit=1", status=3)
    assert "FAIL  few" in done.stdout
    assert_nothing_exported()
    assert [run["status"] for run in kenflow.json("runs")] == ["failed"]
    assert "FAIL  few" in kenflow("audit", status=3).stdout


@pytest.mark.parametrize(
    ("rule", "message"), [(":- adult(1).", "no world view"), ("p :- &k{p}.", "several world views")]
)
def test_a_pipeline_never_acts_on_an_arbitrary_world_view(kenflow, rule, message):
    edit("policy.lp", "#show", f"{rule} #show")
    assert message in kenflow(*RUN, status=1).stderr
    assert_nothing_exported()
    assert kenflow.query("select status from stages where stage = 'decide'") == [
        {"status": "failed"}
    ]
    kenflow("audit")
    edit("pipeline.yaml", "    constants", "    world_views: all\n    constants")
    edit("pipeline.yaml", "> 2", "> 4")
    kenflow(*RUN)


MISTAKES = [
    ("pipeline.yaml", "    key: id", "    kye: id", "pipeline.yaml:12:", "Did you mean `key`?"),
    ("pipeline.yaml", "domain:", "domian:", "pipeline.yaml:13:", "Did you mean `domain`?"),
    ("pipeline.yaml", "audits:", "audit:", "pipeline.yaml:23:", "Did you mean `audits`?"),
    ("pipeline.yaml", "uses: load", "uses: lod", "pipeline.yaml:10:", "Did you mean `load`?"),
    (
        "pipeline.yaml",
        "    program: [policy.lp]\n",
        "",
        "pipeline.yaml:14:",
        "`program` is missing",
    ),
    ("pipeline.yaml", "person: people", "person: peple", "pipeline.yaml:17:", "mean `people`?"),
    (
        "pipeline.yaml",
        "decide.adult\n",
        "decide.adlt\n",
        "pipeline.yaml:6:",
        "mean `decide.adult`?",
    ),
    ("pipeline.yaml", "(*) from decide.", "(*) from decid.", "pipeline.yaml:24:", "mean `decide`?"),
    ("pipeline.yaml", "key: id", "key: idd", "pipeline.yaml:12:", "Did you mean `id`?"),
    ("pipeline.yaml", "{age:", "{aeg:", "pipeline.yaml:13:", "Did you mean `age`?"),
    ("pipeline.yaml", "select arg1,", "select arg7,", "pipeline.yaml:21:", "arg1"),
    ("pipeline.yaml", "select arg1,", "selct arg1,", "pipeline.yaml:21:", "syntax error"),
    ("pipeline.yaml", "${people}", "${peeple}", "pipeline.yaml:11:", "Did you mean `people`?"),
    ("pipeline.yaml", "people: people.csv", "people: ", "pipeline.yaml:2:", "--param people="),
    ("pipeline.yaml", "people.csv", "peple.csv", "pipeline.yaml:11:", "mean `people.csv`?"),
    ("pipeline.yaml", "[policy.lp]", "[polcy.lp]", "pipeline.yaml:16:", "mean `policy.lp`?"),
    (
        "pipeline.yaml",
        "person: people",
        "person: noted",
        "pipeline.yaml:17:",
        "decide -> noted -> decide",
    ),
    ("pipeline.yaml", "  noted:", "  decide:", "pipeline.yaml:19:", "repeated from line 14"),
    ("pipeline.yaml", "    key: id", "   key: id", "pipeline.yaml:12:", "Indent with spaces"),
    ("pipeline.yaml", "    status: known\n", "", "pipeline.yaml:6:", "add `status: known`"),
    ("pipeline.yaml", "out/adults.csv", "people.csv", "pipeline.yaml:8:", "would overwrite"),
    ("pipeline.yaml", "out/adults.csv", "out/adults.xls", "pipeline.yaml:8:", ".parquet"),
    (
        "pipeline.yaml",
        "few: select",
        "few: drop view people; select",
        "pipeline.yaml:24:",
        "one SELECT",
    ),
    ("pipeline.yaml", "  noted:", "  People:", "pipeline.yaml:19:", "Rename it"),
    (
        "pipeline.yaml",
        "out/noted.parquet",
        "out/adults.csv/n.csv",
        "pipeline.yaml:22:",
        "overwrite",
    ),
    ("pipeline.yaml", "select arg1,", "select interval 1 day,", "pipeline.yaml:21:", "Cast it"),
    ("pipeline.yaml", "${note}", "${nte}", "pipeline.yaml:21:", "Did you mean `note`?"),
    *(
        ("pipeline.yaml", "stages:", f"{line}\nstages:", "pipeline.yaml:3:", cure)
        for line, cure in [
            ('schedule: {cron: "0 25 * * *"}', "bad hour"),
            ('schedule: {cron: "0 6 * *"}', "five fields"),
            ('schedule: {cron: "0 6 * * *", timezone: Europe/Berln}', "`Europe/Berlin`?"),
            (f"schedule: {{interval: 1h, timezone: {'a/' * 1200}b}}", "there is no time zone"),
            ('schedule: {cron: "0 6 * * *", interval: 1h}', "either `cron` or `interval`"),
            ("schedule: {interval: often}", "90s, 15m"),
            ("on_failure: echo ${note} > log", "no shell runs this"),
            ('on_failure: [sh, -c, "echo ${note}"]', "an argument of its own"),
            ('on_failure: [bash, -ec, "${note}"]', "an argument of its own"),
            ('on_failure: ["${note}"]', "an argument of its own"),
        ]
    ),
    ("pipeline.yaml", "key: id", "timeout: 0", "pipeline.yaml:12:", "leave the key out"),
    ("pipeline.yaml", "uses: load", "uses: nowhere:kind", "pipeline.yaml:10:", "not installed"),
    ("pipeline.yaml", "uses: load", "uses: json:loads", "pipeline.yaml:10:", "StageKind"),
    ("policy.lp", "A >= limit.", "A >= limit", "policy.lp:2:", "full stop"),
    ("policy.lp", "adult(P)", "adult(Q)", "policy.lp:1:7:", "`Q` is an unsafe variable"),
    ("people.csv", "3,12", "1,12", "people.csv row 4:", "repeated from row 2"),
]


@pytest.mark.parametrize(("file", "old", "new", "place", "cure"), MISTAKES)
def test_a_mistake_gets_one_message(kenflow, file, old, new, place, cure):
    edit(file, old, new)
    done = kenflow(*RUN, status=2)
    assert done.stderr.startswith(f"job/{place}")
    assert cure in done.stderr
    assert done.stdout == ""
    assert_nothing_exported()


def test_a_mistake_in_the_rules_is_found_before_any_stage_runs(kenflow):
    edit("policy.lp", "adult(P)", "adult(Q)")
    kenflow(*RUN, status=2)
    assert [run["status"] for run in kenflow.json("runs")] == ["failed"]
    assert kenflow.query("from stages") == []


def test_a_pipeline_as_windows_saves_it(kenflow):
    Path("job/pipeline.yaml").write_bytes(PIPELINE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert kenflow.json(*RUN)["status"] == "completed"


def test_a_store_that_cannot_be_written(kenflow):
    Path(".kenflow").mkdir()
    Path(".kenflow/results").write_text("in the way")
    assert "The store could not write" in kenflow(*RUN, status=1).stderr
    assert [run["status"] for run in kenflow.json("runs")] == ["failed"]
    assert_nothing_exported()


def test_a_store_under_a_folder_whose_name_is_a_pattern(kenflow):
    assert kenflow.json(*RUN, "--store", "r [2024]?/store")["status"] == "completed"


ENDLESS = {
    "joining": "never :- X = 1..10000000, Y = 1..10000000, |X - Y| < 0.",
    "grounding": "never(f(1)) :- X = 1..100000, Y = 1..100000, |X - Y| < 0.",
    "filtering": "{x(1..38)}. all :- x(X) : X = 1..38.",
    "searching": "1 {in(P,1..19)} 1 :- P = 1..20. :- in(P,H), in(Q,H), P < Q.",
}


@pytest.mark.parametrize(
    ("work", "stop"),
    [
        ("joining", signal.SIGINT),
        ("grounding", signal.SIGINT),
        ("filtering", signal.SIGTERM),
        ("searching", signal.SIGINT),
    ],
)
def test_long_work_shows_progress_and_can_be_interrupted(kenflow, work, stop):
    edit("policy.lp", "#show", f"{ENDLESS[work]} #show")
    if work == "filtering":
        edit("pipeline.yaml", "    constants", "    engine: kernel\n    constants")
    kenflow.interrupt(RUN, f"decide: {work}", stop)
    assert [run["status"] for run in kenflow.json("runs")] == ["cancelled"]
    assert kenflow.query("select status from stages where stage = 'decide'") == [
        {"status": "cancelled"}
    ]
    assert_nothing_exported()
    kenflow("audit")


def test_long_sql_can_be_interrupted(kenflow):
    edit(
        "pipeline.yaml",
        "select arg1,",
        "select (select sum(hash(range)) from range(1000000000000)),",
    )
    kenflow.interrupt(RUN, "noted: running SQL", signal.SIGINT)
    assert [run["status"] for run in kenflow.json("runs")] == ["cancelled"]
    assert_nothing_exported()


def test_sql_and_an_export_see_decimals_as_numbers_and_codes_as_written(kenflow):
    prices = '"id","even","mixed","version"\n1,"9.50","9.5","3.10"\n2,"100.00","100.25","3.9"\n'
    Path("prices.csv").write_text(prices)
    Path("prices.yaml").write_text("""\
name: prices
params: {most: 50.5}
stages:
  prices: {uses: load, path: prices.csv, columns: {version: {type: text}}}
  dear: {uses: sql, query: "from prices where even > ${most} and mixed > ${most} and id > 1.5"}
  all: {uses: export, input: prices, path: all.csv}
""")
    assert kenflow.json("run", "prices.yaml", "--local")["tables"]["dear"] == 1
    exported = '"id","even","mixed","version"\n1,9.50,9.50,"3.10"\n2,100.00,100.25,"3.9"\n'
    assert Path("all.csv").read_text() == exported
    assert kenflow.query(
        "select max(even) as a, max(mixed) as b, min(version) as c from prices"
    ) == [{"a": 100, "b": 100.25, "c": "3.10"}]
