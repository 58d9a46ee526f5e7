"""A `path` with wildcards is one table, whatever its files' format."""

import contextlib
import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kenflow
from kenflow import run as run_pipeline
from kenflow.schemas.errors import InputError
from kenflow.stages.tables.listing import list_files
from support import stage_chains
from support.loading import load
from support.streaming import streamed


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), name)
        else:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture(params=["whole", "streamed"])
def _either_way(request):
    with streamed() if request.param == "streamed" else contextlib.nullcontext():
        yield


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("d/*.csv", "_c.csv a.csv b1.csv"),
        ("d/?.csv", "a.csv"),
        ("d/[ab]*", "a.csv b1.csv"),
        ("d/**/*.csv", "_c.csv a.csv b1.csv x=1/e.csv x=1/y/f.csv"),
        ("d/*/*.csv", "x=1/e.csv"),
        ("d/x=*", "x=1/e.csv x=1/y/f.csv"),
        ("d/**", "a.csv b1.csv x=1/e.csv x=1/y/f.csv"),
        ("d/_temp*/*", "_temporary/g.csv"),
    ],
)
def test_what_a_pattern_takes(pattern, names):
    files = "a.csv b1.csv _c.csv .d.csv _SUCCESS x=1/e.csv x=1/y/f.csv _temporary/g.csv"
    write({f"d/{name}": "a\n1\n" for name in files.split()})
    assert [file.name for file in list_files(Path(pattern)).files] == names.split()


def test_a_name_that_exists_is_no_pattern():
    write({"[d]/t[1].csv": "a\n1\n", "[d]/t1.csv": "a\n2\n"})
    assert load(path="[d]/t[1].csv").columns == {"a": [1]}
    assert load(path="[d]/t*.csv").columns == {"a": [2, 1]}


@pytest.mark.usefixtures("_either_way")
def test_text_files_are_typed_together():
    write(
        {
            "d/day=1/a.csv": "id,score,town\n1,3,Oslo\n2,,Bern\n",
            "d/day=2/a.csv": "",
            "d/day=2/b.csv.gz": gzip.compress(b"town,id,score\nRome,3,3.5\n"),
            "d/day=3/a.csv": "id,score,town\n",
            "d/day=__HIVE_DEFAULT_PARTITION__/a.csv": "id,score,town\n4,1,Köln\n".encode("cp1252"),
        }
    )
    loaded = load(path="d/*/*.csv*", key="id")
    assert loaded.columns == {
        "id": [1, 2, 3, 4],
        "score": [3, None, 3.5, 1],
        "town": ["Oslo", "Bern", "Rome", "Köln"],
        "day": [1, 1, 2, None],
    }
    assert loaded.decided("files").value == "4"


@pytest.mark.usefixtures("_either_way")
def test_parquet_files_get_the_columns_that_their_folders_name():
    write({"d/y=1/a.parquet": {"n": [1]}, "d/y=2/a.parquet": {"n": [2]}, "d/y=2/a.csv": "n\n9\n"})
    assert load(path="d/*/*.parquet").columns == {"n": [1, 2], "y": [1, 2]}
    with pytest.raises(InputError, match=r"d/y=2/a\.csv is not a Parquet file.* narrow the glob"):
        load(path="d/*/a.*")


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize(
    ("second", "refusal"),
    [
        ("id,n\n3,1\n\n4,x\n", r"d/b\.csv row 4"),
        ("id,m\n3,1\n", r"Only one of d/a\.csv and d/b\.csv has a column `m`"),
        ("id;n\n3;1,500\n", "decimal commas"),
        ("id,n\n3,1\n4,1,1\n5,1\n", r"d/b\.csv(:| row )3"),
    ],
)
def test_a_refusal_names_the_file(second, refusal):
    write({"d/a.csv": "id,n\n1,1\n2,2\n", "d/b.csv": second})
    with pytest.raises(InputError, match=refusal):
        load(path="d/*.csv", columns={"n": {"type": "integer"}})


def test_nothing_to_read_is_refused():
    write({"d/a.csv": "a\n1\n"})
    with pytest.raises(InputError, match=r"No file matches d/\*\.tsv"):
        load(path="d/*.tsv")
    with pytest.raises(InputError, match=r"a glob such as d/\*\.csv"):
        load(path="d")


def test_a_glob_is_reused_until_its_files_change():
    write({"d/x=1/a.csv": "n\n1\n"})
    pipeline = stage_chains.write_pipeline(t={"uses": "load", "path": "d/*/*.csv"})

    def run():
        table = (results := kenflow.run(pipeline))["t"].to_pydict()
        is_reused = kenflow.open_store().query(
            "select reused_from is not null from stages", results.run_id
        )
        return table, is_reused[0][0].as_py()

    assert run() == ({"n": [1], "x": [1]}, False)
    write({"d/x=1/notes.txt": "not matched"})
    assert run() == ({"n": [1], "x": [1]}, True)
    Path("d/x=1").rename("d/x=2")
    assert run() == ({"n": [1], "x": [2]}, False)


def test_an_export_may_not_feed_its_own_glob():
    write({"d/a.csv": "n\n1\n"})
    stages = {"t": {"uses": "load", "path": "d/*.csv"}}
    out = {"uses": "export", "input": "t"}
    kenflow.run(stage_chains.write_pipeline(**stages, out=out | {"path": "d/out.parquet"}))
    with pytest.raises(InputError, match="would overwrite"):
        kenflow.run(stage_chains.write_pipeline(**stages, out=out | {"path": "d/out.csv"}))


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize(("suffix", "content"), [("csv", "n\n1\n"), ("parquet", {"n": [1]})])
def test_a_glob_within_one_partition_has_its_columns(suffix, content):
    write({f"x=0/d/y=2031/m={month}/a.{suffix}": content for month in (1, 2)})
    assert load(path=f"x=0/d/y=2031/m=2/*.{suffix}").columns == {"n": [1], "y": [2031], "m": [2]}


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("old.lp", "old(P) :- age(P,A), A >= 65. #show old/1."),
        ("old.sql", "create view old as select id from person where age >= 65"),
    ],
)
def test_a_blank_is_placed_in_its_own_file(kenflow, name, policy):
    write({"d/a.csv": "id,age\n1,20\n2,\n", "d/b.csv": "id,age\n3,\n\n4,\n", name: policy})
    ages = {"age": {"domain": {"min": 0, "max": 99}}}
    decide = {"uses": "solve", "program": [name], "facts": {"person": "t"}, "decisive_blanks": True}
    people = {"uses": "load", "path": "d/*.csv", "key": "id", "columns": ages}
    blanks = run_pipeline(stage_chains.write_pipeline(t=people, s=decide))["s.decisive_blanks"]
    assert blanks.select(["key", "source", "source_row"]).to_pydict() == {
        "key": ["2", "3", "4"],
        "source": ["d/a.csv", "d/b.csv", "d/b.csv"],
        "source_row": [3, 2, 4],
    }
    explained = kenflow("explain", "old(4)").stdout
    assert "d/b.csv row 4" in explained
    assert "*" not in explained
