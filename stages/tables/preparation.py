"""Applies a stage's `key`, `columns` and `uncertain_if` settings to a table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa

from ...schemas.errors import InputError, Setting
from ...schemas.settings.blanks import DomainRange, DomainSource, day_number
from ...schemas.settings.stage import Scalar
from ...schemas.settings.tables import ColumnSettings, TableSettings
from . import cells
from .cells import pc
from .column_types import with_types
from .description import Description, StoredDomain, find_column
from .keys import require_key
from .marks import MarkWriter
from .reading import Reading
from .stored import STRETCH_ROWS, AnyTable, stretches

Flags: TypeAlias = pa.ChunkedArray
"""A boolean for each row."""


def resolve_columns(
    settings: TableSettings, headers: Sequence[str], source: str
) -> tuple[list[str], dict[str, ColumnSettings]]:
    """The key and the column settings, under the table's own headers."""
    key = [find_column(name, headers, source, ("key",)) for name in settings.key]
    columns = {}
    for name, column in settings.columns.items():
        header = find_column(name, headers, source, ("columns", name))
        said = {
            "domain": column.domain,
            "ranges": column.ranges,
            "blank": column.blank == "unknown",
        }
        setting = next((setting for setting, value in said.items() if value), None)
        if setting and header in key:
            raise InputError(
                f"A key is never blank, so `{name}` can have no "
                f"{'unknowns' if setting == 'blank' else setting}. "
                "Give the table a key on another column.",
                ("columns", name, setting),
            )
        for end in column.end_columns.values():
            if find_column(end, headers, source, at := ("columns", name, "domain")) == header:
                raise InputError(f"The domain of `{name}` ends at itself. Name another column.", at)
        if header in columns:
            raise InputError(f"Column `{header}` is set twice. Keep one.", ("columns", name))
        columns[header] = column
    return key, columns


def prepare(
    reading: Reading,
    settings: TableSettings,
    warn: Callable[[str], None],
    inputs: Mapping[str, AnyTable] = {},
    params: Mapping[str, Scalar] = {},
) -> pa.Table:
    """`inputs` has the tables that domains come from."""
    key, columns = settled_columns(reading, settings)
    table, description = with_types(reading, settings, columns, warn)
    require_key(table, key, description)
    table = description.attach(table)
    return with_blanks_described(table, settings, warn, inputs, params).attach(table)


def settled_columns(
    reading: Reading, settings: TableSettings
) -> tuple[list[str], dict[str, ColumnSettings]]:
    headers, source = reading.table.column_names, reading.description.source
    if repeated := [name for name, count in Counter(headers).items() if count > 1]:
        raise InputError(f"{source} has two columns `{repeated[0]}`. Rename one.", ())
    return resolve_columns(settings, headers, source)


def with_blanks_described(
    table: AnyTable,
    settings: TableSettings,
    warn: Callable[[str], None],
    inputs: Mapping[str, AnyTable],
    params: Mapping[str, Scalar],
) -> Description:
    """Returns a typed table's description, with its key, its domains and its marks.

    Of a stored table, it holds a few bits for each row at most.
    """
    headers, description = table.column_names, Description.of(table.schema, "")
    key, columns = resolve_columns(settings, headers, description.source)
    holding = {}
    for at, condition in settings.conditions():
        from .conditions import as_query, matching_rows  # DuckDB is slow to import

        holding[at] = matching_rows(table, as_query(condition, params, at))
    domains, absent = {}, {}
    for name, (header, column) in zip(settings.columns, columns.items(), strict=True):
        at = ("columns", name)
        if column.domain is not None:
            domains[header] = _domain(column, headers, inputs, (*at, "domain"))
        flags = _absent(table, header, column, description, holding.get((*at, "absent_if")), warn)
        if marks := _packed(flags):
            absent[header] = marks
    uncertain = _packed(_uncertain(holding.get(("uncertain_if",)), description, warn))
    return replace(
        description,
        key=key,
        prefix=settings.prefix,
        domains=domains,
        absent=absent,
        uncertain=uncertain,
        said_unknown=[h for h, own in columns.items() if own.blank == "unknown" and not key],
    )


def _range(column: ColumnSettings, domain: DomainRange, headers: Sequence[str]) -> StoredDomain:
    ends: dict[str, int | str] = {}
    for side, end in domain:
        if side in domain.columns:
            ends[f"{side}_column"] = find_column(end, headers, "", ())
        elif end is not None:
            day = day_number(str(end)) if column.type == "date" else None
            ends[side] = end if day is None else day
    return ends


def _domain(
    column: ColumnSettings, headers: Sequence[str], inputs: Mapping[str, AnyTable], at: Setting
) -> StoredDomain:
    domain = column.domain
    assert domain is not None
    if isinstance(domain, DomainRange):
        return _range(column, domain, headers)
    if not isinstance(domain, DomainSource):
        return domain
    if (table := inputs.get(domain.table)) is None:
        raise InputError(
            f"There is no stage `{domain.table}` here to take a domain from. List the values.", at
        )
    header = find_column(domain.column, table.column_names, f"`{domain.table}`", at)
    try:
        values = values_in(table, header)
    except pa.ArrowException:
        kind = table.schema.field(header).type
        raise InputError(f"`{domain.name}` holds {kind}, which is no domain.", at) from None
    if not values:
        raise InputError(
            f"`{domain.name}` has no values, and an empty domain leaves a blank nothing to hold. "
            "Fill that table, or take the domain from another.",
            at,
        )
    return values


def values_in(table: AnyTable, header: str) -> list[str]:
    """Returns a column's distinct values, as a domain lists them."""
    found = cells.plain(pa.nulls(0, table.schema.field(header).type))
    for part in stretches(table, [header]):
        found = pc.unique(pa.concat_arrays([found, cells.plain(part[0])]))
    return sorted(found.drop_null().cast(pa.string()).to_pylist())


def _packed(flags: Flags | None) -> str | None:
    """Returns None if no row is marked."""
    if flags is None or not pc.any(flags).as_py():
        return None
    writer = MarkWriter()
    for start in range(0, len(flags), STRETCH_ROWS):
        writer.add(flags[start : start + STRETCH_ROWS].to_numpy(zero_copy_only=False))
    return writer.finish()


def _blanks(table: AnyTable, header: str) -> Flags:
    """A cell such as `<0.5` is stored as a null, and is no blank here."""
    flags = []
    for part in stretches(table, [header]):
        blank, description = part[0].is_null(), Description.of(part.schema, "")
        if header in description.ranged_rows:
            blank = pc.and_(blank, description.range_positions(header, len(part)) == 0)
        flags += blank.chunks
    return pa.chunked_array(flags, pa.bool_())


def _absent(
    table: AnyTable,
    header: str,
    column: ColumnSettings,
    description: Description,
    holds: Flags | None,
    warn: Callable[[str], None],
) -> Flags | None:
    if column.blank in (None, "unknown") and holds is None:
        return None
    blank = _blanks(table, header)
    absent = pc.and_(blank, column.blank == "absent" if holds is None else holds.fill_null(False))
    if column.blank == "error" and (count := _count(left := pc.and_not(blank, absent))):
        more = f", as it is in {count - 1:,} more" if count > 1 else ""
        raise InputError(
            f"{_first(left, description)}: `{header}` is blank{more}, and its stage "
            "says `blank: error`. Fill it in, or say `blank: unknown` or `blank: absent`."
        )
    if holds is not None and _count(undecided := pc.and_(blank, holds.is_null())):
        warn(
            f"{_first(undecided, description)}: the `absent_if` of `{header}` is "
            f"neither true nor false in {_rows(undecided)}, since it reads a blank. There, "
            f"`{header}` is taken to apply. To choose, write `coalesce(..., true)` or `false`."
        )
    return absent


def _uncertain(
    holds: Flags | None, description: Description, warn: Callable[[str], None]
) -> Flags | None:
    if holds is None:
        return None
    if holds.null_count:
        undecided = holds.is_null()
        warn(
            f"{_first(undecided, description)}: `uncertain_if` is neither true nor "
            f"false in {_rows(undecided)}, since it reads a blank. Such a row is taken as "
            "uncertain. To choose, write `coalesce(..., true)` or `false`."
        )
    return holds.fill_null(True)


def _count(flags: Flags) -> int:
    return pc.sum(flags, min_count=0).as_py()


def _first(flags: Flags, description: Description) -> str:
    return description.place(pc.index(flags, True).as_py())


def _rows(flags: Flags) -> str:
    return "this row" if _count(flags) == 1 else f"this row and {_count(flags) - 1:,} more"
