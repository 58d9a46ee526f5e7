"""Holds outputs back until the whole run has passed, so that a failed run changes none."""

import contextlib
import os
import stat
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError, KenflowError, Setting
from ...schemas.settings.addresses import Address
from .files import flush_to_disk
from .waiting import interruptibly

ABANDONED_AFTER_SECONDS = 24 * 3600


def check_destination(path: Path | Address, setting: Setting | None = None) -> None:
    if isinstance(path, Address):
        from .buckets import require_bucket

        require_bucket(path, setting)
        return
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


class Draft:
    """Holds a temporary file on its way to `path`, and removes it unless it gets there."""

    def __init__(self, path: Path | Address, rows: int, file: Path | None = None) -> None:
        self.path, self.rows = path, rows
        if isinstance(path, Address):
            import tempfile

            folder = Path(tempfile.gettempdir())
        else:
            # Near its place, so that a rename takes it there, but in no folder made just for it.
            folder = next(parent for parent in path.resolve().parents if parent.exists())
        if file is None:
            _sweep(folder)
        self.file = file or folder / f".kenflow-{os.urandom(8).hex()}.tmp"
        self.discard = weakref.finalize(self, _remove, self.file, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        """The file goes with the copy, to outlive the process that wrote it."""
        self.discard.detach()
        return Draft, (self.path, self.rows, self.file)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            if isinstance(self.path, Address):
                self.file.touch(0o600)  # other users share its folder
            yield
            flush_to_disk(self.file)
        except BaseException as error:
            self.discard()
            if isinstance(error, OSError | pa.ArrowException):
                raise KenflowError(f"{self.path} could not be written: {error}") from error
            raise


def _sweep(folder: Path) -> None:
    """Removes the drafts that killed runs left behind."""
    for file in folder.glob(".kenflow-*.tmp*"):
        with contextlib.suppress(OSError):
            if time.time() - file.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                file.unlink()


def _remove(file: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        with contextlib.suppress(OSError):
            file.unlink()


class Repeats(NamedTuple):
    """Names the earlier runs whose work a run may be doing again."""

    same: frozenset[str] = frozenset()
    """They are this run over again: it resumes them, or is for their day or scheduled time."""
    alike: frozenset[str] = frozenset()
    """They had its parameters and left work undone. Only equal rows show that it retries one."""


class Occasion(NamedTuple):
    """Tells a delivery about the run that publishes it."""

    run_id: str = ""
    pipeline: str = ""
    progress: Callable[[str], None] = lambda _message: None
    """It raises once the run is cancelled."""
    warn: Callable[[str], None] = lambda _message: None
    locating: Callable[[str], contextlib.AbstractContextManager[None]] = lambda _stage: (
        contextlib.nullcontext()
    )
    """Gives the errors about a stage's settings their place in the pipeline's file."""
    repeats: Callable[[], Repeats] = Repeats
    params: str = ""
    """A digest of the run's parameters."""
    due: str = ""
    """When its schedule wanted it, if one did."""
    is_backfill: bool = False


class Delivery(ABC):
    """An output that is not a local file. It must pickle until it is prepared."""

    @property
    @abstractmethod
    def rows(self) -> Mapping[str, int]:
        """How many rows go to each place. A place is shown to the user, so it holds no secret."""

    @abstractmethod
    def prepare(self, occasion: Occasion) -> None:
        """Does, after the audits, all that it can without a reader seeing any change."""

    @abstractmethod
    def commit(self) -> None:
        """Makes it visible, whole. Every output of the run has been prepared by then."""

    @abstractmethod
    def discard(self) -> None:
        """Drops what is not committed. It is called at any point, and more than once."""

    def absorb(self, other: "Delivery") -> bool:
        """Takes over the work of `other` if the two are better done as one, and says so."""
        return False


class Upload(Delivery):
    """A file on its way to a bucket, where it appears whole or not at all."""

    def __init__(self, address: Address, content: pa.Table | Draft, delays: list[float]) -> None:
        self._address, self._delays = address, delays
        self._draft = content if isinstance(content, Draft) else Draft(address, len(content))
        if not isinstance(content, Draft):
            with self._draft.writing():
                _write(content, self._draft.file, address)

    @property
    def rows(self) -> Mapping[str, int]:
        return {str(self._address): self._draft.rows}

    def prepare(self, occasion: Occasion) -> None:
        self._occasion = occasion
        self._keep_trying(lambda: check_destination(self._address))

    def commit(self) -> None:
        from .buckets import upload

        self._keep_trying(lambda: upload(self._draft.file, self._address))

    def _keep_trying(self, request: Callable[[], None]) -> None:
        def tick(seconds: float) -> None:
            self._occasion.progress(f"writing {self._address}, {seconds:.0f} s")

        for delay in self._delays:
            try:
                return interruptibly(request, tick)
            except KenflowError as error:
                tick(0)  # a cancelled run ends here
                self._occasion.warn(f"The upload failed, and is tried again. {error}")
            until = time.monotonic() + delay
            while (left := until - time.monotonic()) > 0:
                self._occasion.progress(f"trying {self._address} again in {left:.0f} s")
                time.sleep(min(left, 0.1))
        return interruptibly(request, tick)

    def discard(self) -> None:
        self._draft.discard()


class Publication:
    """Collects a run's files and deliveries, and puts them in place together."""

    def __init__(self) -> None:
        self.published = False
        self.upload_delays: list[float] = []
        """The seconds to wait before each further try at an upload that is added from now on."""
        self._contents: dict[Path, pa.Table | Draft] = {}
        self._deliveries: list[Delivery] = []

    @property
    def rows(self) -> dict[Path | str, int]:
        """How many rows go to each place. Only a local file's is a `Path`."""
        rows: dict[Path | str, int] = {
            path: content.rows if isinstance(content, Draft) else content.num_rows
            for path, content in self._contents.items()
        }
        return rows | {place: n for own in self._deliveries for place, n in own.rows.items()}

    def send(self, delivery: Delivery) -> None:
        if any(own.absorb(delivery) for own in self._deliveries):
            return
        for place in delivery.rows.keys() & self.rows.keys():
            raise InputError(f"{place} would be written twice. Give each output a path of its own.")
        self._deliveries.append(delivery)

    def add(self, path: Path | Address, content: pa.Table | Draft) -> None:
        if isinstance(path, Address):
            self.send(Upload(path, content, self.upload_delays))
            return
        if path.resolve() in [other.resolve() for other in self._contents]:
            raise InputError(f"{path} would be written twice. Give each output a path of its own.")
        self._contents[path] = content

    @contextlib.contextmanager
    def drafting(self, path: Path | Address, rows: int) -> Iterator[Path]:
        """Yields a temporary file to write, which `publish` will move to `path`."""
        draft = Draft(path, rows)
        with draft.writing():
            yield draft.file
        self.add(path, draft)

    def extend(self, other: "Publication") -> None:
        for path, content in other._contents.items():
            self.add(path, content)
        for delivery in other._deliveries:
            self.send(delivery)

    def discard(self) -> None:
        for delivery in self._deliveries:
            delivery.discard()
        for content in self._contents.values():
            if isinstance(content, Draft):
                content.discard()

    def publish(self, occasion: Occasion | None = None) -> None:
        """Gets every output ready first, so that a failure changes none of them."""
        drafts: dict[Path, Draft] = {}
        try:
            for path, content in self._contents.items():
                check_destination(path)
                target = path.resolve()
                draft = content if isinstance(content, Draft) else Draft(path, content.num_rows)
                drafts[target] = draft
                with draft.writing():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    if not isinstance(content, Draft):
                        _write(content, draft.file, path)
                if target.exists():
                    draft.file.chmod(target.stat().st_mode)
            for delivery in self._deliveries:
                delivery.prepare(occasion or Occasion())
            self._commit()  # first, since it is likelier to fail than a rename
            for target, draft in drafts.items():
                draft.file.replace(target)
            self.published = True
        finally:
            self.discard()
            for draft in drafts.values():
                draft.discard()

    def _commit(self) -> None:
        """No step spans two databases or objects, so a failure says which are already out."""
        done: list[str] = []
        # An upload does all its work now, so it is the likeliest to fail.
        for delivery in sorted(self._deliveries, key=lambda own: not isinstance(own, Upload)):
            try:
                delivery.commit()
            except KenflowError as error:
                if not done:
                    raise
                raise KenflowError(f"{error}\nAlready written: {', '.join(done)}.") from None
            done += delivery.rows


def _write(table: pa.Table, draft: Path, path: Path | Address) -> None:
    table = table.replace_schema_metadata(None)
    if path.name.lower().endswith(".parquet"):
        pq.write_table(table, draft)
    else:
        write_csv([table], draft, path)


def write_csv(batches: Iterable[pa.Table], draft: Path, path: Path | Address) -> None:
    """Writes the draft of `path`, whose name says whether it is compressed."""
    import pyarrow.csv

    csv: Any = pyarrow.csv  # a type checker sees none of its functions
    compression = "gzip" if path.name.lower().endswith(".gz") else None
    with pa.output_stream(str(draft), compression=compression) as file:
        for number, rows in enumerate(batches):
            csv.write_csv(rows, file, csv.WriteOptions(include_header=not number))
