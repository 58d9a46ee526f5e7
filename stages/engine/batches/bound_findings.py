"""Holds what some units add to a bound, and adds that up into the bound's table."""

import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....schemas.traces.bounds import BoundRow
from ..answers.bounds.exact_bound import end_columns
from ..answers.bounds.exact_totals import NO_SUMS, Sums
from ..answers.bounds.extremes import Effort
from ..answers.bounds.groups import Groups, distinct_in_order
from ..answers.bounds.keys import of_one_type
from ..answers.bounds.outputs import Output
from ..core.observer import Observer
from ..core.table_facts import Mask
from .bound_plans import BoundPlan


class Finding(NamedTuple):
    """Has an entry for each group that its rows fall in, or that their tables list."""

    by: list[pa.Array]
    has_rows: Mask
    sums: Sums
    has_stray: bool
    """Whether a row's key is not in the `over` table, so that no table lists the groups."""
    identities: pa.Array | None = None
    """For a group of numbers that a result must round, what they are. Null for any other."""
    fewest_places: int = 0
    known_rows: int = 0
    possible_rows: int = 0
    effort: Effort = Effort()
    unnamed: Sequence[pa.Array] = ()
    """The arguments of its possible rows with `other`, if those may stand for more values."""
    seconds: float = 0.0

    @classmethod
    def of(
        cls,
        plan: BoundPlan,
        output: Output,
        groups: Groups,
        sums: Sums,
        lists_groups: bool,
        identities: pa.Array | None = None,
    ) -> "Finding":
        has_rows = np.zeros(len(groups.listed), np.bool_)
        has_rows[groups.of_row] = True
        is_kept = has_rows | (groups.listed & lists_groups)
        by = [column.filter(is_kept) for column in groups.columns]
        over = output.over
        is_by_key = over is not None and not plan.grouping_arguments.isdisjoint(over.key)
        has_stray = over is not None and is_by_key and over.stray_key() is not None
        sums = sums.added().regrouped(np.cumsum(is_kept) - 1)
        return cls(
            by, has_rows[is_kept], sums, has_stray, identities and identities.filter(is_kept)
        )


def bound_table(
    plan: BoundPlan, findings: Sequence[Finding], views: int, observer: Observer
) -> pa.Table:
    """The totals are the same in each world view. The last finding types the empty columns."""
    start = time.perf_counter()
    sizes = [len(finding.has_rows) for finding in findings]
    by = [end_to_end(columns) for columns in zip(*(own.by for own in findings), strict=True)]
    numbers, count = np.zeros(sum(sizes), np.int64), 1
    if by:
        if any(finding.has_stray for finding in findings):
            kept = np.concatenate([finding.has_rows for finding in findings])
        else:
            kept = np.ones(len(numbers), np.bool_)
        identities = [
            own.identities or pa.nulls(len(own.has_rows), pa.string()) for own in findings
        ]
        *by, identity = (own.filter(kept) for own in [*by, pa.concat_arrays(identities)])
        by, numbers[kept] = distinct_in_order(
            by, [identity] * (identity.null_count < len(identity))
        )
        count = len(by[0])
    renumbered = zip(findings, np.split(numbers, np.cumsum(sizes)[:-1]), strict=True)
    totals = Sums.joined([finding.sums.regrouped(new) for finding, new in renumbered]).totals(count)
    fewest_places = max(finding.fewest_places for finding in findings)
    ends = end_columns(plan.name, [NO_SUMS.totals(0), *[totals] * views], fewest_places)

    effort = Effort(*map(sum, zip(*(finding.effort for finding in findings), strict=True)))
    seconds = time.perf_counter() - start + sum(finding.seconds for finding in findings)
    for view in range(1, views + 1):
        row = BoundRow(
            name=plan.name,
            world_view=view,
            groups=count,
            known_rows=sum(finding.known_rows for finding in findings),
            possible_rows=sum(finding.possible_rows for finding in findings),
            seconds=seconds if view == 1 else 0.0,
            **effort._asdict(),
        )
        observer.trace(row)
    by = [column.take(np.tile(np.arange(count), views)) for column in by]
    numbers = pa.array(np.repeat(np.arange(1, views + 1), count))
    return pa.table([*by, *ends, numbers], [*plan.settings.by, "min", "max", "world_view"])


def end_to_end(columns: Sequence[pa.Array]) -> pa.Array:
    """Gives them one type, as a result would. Each has that of its own rows."""
    filled = [column for column in columns if len(column)] or columns[-1:]
    while len({column.type for column in filled}) > 1:
        widest = functools.reduce(lambda a, b: of_one_type(a, b[:1])[0], filled, filled[0][:1])
        filled = [of_one_type(column, widest)[0] for column in filled]
    return pa.concat_arrays(filled)
