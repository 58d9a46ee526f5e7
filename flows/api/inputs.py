"""Takes rules and tables that a Python caller has in memory, where a stage expects files."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.tables import TableSettings
from ...stages.base.context import StageContext
from ...stages.base.files import is_utf8
from ..runner.execution import Load
from .reporting import StrPath

SQL_TEXT = "result.sql"
"""What the text of `sql=` is called, since a bare SELECT's table is named after its file."""
_FILE_NAME = re.compile(r"[^\n%]*\.(lp|xlog|sql)", re.IGNORECASE)
_SQL_START = re.compile(
    r"\s*(--.*\n\s*)*(create\s+(or\s+replace\s+)?view|select|with|from)\s+[\w*\"]", re.IGNORECASE
)


class ArrowStream(Protocol):
    """Describes an Arrow table, a pandas or Polars DataFrame, or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


TableLike = ArrowStream | Mapping[str, Sequence[Any]]


class RulesAsText(dict[str, bytes]):
    """Stands in for the disk: it has some texts under made-up names, and every real file too."""

    def __contains__(self, path: object) -> bool:
        return super().__contains__(path) or os.path.isfile(str(path))

    def __missing__(self, path: str) -> bytes:
        return Path(path).read_bytes()


def program_of(
    rules: StrPath | Sequence[StrPath] | None, sql: str | None
) -> tuple[dict[str, bytes], list[Path]]:
    """Returns the parts that are text, by the names that they get, and the paths of all."""
    texts, paths = {}, []

    def add(name: str, text: str) -> None:
        if not is_utf8(text):
            raise InputError(f"{name} holds a character that is not Unicode. Remove it.")
        texts[name] = text.encode()
        paths.append(Path(name))

    for part in [] if rules is None else rules if isinstance(rules, list | tuple) else [rules]:
        if not isinstance(part, str | os.PathLike):
            raise InputError(f"`rules` holds a {type(part).__name__}. Give text or a path.")
        if not isinstance(part, str) or _FILE_NAME.fullmatch(part) or os.path.isfile(part):
            paths.append(Path(part))
        elif _SQL_START.match(part):
            raise InputError("This text is SQL, and not rules. Give it as `sql=`.")
        else:
            add(f"<rules {len(texts) + 1}>" if texts else "<rules>", part)
    if sql is not None:
        if not isinstance(sql, str) or (_FILE_NAME.fullmatch(sql) and not _SQL_START.match(sql)):
            raise InputError("`sql` takes a query's text. Give a file as the first argument.")
        add(SQL_TEXT, sql)
    if not paths:
        fault = "There is nothing to solve" if rules is None else "`rules` is an empty list"
        raise InputError(f"{fault}. Give `sql=`, the text of rules, or a path.")
    return texts, paths


def given_table(name: str, data: TableLike, settings: TableSettings) -> Load:
    """Returns a function that prepares `data` as the `load` stage prepares what it has read."""

    def load(inputs: Mapping[str, pa.Table], context: StageContext) -> pa.Table:
        from ...stages.tables.description import Description
        from ...stages.tables.own_stages import described_for_python
        from ...stages.tables.preparation import prepare
        from ...stages.tables.reading import Reading

        to_read = [header for header, how in settings.columns.items() if how.ranges or how.type]
        table, decimals = _with_places(_as_arrow(name, _as_written(data, to_read)), data)
        description = Description(f"`{name}`", first_row=0, inferred_decimals=decimals)
        reading = Reading(table, description, typed=True)
        table = prepare(reading, settings, context.warn, inputs)
        return described_for_python(table, data, name) if isinstance(data, pa.Table) else table

    return load


def _objects(data: Any) -> dict[Any, Any]:
    """The columns whose cells are Python's objects, and so need not be of one type."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return {name: column for name, column in data.items() if column.dtype == object}
    columns = data.items() if isinstance(data, Mapping) else ()
    return {name: column for name, column in columns if isinstance(column, list | tuple)}


def _as_written(data: Any, headers: Sequence[str]) -> Any:
    """Spells out the numbers that stand among text, as pandas reads `0.7` and `<0.5` in a sheet."""
    from ...stages.tables.description import snake_case

    mixed = {
        name: [
            (str(cell) if cell == cell else None) if isinstance(cell, Number) else cell
            for cell in column
        ]
        for name, column in _objects(data).items()
        if snake_case(str(name)) in map(snake_case, headers)
        and any(isinstance(cell, str) for cell in column)
    }
    if not mixed:
        return data
    data = dict(data) if isinstance(data, Mapping) else data.copy(deep=False)
    for name, column in mixed.items():
        data[name] = column
    return data


def _with_places(table: pa.Table, data: Any) -> tuple[pa.Table, list[str]]:
    """Keeps Python's decimals from passing for integers in a batch where all are whole."""
    objects, whole = set(map(str, _objects(data))), []
    for position, field in enumerate(table.schema):
        kind = field.type
        if field.name in objects and pa.types.is_decimal(kind) and kind.scale == 0:
            digits = kind.precision + 1
            wider = (pa.decimal128 if digits <= 38 else pa.decimal256)(min(digits, 76), 1)
            table = table.set_column(position, field.name, table[position].cast(wider))
            whole.append(field.name)
    return table, whole


def _as_arrow(name: str, data: Any) -> pa.Table:
    from ...stages.tables.foreign_types import with_ordinary_types

    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame):
            # An index with no name only numbers the rows, and must not become an argument.
            named = [level for level in data.index.names if level is not None and level not in data]
            frame = data.reset_index(named) if named else data
            table = pa.Table.from_pandas(frame, preserve_index=False)
        elif isinstance(data, Mapping):
            table = pa.table(dict(data))
        elif type(data).__name__ == "DuckDBPyRelation":
            from ...stages.tables.database import exact_table

            table = exact_table(data)
        elif hasattr(data, "__arrow_c_stream__"):
            table = pa.RecordBatchReader.from_stream(data).read_all()
        else:
            raise InputError(
                f"Table `{name}` is a {type(data).__name__}. Give an Arrow table, a pandas or "
                "Polars DataFrame, a DuckDB relation, a dict of columns, or a path."
            )
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"Table `{name}` cannot be read: {'; '.join(map(str, error.args))}. "
            "Give each column its own name, and one type."
        ) from None
    if not table.num_columns:
        raise InputError(f"Table `{name}` has no column. Give it at least one.")
    table = with_ordinary_types(table)
    return pa.table(list(map(_castable, table.columns)), table.column_names)


def _castable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow cannot decode a dictionary of string views, which is how Polars gives categories."""
    kind = column.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return column.cast(pa.dictionary(kind.index_type, pa.large_string()))
    return column
