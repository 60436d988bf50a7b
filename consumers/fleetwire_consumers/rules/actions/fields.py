"""Kinds of argument that several actions take."""

import re
from pathlib import Path
from typing import Annotated, Any

import httpx
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints

from fleetwire_consumers.rules.actions.payload import to_json


def checked_url(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise ValueError("expected an http:// or https:// URL")
    return SecretStr(text)


def checked_header(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()  # a token read from a file ends in a line break
    if not text.isprintable():
        raise ValueError("a header cannot hold a line break or another control character")
    return SecretStr(text)


def _as_text(value: Any) -> Any:
    """An event's null, list or map is as good as its text."""
    if value is None:
        return ""
    return to_json(value).decode() if isinstance(value, bool | list | dict) else str(value)


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Url = Annotated[SecretStr, AfterValidator(checked_url)]
"""A URL can be a credential, so no message shows more than its host."""
HeaderName = Annotated[str, StringConstraints(pattern=re.compile(r"^[\w!#$%&'*+.^`|~-]+\Z", re.A))]
HeaderValue = Annotated[SecretStr, AfterValidator(checked_header)]
Token = Annotated[HeaderValue, Field(min_length=1)]
Verify = Annotated[bool | Path, Field(union_mode="left_to_right")]
"""Whether to check the server's certificate, or the CA file to check it against."""
Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
AnyCase = BeforeValidator(word)
