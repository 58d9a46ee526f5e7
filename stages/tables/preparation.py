"""Applies a stage's `key`, `columns` and `uncertain_if` settings to a table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError, Setting
from ...schemas.settings.blanks import DomainRange, DomainSource, day_number
from ...schemas.settings.stage import Scalar
from ...schemas.settings.tables import ColumnSettings, TableSettings
from . import cells
from .cells import pc
from .column_types import with_types
from .description import Description, find_column, packed
from .keys import require_key
from .reading import Reading


def resolve_columns(
    settings: TableSettings, headers: Sequence[str], source: str
) -> tuple[list[str], dict[str, ColumnSettings]]:
    """The key and the column settings, under the table's own headers."""
    key = [find_column(name, headers, source, ("key",)) for name in settings.key]
    columns = {}
    for name, column in settings.columns.items():
        header = find_column(name, headers, source, ("columns", name))
        if (column.domain is not None or column.blank == "unknown") and (not key or header in key):
            setting = "blank" if column.domain is None else "domain"
            raise InputError(
                f"Only a blank in a table with a key is an unknown, and never in the key itself, "
                f"so `{name}` can have no {'domain' if column.domain else 'unknowns'}. "
                "Give the table a key on another column.",
                ("columns", name, setting),
            )
        if header in columns:
            raise InputError(f"Column `{header}` is set twice. Keep one.", ("columns", name))
        columns[header] = column
    return key, columns


def prepare(
    reading: Reading,
    settings: TableSettings,
    warn: Callable[[str], None],
    inputs: Mapping[str, pa.Table] = {},
    params: Mapping[str, Scalar] = {},
) -> pa.Table:
    """`inputs` has the tables that domains come from."""
    headers, source = reading.table.column_names, reading.description.source
    if repeated := [name for name, count in Counter(headers).items() if count > 1]:
        raise InputError(f"{source} has two columns `{repeated[0]}`. Rename one.", ())
    key, columns = resolve_columns(settings, headers, source)
    table, description = with_types(reading, settings, columns, warn)
    require_key(table, key, description)
    table = description.attach(table)
    holding = {}
    for at, condition in settings.conditions():
        from .conditions import as_query, matching_rows  # DuckDB is slow to import

        holding[at] = matching_rows(table, as_query(condition, params, at))
    domains, absent = {}, {}
    for name, (header, column) in zip(settings.columns, columns.items(), strict=True):
        at = ("columns", name)
        if column.domain is not None:
            domains[header] = _domain(column, inputs, (*at, "domain"))
        marks = _absent(table, header, column, description, holding.get((*at, "absent_if")), warn)
        if marks is not None and marks.any():
            absent[header] = packed(marks)
    uncertain = _uncertain(holding.get(("uncertain_if",)), description, warn)
    return replace(
        description,
        key=key,
        prefix=settings.prefix,
        domains=domains,
        absent=absent,
        uncertain=packed(uncertain) if uncertain is not None and uncertain.any() else None,
    ).attach(table)


def _domain(
    column: ColumnSettings, inputs: Mapping[str, pa.Table], at: Setting
) -> list[str] | dict[str, int] | str:
    domain = column.domain
    assert domain is not None
    if isinstance(domain, DomainRange):
        if isinstance(domain.min, str) and column.type != "date":
            raise InputError("A range of dates needs `type: date` on its column. Add it.", at)
        return {name: day_number(end) or 0 if isinstance(end, str) else end for name, end in domain}
    if not isinstance(domain, DomainSource):
        return domain
    if (table := inputs.get(domain.table)) is None:
        raise InputError(
            f"There is no stage `{domain.table}` here to take a domain from. List the values.", at
        )
    header = find_column(domain.column, table.column_names, f"`{domain.table}`", at)
    try:
        values = pc.unique(cells.plain(table[header])).drop_null().cast(pa.string())
    except pa.ArrowException:
        kind = table[header].type
        raise InputError(f"`{domain.name}` holds {kind}, which is no domain.", at) from None
    if not len(values):
        raise InputError(
            f"`{domain.name}` has no values, and an empty domain leaves a blank nothing to hold. "
            "Fill that table, or take the domain from another.",
            at,
        )
    return sorted(values.to_pylist())


def _mask(flags: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    return flags.to_numpy(zero_copy_only=False)


def _absent(
    table: pa.Table,
    header: str,
    column: ColumnSettings,
    description: Description,
    holds: pa.Array | None,
    warn: Callable[[str], None],
) -> NDArray[np.bool_] | None:
    if column.blank in (None, "unknown") and holds is None:
        return None
    blank = _mask(table[header].is_null())
    absent = blank & (column.blank == "absent")
    undecided = np.zeros_like(blank)
    if holds is not None:
        absent = blank & _mask(pc.fill_null(holds, False))
        undecided = blank & _mask(holds.is_null())
    if column.blank == "error" and (left := blank & ~absent).any():
        more = f", as it is in {left.sum() - 1:,} more" if left.sum() > 1 else ""
        raise InputError(
            f"{description.place(int(left.argmax()))}: `{header}` is blank{more}, and its stage "
            "says `blank: error`. Fill it in, or say `blank: unknown` or `blank: absent`."
        )
    if undecided.any():
        warn(
            f"{description.place(int(undecided.argmax()))}: the `absent_if` of `{header}` is "
            f"neither true nor false in {_rows(undecided)}, since it reads a blank. There, "
            f"`{header}` is taken to apply. To choose, write `coalesce(..., true)` or `false`."
        )
    return absent


def _uncertain(
    holds: pa.Array | None, description: Description, warn: Callable[[str], None]
) -> NDArray[np.bool_] | None:
    if holds is None:
        return None
    if holds.null_count:
        undecided = _mask(holds.is_null())
        warn(
            f"{description.place(int(undecided.argmax()))}: `uncertain_if` is neither true nor "
            f"false in {_rows(undecided)}, since it reads a blank. Such a row is taken as "
            "uncertain. To choose, write `coalesce(..., true)` or `false`."
        )
    return _mask(pc.fill_null(holds, True))


def _rows(mask: NDArray[np.bool_]) -> str:
    return "this row" if mask.sum() == 1 else f"this row and {mask.sum() - 1:,} more"
