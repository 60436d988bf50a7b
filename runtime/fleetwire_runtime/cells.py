"""Any value as the text of one cell."""

import json
import re
from datetime import datetime

from fleetwire_schemas.cloudevent import format_time

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def as_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case datetime():
            return format_time(value)
        case _:
            return json.dumps(value, default=format_time, ensure_ascii=False)


def without_controls(text: str) -> str:
    """Tabs and line breaks stay."""
    return _CONTROL.sub("\ufffd", text)


def csv_cell(value: object) -> str:
    text = without_controls(as_text(value))
    # A spreadsheet would run the cell as a formula; the apostrophe keeps it text.
    return "'" + text if isinstance(value, str) and _FORMULA.match(text) else text
