"""Reads a table or a query's rows from PostgreSQL. Its password goes to the driver alone."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from ...schemas.errors import InputError, KenflowError
from ...schemas.settings.stage import Scalar
from ...schemas.settings.tables import POSTGRES_SCHEMES, LoadSettings, ServerSettings
from ..base.waiting import interruptibly
from .cells import first_index, pc
from .database import Query, quote_name, without_its_end
from .intake import Intake

CONNECT_SECONDS = 30

_CASTS = {"money": "numeric", "oid": "bigint", "bpchar": "text", "interval": "text", "uuid": "text"}
"""The driver gives money without its point, an oid with a sign, and `char(n)` with its padding."""
_DAYS_UNTIL_2000, _FIRST_DAY = 10_957, -2_440_588
"""Both are counted from 1970. PostgreSQL's calendar starts in 4714 BC."""


def source_name(settings: ServerSettings) -> str:
    return settings.url or f"${settings.url_env}"


def require_access(settings: ServerSettings) -> None:
    """All that can be checked without the server."""
    driver()
    address(settings)


def driver() -> Any:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            "PostgreSQL needs a driver. Install it: pip install adbc-driver-postgresql",
            (),
        ) from None
    return dbapi


def _from_environment(settings: ServerSettings, key: str) -> str:
    # Not quoted in the message: someone may have put the secret itself there.
    if not (value := os.environ.get(getattr(settings, key))):
        raise InputError(
            f"The environment variable that `{key}` names is not set. Set it where kenflow runs.",
            (key,),
        )
    return value


def address(settings: ServerSettings) -> tuple[str, list[str]]:
    """The URL for the driver, and the secrets in it."""
    url = settings.url or _from_environment(settings, "url_env")
    url = re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url)  # as SQLAlchemy writes it
    # An unescaped mark would turn part of a password into a host, which errors then quote.
    sound = r"\w+://([^@/?]*@)?[^@/?]*(/[^@?]*)?(\?(\w+=[^&]*&?)*)?"
    if not url.startswith(POSTGRES_SCHEMES) or not re.fullmatch(sound, url):
        key = "url" if settings.url else "url_env"
        raise InputError(
            f"`{key}` must give a URL such as postgresql://user@host:5432/database, with any "
            "@, / or ? in a name or a password escaped as %40, %2F or %3F.",
            (key,),
        )
    secrets = re.findall(r"://[^:@]*:(.*)@", url) + re.findall(r"password=([^&]*)", url)
    secrets += [*map(unquote, secrets), os.environ.get("PGPASSWORD", "")]
    options = []
    if "connect_timeout=" not in url and "PGCONNECT_TIMEOUT" not in os.environ:
        options.append(f"connect_timeout={CONNECT_SECONDS}")
    if settings.password_env:
        password = _from_environment(settings, "password_env")
        secrets += [password, quote(password, safe="", errors="surrogateescape")]
        options.append(f"password={secrets[-1]}")
    for option in options:
        url += f"{'&' if '?' in url else '?'}{option}"
    return url, sorted(filter(None, secrets), key=len, reverse=True)


def explain_error(error: Exception, secrets: list[str]) -> tuple[str, bool]:
    """Returns the driver's words without the secrets, and whether the statement is to blame."""
    reason, state = str(error).strip(), getattr(error, "sqlstate", None) or ""
    for secret in secrets:
        reason = reason.replace(secret, "***")
    # Any other class of SQLSTATE is of a failure that may pass.
    return reason, state[:2] in ("0A", "22", "23", "25", "2B", "3F", "42")


def read_postgres(
    settings: LoadSettings,
    params: Mapping[str, Scalar],
    intake: Intake,
    tick: Callable[[float], None],
) -> pa.Table:
    intake.settle_format("PostgreSQL", "table", "query")
    adbc, (url, secrets) = driver(), address(settings)
    if settings.query is None:
        name = ".".join(map(quote_name, (settings.table or "").split(".", 1)))
        query = Query(f"select * from {name}", {}, ("table",))
        intake.decide("table", settings.table)
    else:
        query = Query.bind(settings.query, params, ("query",), prefix="")
    text, values = without_its_end(query.text, "postgres"), list(query.values.values()) or None

    def fetch() -> pa.Table | KenflowError:
        """Returns a failure, so that no traceback or cause holds the driver's own words."""
        stage = "connect to"
        try:
            with adbc.connect(url) as connection, connection.cursor() as cursor:
                stage = "read from"
                cursor.execute("set transaction read only")
                return _fetch(cursor, text, values)
        except (adbc.Error, pa.ArrowException, OSError) as error:
            reason, is_mistake = explain_error(error, secrets)
        message = f"Could not {stage} {intake.source}. {reason}"
        return InputError(message, query.setting) if is_mistake else KenflowError(message)

    table = interruptibly(fetch, tick)
    if isinstance(table, KenflowError):
        raise table
    if not table.num_columns:
        raise InputError("This gives no columns. Write a SELECT.", query.setting)
    return table


def _fetch(cursor: Any, text: str, values: list[Any] | None) -> pa.Table:
    """Has the server cast the columns that the driver would misread."""
    cursor.execute(f"select * from ({text}\n) as given limit 0", values)
    if not (fields := list(cursor.fetch_arrow_table().schema)):
        return pa.table({})
    names = [f"c{position}" for position in range(len(fields))]
    listed = [name + _cast(field) for name, field in zip(names, fields, strict=True)]
    # The driver flattens an array of arrays, and wraps an infinite date in an array.
    arrays = [n for n, field in enumerate(fields) if pa.types.is_list(field.type)]
    for n in arrays:
        has_moments = pa.types.is_temporal(fields[n].type.value_type)
        listed.append(f"array_ndims(c{n}) > 1" + f" or c{n}::text ~ 'infinity'" * has_moments)
    cursor.execute(
        f"select {', '.join(listed)} from ({text}\n) as given ({', '.join(names)})", values
    )
    table = cursor.fetch_arrow_table()
    for n, is_misread in zip(arrays, table.columns[len(fields) :], strict=True):
        if (row := first_index(is_misread)) is not None:
            raise _unreadable(fields[n].name, row, "an array of arrays or of infinite dates")
    columns = [_portable(table.field(n), table[n], field.name) for n, field in enumerate(fields)]
    return pa.table(columns, [field.name for field in fields])


def _unreadable(name: str, row: int, what: str) -> InputError:
    return InputError(
        f"Row {row + 1} of column `{name}` is {what}, which the driver misreads. "
        f"In a `query`, write `{quote_name(name)}::text`.",
        (),
    )


def _label(field: pa.Field) -> str:
    """Returns PostgreSQL's name for the type. An array's starts with `_`."""
    return (field.metadata or {}).get(b"POSTGRESQL:type", b"").decode()


def _cast(field: pa.Field) -> str:
    kind, label = field.type, _label(field)
    if pa.types.is_list(kind):
        cast = _cast(kind.value_field.with_metadata({"POSTGRESQL:type": label[1:]}))
        return cast and f"{cast}[]"
    if pa.types.is_struct(kind):
        return "::text" if any(map(_cast, kind)) else ""
    if label in _CASTS:
        return f"::{_CASTS[label]}"
    # A type that the driver does not know comes as the bytes that the server sent.
    return "::text" if getattr(kind, "storage_type", None) == pa.binary() else ""


def _portable(field: pa.Field, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    if isinstance(field.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], field.type.storage_type)
    if _label(field) == "numeric":
        modifier = int(field.metadata.get(b"POSTGRESQL:typmod", -1))
        return _decimals(pc.if_else(pc.equal(pc.utf8_lower(column), "nan"), None, column), modifier)
    if pa.types.is_date(field.type) or pa.types.is_timestamp(field.type):
        return _with_infinities(column, name)
    return column


def _with_infinities(moments: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Gives them as DuckDB does. The driver wraps them around when it counts from 1970."""
    is_date = pa.types.is_date(moments.type)
    kind, a_day = (pa.int32(), 1) if is_date else (pa.int64(), 86_400 * 10**6)
    ticks, greatest = moments.cast(kind), 2 ** (kind.bit_width - 1) - 1
    if first_index(is_wrapped := pc.less(ticks, _FIRST_DAY * a_day)) is None:
        return moments
    since_2000 = pc.subtract(ticks, pa.scalar(_DAYS_UNTIL_2000 * a_day, kind))
    is_last, is_first = pc.equal(since_2000, greatest), pc.equal(since_2000, -greatest - 1)
    if (row := first_index(pc.and_not(is_wrapped, pc.or_(is_last, is_first)))) is not None:
        raise _unreadable(name, row, "a moment after the year 294246")
    ticks = pc.if_else(is_last, pa.scalar(greatest, kind), ticks)
    return pc.if_else(is_first, pa.scalar(-greatest, kind), ticks).cast(moments.type)


def _decimals(texts: pa.ChunkedArray, modifier: int) -> pa.ChunkedArray:
    """Returns text where a decimal type cannot hold them all. `modifier` is -1 for no scale."""
    whole, places = (
        pc.max(pc.utf8_length(pc.replace_substring_regex(texts, rest, ""))).as_py() or 0
        for rest in (r"^-|\..*", r"^[^.]*\.?")
    )
    # Without a place, its blanks would be taken for integers.
    may_have_places = modifier < 0 or 0 < (modifier - 4) % 2**11 <= 1000
    places = max(places, int(may_have_places and texts.null_count > 0))
    try:
        return texts.cast(pa.decimal128(38, places)) if whole + places <= 38 else texts
    except pa.ArrowInvalid:
        return texts  # an infinity
