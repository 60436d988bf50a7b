"""Keeps secrets out of messages, even when a target echoes them back."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BaseModel, PlainSerializer, SecretStr

from fleetwire_runtime.text import one_line

MASK = "**********"
_SECRET_NAME = re.compile(
    r"pass(word|wd|phrase|$)|token|secret|credential|authorization|(api|private|access).?key"
    r"|webhook",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s@]{1,500}(?=@)")
_SHORTEST_SECRET = 4
_EXCERPT_CHARS = 400


def _masked(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k: MASK if _SECRET_NAME.search(str(k)) else _masked(v) for k, v in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return _LOGIN_IN_URL.sub(MASK, value) if isinstance(value, str) else value


Variables = Annotated[dict[str, Any], PlainSerializer(_masked)]
"""A free-form mapping, in which only its name tells that a value is a secret."""


def secrets_in(value: object, secret: bool = False) -> Iterator[str]:
    """Each `SecretStr`, and each value under a name such as `password` or `api_token`."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | Mapping):
        for name, item in dict(value).items():
            yield from secrets_in(item, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, secret)
    elif secret and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form
            for secret in secrets
            if len(secret) >= _SHORTEST_SECRET
            for form in (secret, json.dumps(secret)[1:-1], quote(secret.encode(errors="replace")))
        }
        self._forms = sorted(forms, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return _LOGIN_IN_URL.sub(MASK, text)

    def excerpt(self, text: str) -> str:
        """A target's own words, fit for an error message."""
        return shorten(one_line(self.scrub(text)[: 10 * _EXCERPT_CHARS]), _EXCERPT_CHARS)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
