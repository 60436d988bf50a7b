"""Prints rows as a table, JSON, YAML or CSV."""

import csv
import json
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

import typer
from rich.cells import cell_len, set_cell_size

from fleetwire_runtime.cells import as_text, csv_cell
from fleetwire_runtime.documents.writing import to_yaml
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import format_time

Row = Mapping[str, Any]
"""Values are what JSON can hold, or aware datetimes."""


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


Output = Annotated[
    OutputFormat,
    typer.Option("--output", "-o", case_sensitive=False, help="How to print the rows."),
]

_WIDEST_PADDING = 64  # one long value must not push every other row's cells away
_NARROWEST_LAST_COLUMN = 40
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_to_json = json.JSONEncoder(default=format_time).encode


def show(
    rows: Sequence[Row],
    output: OutputFormat,
    columns: Sequence[str],
    *,
    table: Sequence[str] | None = None,
    empty: str = "Nothing found.",
) -> None:
    """JSON and YAML hold whole rows, CSV the `columns`, and a table those of `table` if given.

    On a terminal a table's last column is cut to fit, so put free text there.
    In place of a table with no rows, `empty` goes to stderr.
    """
    match output:
        case OutputFormat.JSON:
            print("[\n" + ",\n".join(map(_to_json, rows)) + "\n]" if rows else "[]")
        case OutputFormat.YAML:
            sys.stdout.writelines(map(_yaml_item, rows) if rows else ["[]\n"])
        case OutputFormat.CSV:
            writer = csv.writer(sys.stdout)
            writer.writerow(columns)
            writer.writerows([csv_cell(row.get(column)) for column in columns] for row in rows)
        case OutputFormat.TABLE if rows:
            sys.stdout.writelines(_table(rows, table or columns))
        case OutputFormat.TABLE:
            print(empty, file=sys.stderr)


def _yaml_item(row: Row) -> str:
    return to_yaml([json.loads(_to_json(row))])


def _table_cell(value: object) -> str:
    match value:
        case str():
            text = value
        case datetime():
            text = format_time(value.replace(microsecond=0))
        case list() | tuple():
            text = ",".join(map(as_text, value))
        case dict():
            text = ",".join(f"{key}={as_text(each)}" for key, each in sorted(value.items()))
        case _:
            text = as_text(value)
    # `one_line` reads each character, which would make a large table a third slower.
    return (text if text.isprintable() else one_line(text)) or "-"


def _table(rows: Sequence[Row], columns: Sequence[str]) -> Iterator[str]:
    """Laid out here, since rich's own tables take minutes for a fleet's compliance."""
    *padded, last = (
        [_WORD_START.sub("-", column).upper(), *(_table_cell(row.get(column)) for row in rows)]
        for column in columns
    )
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    for *cells, text in zip(*map(_pad, padded), last, strict=True):
        start = "".join(cells)
        if width is not None:
            text = _cut(text, max(width - cell_len(start), _NARROWEST_LAST_COLUMN))
        yield f"{start}{text}\n"


def _pad(cells: list[str]) -> Iterable[str]:
    sizes = list(map(cell_len, cells))
    width = min(max(sizes), _WIDEST_PADDING)
    return (cell + " " * max(width - size + 2, 2) for cell, size in zip(cells, sizes, strict=True))


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"
