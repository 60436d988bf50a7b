"""Writes a report as Markdown, HTML, JSON or CSV. Text from a hub stays text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from html import escape

from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.report import charts
from fleetwire_consumers.globalhub.report.figures import FIGURES
from fleetwire_consumers.globalhub.report.period import Period
from fleetwire_consumers.globalhub.report.sections import preamble, sections, title
from fleetwire_runtime.cells import csv_cell
from fleetwire_schemas.cloudevent import format_time

# Also what makes a link, a mention or an emoji of plain words.
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~$@#!]|:(?=[/a-z+])|(?<=www)\.", re.IGNORECASE)
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
section { overflow-x: auto }
svg { margin: .5rem 1.5rem .5rem 0; max-width: 100% }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0; white-space: nowrap }
td { border-top: 1px solid #8884 }
td:last-child { white-space: normal; overflow-wrap: anywhere }
"""


def markdown(report: Row, period: Period) -> str:
    def plain(text: str) -> str:
        return _MARKDOWN_MARKS.sub(r"\\\g<0>", text)

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(plain, cells))} |"

    blocks = [f"# {title(period)}", plain(preamble(report, period))]
    for section in sections(report, period):
        rule = ["---"] * len(section.columns)
        table = "\n".join(map(line, [section.columns, rule, *section.rows] if section.rows else []))
        blocks += [f"## {section.title}", table, section.note]
    return "\n\n".join(filter(None, blocks)) + "\n"


def html(report: Row, period: Period) -> str:
    """A whole page that loads nothing."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{title(period)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{title(period)}</h1>\n{html_body(report, period)}</body></html>\n"
    )


def html_body(report: Row, period: Period) -> str:
    """Escaped markup with no title, style or script, to put into a page."""

    def line(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    drawn = _charts(report, period)
    parts = [f"<p>{escape(preamble(report, period))}</p>"]
    for section in sections(report, period):
        parts += [f"<section><h2>{section.title}</h2>", drawn.get(section.title, "")]
        if section.rows:
            body = "".join(line("td", row) for row in section.rows)
            head = line("th", section.columns)
            parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        parts += [section.note and f"<p>{escape(section.note)}</p>", "</section>"]
    return "\n".join(filter(None, parts)) + "\n"


def json_text(report: Row, _: Period) -> str:
    return json.dumps(report, default=format_time, indent=2) + "\n"


def csv_text(report: Row, _: Period) -> str:
    """One value of the JSON form in each row."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("section", "row", "field", "value"))
    writer.writerows(map(csv_cell, row) for row in _flattened("report", report))
    return text.getvalue()


FORMATS: dict[str, Callable[[Row, Period], str]] = {
    "markdown": markdown,
    "html": html,
    "json": json_text,
    "csv": csv_text,
}
SUFFIXES = {"markdown": "md", "html": "html", "json": "json", "csv": "csv"}


def _charts(report: Row, period: Period) -> dict[str, str]:
    """By the title of their section."""
    by_day = "".join(
        charts.bars(name.capitalize(), [(day["date"], day[name]) for day in report["days"]])
        for name in FIGURES
        if report["days"]
    )
    if not report["compliance"]:
        return {"By day": by_day}
    trend = report["compliance"]["trend"]
    labels = [
        period.local(max(each["time"], period.start)).strftime("%b %d %H:%M") for each in trend
    ]
    lines = [
        charts.line(word, [(label, each[name]) for label, each in zip(labels, trend, strict=True)])
        for name, word in (("compliant", "Compliant"), ("nonCompliant", "NonCompliant"))
    ]
    return {"By day": by_day, "Compliance": "".join(lines)}


def _flattened(section: str, fields: Row) -> Iterator[tuple[object, ...]]:
    for name, value in fields.items():
        inner = name if section == "report" else f"{section}.{name}"
        if isinstance(value, dict):
            yield from _flattened(inner, value)
        elif isinstance(value, list):
            for number, item in enumerate(value, 1):
                pairs = item.items() if isinstance(item, dict) else [("name", item)]
                yield from ((inner, number, *pair) for pair in pairs)
        else:
            yield section, None, name, value
