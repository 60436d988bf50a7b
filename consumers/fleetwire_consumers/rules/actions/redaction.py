"""Keeps secrets out of messages, even when a target echoes them back."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BaseModel, PlainSerializer, SecretStr

from fleetwire_runtime.text import one_line

MASK = "**********"
_SECRET_NAME = re.compile(
    r"pass(word|wd|phrase|$)|token|secret|credential|authorization|(api|private|access).?key"
    r"|webhook|(\b|_)pwd?$",
    re.IGNORECASE,
)
_MAY_BE_SECRET = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s@]{1,500}(?=@)")
_WORD = re.compile(r"([A-Za-z0-9]+)")
_ESCAPED = r"(?:[^A-Za-z0-9]|(?<=\\)(?:u\w{4}|x\w\w|[bfnrt])|(?<=%)\w\w|(?<=&)#?\w{2,6};)"
_SHORTEST_SECRET = 4
_SHORTEST_HIDDEN = 8  # hiding a short value such as "prod" would garble unrelated text
_SHORTEST_SENSITIVE = 3
_EXCERPT_CHARS = 400


def masked_by_name(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            k: MASK if _SECRET_NAME.search(str(k)) else masked_by_name(v) for k, v in value.items()
        }
    if isinstance(value, list):
        return [masked_by_name(item) for item in value]
    return _LOGIN_IN_URL.sub(MASK, value) if isinstance(value, str) else value


Variables = Annotated[dict[str, Any], PlainSerializer(masked_by_name)]
"""A free-form mapping, in which only its name tells that a value is a secret."""


def may_be_secret(name: str) -> bool:
    return bool(_MAY_BE_SECRET.search(name) or _SECRET_NAME.search(name))


def secret_values(value: object, secret: bool = False) -> Iterator[str]:
    """Each `SecretStr`, and each value under a name such as `password` or `api_token`."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | Mapping):
        for name, item in dict(value).items():
            yield from secret_values(item, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secret_values(item, secret)
    elif secret and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


class Concealer:
    """Masks known secrets in any data. One of a letter or two, only where it is a whole value."""

    def __init__(self, secrets: Iterable[str], names: Mapping[str, str] | None = None) -> None:
        """`names` are further texts, each with what is to stand in for it."""
        self._whole = set(filter(None, secrets))
        masks = {each: MASK for each in self._whole if len(each) >= _SHORTEST_SENSITIVE}
        self._stand_ins = {**masks, **(names or {})}
        self._replace = _Replacer(self._stand_ins)

    def __call__(self, value: Any) -> Any:
        if not (self._whole or self._stand_ins):
            return value
        if isinstance(value, dict):
            return {key: self(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self(each) for each in value]
        if not isinstance(value, str):
            return value
        return self._stand_ins.get(value, MASK) if value in self._whole else self._replace(value)


class VariableRedactor(Concealer):
    """Any of a rulebook's variables may be a secret, so its value is replaced by its name."""

    def __init__(self, variables: Mapping[str, Any], vaulted: Collection[str] = ()) -> None:
        self.secrets = [*secret_values(variables), *vaulted]
        names = {
            text: f"{{{{ {name} }}}}"
            for name, text in _texts(variables, "")
            if len(text) >= (_SHORTEST_SENSITIVE if may_be_secret(name) else _SHORTEST_HIDDEN)
        }
        super().__init__(vaulted, names)


class CallRedactor:
    """For one call of an action."""

    def __init__(self, secrets: Iterable[str], variables: VariableRedactor) -> None:
        known = (each for each in (*secrets, *variables.secrets) if len(each) >= _SHORTEST_SECRET)
        self._replace = _Replacer(dict.fromkeys(known, MASK))
        self._variables = variables

    def scrub(self, text: str) -> str:
        return _LOGIN_IN_URL.sub(MASK, self._replace(text))

    def scrub_error(self, text: str) -> str:
        return str(self._variables(self.scrub(text)))

    def excerpt(self, text: str) -> str:
        """A target's own words, fit for an error. The cut comes last: it could part a secret."""
        return shorten(one_line(self.scrub_error(text)[: 10 * _EXCERPT_CHARS]), _EXCERPT_CHARS)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


class _Replacer:
    """Finds a text also where JSON, a URL, HTML or a change of spacing has rewritten its signs."""

    def __init__(self, stand_ins: Mapping[str, str]) -> None:
        self._stand_ins = stand_ins

    @cached_property
    def _literals(self) -> dict[str, str]:
        """A prefilter: each text's longest word, since building its pattern is slow."""
        longest_first = sorted(self._stand_ins, key=len, reverse=True)
        return {it: max(_WORD.findall(it), key=len, default="") for it in longest_first}

    def __call__(self, text: str) -> str:
        if not (suspects := [each for each, literal in self._literals.items() if literal in text]):
            return text
        pattern = "|".join(f"({_pattern_of(each)})" for each in suspects)
        return re.sub(pattern, lambda it: self._stand_ins[suspects[(it.lastindex or 1) - 1]], text)


def _pattern_of(secret: str) -> str:
    forms = {secret, json.dumps(secret)[1:-1], quote(secret.encode(errors="replace"))}
    whole = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    lead, *parts = _WORD.split(secret)
    words, signs = parts[::2], parts[1::2]
    if sum(map(len, words)) < _SHORTEST_SECRET:
        return whole
    # An escape may be escaped again, and one character may take several.
    rest = "".join(
        f"(?>{_ESCAPED}{{1,{12 * len(between)}}}?{word})"
        for between, word in zip(signs, words[1:], strict=False)
    )
    return f"{whole}|(?:{re.escape(lead)})?{words[0]}{rest}"


def _texts(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _texts(each, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _texts(each, f"{name}[{index}]")
    elif type(value) in (str, int):
        yield name, str(value)
