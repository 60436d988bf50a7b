"""Makes a hub's free text fit to leave it: no credentials, no control characters, not too long."""

import re
from functools import lru_cache

from fleetwire_exporter.kinds.redaction import redacted

MAX_MESSAGE_CHARS = 2000

_HEAD_CHARS = 400
_CUT = " [… cut …] "
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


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


def _redacted(text: str) -> str:
    return redacted(_CONTROL.sub("", text)).strip()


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
