"""Says where each file of a store lies, and writes files so that they appear whole or not at
all."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import AuditError, InputError, KenflowError
from ..base.files import flush_to_disk, is_utf8

FORMAT = 1
FORMAT_FILE = "format.json"
JOURNAL_FILE = "journal.json"
PRUNED_FILE = "pruned.json"
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")


class Journal(NamedTuple):
    """A change to many files. It counts as made from the moment that it is on disk."""

    renames: dict[str, str]
    removals: list[str]


class Store(NamedTuple):
    """A store's folder. It holds no state, so any number of processes may each have one."""

    root: Path

    @classmethod
    def at(cls, root: Path | None) -> Self:
        """Touches nothing: there may be no store there yet."""
        store = cls(root or Path(os.environ.get("KENFLOW_STORE") or ".kenflow"))
        if not is_utf8(str(store.root.absolute())):
            raise InputError(f"{str(store.root.absolute())!a} is not UTF-8. Use another --store.")
        return store

    @classmethod
    def open(cls, root: Path | None, create: bool = False) -> Self:
        store = cls.at(root)
        if not store.exists():
            if not create:
                raise InputError(
                    f"There is no store at {store.root}. "
                    "Run a pipeline here first, or name a store with --store."
                )
            store._make_folder()
            store.put(FORMAT_FILE, json.dumps({"format": FORMAT}).encode() + b"\n", "format")
        marker = store.root / FORMAT_FILE
        try:
            found = json.loads(marker.read_bytes())["format"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{marker} is not a store's format file. Check --store.") from error
        if found != FORMAT:
            raise InputError(
                f"{store.root} has store format {found}, and this kenflow reads {FORMAT}. "
                "Upgrade kenflow, or use another --store."
            )
        return store

    def _make_folder(self) -> None:
        """A store holds copies of tables, so a new one is hidden from other users and from Git."""
        with self.writing(self.root), contextlib.suppress(FileExistsError):
            self.root.mkdir(0o700, parents=True)
            (self.root / ".gitignore").write_text("*\n")

    def exists(self) -> bool:
        return os.path.exists(self.root / FORMAT_FILE)

    def draft(self, content: bytes | memoryview, owner: str) -> str:
        """Writes a file where no reader looks. Its name says whose crash would leave it behind."""
        with self.drafting(owner) as path:
            path.write_bytes(content)
        return f"drafts/{path.name}"

    @contextlib.contextmanager
    def drafting(self, owner: str) -> Iterator[Path]:
        path = self.root / "drafts" / f"{owner}.{os.urandom(6).hex()}.tmp"
        with self.writing(path), _removed_on_failure(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
            flush_to_disk(path)

    def put(self, file: str, content: bytes | memoryview | Path, owner: str) -> None:
        """A file appears whole or not at all. A path is that of a draft."""
        draft = content if isinstance(content, Path) else self.root / self.draft(content, owner)
        path = self.root / file
        with self.writing(path), _removed_on_failure(draft):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)

    def scratch(self, owner: str) -> Path:
        """Names a folder for drafts, which whoever needs it makes. It goes with the others."""
        return self.root.absolute() / "drafts" / f"{owner}.{os.urandom(6).hex()}.scratch"

    def shelf(self, run_id: str, stage: str) -> Path:
        """Names the folder with what a stage made of each file of its table."""
        return self.root.absolute() / "partitions" / run_id / stage

    def drop_drafts(self, owner: str) -> None:
        for name in self.names("drafts"):
            if name.startswith(f"{owner}."):
                remove(self.root / "drafts" / name)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise KenflowError(
                f"The store could not write {path}: {error.strerror}. "
                "Mend that, or use another --store."
            ) from error

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.root / folder))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def journal(self) -> Journal | None:
        path = self.root / JOURNAL_FILE
        try:
            journal = Journal(**json.loads(path.read_bytes()))
            files = [*journal.renames, *journal.renames.values(), *journal.removals]
            if any(file.startswith("/") or ".." in file.split("/") for file in files):
                raise ValueError("it names a file outside the store")
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, AttributeError) as error:
            raise AuditError(f"{path} is damaged ({error}). Restore the store.") from error
        return journal

    def pruned_before(self, pipeline: str) -> datetime | None:
        """Before this, a run of the pipeline that is not here may well have been."""
        horizons = self.horizons()
        return max(filter(None, [horizons.get(None), horizons.get(pipeline)]), default=None)

    def horizons(self) -> dict[str | None, datetime]:
        """Returns the moments before which runs were pruned: by pipeline, and for all (None)."""
        with contextlib.suppress(OSError, ValueError, AttributeError, TypeError):
            kept = json.loads((self.root / PRUNED_FILE).read_bytes())
            texts = {None: kept.get("before"), **kept.get("pipelines", {})}
            return {name: datetime.fromisoformat(text) for name, text in texts.items() if text}
        return {}

    def trace_files(self, table: str) -> list[Path]:
        """As they are, or as they will be once a journal that a crash left is carried out."""
        folder = f"traces/{table}"
        files = {f"{folder}/{name}" for name in self.names(folder) if name.endswith(".parquet")}
        if journal := self.journal():
            files -= set(journal.removals)
            for draft, file in journal.renames.items():
                if file.startswith(f"{folder}/") and file not in files:
                    files.add(draft)
        return [self.root / file for file in sorted(files)]

    def owners(self, runs: Collection[str]) -> set[str | None]:
        """Returns what `run_of` gives for the files that may hold rows of these runs.

        A run is packed whole, so one whose own row is loose has nothing in any pack.
        """
        is_loose = set(map(run_of, self.trace_files("runs"))).issuperset(runs)
        return {*runs} if is_loose else {None, *runs}


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def run_of(trace_file: Path) -> str | None:
    """The run that wrote a trace file, or None for a pack of many."""
    name = trace_file.name
    return None if name.startswith(("pack-", "maintenance.")) else name.partition(".")[0]


def is_run_level(trace_file: Path) -> bool:
    """Whether its rows stand without a row in `stages` to vouch for them."""
    return trace_file.name.partition(".")[2].startswith("run")


def to_parquet(table: pa.Table, **options: object) -> memoryview:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)  # pyright: ignore[reportArgumentType]
    return memoryview(sink.getvalue())


def from_parquet(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Keeps every column that any of them has, so that a later version's additions survive."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowTypeError:  # another program saved one of them, and spells its types otherwise
        types = dict(zip(tables[0].column_names, tables[0].schema.types, strict=True))
        alike = []
        for table in tables:
            fields = {field.name: types.get(field.name, field.type) for field in table.schema}
            alike.append(table.cast(pa.schema(fields)))
        return pa.concat_tables(alike, promote_options="permissive")


def file_name_for(pipeline: str) -> str:
    """Returns a name that stands for a pipeline's, which may hold any character."""
    return hashlib.sha256(pipeline.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@contextlib.contextmanager
def _removed_on_failure(draft: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
