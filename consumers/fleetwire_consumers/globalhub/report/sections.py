"""A report's figures as headings and tables of plain text, for each format to lay out."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.report.figures import FIGURES
from fleetwire_consumers.globalhub.report.period import Period
from fleetwire_runtime.text import one_line

MAX_ROWS = 200
_MAX_MESSAGE_CHARS = 300
_VERDICTS = {
    "compliant": "Compliant",
    "nonCompliant": "NonCompliant",
    "pending": "Pending",
    "unknown": "Unknown",
}


class ReportSection(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str


def title(period: Period) -> str:
    days = period.days()
    return f"Fleet report, {days[0]}" + (f" to {days[-1]}" if days[1:] else "")


def preamble(report: Row, period: Period) -> str:
    start, end = (_time(report[name], period) for name in ("from", "to"))
    text = f"From {start} to {end} ({report['timezone']})."
    if not report["complete"] and report["generatedAt"] >= report["from"]:
        text += f" So far: made at {_time(report['generatedAt'], period)}."
    if report["staleHubs"]:
        text += f" News may be missing from these stale hubs: {', '.join(report['staleHubs'])}."
    if report["note"]:
        text += f" {report['note']}"
    return text


def sections(report: Row, period: Period) -> list[ReportSection]:
    now, before = report["clusters"], report["previous"]
    if None in now.values():
        return [ReportSection("Clusters and compliance", (), (), "Not known.")]
    ranks = ("p50", "p90", "p95", "max")
    return [
        _section(
            "Clusters",
            ("Figure", "This period", "The one before", "Change"),
            [(f.capitalize(), now[f], before[f], _change(before[f], now[f])) for f in FIGURES],
        ),
        _section(
            "By day",
            ("Date", *map(str.capitalize, FIGURES)),
            [(day["date"], *(day[name] for name in FIGURES)) for day in reversed(report["days"])],
        ),
        _section(
            "Installs still running",
            ("Hub", "Cluster", "Cloud", "Started", "Elapsed", "State"),
            [
                (
                    row["hub"],
                    row["name"],
                    row["cloud"],
                    _time(row["startedAt"], period),
                    _duration(row["elapsedSeconds"]),
                    "Overdue" if row["overdue"] else "Running",
                )
                for row in report["installs"]
            ],
        ),
        _section(
            "Install durations",
            ("Cloud", "Installs", "Median", "90th percentile", "95th percentile", "Longest"),
            [
                (row["cloud"] or "All", row["count"], *(_duration(row[rank]) for rank in ranks))
                for row in report["durations"]
            ],
        ),
        _section(
            "Failure causes",
            ("Cause", "Failed attempts", "Gave up", "Clusters", "Latest message"),
            [
                (row["cause"], row["attempts"], row["gaveUp"], len(row["clusters"]), row["message"])
                for row in report["failures"]
            ],
        ),
        _compliance(report["compliance"]),
        _section(
            "Moved to another hub",
            ("Time", "Cluster", "From", "To"),
            [
                (_time(row["createdAt"], period), row["cluster"], row["previousHub"], row["hub"])
                for row in report["moves"]
            ],
        ),
        _section("Alerts opened", ("Alert", "Count"), list(report["alerts"].items())),
        _section(
            "What happened",
            ("Time", "Hub", "Cluster", "Figure", "Message"),
            [
                (
                    _time(row["createdAt"], period),
                    row["hub"],
                    row["cluster"],
                    row["figure"],
                    row["message"],
                )
                for row in report["changes"]
            ],
        ),
    ]


def _compliance(figures: Row | None) -> ReportSection:
    if figures is None:
        return ReportSection("Compliance", (), (), "There is no history for this period.")
    start, end = figures["start"], figures["end"]
    rows = [(word, start[n], end[n], _change(start[n], end[n])) for n, word in _VERDICTS.items()]
    note = "New violations: {violations:,}. Recoveries: {recoveries:,}.".format(**figures)
    if figures["notFresh"]:
        note += f" Not fresh, being of stale hubs or unreachable clusters: {figures['notFresh']:,}."
    columns = ("Last known verdict", "At the start", "At the end", "Change")
    return _section("Compliance", columns, rows)._replace(note=note)


def _section(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> ReportSection:
    more = len(rows) - MAX_ROWS
    note = f"And {more:,} more, which JSON and CSV have." if more > 0 else "" if rows else "None."
    return ReportSection(title, columns, [list(map(_cell, row)) for row in rows[:MAX_ROWS]], note)


def _change(before: int | None, after: int) -> str | None:
    return None if before is None else f"{after - before:+,}"


def _cell(value: object) -> str:
    text = f"{value:,}" if isinstance(value, int) else one_line(str(value or "-"))
    # The cause is at the end of an install's log.
    return text if len(text) <= _MAX_MESSAGE_CHARS else "…" + text[-_MAX_MESSAGE_CHARS:]


def _time(moment: datetime, period: Period) -> str:
    return period.local(moment).strftime("%Y-%m-%d %H:%M %Z")


def _duration(seconds: int) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m" if seconds >= 60 else f"{seconds}s"
