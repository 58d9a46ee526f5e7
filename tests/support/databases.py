"""A DuckDB, SQLite or PostgreSQL database, and a pipeline that exports to it."""

import contextlib
import sqlite3
import uuid
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from kenflow.schemas.settings.tables import ExportSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.base.publication import Occasion
from kenflow.stages.builtin.export import KIND

from .postgres import PASSWORD, Server


@dataclass
class Database:
    kind: str
    server: Server | None = None

    @property
    def place(self):
        if self.server:
            return {"url": self.server.url(), "password_env": "DB_PASSWORD"}
        return {"path": f"it's.{self.kind}"}

    @contextlib.contextmanager
    def cursor(self):
        if self.server:
            from adbc_driver_postgresql import dbapi

            link = dbapi.connect(self.server.url(PASSWORD), autocommit=True)
            with link, link.cursor() as cursor:
                yield cursor
        elif self.kind == "duckdb":
            with duckdb.connect(self.place["path"]) as link:
                yield link
        else:
            link = sqlite3.connect(self.place["path"], isolation_level=None)
            with contextlib.closing(link):
                yield link.cursor()

    def run(self, *statements):
        """Returns the rows of the last."""
        with self.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def pipeline(self, rows, audits={}, more={}, **settings):  # noqa: B006
        """Writes a pipeline that exports the rows to the table `t`. `more` has further exports."""
        pq.write_table(pa.table(rows), "rows.parquet")
        export = {"uses": "export", "input": "given", "table": "t", **self.place}
        stages = {"given": {"uses": "load", "path": "rows.parquet"}, "out": export | settings}
        stages |= {name: export | own for name, own in more.items()}
        file = {"name": "p", "params": {"who": "x"}, "stages": stages, "audits": audits}
        Path("p.yaml").write_text(yaml.safe_dump(file, sort_keys=False))
        return "p.yaml"

    def export(self, rows, table="t", params={}, occasion=None, **settings):  # noqa: B006
        """Runs the stage alone and publishes it, which is far quicker than a whole run."""

        context = StageContext("run", "out", "cpu", None, None, params=params)
        given = ExportSettings(uses="export", input="t", table=table, **self.place | settings)
        KIND.check(given)
        KIND.run(given, {"t": pa.table(rows)}, context)
        context.publication.publish(occasion or Occasion(uuid.uuid4().hex))
