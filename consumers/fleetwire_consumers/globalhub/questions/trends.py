"""Compliance over time. It may be a second or two behind the present.

A time before the retained history raises `WrongCall`. Label selectors read today's labels.
"""

import math
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from fleetwire_consumers.globalhub import marks, sql
from fleetwire_consumers.globalhub.filters import Condition, Filters, one_of
from fleetwire_consumers.globalhub.folding import HOUR, hour_of
from fleetwire_consumers.globalhub.paging import Answer, Row, page
from fleetwire_consumers.globalhub.spans import ALWAYS, FOREVER
from fleetwire_consumers.globalhub.tables import clusters, events, hourly, hubs, objects, spans
from fleetwire_runtime.errors import WrongCall
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

MAX_POINTS = 200

_REPLICA = ("hub", "cluster", "policy_namespace", "policy_name")
_KEY = list(spans.c[_REPLICA])
_BEGAN = sa.type_coerce(sa.func.nullif(spans.c.began, ALWAYS), sql.Second)
_SEARCH = list(spans.c["cluster", "policy_name"])


def retained_since(connection: sa.Connection) -> datetime | None:
    """The earliest time that can be asked about; None if nothing was ever pruned."""
    pruned = marks.read(connection, marks.PRUNED)
    return datetime.fromtimestamp(pruned, UTC) if pruned else None


def list_as_of(connection: sa.Connection, filters: Filters, moment: datetime) -> Answer:
    """The rows of `list_compliance` as they were. `stale` says that the hub had fallen silent by
    then, and has not been heard since; `unreachable` follows the cluster's events."""
    second = _retained(connection, moment)
    heard = sa.select(hubs.c.name).where(hubs.c.fresh_at >= _less(moment, filters.stale_after))
    query = _replica_rows(
        policyId=sql.of_policy(spans, "policy_id"),
        compliance=spans.c.compliance,
        severity=sql.of_policy(spans, "severity"),
        message=_message(),
        since=_BEGAN,
        stale=spans.c.hub.not_in(heard) & sql.stale(spans.c.hub, filters),
        unreachable=_was_unreachable(moment),
    ).where(
        sql.of_replicas(spans, filters),
        _holds(spans, second),
        spans.c.compliance != POLICY_REMOVED,
        one_of(spans.c.compliance, filters.verdicts),
    )
    if filters.since:
        query = query.where(spans.c.began >= sql.second_of(filters.since))
    return page(connection, query, filters, key=_KEY, search=_SEARCH)


def list_changes(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, cluster, policyNamespace, policyName, before, after, severity, changedAt, message.

    Each replica whose verdict at `until` (now) is not what it was at `since` (a day before that).
    `before` or `after` is null where there was no replica. `verdicts` filters on `after`.
    """
    end = filters.until or datetime.now(UTC)
    start = _retained(connection, filters.since or _less(end, timedelta(days=1)))
    if start > sql.second_of(end):
        raise WrongCall("the first time is after the second")
    then = spans.alias("earlier")
    same = [then.c[name] == spans.c[name] for name in _REPLICA]
    held = sa.select(then.c.compliance).where(*same, then.c.began <= start)
    latest = held.order_by(
        *(each.desc() for each in then.c["began", "published_ms", "record_offset"])
    )
    was = sa.func.coalesce(latest.limit(1).scalar_subquery(), POLICY_REMOVED)
    query = _replica_rows(
        before=sa.func.nullif(was, POLICY_REMOVED, type_=sa.Text),
        after=sa.func.nullif(spans.c.compliance, POLICY_REMOVED, type_=sa.Text),
        severity=sql.of_policy(spans, "severity"),
        changedAt=_BEGAN,
        message=_message(),
    ).where(
        sql.of_replicas(spans, filters),
        spans.c.began > start,
        _holds(spans, sql.second_of(end)),
        spans.c.compliance != was,
        one_of(spans.c.compliance, filters.verdicts),
    )
    key = [spans.c.began, *_KEY]
    return page(connection, query, filters, key=key, search=_SEARCH, newest_first=True)


def counts_at(connection: sa.Connection, filters: Filters, moment: datetime) -> Row:
    """time, compliant, nonCompliant, pending, unknown, total: the verdicts last known by then."""
    second = _retained(connection, moment)
    if _is_narrow(filters):
        query = sa.select(spans.c.compliance, sa.func.count()).group_by(spans.c.compliance)
        query = query.where(sql.of_replicas(spans, filters), _holds(spans, second))
        return _point(moment, Counter(dict(connection.execute(query).all())))
    hour = second - second % HOUR
    query = sa.select(hourly.c.compliance, sql.total(hourly.c.replicas)).group_by("compliance")
    query = query.where(hourly.c.hour <= hour, one_of(hourly.c.hub, filters.hubs))
    found = Counter(dict(connection.execute(query).all()))
    for gains in _gains_from_spans(connection, filters, hour, second, HOUR).values():
        found.update(gains)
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
    point = counts_at(connection, filters, datetime.fromtimestamp(first, UTC))
    running = Counter({word: point[name] for word, name in sql.COUNT_OF_VERDICT.items()})
    if step % HOUR or _is_narrow(filters):
        gains = _gains_from_spans(connection, filters, first, last, step)
    else:
        gains = _gains_from_hours(connection, filters, first, last, step)
    points = [point]
    for number, second in enumerate(range(first + step, last, step)):
        running.update(gains[number])
        points.append(_point(datetime.fromtimestamp(second, UTC), running))
    return [*points, counts_at(connection, filters, end)]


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
        sql.of_replicas(spans, filters),
    )
    return dict(connection.execute(query).mappings().one())


def _gains_from_hours(
    connection: sa.Connection, filters: Filters, first: int, last: int, step: int
) -> dict[int, Counter[str]]:
    number = ((hourly.c.hour - first - 1) // step).label("number")
    query = sa.select(number, hourly.c.compliance, sql.total(hourly.c.replicas)).where(
        hourly.c.hour > first, hourly.c.hour <= last, one_of(hourly.c.hub, filters.hubs)
    )
    gains: dict[int, Counter[str]] = defaultdict(Counter)
    for index, verdict, by in connection.execute(query.group_by("number", "compliance")):
        gains[index][verdict] += by
    return gains


def _gains_from_spans(
    connection: sa.Connection, filters: Filters, first: int, last: int, step: int
) -> dict[int, Counter[str]]:
    """By the number of the step, for what began after `first` and up to `last`."""
    number = ((spans.c.began - first - 1) // step).label("number")
    query = sa.select(number, spans.c.previous, spans.c.compliance, sa.func.count()).where(
        spans.c.began > first, spans.c.began <= last, sql.of_replicas(spans, filters)
    )
    gains: dict[int, Counter[str]] = defaultdict(Counter)
    for index, was, now, by in connection.execute(
        query.group_by("number", "previous", "compliance")
    ):
        gains[index][was] -= by
        gains[index][now] += by
    return gains


def _is_narrow(filters: Filters) -> bool:
    """The hourly roll-up knows only hubs."""
    return bool(filters.selector or filters.clusters or filters.policies)


def _point(moment: datetime, by_verdict: Counter[str]) -> Row:
    counts = {name: by_verdict[word] for word, name in sql.COUNT_OF_VERDICT.items()}
    return {"time": moment, **counts, "total": sum(counts.values())}


def _retained(connection: sa.Connection, moment: datetime) -> int:
    earliest = retained_since(connection)
    if earliest and moment < earliest:
        raise WrongCall(f"compliance before {format_time(earliest)} is no longer kept")
    return sql.second_of(moment)


def _less(moment: datetime, duration: timedelta) -> datetime:
    return max(moment, datetime.min.replace(tzinfo=UTC) + duration) - duration


def _holds(table: sa.FromClause, second: int) -> Condition:
    return (table.c.began <= second) & (table.c.ended > second)


def _replica_rows(**more: sql.Column) -> sql.Query:
    names = ("hub", "cluster", "policyNamespace", "policyName")
    return sql.select(**dict(zip(names, _KEY, strict=True)), **more)


def _message() -> sql.Column:
    """That of the event that began the span, else the replica's own while its verdict stands."""
    told = sa.select(events.c.message).where(
        events.c.arrival == spans.c.arrival, events.c.created_second + 0 == spans.c.began
    )
    same = [objects.c[name] == spans.c[name] for name in (*_REPLICA, "compliance")]
    stated = sa.select(objects.c.message).where(*same, sql.SHOWN_REPLICA, spans.c.ended == FOREVER)
    return sa.func.coalesce(told.scalar_subquery(), stated.limit(1).scalar_subquery(), "")


def _was_unreachable(moment: datetime) -> Condition:
    away = ["Unavailable", "Hibernating"]
    latest = sa.select(events.c.reason).where(
        events.c.cluster == spans.c.cluster,
        events.c.hub == spans.c.hub,
        events.c.created_second <= sql.second_of(moment),
        events.c.reason.in_([*away, "Available", "Resumed"]),
    )
    latest = latest.order_by(events.c.created_second.desc(), events.c.record_offset.desc()).limit(1)
    ever_since = sa.exists().where(
        sql.is_cluster(spans), sql.UNREACHABLE, clusters.c.since <= moment
    )
    return ever_since | sa.func.coalesce(latest.scalar_subquery(), "").in_(away)
