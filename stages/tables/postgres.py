"""Reads a table or a query's rows from PostgreSQL. Its password goes to the driver alone."""

import os
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from ...schemas.errors import InputError, KenflowError
from ...schemas.settings.stage import Scalar
from ...schemas.settings.tables import POSTGRES_SCHEMES, LoadSettings
from ..base.waiting import interruptibly
from .cells import pc
from .database import Query, quote_name
from .intake import Intake

CONNECT_SECONDS = 30


def source_name(settings: LoadSettings) -> str:
    return settings.url or f"${settings.url_env}"


def require_access(settings: LoadSettings) -> None:
    """All that can be checked without the server."""
    _driver()
    _address(settings)


def _driver() -> Any:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            "Reading from PostgreSQL needs a driver. Install it: pip install 'kenflow[postgres]'",
            (),
        ) from None
    return dbapi


def _from_environment(settings: LoadSettings, key: str) -> str:
    # Not quoted in the message: someone may have put the secret itself there.
    if not (value := os.environ.get(getattr(settings, key))):
        raise InputError(
            f"The environment variable that `{key}` names is not set. Set it where kenflow runs.",
            (key,),
        )
    return value


def _address(settings: LoadSettings) -> tuple[str, list[str]]:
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


def read_postgres(
    settings: LoadSettings,
    params: Mapping[str, Scalar],
    intake: Intake,
    tick: Callable[[float], None],
) -> pa.Table:
    intake.settle_format("PostgreSQL", "table", "query")
    driver, (url, secrets) = _driver(), _address(settings)
    if settings.query is None:
        name = ".".join(map(quote_name, (settings.table or "").split(".", 1)))
        query = Query(f"select * from {name}", {}, ("table",))
        intake.decide("table", settings.table)
    else:
        query = Query.bind(settings.query, params, ("query",), prefix="")

    def fetch() -> pa.Table | KenflowError:
        """Returns a failure, so that no traceback or cause holds the driver's own words."""
        stage = "connect to"
        try:
            with driver.connect(url) as connection, connection.cursor() as cursor:
                stage = "read from"
                cursor.execute("set transaction read only")
                cursor.execute(query.text, list(query.values.values()) or None)
                return cursor.fetch_arrow_table()
        except (driver.Error, pa.ArrowException, OSError) as error:
            reason, state = str(error).strip(), getattr(error, "sqlstate", None) or ""
        for secret in secrets:
            reason = reason.replace(secret, "***")
        message = f"Could not {stage} {intake.source}. {reason}"
        # These classes of SQLSTATE blame the statement. Any other failure may pass.
        is_mistake = state[:2] in ("0A", "22", "25", "3F", "42")
        return InputError(message, query.setting) if is_mistake else KenflowError(message)

    table = interruptibly(fetch, tick)
    if isinstance(table, KenflowError):
        raise table
    if not table.num_columns:
        raise InputError("This gives no columns. Write a SELECT.", query.setting)
    return pa.table(
        [_portable(table.field(n), table[n]) for n in range(table.num_columns)], table.column_names
    )


def _portable(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The driver hands over some of PostgreSQL's types as text or bytes, with a label."""
    label = (field.metadata or {}).get(b"ADBC:postgresql:typname", b"").decode()
    label = getattr(field.type, "type_name", label)
    if isinstance(field.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], field.type.storage_type)
    if label == "uuid" or field.type == pa.uuid():
        ids = [cell and str(uuid.UUID(bytes=cell)) for cell in column.to_pylist()]
        return pa.chunked_array([pa.array(ids, pa.string())])
    if label == "numeric":
        return _decimals(pc.if_else(pc.equal(pc.utf8_lower(column), "nan"), None, column))
    return column


def _decimals(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text where a decimal type cannot hold them all."""
    whole, places = (
        pc.max(pc.utf8_length(pc.replace_substring_regex(texts, rest, ""))).as_py() or 0
        for rest in (r"\..*", r"^[^.]*\.?")
    )
    try:
        return texts.cast(pa.decimal128(38, places)) if whole + places <= 38 else texts
    except pa.ArrowInvalid:
        return texts  # an infinity
