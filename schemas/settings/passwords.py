"""Finds passwords in what a user wrote, so that they reach no record."""

import re
from urllib.parse import unquote

_IN_URL = r"(postgres(?:ql)?(?:\+\w+)?://[^:@\s]*:).*(?=@)"
_SIGNATURE = r"(?i)([?&][\w-]*(?:sig|signature|token|key|credential)=)[^&\s\"']+"

NO_PASSWORD_HERE = (
    "a password here would be kept in the store. Remove it, put it in an environment variable, "
    "and name that variable under `password_env`"
)


def has_password(url: str) -> bool:
    return bool(re.search(_IN_URL, url) or re.search(r"[?&](ssl)?password=", unquote(url)))


def has_signature(url: str) -> bool:
    return bool(re.search(_SIGNATURE, url))


def without_passwords(text: str) -> str:
    """For a file that was refused, and is kept all the same."""
    text = re.sub(r"(://[^:@/\s]*:)\S*(?=@)", r"\1***", re.sub(_SIGNATURE, r"\1***", text))
    return re.sub(r"(?i)(password\s*[:=] *).*", r"\1***", re.sub(_IN_URL, r"\1***", text))
