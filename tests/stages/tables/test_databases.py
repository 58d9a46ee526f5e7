"""`load` from DuckDB, SQLite and PostgreSQL, each of them the real thing."""

import contextlib
import sqlite3
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from kenflow.flows.pipeline.pipeline_file import read_outline
from kenflow.schemas.errors import InputError, KenflowError
from kenflow.schemas.settings.passwords import without_passwords
from support.loading import load
from support.postgres import PASSWORD, running_server

SETUP = [
    'create table "My People" (id bigint, name text, hours integer)',
    f"""insert into "My People" values (1, '007', 40), (2, '?', null), ({2**53 + 1}, 'Zoë', 5)""",
    "create table other (n integer)",
]
PEOPLE = {"id": [1, 2, 2**53 + 1], "name": ["007", None, "Zoë"], "hours": [40, None, 5]}


@pytest.fixture(scope="module")
def postgres():
    with running_server() as server:
        server.execute(*SETUP)
        yield server


def sqlite_file(*statements):
    with contextlib.closing(sqlite3.connect("a?b.db")) as connection:
        connection.executescript(";".join(statements))
    return {"path": "a?b.db"}


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def source(request, monkeypatch):
    if request.param == "sqlite":
        return sqlite_file(*SETUP)
    if request.param == "duckdb":
        with duckdb.connect("it's.db") as connection:
            connection.execute(";".join(SETUP))
        return {"path": "it's.db"}
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    url = request.getfixturevalue("postgres").url()
    return {"path": None, "url": url, "password_env": "DB_PASSWORD"}


def test_a_table(source):
    loaded = load(**source, table="My People", key="id")
    assert loaded.columns == PEOPLE
    assert loaded.decided("rows").value == "3"
    assert load(**source, table="other").columns == {"n": []}


def test_a_parameter_is_a_value_and_a_table_is_a_name(source):
    query = 'select id from "My People" where name = ${name} or hours < ${hours} order by id'
    assert load(**source, query=query, params={"name": "007", "hours": "5.5"}).columns == {
        "id": [1, 2**53 + 1]
    }
    assert load(**source, query=query, params={"name": "' or ''='", "hours": 0}).columns == {
        "id": []
    }
    with pytest.raises(InputError):
        load(**source, table='other" union select 1 as "n')


@pytest.mark.parametrize(
    "query",
    [
        "insert into other values (1) returning n",
        "select 1; insert into other values (1)",
        "commit; insert into other values (1); select 1",
        "attach 'made.db' as made",
        "select nothing from other",
    ],
)
def test_a_query_changes_nothing(source, query):
    with pytest.raises(InputError):
        load(**source, query=query)
    assert load(**source, table="other").columns == {"n": []}
    assert not Path("made.db").exists()


def test_a_database_file_says_what_it_has():
    assert load(**sqlite_file(*SETUP[:2])).columns == PEOPLE
    with pytest.raises(InputError, match=r"`table:` or `query:`.*`My People`, `other`"):
        load(**sqlite_file(SETUP[2]))
    with pytest.raises(InputError, match="Did you mean `other`"):
        load(**sqlite_file(), table="othr")


def test_duckdb_reads_no_other_file():
    Path("secret.csv").write_text("a\n1\n")
    with duckdb.connect("t.duckdb") as connection:
        connection.execute("create view v as from 'secret.csv'")
    with pytest.raises(InputError, match="reads only"):
        load(path="t.duckdb")


def test_sqlite_with_a_type_for_each_cell():
    rows = "(1, 1, 1, 9007199254740993), ('', 2.5, 'x', 0.5)"
    file = sqlite_file("create table t (a, b, c, d)", f"insert into t values {rows}")
    assert load(**file).columns == {
        "a": [1, None],
        "b": [1, 2.5],
        "c": ["1", "x"],
        "d": ["9007199254740993", "0.5"],
    }


def test_a_sqlite_column_of_numbers_has_their_spellings_of_a_blank():
    rows = "(45, 'NA', 1), ('NA', 'x', 'NA'), ('?', 'y', 'x')"
    file = sqlite_file("create table t (a, b, c)", f"insert into t values {rows}")
    expected = {"a": [45, None, None], "b": ["NA", "x", "y"], "c": ["1", "NA", "x"]}
    assert load(**file).columns == expected


def test_postgres_types(postgres, monkeypatch):
    monkeypatch.setenv("DB_URL", postgres.url(PASSWORD))
    postgres.execute("create type mood as enum ('ok')")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    query = (
        f"select 12345678901234567.25 as money, 'NaN'::numeric as nan, '{uuid}'::uuid as id, "
        "true as flag, date '2031-01-31' as day, 'ok'::mood as mood, '[1]'::jsonb as doc"
    )
    assert load(path=None, url_env="DB_URL", query=query).table.to_pylist() == [
        {
            "money": Decimal("12345678901234567.25"),
            "nan": None,
            "id": uuid,
            "flag": True,
            "day": date(2031, 1, 31),
            "mood": "ok",
            "doc": "[1]",
        }
    ]


@pytest.mark.parametrize("end", [";\n", " -- why; 'not", "; /* done */ ;\n-- end", "\n"])
def test_a_query_may_end_in_a_semicolon_or_a_comment(source, end):
    query = f"-- all\nselect ';--é' as a, id from \"My People\" where id < ${{n}}{end}"
    assert load(**source, query=query, params={"n": 2}).columns == {"a": [";--é"], "id": [1]}
    assert load(**source, query=f"select 1 as a{end}").columns == {"a": [1]}


def test_sqlite_reads_virtual_tables_and_runs_only_selects():
    file = sqlite_file(
        "create virtual table f using fts5(t)", "insert into f values ('a b'), ('c')"
    )
    query = "select t, value from f, json_each('[7]') where f match 'b'"
    assert load(**file, query=query).columns == {"t": ["a b"], "value": [7]}
    others = (
        "pragma user_version",
        "vacuum into (select 'made.db')",
        "update f_content set c0 = (select 1)",
    )
    for query in others:
        with pytest.raises(InputError, match="exactly one SELECT"):
            load(**file, query=query)
    assert not Path("made.db").exists()
    with pytest.raises(InputError, match=r"`a` has blobs.*hex"):
        load(**file, query="select x'6162' as a union select 'c'")


def test_duckdb_types_that_arrow_lacks_keep_their_values():
    duckdb.connect("t.duckdb").close()
    query = (
        f"select {2**128 - 1}::uhugeint a, ${{n}}::uhugeint b, {2**127 - 1}::hugeint c, "
        "123::bignum d, '101'::bit e, '10:00:00+02'::timetz f, [1::uhugeint] g, null::hugeint h"
    )
    (row,) = load(path="t.duckdb", query=query, params={"n": 5}).table.to_pylist()
    wide = [str(2**128 - 1), 5, str(2**127 - 1)]
    assert list(row.values()) == [*wide, 123, "101", "10:00:00+02", "[1]", None]
    with pytest.raises(InputError, match="List their values"):
        load(path="t.duckdb", query="pivot (select 1 a, 2 b) on a using sum(b)")


@pytest.fixture
def selected(postgres, monkeypatch):
    monkeypatch.setenv("DB_URL", postgres.url(PASSWORD))
    return lambda query, **more: load(path=None, url_env="DB_URL", query=query, **more).table


def test_postgres_gives_values_and_not_its_own_encodings(selected):
    cells = {
        "12.34::money": Decimal("12.34"),
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
        "int4range(1, 3)": "[1,3)",
        "'ab'::char(4)": "ab",
        "4000000000::oid": 4_000_000_000,
        "'1 mon'::interval": "1 mon",
        "array[1, 2]": [1, 2],
        "array['1.2.3.4'::inet]": ["1.2.3.4/32"],
        "array[1.5::money]": ["1.50"],
        "'2031-01-31 10:00:00.000001+02'::timestamptz": datetime(2031, 1, 31, 8, 0, 0, 1, UTC),
        "'9999-12-31'::timestamp": datetime(9999, 12, 31),
        "-0.000120": Decimal("-0.00012"),
        "${rate}::numeric": Decimal("1.5"),
        "${rate} * 0.001": Decimal("0.0015"),
    }
    listed = ", ".join(f'{cell} as "c{n}"' for n, cell in enumerate(cells))
    (row,) = selected(f"select {listed}", params={"rate": "1.5"}).to_pylist()
    assert dict(zip(cells, row.values(), strict=True)) == cells


def test_a_blank_of_postgres_is_whole_only_if_its_type_says_so(selected):
    rows = "(values (1), (null)) as t (n)"
    query = f"select n::numeric a, n::numeric(5) b, nullif(n, 1)::numeric(5, 2) c from {rows}"
    assert [kind.scale > 0 for kind in selected(query).schema.types] == [True, False, True]


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinities_of_postgres_are_those_of_duckdb(selected, kind):
    table = selected(f"select unnest(array['infinity', '-infinity', null]::{kind}[]) as a")
    found = duckdb.from_arrow(table).project("a::varchar").fetchall()
    assert found == [("infinity",), ("-infinity",), (None,)]


@pytest.mark.parametrize(
    "cell", ["array[[1, 2], [3, 4]]", "array['infinity'::date]", "'294276-01-01'::timestamp"]
)
def test_what_the_driver_would_misread_is_refused_with_its_cast(selected, cell):
    with pytest.raises(InputError, match=r'Row 1 of column `a`.*`"a"::text`'):
        selected(f"select {cell} as a")


@pytest.mark.parametrize("form", ["wrong-s3cret", "s3cret%zz", "s3cret@x", "s3cret/x"])
def test_no_error_quotes_a_password(postgres, monkeypatch, form):
    monkeypatch.setenv("DB_URL", postgres.url("PLACE").replace("PLACE", form))
    with pytest.raises(KenflowError) as failure:
        load(path=None, url_env="DB_URL", table="other")
    assert "s3cret" not in str(failure.value)
    assert failure.value.__context__ is None


PIPELINE = """
name: nightly
params: {{least: 0, url: "{url}"}}
stages:
  rows:
    uses: load
    {source}
    query: select n from nightly where n > ${{least}} order by n
  total: {{uses: sql, query: select sum(n)::int as n from rows}}
  out: {{uses: export, input: total, path: total.parquet}}
"""


def total(kenflow, *arguments, **environment):
    done = kenflow("run", "p.yaml", "--local", *arguments, **environment)
    assert "s3cret" not in done.stdout + done.stderr
    return pq.read_table("total.parquet")["n"][0].as_py()


def test_a_rerun_sees_rows_that_are_only_in_the_log(kenflow):
    Path("p.yaml").write_text(PIPELINE.format(url="", source="path: live.db"))
    with contextlib.closing(sqlite3.connect("live.db", isolation_level=None)) as writer:
        writer.executescript("pragma journal_mode = wal; create table nightly as select 1 as n")
        assert total(kenflow) == 1
        size = Path("live.db").stat().st_size
        writer.execute("insert into nightly values (2)")
        assert Path("live.db").stat().st_size == size
        assert total(kenflow) == 3


def test_a_rerun_asks_postgres_again_and_the_store_has_no_password(kenflow, postgres):
    source = "url: ${url}\n    password_env: DB_PASSWORD"
    Path("p.yaml").write_text(PIPELINE.format(url=postgres.url(), source=source))
    postgres.execute("create table nightly as select 1 as n")
    assert total(kenflow, DB_PASSWORD=PASSWORD) == 1
    postgres.execute("insert into nightly values (2)")
    assert total(kenflow, DB_PASSWORD=PASSWORD) == 3
    run = ("run", "p.yaml", "--local")
    wrong = kenflow(*run, status=1, DB_PASSWORD="wrong s3cret")
    assert "password authentication failed" in wrong.stderr
    given = kenflow(*run, "--param", f"url={postgres.url(PASSWORD)}", status=2)
    assert "`password_env`" in given.stderr
    assert "s3cret" not in wrong.stderr + given.stderr
    for file in filter(Path.is_file, Path(".kenflow").rglob("*")):
        held = pq.read_table(file).to_pylist() if file.suffix == ".parquet" else file.read_bytes()
        assert "s3cret" not in str(held), file


@pytest.mark.parametrize(
    "url", ["postgresql://ann:s3cret@db/x", "postgres://db/x?user=ann&password=s3cret"]
)
def test_a_password_in_the_file_is_refused_before_prefect_hears_of_it(url):
    text = PIPELINE.format(url=url, source="url: ${url}")
    with pytest.raises(InputError, match=r"p.yaml:3: a password here") as refusal:
        read_outline(Path("p.yaml"), text.encode())
    assert "s3cret" not in str(refusal.value) + without_passwords(text)
