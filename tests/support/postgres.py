"""A PostgreSQL server of the tests' own, which listens only on a socket in a temporary folder."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from .outside import require
from .quick import too_slow_for_a_quick_run

PASSWORD = "s3cret p@ss/w&rd%"


@dataclass(frozen=True)
class Server:
    folder: str

    def url(self, password=None):
        user = f"ann:{quote(password, safe='')}" if password else "ann"
        return f"postgresql://{user}@/postgres?host={self.folder}&port=5432"

    def execute(self, *statements):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(self.url(PASSWORD), autocommit=True) as link, link.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)


@contextlib.contextmanager
def running_server():
    too_slow_for_a_quick_run()
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    require(found[0], "PostgreSQL's server programs (initdb and postgres)")
    programs = Path(found[0]).parent
    # Not under pytest's folder: a socket's path is short, and the server refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="kenflow-pg-", dir="/tmp") as folder:
        Path(folder, "password").write_text(PASSWORD)
        process = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in (folder, f"{folder}/password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            process |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = "-D data -U ann -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([programs / "initdb", *create.split()], check=True, **process)
        serve = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-p", "5432", "-F"]
        with subprocess.Popen(serve, stderr=subprocess.DEVNULL, **process) as server:
            try:
                is_ready = [programs / "pg_isready", "-q", "-h", folder, "-p", "5432"]
                while subprocess.run(is_ready).returncode:
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.05)
                yield Server(folder)
            finally:
                server.send_signal(signal.SIGINT)
