"""Counts of verdicts over time. They may be a second or two behind the present.

A time before the retained history raises `UsageError`. A hub counts from when its own history
begins. Label selectors read today's labels.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.spans import FOREVER
from fleetwire_consumers.globalhub.db.tables import (
    cluster_counts,
    clusters,
    events,
    hourly,
    policy_hourly,
    spans,
)
from fleetwire_consumers.globalhub.db.times import HOUR, hour_of, second_of
from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.queries.columns import COUNT_OF_VERDICT, select_as, sum_of
from fleetwire_consumers.globalhub.queries.conditions import (
    Column,
    Condition,
    of_replicas,
    on_clusters,
    one_of,
    policy_is,
)
from fleetwire_consumers.globalhub.queries.coverage import Coverage
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.fleet import wanted_clusters
from fleetwire_consumers.globalhub.queries.past import (
    by_time,
    holds,
    retained_second,
    retained_since,
)
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

MAX_POINTS = 200


Counts = Counter[tuple[str, str]]
"""By hub and verdict."""


def counts_at(connection: sa.Connection, filters: Filters, moment: datetime) -> Row | None:
    """time, compliant, nonCompliant, pending, unknown, total: the verdicts last known by then.

    None for a time of which we know nothing.
    """
    second = retained_second(connection, moment)
    known = Coverage(connection, filters).known_at(moment)
    return _point(moment, _counts(connection, filters, second), known) if known else None


def counts_as_found(
    connection: sa.Connection, filters: Filters, start: datetime, end: datetime
) -> Row:
    """Like `counts_at` for `start`, but a hub whose history begins by `end` counts as it was then.

    Some hub's must have begun by `end`.
    """
    coverage, second = Coverage(connection, filters), retained_second(connection, start)
    found: Counts = Counter()
    hubs_by_second = defaultdict(list)
    for hub in (known := coverage.known_at(end)):
        hubs_by_second[max(second, coverage.begins[hub])].append(hub)
    for first, hubs in hubs_by_second.items():
        theirs = replace(filters, hubs=hubs)
        found.update(_counts(connection, theirs, first))
        if first > second:  # what changed in that very second is a change
            seen = coverage.witnessed(spans, first)
            found.subtract(_gains_from_spans(connection, theirs, first - 1, first, 1, seen)[0])
    return _point(max(start, coverage.earliest or start), found, known)


def trend(
    connection: sa.Connection, filters: Filters, start: datetime, end: datetime | None = None
) -> list[Row]:
    """Rows of `counts_at` from `start` to `end` (now), evenly spaced, `MAX_POINTS` or a few more.

    The range is cut to the history that there is, which may leave no row.
    """
    coverage, now = Coverage(connection, filters), datetime.now(UTC)
    end = min(end or now, now)
    if start > end or not coverage.known_at(end):
        return []
    start = max(start, retained_since(connection) or start, coverage.earliest or start)
    first, last = second_of(start), retained_second(connection, end)
    running = _counts(connection, filters, last)
    points = [_point(end, running, coverage.known_at(end))]
    if first >= last:
        return points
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
    for number in reversed(range(len(seconds))):
        running.subtract(gains[number])
        moment = datetime.fromtimestamp(seconds[number], UTC)
        points.append(_point(moment, running, coverage.known_at(moment)))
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
    query = select_as(**{name: sa.func.count().filter(move) for name, move in moves.items()}).where(
        spans.c.began >= second_of(start),
        spans.c.began < math.ceil(end.timestamp()),
        Coverage(connection, filters).witnessed(spans, second_of(start)),
        was != now,
        by_time(filters),
    )
    return dict(connection.execute(query).mappings().one())


def _history_seconds(connection: sa.Connection) -> float | None:
    """The age of the oldest event."""
    first = connection.scalar(sa.select(sa.func.min(events.c.created_second)))
    return time.time() - first if first else None


def _counts(connection: sa.Connection, filters: Filters, second: int) -> Counts:
    """Whether or not the hub's history had begun."""
    if rolled := _roll_up(filters):  # back from the next hour: the spans before may be pruned
        (table, wanted), hour = rolled, hour_of(second)
        found = _by_verdict(connection, table, table.c.replicas, wanted & (table.c.hour <= hour))
        found.subtract(_gains_from_spans(connection, filters, second, hour, HOUR)[0])
    elif filters.clusters or filters.policies:
        wanted = of_replicas(spans, filters) & holds(spans, second)
        found = _by_verdict(connection, spans, sa.literal(1), wanted)
    else:  # back from the present, so that older history costs nothing
        wanted = on_clusters(cluster_counts, filters)
        found = _by_verdict(connection, cluster_counts, cluster_counts.c.replicas, wanted)
        found.subtract(_gains_from_spans(connection, filters, second, FOREVER, 2 * FOREVER)[0])
    return found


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
    connection: sa.Connection, table: sa.Table, number: Column, wanted: Condition
) -> Counts:
    key = table.c.hub, table.c.compliance
    query = sa.select(*key, sum_of(number)).where(wanted).group_by(*key)
    return Counter({(hub, verdict): by for hub, verdict, by in connection.execute(query)})


def _gains_from_hours(
    connection: sa.Connection, table: sa.Table, wanted: Condition, first: int, last: int, step: int
) -> dict[int, Counts]:
    number = ((table.c.hour - first - 1) // step).label("number")
    query = sa.select(number, table.c.hub, table.c.compliance, sum_of(table.c.replicas))
    query = query.where(wanted, table.c.hour > first, table.c.hour <= last)
    gains: dict[int, Counts] = defaultdict(Counter)
    for index, hub, verdict, by in connection.execute(
        query.group_by("number", "hub", "compliance")
    ):
        gains[index][hub, verdict] += by
    return gains


def _gains_from_spans(
    connection: sa.Connection, filters: Filters, first: int, last: int, step: int, *only: Condition
) -> dict[int, Counts]:
    """By the number of the step, for what began after `first` and up to `last`."""
    number = ((spans.c.began - first - 1) // step).label("number")
    few = filters.selector and _are_few(connection, filters, min(last, time.time()) - first)
    wanted = of_replicas(spans, filters) if few else by_time(filters)
    key = spans.c.hub, spans.c.previous, spans.c.compliance
    query = sa.select(number, *key, sa.func.count()).where(
        spans.c.began > first, spans.c.began <= last, wanted, *only
    )
    gains: dict[int, Counts] = defaultdict(Counter)
    for index, hub, was, now, by in connection.execute(query.group_by("number", *key)):
        gains[index][hub, was] -= by
        gains[index][hub, now] += by
    return gains


def _are_few(connection: sa.Connection, filters: Filters, seconds: float) -> bool:
    """Whether the chosen clusters' whole history is less than all that changes in that time."""
    chosen = sa.func.count().filter(wanted_clusters(filters))
    some, every = connection.execute(sa.select(chosen, sa.func.count()).select_from(clusters)).one()
    return bool(some * (_history_seconds(connection) or 0) < every * seconds)


def _point(moment: datetime, found: Counts, hubs: Collection[str]) -> Row:
    counts = {
        name: sum(found[hub, word] for hub in hubs) for word, name in COUNT_OF_VERDICT.items()
    }
    return {"time": moment, **counts, "total": sum(counts.values())}
