"""Gives each column its type, with its blanks as nulls."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.tables import ColumnSettings, TableSettings
from ...schemas.traces.load import LoadRow
from . import cells, dates, labels, numbers
from .cells import pc
from .description import BF16_MARK, Description, find_column, packed
from .limits import MOST_CELL_BYTES, cell_too_large, require_few_columns
from .missing import without_missing
from .number_columns import declared_numbers, inferred_numbers
from .reading import Reading
from .spelling import is_moment
from .text_column import TextColumn, Typed

AS_IS = ColumnSettings()
_ROWS_WORTH_THREADS = 50_000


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

    def convert(name: str) -> Typed:
        return typed_column(reading, name, columns.get(name, AS_IS), settings, key)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        each = threads.map if len(table) >= _ROWS_WORTH_THREADS else map
        typed = dict(zip(headers, each(convert, headers), strict=True))
    schema, description = record_types(reading, typed, settings, columns, warn)
    return pa.table([column.values for column in typed.values()], schema=schema), description


def record_types(
    reading: Reading,
    typed: Mapping[str, Typed],
    settings: TableSettings,
    columns: Mapping[str, ColumnSettings],
    warn: Callable[[str], None],
) -> tuple[pa.Schema, Description]:
    """Passes on what was found about each column, and describes the table that they make."""
    table, inherited = reading.table, reading.description
    headers, source = table.column_names, inherited.source
    for name, column in typed.items():
        given = columns.get(name, AS_IS)
        reading.decisions.extend(column.decisions)
        reading.decisions.append(
            LoadRow(
                source=source,
                column_name=name,
                decision="type",
                value=given.type or _type_name(column, given.scale or inherited.scales.get(name)),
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
    retyped = {name for name, column in columns.items() if column.type or column.scale}
    ranges = {name: column.ranges for name, column in typed.items() if column.ranges}
    description = replace(
        inherited,
        sql_types={name: column.sql_type for name, column in typed.items() if column.sql_type},
        types=_kept(inherited.types, retyped) | {n: c.type for n, c in columns.items() if c.type},
        scales=inherited.scales | {n: c.scale for n, c in columns.items() if c.scale},
        inferred_decimals=[
            name
            for name in headers
            if name not in retyped
            and (typed[name].is_inferred_decimal or name in inherited.inferred_decimals)
        ],
        guessed_integers=[
            name
            for name in headers
            if name not in retyped
            and (typed[name].is_guessed_integer or name in inherited.guessed_integers)
        ],
        percentages=[
            n for n in headers if any(d.decision == "percent" for d in typed[n].decisions)
        ],
        units=inherited.units
        | {
            name: own.value
            for name in headers
            for own in typed[name].decisions
            if own.decision in ("currency", "percent")
        },
        kept_spellings=[
            name
            for name in headers
            if (columns.get(name, AS_IS).spellings or settings.spellings) == "keep"
            or name in inherited.kept_spellings
        ],
        cell_ranges=inherited.cell_ranges | {n: found.distinct for n, found in ranges.items()},
        ranged_rows=inherited.ranged_rows | {n: packed(r.positions) for n, r in ranges.items()},
    )
    return schema, description


def _kept(types: Mapping[str, str], retyped: Collection[str]) -> dict[str, str]:
    return {name: kind for name, kind in types.items() if name not in retyped}


def _type_name(column: Typed, scale: int | None) -> str:
    kind = column.values.type
    if pa.types.is_integer(kind):
        return f"integer at scale {scale}" if scale else "integer"
    if column.is_inferred_decimal or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "decimal" if getattr(kind, "scale", 1) else "integer"
    if is_moment(kind):
        return "date" if pa.types.is_date(kind) else "timestamp"
    return "text" if cells.is_text(column.values) else str(kind)


def typed_column(
    reading: Reading, name: str, given: ColumnSettings, table: TableSettings, key: Collection[str]
) -> Typed:
    stored = reading.table[name]
    if not cells.is_text(stored):
        stored = pa.chunked_array([cells.with_blanks(cells.plain(stored))])
    missing = [*table.missing, *given.missing]
    if given.scale and name in reading.description.scales:
        given = given.model_copy(update={"scale": 1})  # an earlier stage has multiplied it
    is_converted = bool(given.type or given.dates or given.says_numbers)
    if not cells.is_text(stored):
        if not (given.type or given.dates or given.scale):
            return Typed(without_missing(stored, missing))
        stored = as_text(stored, name)
        table = table.model_copy(update={"decimal": "."})
    elif not (reading.typed or is_converted or missing) and (
        integers := numbers.plain_integers(stored)
    ):
        return Typed(integers, is_plain_integers=True)

    column = TextColumn(name, stored, reading.description)
    if column.written.nbytes > MOST_CELL_BYTES:
        is_long = pc.greater(pc.binary_length(column.written), MOST_CELL_BYTES)
        if (position := cells.first_index(is_long)) is not None:
            raise cell_too_large(column.place(position))
    texts = cells.with_blanks(column.written)
    if missing:
        before, texts = texts, without_missing(texts, missing)
        column.decide("missing", "blank", before, texts, declared=True)
    given = given.model_copy(update={"missing": missing})
    typed = _convert(column, texts, reading, given, table, name in key)
    if typed is not None and is_moment(typed.values.type):
        typed = Typed(without_missing(typed.values, missing))
    if typed is None:
        if not reading.typed and given.type != "text":
            texts = labels.without_blank_words(column, texts, given, name in key)
        typed = Typed(_tidy(column, texts, reading, given, table, bool(key) and name not in key))
    values = column.spread(typed.values)
    typed = typed._replace(values=values, decisions=column.decisions, warnings=column.warnings)
    is_open = not given.type and values.null_count == len(values)
    if is_open and given.expects_numbers and not typed.is_inferred_decimal:
        is_guess = not given.scale and not typed.ranges
        return typed._replace(values=pa.nulls(len(values), pa.int64()), is_guessed_integer=is_guess)
    return typed


def as_text(stored: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    try:
        return stored.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"Column `{name}` holds {stored.type}, which takes no settings.", ("columns", name)
        ) from None


def _convert(
    column: TextColumn,
    texts: pa.Array,
    reading: Reading,
    given: ColumnSettings,
    table: TableSettings,
    is_key: bool,
) -> Typed | None:
    """As numbers, moments or booleans; None for text."""
    marks = numbers.Marks(given.decimal or table.decimal, reading.decimal)
    order = given.dates or table.dates
    if given.scale or given.ranges or given.type in ("integer", "decimal"):
        return declared_numbers(column, texts, given, marks)
    if given.dates or given.type in ("date", "timestamp"):
        return Typed(dates.as_moments(column, texts, order, given.type))
    if given.type == "boolean":
        return Typed(labels.as_booleans(column, texts, declared=True))
    if given.type or texts.null_count == len(texts):
        return None
    if reading.typed and not given.decimal:
        moments = None if reading.keeps_text else dates.moments_if_iso(column, texts)
        return None if moments is None else Typed(moments)
    has_digits = given.expects_numbers or not cells.all_match(texts, r"^\D*$")
    # An amount in a key is a label, as of a price band.
    has_units = is_key and pc.any(cells.matches(texts, r"[%\p{Sc}]")).as_py()
    if has_digits and not has_units and (found := numbers.numerals_if_all(column, texts, marks)):
        return inferred_numbers(column, found, given, is_key)
    if labels.is_boolean(texts):
        return Typed(labels.as_booleans(column, texts, declared=False).cast(pa.string()))
    moments = dates.moments_if_all(column, texts, order)
    return None if moments is None else Typed(moments)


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
        texts = labels.merged(column, texts, reading.commonest)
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
