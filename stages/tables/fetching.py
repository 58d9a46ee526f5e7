"""Copies to the disk what a load needs of remote files, so that the usual readers can read them.

Of a Parquet file, only the footer and the wanted columns of each row group are asked for. They
keep their places in the copy, which has holes where the other columns would be.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError, KenflowError
from ...schemas.settings.addresses import Address
from ..base import buckets
from ..base.waiting import POLL_SECONDS
from . import footer
from .intake import Intake
from .limits import MIB
from .listing import Listing, SourceFile, changed_while_read, list_files
from .parquet import kept_columns

Progress = Callable[[str], None]
Range = tuple[int, int]

_AT_ONCE = 10
"""As many requests as botocore keeps connections for."""
_TAIL_BYTES, _REQUEST_BYTES = 2**16, 8 * MIB
_GAP_BYTES = 2**12
"""A smaller gap between two ranges is read through, to save a request."""


class _Copy:
    """The local copy of one object, filled in a range at a time."""

    def __init__(self, file: SourceFile, path: Path) -> None:
        assert isinstance(file.place, Address)
        self.address, self.path, self.size = file.place, path, file.size or 0
        self.missing = self.size
        """Where the end that it has so far starts."""
        self.fetched: list[int] = []
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as copy:
            copy.truncate(self.size)

    def begin(self, is_selective: bool) -> None:
        """Gets the end, with all of a Parquet footer. A file on the web may have to come whole."""
        is_parquet = self.path.suffix.lower() == ".parquet"
        if self.address.is_web and not (is_selective and is_parquet and self.size):
            buckets.download(self.address, self.path, self.fetched.append)
            self.missing = 0
        elif self.size and is_selective:
            tail = self._extend_to(self.size - _TAIL_BYTES)
            if tail.endswith(footer.MARK):
                self._extend_to(self.size - 8 - int.from_bytes(tail[-8:-4], "little"))

    def _extend_to(self, start: int) -> bytes:
        if (start := max(start, 0)) >= self.missing:
            return b""
        content = self.fetch(start, self.missing)
        self.missing = 0 if len(content) == self.size else start
        return content

    def fetch(self, start: int, end: int) -> bytes:
        content = buckets.read_range(self.address, start, end)
        if len(content) not in (end - start, self.size):
            raise changed_while_read(self.address)
        with self.path.open("r+b") as copy:
            copy.seek(start if len(content) == end - start else 0)
            copy.write(content)
        self.fetched.append(len(content))
        return content

    def wanted_ranges(self, intake: Intake) -> list[Range]:
        ranges = [(0, self.missing)]
        # What is not Parquet, or is damaged, comes whole, for its reader to judge.
        if intake.wanted and self.missing:
            with contextlib.suppress(OSError, ValueError, LookupError, pa.ArrowException):
                ranges = _joined([(0, 2 * len(footer.MARK)), *self._column_chunks(intake)])
        return [
            (at, min(at + _REQUEST_BYTES, end, self.missing))
            for start, end in ranges
            for at in range(start, min(end, self.missing), _REQUEST_BYTES)
        ]

    def _column_chunks(self, intake: Intake) -> list[Range]:
        with self.path.open("rb") as raw:
            file = pq.ParquetFile(raw)
            groups = footer.row_groups(footer.footer_in(raw))
        unrecorded = replace(intake, decisions=[], _answers={})
        starts = tuple(
            f"{n}." for n in kept_columns(file.schema_arrow, str(self.address), unrecorded)
        )
        leaves = map(file.schema.column, range(file.metadata.num_columns))
        # The reader looks at every list, for its size, and at every INT96, for its unit.
        needed = [
            number
            for number, leaf in enumerate(leaves)
            if f"{leaf.path}.".startswith(starts)
            or leaf.max_repetition_level
            or leaf.physical_type == "INT96"
        ]
        chunks = (group.chunks[number] for group in groups if group.rows for number in needed)
        return [(max(chunk.start, 0), chunk.start + chunk.size) for chunk in chunks]


def _joined(ranges: Sequence[Range]) -> list[Range]:
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1] + _GAP_BYTES:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


@contextlib.contextmanager
def fetched(
    listing: Listing, intake: Intake, scratch: Path, progress: Progress
) -> Iterator[tuple[Listing, Intake]]:
    """Yields the listing with a copy in the place of each remote file, and an intake for it.

    Errors and warnings name the remote files, and not the copies.
    """
    with tempfile.TemporaryDirectory(prefix="fetched-", dir=scratch) as folder:

        def renamed(message: str) -> str:
            return message.replace(folder, str(listing.root))

        try:
            copies = _copy(listing, intake, Path(folder), progress)
        except OSError as error:
            raise KenflowError(
                f"{listing.source} could not be copied to {scratch}: {error.strerror}. "
                "Mend that, or use another --store."
            ) from None
        files = [file._replace(place=copies.get(file.name, file.place)) for file in listing.files]
        try:
            yield (
                listing._replace(files=files),
                replace(intake, warn=lambda warning: intake.warn(renamed(warning))),
            )
        except KenflowError as error:
            error.args = (renamed(str(error.args[0])), *error.args[1:])
            raise


def _copy(listing: Listing, intake: Intake, folder: Path, progress: Progress) -> dict[str, Path]:
    remote = [file for file in listing.files if isinstance(file.place, Address)]
    for file in (file for file in remote if {"", ".", ".."} & set(file.name.split("/"))):
        raise InputError(f"{file.place} has no name that a file can have. Rename it.", ("path",))
    copies = {file.name: _Copy(file, folder / file.name) for file in remote}

    def fetched_bytes() -> int:
        return sum(sum(copy.fetched) for copy in copies.values())

    def tick() -> None:
        progress(f"fetching {listing.source}, {fetched_bytes() / MIB:,.0f} MiB")

    _do_all([partial(copy.begin, bool(intake.wanted)) for copy in copies.values()], tick)
    _do_all(
        [partial(c.fetch, *at) for c in copies.values() for at in c.wanted_ranges(intake)], tick
    )
    # Ranges of two versions would make a file that never was.
    if any(file.stamp for file in remote):
        now = {file.name: file.stamp for file in list_files(listing.source).files}
        for file in (file for file in remote if now.get(file.name) != file.stamp):
            raise changed_while_read(file.place)
    intake.decide("bytes fetched", fetched_bytes())
    if listing.kind == "file" and remote and remote[0].stamp:
        intake.decide("etag", remote[0].stamp)
    return {name: copy.path for name, copy in copies.items()}


def _do_all(requests: Sequence[Callable[[], object]], tick: Callable[[], None]) -> None:
    """Stops at the first failure, or when `tick` raises."""
    threads = ThreadPoolExecutor(_AT_ONCE, "fetch")

    def do(request: Callable[[], object]) -> None:
        request()  # what it returns is not kept

    try:
        pending = {threads.submit(do, request) for request in requests}
        while pending:
            tick()
            done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
            for request in done:
                request.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
