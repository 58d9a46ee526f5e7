"""Defines the address of something in a bucket or on the web, which a `path` may be."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import AfterValidator, PlainSerializer, PlainValidator, ValidationInfo

from .stage import as_path

BUCKET_SCHEMES = ("s3", "gs", "az")
WEB_SCHEMES = ("https", "http")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_SECRET_NAME = re.compile(r"(?i)sig|token|key|secret|password|credential|auth|code")
_DATE = r"\d{4}-\d\d-\d\d"
_SIGNING_NAME = re.compile(r"(?i)x-(amz|goog)-.*|signature|expires|awsaccesskeyid")
_SHORTEST_TOKEN = 16


class Address:
    """A URL, and the server that stands in for its cloud. Its text leaves out a web query."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        scheme, _, rest = url.partition("://")
        self.scheme, self.endpoint = scheme.lower(), endpoint
        self.is_web = self.scheme in WEB_SCHEMES
        # In a bucket, `?` belongs to a glob.
        self.key, _, self._query = rest.partition("?") if self.is_web else (rest, "", "")
        """The bucket or the host, and the path in it."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __repr__(self) -> str:
        return f"Address({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __truediv__(self, name: str) -> "Address":
        return self.at(f"{self.key.rstrip('/')}/{name}")

    def at(self, key: str) -> "Address":
        """Returns another place on the same server."""
        return Address(f"{self.scheme}://{key}", self.endpoint)

    @property
    def name(self) -> str:
        name = self.key.rstrip("/").rpartition("/")[2]
        return unquote(name).replace("/", "_") if self.is_web else name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def secret_url(self) -> str:
        """The whole of it, which only the server may see."""
        return f"{self}?{self._query}" if self._query else str(self)

    @property
    def identity(self) -> tuple[str | None, ...]:
        """What stays the same when a URL is signed anew. It may still hold a secret."""
        pairs = self._pairs()
        is_azure = {"sig", "sv"} <= {name for name, _ in pairs}
        kept = (
            f"{name}={value}"
            for name, value in pairs
            if not (_SIGNING_NAME.fullmatch(name) or (is_azure and re.fullmatch(r"s\w{1,4}", name)))
        )
        return (str(self), self.endpoint, *kept)

    def masked(self, text: str) -> str:
        """Takes out of a text each part of the query that may be a secret."""
        for name, value in self._pairs():
            is_secret, is_long = _SECRET_NAME.search(name), len(value) >= _SHORTEST_TOKEN
            # A parameter may hold a token alone. A date is none, and a run needs it.
            if is_secret and (is_long or (text == value != "" and not re.fullmatch(_DATE, value))):
                text = text.replace(value, "***").replace(unquote(value), "***")
            elif (is_secret or is_long) and value:
                text = text.replace(f"{name}={value}", f"{name}=***")
            elif not value and len(name) >= _SHORTEST_TOKEN:
                text = text.replace(name, "***")
        return text

    def _pairs(self) -> list[tuple[str, str]]:
        pairs = (pair.partition("=") for pair in self._query.split("&") if pair)
        return [(name, value) for name, _, value in pairs]


def is_url(value: object) -> bool:
    return isinstance(value, str) and bool(_SCHEME.match(value))


def _as_place(value: Any, info: ValidationInfo) -> Path | Address:
    """No message quotes the URL, which may hold a secret."""
    endpoint = (info.data or {}).get("endpoint")
    if isinstance(value, Address):
        return value
    place = as_address(value.strip(), endpoint) if is_url(value) else as_path(value, info)
    if endpoint and not (isinstance(place, Address) and not place.is_web):
        raise ValueError("`endpoint` is for a path in s3://, gs:// or az://; remove it")
    return place


def as_address(url: str, endpoint: str | None = None) -> Address:
    address = Address(url, endpoint)
    if re.fullmatch(r"postgres(ql)?(\+\w+)?", address.scheme):
        raise ValueError("this takes a file. Give a database as `url` of a pipeline's stage")
    if address.scheme not in (*BUCKET_SCHEMES, *WEB_SCHEMES):
        raise ValueError(
            f"{address.scheme}:// is not known; give a file's path, s3://, gs://, az:// or https://"
        )
    if re.match(r"[^/@]*@|[^/:]*:(?!\d+(/|$))[^@]*@", address.key):
        raise ValueError(
            "credentials here would be kept in the store. Remove all up to the `@`, and give them "
            "in the environment, or for https:// in ~/.netrc"
        )
    if not address.is_web and re.search(r"\?[\w-]+=", address.key):
        raise ValueError("remove the `?` and what follows. Give a server as `endpoint`")
    if not re.match(r"[^/*?]+(/|$)", address.key) or "\0" in url:
        raise ValueError(f"name the {'host' if address.is_web else 'bucket'} in full, after `://`")
    return address


def writable(place: Path | Address) -> Path | Address:
    if isinstance(place, Address):
        if place.is_web:
            raise ValueError("a web address can only be read. Write to s3://, gs:// or az://")
        if {"", ".", ".."} & set(place.key.rstrip("/").split("/")) or "*" in place.key:
            raise ValueError(f"write {place} in full, with no `*`, `..` or `//` in it")
    return place


def _as_endpoint(url: str) -> str:
    if not re.fullmatch(r"https?://[^@?\s]+", url):
        raise ValueError("write it as https://host:port, with no credentials")
    return url.rstrip("/")


Endpoint = Annotated[str, AfterValidator(_as_endpoint)]
Place = Annotated[
    Path | Address,
    PlainValidator(_as_place, json_schema_input_type=str),
    PlainSerializer(str, when_used="json"),
]
"""A file, relative to the pipeline's, or an address. A model's `endpoint` must come before it."""
