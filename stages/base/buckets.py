"""Looks up, lists, reads and writes objects in buckets and on the web, through fsspec."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
from fsspec.callbacks import Callback

from ...schemas.errors import InputError, KenflowError, Setting
from ...schemas.settings.addresses import Address

_LIBRARIES = {"gs": "gcsfs", "az": "adlfs"}
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT_NAME and its key",
}
# A server's complaint may quote these.
_SECRET_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN"),
    "AZURE_STORAGE_CLIENT_SECRET",
)
_CONNECT_SECONDS, _SILENT_SECONDS = 15, 60


class Object(NamedTuple):
    size: int | None
    """None if a web server does not say."""
    etag: str | None


def look_up(address: Address) -> Object | None:
    """Returns None if no object has just this name."""
    with _reaching(address, "read") as system:
        try:
            found = system.info(_name(address))
        except FileNotFoundError as error:
            # Over HTTP, fsspec gives this for any failure.
            if error.__cause__ and address.is_web and getattr(error.__cause__, "status", 0) != 404:
                raise error.__cause__ from None
            return None
    return _object(found) if found["type"] == "file" else None


def objects_under(folder: Address, start: str = "") -> dict[str, Object]:
    """Returns, by their paths under a folder, at least the objects whose paths start so."""
    root = f"{folder.key.rstrip('/')}/"
    # Azure's library takes the prefix for that of a folder.
    options = {"prefix": start} if start and folder.scheme != "az" else {}
    found = {}
    with _reaching(folder, "listed") as system, contextlib.suppress(FileNotFoundError):
        found = system.find(root, detail=True, **options)
    # Some writers put an empty object in the place of each folder.
    folders = {name[:at] for name in found for at, mark in enumerate(name) if mark == "/"}
    return {
        name.removeprefix(root): _object(details)
        for name, details in found.items()
        if name.startswith(root) and details["type"] == "file"
        if details["size"] or not (name.endswith("/") or name in folders)
    }


def exists(address: Address, verb: str = "read") -> bool | None:
    """For a bucket, a folder or an object. Returns None if we may not ask."""
    with _reaching(address, verb) as system:
        try:
            return bool(system.info(address.key))
        except FileNotFoundError:
            return False
        except Exception as error:
            is_forbidden = getattr(error, "status_code", 0) == 403 or "Forbidden" in str(error)
            if is_forbidden or isinstance(error, PermissionError):
                return None
            raise


def read_range(address: Address, start: int, end: int) -> bytes:
    """A web server may ignore the range, and give all of the object."""
    with _reaching(address, "read") as system:
        return system.cat_file(_name(address), start=start, end=end)


def download(address: Address, file: Path, note_bytes: Callable[[int], None]) -> None:
    callback = Callback()
    callback.relative_update = lambda inc=1: note_bytes(inc)
    with _reaching(address, "read") as system:
        system.get_file(_name(address), str(file), callback=callback)


def upload(file: Path, address: Address) -> None:
    """The object appears whole or not at all."""
    with _reaching(address, "written") as system:
        # By default s3fs would hold 500 MiB of it at once.
        options = {"chunksize": 2**24} if address.scheme == "s3" else {}
        system.put_file(str(file), address.key, **options)


def require_bucket(address: Address, setting: Setting | None) -> None:
    """Credentials that may write an object need not be allowed to ask about its bucket."""
    bucket = address.at(address.key.partition("/")[0])
    if exists(bucket, "written") is False:
        raise InputError(f"{bucket} does not exist. Create the bucket, or check the path.", setting)


def delta_options(address: Address) -> dict[str, str]:
    """deltalake has a client of its own, which must be sent to the same server."""
    options = {"endpoint": address.endpoint} if address.endpoint else {}
    if address.scheme == "s3":
        with _reaching(address, "read") as system:
            client = system.s3
            if not client.meta.endpoint_url.endswith(".amazonaws.com"):
                options = {"endpoint": client.meta.endpoint_url}
    return options | ({"allow_http": "true"} if "http://" in options.get("endpoint", "") else {})


def without_credentials(text: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRET_VARIABLES)):
        text = text.replace(secret, "***") if len(secret) > 7 else text
    return re.sub(r"(?i)\b(sig|signature)=[^&\s]+", r"\1=***", text)


def _name(address: Address) -> str:
    return address.secret_url if address.is_web else address.key


def _object(details: dict[str, Any]) -> Object:
    etag = details.get("generation") or details.get("ETag") or details.get("etag")
    # A weak ETag may stay the same though the content changes.
    is_usable = etag and not str(etag).startswith("W/")
    return Object(details["size"], str(etag).strip('"') if is_usable else None)


@contextlib.contextmanager
def _reaching(address: Address, verb: str) -> Iterator[Any]:
    """Yields the file system, and gives its failures a message and a traceback with no secret."""
    try:
        yield _file_system(address)
        return
    except KenflowError:
        raise
    except Exception as error:  # each cloud's library has its own, with no common base
        failure = _explained(error, address, verb)
    raise failure from None


def _explained(error: Exception, address: Address, verb: str) -> KenflowError:
    status = getattr(error, "status", None)
    reason = f"{status} {getattr(error, 'message', '')}" if address.is_web and status else error
    if isinstance(error, FileNotFoundError):
        reason = "it does not exist" if verb == "read" else "its bucket does not exist"
    text = address.masked(str(reason) or type(error).__name__).strip().rstrip(".")
    text = without_credentials(text)
    if address.is_web:
        cure = "Check the address, and that its signature has not expired, if it has one"
    else:
        cure = f"Check the server, `endpoint` and the credentials: {_CREDENTIALS[address.scheme]}"
    return KenflowError(f"{address} could not be {verb}: {text}.\n{cure}.")


def _file_system(address: Address) -> Any:
    """fsspec keeps one for each set of options, and adds those of the user's own configuration."""
    options: dict[str, Any] = {"use_listings_cache": False}
    if address.is_web:
        from aiohttp import ClientTimeout

        patience = ClientTimeout(None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
        # A signed URL must go out just as it was written.
        options["encoded"] = address.secret_url.isascii() and " " not in address.secret_url
        options["client_kwargs"] = {"timeout": patience, "trust_env": True}
        options["headers"] = {"Accept-Encoding": "identity"}
    elif address.scheme == "s3":
        # s3fs tries five times, and botocore would try each of those five times more.
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})  # pyright: ignore
        options["config_kwargs"] = {"retries": {"total_max_attempts": 2}} | own
    if address.endpoint and address.scheme == "az":
        options |= _azure_at(address.endpoint)
    elif address.endpoint:
        options["endpoint_url"] = address.endpoint
    try:
        return fsspec.filesystem(address.scheme, **options)
    except ImportError:
        if address.scheme not in _LIBRARIES:
            raise
        raise InputError(
            f"{address} needs a library: pip install {_LIBRARIES[address.scheme]}",
            ("path",),
        ) from None


def _azure_at(endpoint: str) -> dict[str, str]:
    """adlfs goes by a connection string before all else, and without one speaks only HTTPS."""
    name, key, whole = (
        os.environ.get(f"AZURE_STORAGE_{part}")
        for part in ("ACCOUNT_NAME", "ACCOUNT_KEY", "CONNECTION_STRING")
    )
    if whole := whole or (name and key and f"AccountName={name};AccountKey={key}"):
        return {"connection_string": f"{whole.rstrip(';')};BlobEndpoint={endpoint}"}
    return {"account_host": endpoint.partition("://")[2]}
