"""`load` and `export` against a real S3 server. All data here is synthetic."""

import contextlib
import functools
import http.server
import io
import pickle
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kenflow
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.schemas.errors import AuditError, InputError, KenflowError
from kenflow.schemas.settings.addresses import Address
from kenflow.stages.base import buckets
from kenflow.stages.base.publication import Occasion, Publication
from kenflow.stages.tables.listing import list_files
from support.loading import load
from support.object_storage import HOST, KEY, SECRET
from support.stage_chains import run_stages, solve, write_pipeline
from support.streaming import streamed

RULES = "adult(P) :- age(P, A), A >= 18.\n#show adult/1.\n"
PEOPLE = "id,age\nann,30\nbob,\ncy,4\n"
ADULTS = [("ann", "known"), ("bob", "possible")]


def parquet(columns, **options):
    pq.write_table(pa.table(columns), sink := io.BytesIO(), **options)
    return sink.getvalue()


@functools.cache
def wide():
    """Two narrow columns among 2 MB of others, in four row groups."""
    noise = {f"noise{n}": np.random.default_rng(n).integers(2**60, size=8000) for n in range(25)}
    columns = {"id": np.arange(8000), **noise, "age": np.arange(8000) % 20}
    return parquet(columns, row_group_size=2000)


def stage(s3, uses, path, **settings):
    return {"uses": uses, "path": f"s3://lake/{path}", "endpoint": s3.relay.endpoint, **settings}


def fetch(s3, path, **settings):
    return load(path=f"s3://lake/{path}", endpoint=s3.relay.endpoint, **settings)


def adults(table):
    return sorted((row["arg1"], row["status"]) for row in table.to_pylist())


def status_of(results, name):
    query = f"select if(reused_from is null, status, 'reused') from stages where stage = '{name}'"
    return kenflow.open_store().query(query, results.run_id)[0][0].as_py()


def all_that_is_stored():
    texts = []
    for file in filter(Path.is_file, Path(".kenflow").rglob("*")):
        table = pq.ParquetFile(file).read() if file.suffix == ".parquet" else None
        texts.append(repr(file.read_bytes() if table is None else table.to_pylist()))
        texts.append("" if table is None else repr(table.schema.metadata))
    return "\n".join(texts)


def test_a_round_trip_is_reused_by_etag_and_keeps_no_secret(s3):
    s3.put({"lake/trip/2031-01-31/p e+o%ple.csv": PEOPLE})
    pipeline = write_pipeline(
        people=stage(s3, "load", "trip/${run_date}/p e+o%ple.csv", key="id"),
        decide=solve(RULES, facts={"people": "people"}),
        out=stage(s3, "export", "trip/out/${run_date}.csv", input="decide.adult", status="known"),
    )
    run = functools.partial(kenflow.run, pipeline, {"run_date": "2031-01-31"})
    assert adults(run()["decide.adult"]) == ADULTS
    assert b"ann" in s3.get("lake/trip/out/2031-01-31.csv")
    s3.relay.reset()
    assert status_of(run(), "people") == "reused"
    assert not [request for request in s3.relay.requests if request.startswith("GET /lake/trip")]
    s3.put({"lake/trip/2031-01-31/p e+o%ple.csv": PEOPLE.replace("ann", "eve")})
    assert status_of(run(), "people") == "completed"
    assert b"eve" in s3.get("lake/trip/out/2031-01-31.csv")
    stored = all_that_is_stored()
    assert "s3://lake/trip/2031-01-31/p e+o%ple.csv" in stored
    assert SECRET not in stored
    assert KEY not in stored


def test_more_objects_than_a_page_of_a_listing_holds(s3):
    objects = {
        f"lake/many/part={n}/t.parquet": parquet({"n": [n]}) if n % 100 == 99 else ""
        for n in range(1003)
    }
    s3.put(objects | {"lake/many/_SUCCESS": "", "lake/many-more/t.parquet": parquet({"n": [-1]})})
    files = list_files(Address("s3://lake/many", s3.relay.endpoint)).files
    assert [file.name for file in files] == [
        f"part={n}/t.parquet" for n in sorted(range(1003), key=str)
    ]
    # These lie on both pages.
    columns = fetch(s3, "many/*99/*.parquet").columns
    assert columns["n"] == columns["part"] == sorted(range(99, 1000, 100), key=str)


@pytest.mark.parametrize("way", [contextlib.nullcontext, lambda: streamed(rows=1000)])
def test_only_the_wanted_columns_are_fetched(s3, way):
    s3.put({"lake/wide.parquet": wide()})
    with way():
        loaded = fetch(s3, "wide.parquet", key="id", mentioned=["age"])
    assert (
        loaded.table.to_pydict()
        == pq.read_table(io.BytesIO(wide()), columns=["id", "age"]).to_pydict()
    )
    assert int(loaded.decided("bytes fetched").value) < s3.relay.bytes < len(wide()) / 8


def test_a_pipeline_fetches_what_its_solves_name_unless_another_stage_reads_the_table(s3):
    s3.put({"lake/wide.parquet": wide()})
    stages = {
        "people": stage(s3, "load", "wide.parquet", key="id"),
        "decide": solve(RULES, facts={"people": "people"}),
    }
    assert run_stages(**stages)["people"].column_names == ["id", "age"]
    assert s3.relay.bytes < len(wide()) / 8
    pipeline = write_pipeline(**stages, all={"uses": "sql", "query": "from people"})
    assert read_pipeline(pipeline, GivenParams()).stages[0].settings.mentioned is None


def test_only_the_new_objects_of_a_glob_are_fetched_and_decided(s3):
    def day(number):
        ids = np.arange(3000) + 3000 * number
        ages = pa.array(ids % 20, mask=ids % 100 == 0)
        return {f"lake/days/{number}.parquet": parquet({"id": ids, "age": ages, "note": ids})}

    s3.put(day(1) | day(2))
    pipeline = write_pipeline(
        people=stage(s3, "load", "days/*.parquet", key="id"),
        decide=solve(RULES, facts={"people": "people"}),
    )
    kenflow.run(pipeline)
    s3.put(day(3))
    s3.relay.reset()
    results = kenflow.run(pipeline)
    assert {own for own in s3.relay.requests if own.endswith(".parquet")} == {
        "GET /lake/days/3.parquet"
    }
    assert Counter(results["decide.adult"]["status"].to_pylist()) == {"known": 900, "possible": 90}
    query = "select action, file from partitions where action <> 'reused' order by all"
    worked = kenflow.open_store().query(query, results.run_id).to_pydict()
    assert worked == {"action": ["decided", "read"], "file": ["3.parquet"] * 2}


def test_a_server_that_stops_midway_fails_the_run_and_changes_no_object(s3, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    s3.put({"lake/wide.parquet": wide(), "lake/stop/out.parquet": "old"})
    Path("wide.parquet").write_bytes(wide())
    out = stage(s3, "export", "stop/out.parquet", input="t")
    pipeline = write_pipeline(t={"uses": "load", "path": "wide.parquet"}, out=out)
    s3.relay.limit = len(wide()) // 2
    with pytest.raises(KenflowError, match=r"s3://lake/stop/out\.parquet could not be written"):
        kenflow.run(pipeline)
    assert s3.get("lake/stop/out.parquet") == b"old"
    s3.relay.bytes = 0
    with pytest.raises(KenflowError, match=r"s3://lake/wide\.parquet could not be read"):
        fetch(s3, "wide.parquet")
    publication = Publication()
    publication.upload_delays = [0]
    publication.add(Address("s3://lake/stop/n.csv", s3.relay.endpoint), pa.table({"n": [1]}))
    # A stage with a `timeout` hands it over from another process.
    passed = pickle.loads(pickle.dumps(publication))
    publication.discard()
    passed.publish(Occasion(warn=lambda _warning: s3.relay.reset()))
    assert s3.get("lake/stop/n.csv") == b'"n"\n1\n'


def test_an_object_that_is_replaced_while_it_is_read_is_refused(s3, monkeypatch):
    s3.put({"lake/moving.csv": PEOPLE})
    read_range = buckets.read_range

    def read_and_replace(*arguments):
        content = read_range(*arguments)
        s3.put({"lake/moving.csv": PEOPLE.upper()})
        return content

    monkeypatch.setattr(buckets, "read_range", read_and_replace)
    with pytest.raises(InputError, match=r"s3://lake/moving\.csv changed while it was read"):
        fetch(s3, "moving.csv")


def test_nothing_is_written_unless_the_audits_pass(s3):
    Path("t.csv").write_text(PEOPLE)
    out = stage(s3, "export", "audited.xlsx", input="t")
    pipeline = write_pipeline(t={"uses": "load", "path": "t.csv"}, out=out)
    pipeline.write_text(pipeline.read_text() + "audits: {young: from t where age < 5}\n")
    with pytest.raises(AuditError):
        kenflow.run(pipeline)
    assert s3.get("lake/audited.xlsx") is None
    Path("t.csv").write_text(PEOPLE.replace(",4", ",5"))
    kenflow.run(pipeline)
    assert fetch(s3, "audited.xlsx").columns["age"] == [30, None, 5]


def test_a_delta_table_gives_only_its_live_rows(s3):
    from deltalake import write_deltalake

    for day in (1, 2):
        write_deltalake("d", pa.table({"n": [day], "p": [1]}), mode="overwrite", partition_by="p")
    s3.put({f"lake/{file}": file.read_bytes() for file in Path("d").rglob("*") if file.is_file()})
    loaded = fetch(s3, "d")
    assert (loaded.columns, loaded.decided("version").value) == ({"n": [2], "p": [1]}, "1")
    for part in ("d/p=1", "d/*/*.parquet", "d*/**/*.parquet"):
        with pytest.raises(InputError, match=r"Delta Lake.* Give the path s3://lake/d\.$"):
            fetch(s3, part)


def test_a_signature_is_a_secret_and_a_new_one_changes_nothing(s3):
    s3.put({"lake/signed.csv": PEOPLE})
    first, second = s3.signed("lake/signed.csv"), s3.signed("lake/signed.csv", 900)
    pipeline = write_pipeline(t={"uses": "load", "path": first})
    assert kenflow.run(pipeline)["t"].num_rows == 3
    pipeline = write_pipeline({"url": None}, t={"uses": "load", "path": "${url}"})
    assert status_of(kenflow.run(pipeline, {"url": second}), "t") == "reused"
    with pytest.raises(KenflowError, match="403 Forbidden") as refusal:
        kenflow.run(pipeline, {"url": second.replace("signed.csv", "other.csv")})
    with pytest.raises(InputError, match="Add --param url"):
        kenflow.run(pipeline, resume=kenflow.open_store().runs()["run_id"][0].as_py())
    seen = all_that_is_stored() + str(refusal.value)
    assert "/lake/signed.csv" in seen
    for secret in (KEY, first.rpartition("Signature=")[2], second.rpartition("Signature=")[2]):
        assert secret not in seen


def test_a_web_server_with_no_ranges_and_no_etag_is_read_whole_every_time():
    Path("wide.parquet").write_bytes(wide())
    Path("t.csv").write_text(PEOPLE)
    with http.server.ThreadingHTTPServer((HOST, 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://{HOST}:{server.server_port}/wide.parquet"
        try:
            loaded = load(path=url, key="id", mentioned=["age"])
            pipeline = write_pipeline(
                t={"uses": "load", "path": url.replace("wide.parquet", "t.csv")}
            )
            statuses = [status_of(kenflow.run(pipeline), "t") for _ in range(2)]
        finally:
            server.shutdown()
    assert loaded.columns["age"] == [n % 20 for n in range(8000)]
    assert statuses == ["completed", "completed"]


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("faults/none.csv", r"s3://lake/faults/none\.csv does not exist"),
        ("faults/*.tsv", r"No file matches s3://lake/faults/\*\.tsv"),
        ("faults/cut.parquet", r"^s3://lake/faults/cut\.parquet is not readable as Parquet"),
        ("faults/*.csv", r"^s3://lake/faults/zero\.csv:2: this is not text"),
    ],
)
def test_a_refusal_names_the_object(s3, path, refusal):
    s3.put({"lake/faults/cut.parquet": wide()[:999], "lake/faults/zero.csv": "name\nab\0\n"})
    with pytest.raises(InputError, match=refusal):
        fetch(s3, path, key="id", mentioned=["age"])


@pytest.mark.parametrize(
    ("uses", "settings", "refusal"),
    [
        ("load", {"path": "s3://ann:s3c/ret@lake/t.csv"}, "credentials here would be kept"),
        ("load", {"path": "az://lake/t.csv?sig=s3c"}, "remove the `?`"),
        ("load", {"path": "ftp://lake/t.csv"}, "ftp:// is not known"),
        ("load", {"path": "s3://*/t.csv"}, "name the bucket"),
        ("load", {"path": "t.csv", "endpoint": f"http://{HOST}:0"}, "`endpoint` is for"),
        ("load", {"path": "s3://b/t.csv", "endpoint": f"http://a:s3c@{HOST}:0"}, "no credentials"),
        ("export", {"path": f"https://{HOST}:0/t.csv?sig=s3c"}, "can only be read"),
        ("export", {"path": "s3://lake.csv"}, "add a file's name"),
        ("export", {"path": "s3://lake/in/again.csv"}, "would overwrite"),
    ],
)
def test_a_wrong_address_is_refused_without_its_secret(uses, settings, refusal):
    own = {"uses": uses, **settings} | ({"input": "t"} if uses == "export" else {})
    with pytest.raises(InputError) as raised:
        kenflow.run(write_pipeline(t={"uses": "load", "path": "s3://lake/in/*.csv"}, own=own))
    assert refusal in str(raised.value)
    assert "s3c" not in str(raised.value)


def test_the_command_reads_and_writes_a_bucket_with_the_usual_variables(s3, kenflow):
    s3.put({"lake/command/people.csv": PEOPLE})
    Path("r.lp").write_text(RULES)
    flags = "--facts people=s3://lake/command/*.csv --key people=id --out s3://lake/command/out"
    kenflow("solve", "r.lp", *flags.split(), AWS_ENDPOINT_URL=s3.relay.endpoint)
    assert adults(pq.read_table(io.BytesIO(s3.get("lake/command/out/adult.parquet")))) == ADULTS
