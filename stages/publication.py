"""Output files, held back until the whole run has passed."""

import contextlib
import os
import stat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..schemas.errors import InputError, KenflowError, Setting
from .files import flush_to_disk


def check_destination(path: Path, setting: Setting | None = None) -> None:
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        is_folder = False
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Choose another path.", setting) from None
    if is_folder:
        raise InputError(f"{path} is a folder. Give the path of a file.", setting)
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so {path} cannot be made. Move one.", setting)
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not writable. Choose another folder.", setting)


class Publication:
    def __init__(self) -> None:
        self.published = False
        self._tables: dict[Path, pa.Table] = {}

    @property
    def rows(self) -> dict[Path, int]:
        return {path: table.num_rows for path, table in self._tables.items()}

    def add(self, path: Path, table: pa.Table) -> None:
        self._tables[path] = table

    def extend(self, other: "Publication") -> None:
        self._tables |= other._tables

    def publish(self) -> None:
        """Writes every file beside its place first, so that a failure changes none of them."""
        drafts: dict[Path, Path] = {}
        try:
            for path, table in self._tables.items():
                check_destination(path)
                target = path.resolve()
                draft = target.with_name(f".kenflow-{os.getpid()}-{len(drafts)}.tmp")
                drafts[draft] = target
                try:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    _write(table, draft, path.name.lower())
                    flush_to_disk(draft)
                    if target.exists():
                        draft.chmod(target.stat().st_mode)
                except (OSError, pa.ArrowException) as error:
                    raise KenflowError(f"{path} could not be written: {error}") from error
            for draft, target in drafts.items():
                draft.replace(target)
            self.published = True
        finally:
            for draft in drafts:
                with contextlib.suppress(OSError):
                    draft.unlink()


def _write(table: pa.Table, draft: Path, name: str) -> None:
    table = table.replace_schema_metadata(None)
    if name.endswith(".parquet"):
        pq.write_table(table, draft)
        return
    from pyarrow import csv

    with pa.output_stream(str(draft), compression="gzip" if name.endswith(".gz") else None) as file:
        csv.write_csv(table, file)  # pyright: ignore[reportPrivateImportUsage]
