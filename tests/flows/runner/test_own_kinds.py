"""A user's own kinds of stage, and `kenflow check`."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from kenflow.flows.cli.examples import EXAMPLES
from kenflow.stages.loaded_code import edited_code, libraries_digest
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run

RUN = ("run", "job/pipeline.yaml", "--local")
KIND = """\
import kenflow, pyarrow as pa
class Settings(kenflow.StageSettings):
    source: kenflow.FilePath | None = None
def work(settings, inputs, context):
    {}
kind = kenflow.StageKind(Settings, work)
"""


def write_job(body, uses="mine:kind", settings=""):
    Path("job").mkdir(exist_ok=True)
    Path("job/mine.py").write_text(KIND.format(body))
    Path("job/pipeline.yaml").write_text(f"name: t\nstages:\n  s: {{uses: '{uses}', {settings}}}\n")


def test_the_example(kenflow):
    kenflow("init", "job", "--example", "own-stage")
    assert "50% of `wind_kmh` is blank" in kenflow(*RUN).stderr
    assert Path("job/out/gaps.csv").read_text().splitlines()[-1] == '"wind_kmh",3,50'
    assert kenflow.query(
        "select kind, rows_in, rows_out, message from stages join warnings using (run_id, stage)"
    ) == [
        {
            "kind": "blanks:profile",
            "rows_in": 6,
            "rows_out": 4,
            "message": "50% of `wind_kmh` is blank.",
        }
    ]
    assert "gaps" in kenflow.json(*RUN)["reused"]
    assert "pipeline.yaml:13:" in kenflow(*RUN, "--param", "most=many", status=2).stderr


def test_its_code_its_imports_and_its_files_are_part_of_what_must_be_unchanged(kenflow):
    body = "import near; return {'t': pa.table({'v': [near.V + settings.source.read_text()]})}"
    write_job(body, settings="source: note.txt")
    Path("job/near.py").write_text("V = 'a'")
    Path("job/note.txt").write_text("1")

    def value_after(file, text):
        Path("job", file).write_text(text)
        return kenflow.json(*RUN)["reused"] != {}, kenflow.query("from s.t")[0]["v"]

    assert value_after("note.txt", "1") == (False, "a1")
    assert value_after("unrelated.py", "") == (True, "a1")
    assert value_after("note.txt", "2") == (False, "a2")
    assert value_after("near.py", "V = 'bb'") == (False, "bb2")
    assert value_after("mine.py", KIND.format(body.replace("V +", "V * 2 +"))) == (False, "bbbb2")


def test_a_helper_counts_however_it_is_loaded(kenflow):
    lines = (
        "import importlib, runpy, sys; lib = __file__.replace('job/mine.py', 'lib')",
        "sys.path.append(lib); import far; near = importlib.import_module('near')",
        "script, rate = runpy.run_path(lib + '/script.py'), open(lib + '/rate.txt').read()",
        "return pa.table({'v': [far.V]})",
    )
    write_job("; ".join(lines), settings="timeout: 60s")
    Path("lib").mkdir()
    helpers = ["near.py", "../lib/far.py", "../lib/script.py", "../lib/rate.txt"]
    for helper in helpers:
        Path("job", helper).write_text("V = 1")
    kenflow(*RUN)
    assert kenflow.json(*RUN)["reused"]
    # The first project stays as it was, and its copy is edited.
    for folder in ("job", "lib"):
        shutil.copytree(folder, Path("copy", folder))
    for helper in helpers:
        Path("copy/job", helper).write_text("V = 22")
    store = Store.open(None)
    loaded = read_run(store).stages["s"]["loaded_code"]
    assert sorted(edited_code(loaded, Path("copy/job"))) == sorted(helpers)
    kenflow("run", "copy/job/pipeline.yaml", "--local")
    assert read_run(store).table("s").read().to_pylist() == [{"v": 22}]


def test_an_upgraded_library_counts_as_changed_code(monkeypatch):
    record = Path("site-packages/some-1.dist-info/RECORD").absolute()
    record.parent.mkdir(parents=True)
    monkeypatch.syspath_prepend(record.parents[1])
    record.write_text("some.py,sha256=a,1")
    before = libraries_digest()
    record.write_text("some.py,sha256=b,1")
    assert libraries_digest() != before


def test_an_edit_during_a_run_is_not_taken_for_what_ran(kenflow):
    edit = "Path(__file__).write_text(Path(__file__).read_text().replace('[1]', '[22]'))"
    write_job(f"from pathlib import Path; {edit}; return pa.table({{'v': [1]}})")
    for expected in (1, 22):
        kenflow(*RUN)
        assert kenflow.query("from s") == [{"v": expected}]


def test_a_packages_data_and_a_folders_links_count_too(kenflow):
    write_job("return None", uses="pack.mine:kind", settings="source: folder")
    for folder in ("pack", "folder", "real"):
        Path("job", folder).mkdir()
    Path("job/mine.py").rename("job/pack/mine.py")
    Path("job/folder/part").symlink_to("../real")
    Path("job/folder/circle").symlink_to(".")
    kenflow(*RUN)
    for file in ("pack/query.sql", "real/data"):
        assert kenflow.json(*RUN)["reused"]
        Path("job", file).write_text("new")
        assert not kenflow.json(*RUN)["reused"]


def test_a_module_that_python_would_not_find_first_is_refused(kenflow):
    write_job("return None", uses="json:kind")
    Path("job/mine.py").rename("job/json.py")
    assert "before job/json.py. Rename" in kenflow(*RUN, status=2).stderr


def test_a_kind_from_an_entry_point(kenflow):
    write_job("return pa.table({'v': [7]})", uses="seven")
    Path("site/seven-1.dist-info").mkdir(parents=True)
    Path("job/mine.py").rename("site/mine.py")
    Path("site/seven-1.dist-info/METADATA").write_text("Name: seven\nVersion: 1\n")
    Path("site/seven-1.dist-info/entry_points.txt").write_text(
        "[kenflow.stages]\nseven = mine:kind"
    )
    assert "no kind of stage `seven`" in kenflow(*RUN, status=2).stderr
    assert kenflow.json(*RUN, PYTHONPATH="site")["tables"] == {"s": 1}
    assert '"seven"' in kenflow("check", "--schema", PYTHONPATH="site").stdout


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("return 1 / 0", 1, "mine.py:5: ZeroDivisionError"),
        ("raise SystemExit(0)", 1, "mine.py:5: SystemExit"),
        ("return (", 2, "mine.py:5: SyntaxError"),
        (
            "return pa.RecordBatchReader.from_batches(pa.schema([]), map(int, 'x'))",
            1,
            "invalid lit",
        ),
        ("return [1]", 1, "returned a list"),
        ("return {'../up': pa.table({'v': [1]})}", 1, "named '../up'"),
        ("raise kenflow.InputError('give a source.', ('source',))", 2, "yaml:3: give a source."),
    ],
)
def test_a_fault_in_a_kind_is_placed(kenflow, body, status, message):
    write_job(body)
    assert message in kenflow(*RUN, status=status).stderr


def test_what_a_kind_prints_and_where_it_goes_spoil_nothing(kenflow):
    write_job("import os; print('chatter'); os.system('echo more'); os.chdir('job')")
    with Path("job/mine.py").open("a") as module:
        module.write("print('at import')")
    assert kenflow.json("check", "job/pipeline.yaml")["name"] == "t"
    assert kenflow.json(*RUN)["status"] == kenflow.json("runs")[0]["status"] == "completed"


def test_check_draws_the_graph_and_runs_nothing(kenflow):
    kenflow("init", "job")
    with Path("job/pipeline.yaml").open("a") as file:
        file.write("""  '"]; end <b>': from applicants where false\n""")
    drawn = kenflow("check", "job/pipeline.yaml").stdout
    nodes = {name: node for node, name in re.findall(r'(\w+)\["(\w+)<br>', drawn)}
    assert drawn.startswith("flowchart LR\n")
    assert f'{nodes["decide"]} -->|"eligible"| {nodes["award"]}' in drawn
    assert '"#34;#93;#59; end #60;b#62;<br>audit"' in drawn
    assert kenflow.json("check", "job/pipeline.yaml")["graph"]["decide"] == ["applicants"]
    assert not Path(".kenflow").exists()
    Path("job/policy.sql").write_text("create view eligible as select from from;")
    assert "policy.sql:1:" in kenflow("check", "job/pipeline.yaml", status=2).stderr


def test_the_schema_takes_the_examples_and_refuses_mistakes(kenflow):
    schema = json.loads(kenflow("check", "--schema", EXAMPLES / "own-stage/pipeline.yaml").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for example in EXAMPLES.glob("*/pipeline.yaml"):
        validator.validate(yaml.safe_load(example.read_text()))

    def takes(stage, **top):
        return validator.is_valid({"name": "t", "stages": {"s": stage}, **top})

    solve = {"uses": "solve", "program": "one.lp"}
    assert takes(solve | {"retries": "${n}", "timeout": "5m"}, schedule={"interval": 60})
    assert not takes(solve, shedule={})
    assert not takes(solve | {"engine": "fast"})
    assert not takes({"uses": "solve"})
    assert not takes({"uses": "slove"})
    assert not takes({"uses": "blanks:profile", "input": "t", "warn_abve": 1})
