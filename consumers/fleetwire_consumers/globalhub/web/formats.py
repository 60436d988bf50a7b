"""Rows as JSON and CSV, spelt as `fleetwire get` spells them."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

from starlette.responses import Response, StreamingResponse

from fleetwire_consumers.globalhub.queries.paging import Row
from fleetwire_runtime.cells import csv_cell
from fleetwire_schemas.cloudevent import format_time

to_json = json.JSONEncoder(default=format_time, separators=(",", ":")).encode


def csv_file(name: str, columns: Sequence[str], pages: Iterable[Iterable[Row]]) -> Response:
    def chunks() -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + _lines([columns])  # or Excel reads it as Latin-1
        for rows in pages:
            yield _lines([csv_cell(row.get(column)) for column in columns] for row in rows)

    return StreamingResponse(chunks(), media_type="text/csv", headers=as_download(f"{name}.csv"))


def as_download(file: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file}"'}


def _lines(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
