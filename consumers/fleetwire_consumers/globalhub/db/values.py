"""Makes whatever a hub sends fit both databases, so that no value can stall a partition."""

import re
from datetime import UTC, datetime
from typing import overload

from fleetwire_consumers.storage.columns import storable
from fleetwire_schemas.vocabulary import Compliance

MAX_NAME_BYTES = 512  # twice Kubernetes' limit; PostgreSQL indexes at most 2,700 bytes a row
MAX_TEXT_CHARS = 16_384
MAX_NUMBER = 2**31 - 1
VERDICTS = {None: None} | {each: each.value for each in Compliance}
"""As plain text, which the drivers take far quicker."""

_ESCAPED_NUL = re.compile(r"(\\\\)|\\u0000")


@overload
def name(value: str) -> str: ...
@overload
def name(value: None) -> None: ...
def name(value: str | None) -> str | None:
    if value is None or (len(value) <= MAX_NAME_BYTES // 4 and "\0" not in value):
        return value
    return storable(value).encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def text(value: str) -> str:
    return storable(value if len(value) <= MAX_TEXT_CHARS else value[: MAX_TEXT_CHARS - 1] + "…")


def json_text(document: str) -> str:
    """PostgreSQL's JSON functions refuse an escaped NUL too."""
    if "\\u0000" not in document:
        return document
    return _ESCAPED_NUL.sub(lambda match: match[1] or "\ufffd", document)


def time(moment: datetime | None) -> datetime | None:
    """In UTC, which is also what no zone means; None if that takes it out of range."""
    if moment is None or moment.tzinfo is UTC:
        return moment
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        return None
