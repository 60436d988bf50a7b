"""Reads JSON as ansible-rulebook does, which is more than can be stored."""

import json
from typing import Any

from fleetwire_consumers.rules.sources.records import read_body
from fleetwire_runtime.documents.nodes import MAX_DEPTH
from fleetwire_schemas.cloudevent import Malformed


def read_loose_json(value: bytes, encoding: str = "utf-8") -> Any:
    """NaN and Infinity become null, and half of a character `?`. Raises `Malformed`."""
    try:
        loose = json.loads(
            value.decode(encoding).removeprefix("\ufeff"), parse_constant=lambda _: None
        )
        strict = json.dumps(loose, ensure_ascii=False).encode(errors="replace")
    except RecursionError:
        raise Malformed(f"the body is nested deeper than {MAX_DEPTH} levels") from None
    except (UnicodeError, LookupError):
        raise Malformed(f"the body is not {encoding} text") from None
    except ValueError as error:
        raise Malformed(f"the body is not JSON: {error}") from None
    return read_body(strict, "utf-8")
