"""Where things lie in a store, and how they get there."""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple, Self

from ...schemas.errors import InputError, KenflowError
from ..files import is_utf8

FORMAT = 1
FORMAT_FILE = "format.json"


class Store(NamedTuple):
    root: Path

    @classmethod
    def open(cls, root: Path | None, create: bool = False) -> Self:
        store = cls(root or Path(os.environ.get("KENFLOW_STORE") or ".kenflow"))
        if not is_utf8(str(store.root.absolute())):
            raise InputError(f"{str(store.root.absolute())!a} is not UTF-8. Use another --store.")
        marker = store.root / FORMAT_FILE
        if not marker.exists():
            if not create:
                raise InputError(
                    f"There is no store at {store.root}. "
                    "Run a pipeline here first, or name a store with --store."
                )
            store.put(FORMAT_FILE, json.dumps({"format": FORMAT}).encode() + b"\n")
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

    def put(self, file: str, content: bytes | memoryview) -> None:
        """A file appears whole or not at all. Its draft's name matches no `*.parquet`."""
        path = self.root / file
        draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
        except BaseException as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            if isinstance(error, OSError):
                raise KenflowError(
                    f"The store could not write {path}: {error.strerror}. "
                    "Mend that, or use another --store."
                ) from error
            raise

    def trace_files(self, table: str, run_id: str | None = None) -> list[Path]:
        return sorted((self.root / "traces" / table).glob(f"{run_id or ''}*.parquet"))
