"""Makes a hub's free text fit to leave it: no credentials, no control characters, not too long."""

import re
from functools import lru_cache

MAX_MESSAGE_CHARS = 2000
REDACTED = "[redacted]"

_HEAD_CHARS = 400
_CUT = " [… cut …] "
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|\bauth|\bsig|signature"
    r"|(?:api|access|account|private|secret)[-_ ]?key(?:[-_ ]?id)?|key-data)"
)
_QUOTED = r"""\\+"[^"\n]*"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
# Group 1 of each pattern is the harmless part before the secret, and is kept.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        r"(://)[^/\s:@]*:[^/\s]+(?=@)",
        r"(?i)(authorization\W{1,6}(?:bearer|basic|token)?\W{0,2}|\bbearer\s+)[\w.~+/=-]{8,}",
        rf"""(?i)({_SECRET_NAME}\\*["']?[ \t]*[:=][ \t]*)(?:{_QUOTED}|[^\s"']+)""",
        rf"(?i)(--[\w-]{{0,40}}(?:password|token|secret)[ \t]+)(?:{_QUOTED}|\S+)",
        r"()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|sha256~[\w-]{20,})",
        r"(arn:aws[\w-]{0,12}:[\w-]{0,40}:[\w-]{0,40}:)\d{12}",
        # Bare base64, such as the lines of a key whose first line was cut off. Not hex digests.
        r"()(?<![\w+/])(?=[\w+/]{0,60}[A-Z])(?=[\w+/]{0,60}\d)[A-Za-z0-9+/]{60,}={0,2}",
    )
]


_NAMES_A_SECRET = re.compile(rf"(?i){_SECRET_NAME}$")


def clean_message(text: str) -> str:
    return _cleaned_before(text) if len(text) <= MAX_MESSAGE_CHARS else _cleaned(text)


def _cleaned(text: str) -> str:
    """An install log ends with its cause, so a long text keeps its start and most of its end."""
    roomy = _shorten(text, 4 * MAX_MESSAGE_CHARS)  # bounds the time that the patterns can take
    return _shorten(_redacted(roomy), MAX_MESSAGE_CHARS)


# A policy says the same on most clusters, and the patterns are slow.
_cleaned_before = lru_cache(maxsize=1024)(_cleaned)


def clean_tail(log: str) -> str:
    return _tail(_redacted(_tail(log, 4 * MAX_MESSAGE_CHARS)), MAX_MESSAGE_CHARS)


def names_a_secret(name: str) -> bool:
    return _NAMES_A_SECRET.search(name) is not None


def _redacted(text: str) -> str:
    text = _CONTROL.sub("", text)
    for pattern in _SECRETS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text.strip()


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head = text[:_HEAD_CHARS].rpartition(" ")[0]
    return head + _CUT + _tail(text, limit - _HEAD_CHARS - len(_CUT))


def _tail(text: str, limit: int) -> str:
    """A cut can part a secret from the name that gives it away, so a broken line or word goes."""
    if len(text) <= limit:
        return text
    tail = text[-limit:]
    return tail.partition("\n" if "\n" in tail[: len(tail) // 2] else " ")[2]
