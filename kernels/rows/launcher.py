"""Defines what the host and a GPU both do with a round of rows, and the buffers that they share.

Each row is one candidate. The four buffers of the workspace hold, for `words` words of rows:

    assumptions   `planes` bits for each row, in an order that is the launcher's own
    worlds        a line of `words` for each output and watch that says "may hold", and then as
                  many lines that say "may fail"
    membership    a `Tally`
    verdicts      a line of `words` for each `Method`, which marks the rows that it settled
"""

import enum
from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..device.device import Buffer
from .program import Bits, Cells, Decided, RowJob


class Method(enum.IntEnum):
    """What answered the last open question about a row."""

    BOXES = 0
    WITNESSES = 1
    FILLINGS = 2
    SET_ASIDE = 3


class Tally(NamedTuple):
    """What the kernels counted in one round. Each field is a 64-bit word on the device."""

    generated: int
    """The rows for which generation wrote planes."""
    blanks: int
    """The blank cells among them."""
    filtered: int
    """The rows that were evaluated over their whole box."""
    lanes: int
    """Those evaluations, and all over narrower boxes."""
    witnesses: int
    """How often a narrower box first showed that an output of a row can hold, or can fail."""
    by_boxes: int
    by_witnesses: int
    by_fillings: int
    set_aside: int
    mismarked: int
    """The rows that validation found marked by no method, or by several."""


class RowBuffers(NamedTuple):
    assumptions: Buffer
    worlds: Buffer
    membership: Buffer
    verdicts: Buffer


class Launcher(Protocol):
    """Runs one program on one device, a round at a time. Only `validate` reads anything back."""

    def planes(self, job: RowJob) -> int:
        """Returns how many bits of the assumptions each row of this job needs."""
        ...

    def load(self, job: RowJob, buffers: RowBuffers) -> None:
        """Begins a round, whose buffers have been zeroed, and sends the device what it needs."""

    def generate(self) -> None: ...

    def filter(self, progress: Callable[[], None]) -> int:
        """Returns how many slices it took. `progress` is called between them, and may raise."""
        ...

    def send_ahead(self, job: RowJob) -> None:
        """Names the next round's job, once this round's filtering is under way."""

    def validate(self) -> tuple[Decided, Tally]: ...


def words_for(rows: int) -> int:
    return -(-rows // 64)


def rows_between(job: RowJob, begin: int, end: int) -> RowJob:
    """Returns some rows of a job, without a copy. `begin` is a multiple of 8."""
    if end - begin == job.rows:
        return job
    rows, bytes_ = slice(begin, end), slice(begin // 8, -(-end // 8))
    cells = [
        Cells(
            Bits(values.data[bytes_]) if isinstance(values, Bits) else values[rows],
            None if filled is None else Bits(filled.data[bytes_]),
            codes,
            None if low is None else low[rows],
            None if high is None else high[rows],
        )
        for values, filled, codes, low, high in job.cells
    ]
    return RowJob(job.program, cells, end - begin)
