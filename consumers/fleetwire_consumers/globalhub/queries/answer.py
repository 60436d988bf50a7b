"""What a list gives, from the database or from the API."""

from dataclasses import dataclass, field
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Answer:
    columns: list[str]
    rows: list[Row]
    next_cursor: str | None = None
    """None on the last page."""
    sortable: list[str] = field(default_factory=list)
    note: str | None = None
    """What the rows cannot tell of the time that was asked about, and why."""
