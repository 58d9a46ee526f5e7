"""Gives each column its type, with its blanks as nulls."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.tables import ColumnSettings, TableSettings
from ...schemas.traces.load import LoadRow
from . import cells, dates, labels, numbers
from .cells import pc
from .description import BF16_MARK, Description, find_column
from .limits import MOST_CELL_BYTES, cell_too_large, require_few_columns
from .reading import Reading
from .text_column import TextColumn

_AS_IS = ColumnSettings()
_ROWS_WORTH_THREADS = 50_000


class _Typed(NamedTuple):
    values: pa.Array | pa.ChunkedArray
    sql_type: str | None = None
    decisions: Sequence[LoadRow] = ()
    warnings: Sequence[str] = ()


def with_types(
    reading: Reading,
    settings: TableSettings,
    columns: Mapping[str, ColumnSettings],
    warn: Callable[[str], None],
) -> tuple[pa.Table, Description]:
    """Adds what it decides to `reading.decisions`."""
    table, source = reading.table, reading.description.source
    headers = table.column_names
    require_few_columns(len(headers), source)
    key = {find_column(name, headers, source, ("key",)) for name in settings.key}

    def convert(name: str) -> _Typed:
        is_attribute = bool(key) and name not in key
        return _column(reading, name, columns.get(name, _AS_IS), settings, is_attribute)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        each = threads.map if len(table) >= _ROWS_WORTH_THREADS else map
        typed = dict(zip(headers, each(convert, headers), strict=True))
    for name, column in typed.items():
        given = columns.get(name, _AS_IS)
        reading.decisions.extend(column.decisions)
        reading.decisions.append(
            LoadRow(
                source=source,
                column_name=name,
                decision="type",
                value=given.type or _type_name(column, given.scale),
                declared=bool(given.type or given.scale),
            )
        )
        for warning in column.warnings:
            warn(warning)
    marked = {field.name for field in table.schema if field.metadata == BF16_MARK} - set(columns)
    schema = pa.schema(
        pa.field(name, column.values.type, metadata=BF16_MARK if name in marked else None)
        for name, column in typed.items()
    )
    description = replace(
        reading.description,
        sql_types={name: column.sql_type for name, column in typed.items() if column.sql_type},
        types={name: column.type for name, column in columns.items() if column.type},
    )
    return pa.table([column.values for column in typed.values()], schema=schema), description


def _type_name(column: _Typed, scale: int | None) -> str:
    if pa.types.is_integer(column.values.type):
        return f"integer at scale {scale}" if scale else "integer"
    if column.sql_type:
        return "decimal"
    return "text" if cells.is_text(column.values) else str(column.values.type)


def _column(
    reading: Reading, name: str, given: ColumnSettings, table: TableSettings, is_attribute: bool
) -> _Typed:
    stored = reading.table[name]
    if not cells.is_text(stored):
        stored = pa.chunked_array([cells.with_blanks(cells.plain(stored))])
    missing = [*table.missing, *given.missing]
    is_converted = bool(given.type or given.scale or given.dates or given.decimal)
    if not cells.is_text(stored):
        if not is_converted:
            return _Typed(_as_expected(_without(stored, missing), given))
        stored = _as_text(stored, name)
        table = table.model_copy(update={"decimal": "."})
    elif not (reading.typed or is_converted or missing) and (
        integers := numbers.plain_integers(stored)
    ):
        return _Typed(integers)

    column = TextColumn(name, stored, reading.description)
    if column.written.nbytes > MOST_CELL_BYTES:
        is_long = pc.greater(pc.binary_length(column.written), MOST_CELL_BYTES)
        if (position := cells.first_index(is_long)) is not None:
            raise cell_too_large(column.place(position))
    texts = cells.with_blanks(column.written)
    if missing:
        before, texts = texts, _without(texts, missing)
        column.decide("missing", "blank", before, texts, declared=True)
    values, sql_type = _convert(column, texts, reading, given, table), None
    if values is None:
        values = _tidy(column, texts, reading, given, table, is_attribute)
    elif cells.is_text(values):
        sql_type = numbers.sql_type(values)
    values = _as_expected(column.spread(values), given)
    return _Typed(values, sql_type, column.decisions, column.warnings)


def _as_expected(
    values: pa.Array | pa.ChunkedArray, given: ColumnSettings
) -> pa.Array | pa.ChunkedArray:
    is_open = not given.type and values.null_count == len(values)
    return pa.nulls(len(values), pa.int64()) if is_open and given.expects_numbers else values


def _as_text(stored: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    try:
        return stored.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"Column `{name}` holds {stored.type}, which takes no settings.", ("columns", name)
        ) from None


def _without(values: pa.Array | pa.ChunkedArray, missing: Sequence[str]) -> pa.Array:
    """With nulls for the cells that `missing` lists. A listed -1 is also -1.0."""
    kind = values.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if not missing or not (is_number or pa.types.is_temporal(kind) or cells.is_text(values)):
        return values
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    whole = pc.replace_substring_regex(texts, r"^(-?\d+)\.0+$", r"\1")
    listed = pa.array([text.strip() for text in missing])
    is_listed = pc.or_(pc.is_in(texts, listed), pc.is_in(whole, listed))
    return pc.if_else(is_listed, pa.scalar(None, kind), values)


def _convert(
    column: TextColumn,
    texts: pa.Array,
    reading: Reading,
    given: ColumnSettings,
    table: TableSettings,
) -> pa.Array | None:
    """As numbers, dates or booleans; None for text."""
    mark, order = given.decimal or table.decimal, given.dates or table.dates
    if given.scale:
        return numbers.scaled(column, texts, given.scale, mark, reading.decimal)
    if given.type == "date":
        return dates.as_dates(column, texts, order)
    if given.type == "boolean":
        return labels.as_booleans(column, texts, declared=True)
    if given.dates:
        return dates.as_dates(column, texts, order).cast(pa.string())
    if given.type or (reading.typed and not given.decimal) or texts.null_count == len(texts):
        return None
    # A column of nothing but NA may be Namibia's.
    has_digits = given.expects_numbers or not cells.all_match(texts, r"^\D*$")
    if has_digits and (found := numbers.as_numbers(column, texts, mark, reading.decimal)):
        return found
    if labels.is_boolean(texts):
        return labels.as_booleans(column, texts, declared=False).cast(pa.string())
    return dates.as_iso_text(column, texts, order)


def _tidy(
    column: TextColumn,
    texts: pa.Array,
    reading: Reading,
    given: ColumnSettings,
    table: TableSettings,
    is_attribute: bool,
) -> pa.Array:
    spellings = given.spellings or table.spellings
    if spellings == "merge":
        texts = labels.merged(column, texts)
    elif spellings is None and given.type != "text":
        if not reading.typed and len(texts) <= labels.MOST_LABELS:
            texts = labels.without_strays(column, texts)
            labels.require_one_spelling(column, texts, only_warn=not is_attribute)
        if not column.warnings:
            labels.point_out_invisible(column, texts)
    if given.type == "symbol":
        has_open_blanks = is_attribute and texts.null_count > 0 and given.domain is None
        labels.require_symbols(column, texts, has_open_blanks)
    return texts
