"""Counts of verdicts over time. They may be a second or two behind the present.

A time before the retained history raises `WrongCall`. Label selectors read today's labels.
"""

import math
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub import sql
from fleetwire_consumers.globalhub.filters import Condition, Filters, one_of, policy_is
from fleetwire_consumers.globalhub.folding import HOUR, hour_of
from fleetwire_consumers.globalhub.paging import Row
from fleetwire_consumers.globalhub.questions.fleet import wanted_clusters
from fleetwire_consumers.globalhub.questions.past import (
    by_time,
    holds,
    retained_second,
    retained_since,
)
from fleetwire_consumers.globalhub.spans import FOREVER
from fleetwire_consumers.globalhub.tables import (
    cluster_counts,
    clusters,
    events,
    hourly,
    policy_hourly,
    spans,
)
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

__all__ = ["counts_at", "history_seconds", "movement", "retained_since", "trend"]

MAX_POINTS = 200


def counts_at(connection: sa.Connection, filters: Filters, moment: datetime) -> Row:
    """time, compliant, nonCompliant, pending, unknown, total: the verdicts last known by then."""
    second = retained_second(connection, moment)
    if rolled := _roll_up(filters):
        table, wanted = rolled
        hour = second - second % HOUR
        found = _by_verdict(connection, table, table.c.replicas, wanted & (table.c.hour <= hour))
        found.update(_gains_from_spans(connection, filters, hour, second, HOUR)[0])
    elif filters.clusters or filters.policies:
        wanted = sql.of_replicas(spans, filters) & holds(spans, second)
        found = _by_verdict(connection, spans, sa.literal(1), wanted)
    else:  # back from the present, so that older history costs nothing
        wanted = sql.on_clusters(cluster_counts, filters)
        found = _by_verdict(connection, cluster_counts, cluster_counts.c.replicas, wanted)
        found.subtract(_gains_from_spans(connection, filters, second, FOREVER, 2 * FOREVER)[0])
    return _point(moment, found)


def trend(
    connection: sa.Connection, filters: Filters, start: datetime, end: datetime | None = None
) -> list[Row]:
    """Rows of `counts_at` from `start` to `end` (now), evenly spaced, `MAX_POINTS` or a few more.

    A `start` before the retained history is moved up to it.
    """
    end = end or datetime.now(UTC)
    start = max(start, retained_since(connection) or start)
    first, last = sql.second_of(start), sql.second_of(end)
    if first >= last:
        return [counts_at(connection, filters, end)]
    step = -(-(last - first) // MAX_POINTS)
    if step > HOUR // 12:
        first, step = hour_of(first), hour_of(step)
    seconds = range(first, last, step)
    whole_steps = seconds[-1]
    if step % HOUR == 0 and (rolled := _roll_up(filters)):
        gains = _gains_from_hours(connection, *rolled, first, whole_steps, step)
        gains[len(seconds) - 1] = _gains_from_spans(connection, filters, whole_steps, last, step)[0]
    else:
        gains = _gains_from_spans(connection, filters, first, last, step)
    points = [counts_at(connection, filters, end)]
    running = Counter({word: points[0][name] for word, name in sql.COUNT_OF_VERDICT.items()})
    for number in reversed(range(len(seconds))):
        running.subtract(gains[number])
        points.append(_point(datetime.fromtimestamp(seconds[number], UTC), running))
    return points[::-1]


def movement(connection: sa.Connection, filters: Filters, start: datetime, end: datetime) -> Row:
    """How often, from `start` to before `end`, a replica became NonCompliant (violations), went
    from that to Compliant (recoveries), appeared (added) or went away (removed)."""
    was = sa.func.coalesce(spans.c.previous, POLICY_REMOVED)
    now, bad = spans.c.compliance, Compliance.NON_COMPLIANT.value
    moves = {
        "violations": now == bad,
        "recoveries": (was == bad) & (now == Compliance.COMPLIANT.value),
        "added": was == POLICY_REMOVED,
        "removed": now == POLICY_REMOVED,
    }
    query = sql.select(
        **{name: sa.func.count().filter(move) for name, move in moves.items()}
    ).where(
        spans.c.began >= sql.second_of(start),
        spans.c.began < math.ceil(end.timestamp()),
        was != now,
        by_time(filters),
    )
    return dict(connection.execute(query).mappings().one())


def history_seconds(connection: sa.Connection) -> float | None:
    """The age of the oldest event."""
    first = connection.scalar(sa.select(sa.func.min(events.c.created_second)))
    return time.time() - first if first else None


def _roll_up(filters: Filters) -> tuple[sa.Table, Condition] | None:
    """The hourly table that can answer, and its rows that are wanted."""
    if filters.selector or filters.clusters:
        return None
    table = policy_hourly if filters.policies else hourly
    wanted = one_of(table.c.hub, filters.hubs)
    if filters.policies:
        wanted &= policy_is(table.c.policy_namespace, table.c.policy_name, filters.policies)
    return table, wanted


def _by_verdict(
    connection: sa.Connection, table: sa.Table, number: sql.Column, wanted: Condition
) -> Counter[str]:
    totals = sql.totals_by_verdict(table.c.compliance, number)  # SQLite would sort to group
    found = connection.execute(sql.select(**totals).where(wanted)).one()
    return Counter(dict(zip(sql.COUNT_OF_VERDICT, found, strict=True)))


def _gains_from_hours(
    connection: sa.Connection, table: sa.Table, wanted: Condition, first: int, last: int, step: int
) -> dict[int, Counter[str]]:
    number = ((table.c.hour - first - 1) // step).label("number")
    query = sa.select(number, table.c.compliance, sql.total(table.c.replicas))
    query = query.where(wanted, table.c.hour > first, table.c.hour <= last)
    gains: dict[int, Counter[str]] = defaultdict(Counter)
    for index, verdict, by in connection.execute(query.group_by("number", "compliance")):
        gains[index][verdict] += by
    return gains


def _gains_from_spans(
    connection: sa.Connection, filters: Filters, first: int, last: int, step: int
) -> dict[int, Counter[str]]:
    """By the number of the step, for what began after `first` and up to `last`."""
    number = ((spans.c.began - first - 1) // step).label("number")
    few = filters.selector and _are_few(connection, filters, min(last, time.time()) - first)
    wanted = sql.of_replicas(spans, filters) if few else by_time(filters)
    query = sa.select(number, spans.c.previous, spans.c.compliance, sa.func.count()).where(
        spans.c.began > first, spans.c.began <= last, wanted
    )
    gains: dict[int, Counter[str]] = defaultdict(Counter)
    for index, was, now, by in connection.execute(
        query.group_by("number", "previous", "compliance")
    ):
        gains[index][was] -= by
        gains[index][now] += by
    return gains


def _are_few(connection: sa.Connection, filters: Filters, seconds: float) -> bool:
    """Whether the chosen clusters' whole history is less than all that changes in that time."""
    chosen = sa.func.count().filter(wanted_clusters(filters))
    some, every = connection.execute(sa.select(chosen, sa.func.count()).select_from(clusters)).one()
    return bool(some * (history_seconds(connection) or 0) < every * seconds)


def _point(moment: datetime, by_verdict: Counter[str]) -> Row:
    counts = {name: by_verdict[word] for word, name in sql.COUNT_OF_VERDICT.items()}
    return {"time": moment, **counts, "total": sum(counts.values())}
