"""Trouble that comes to many clusters at once, and is one incident.

A storm's members are all whose trouble began since one window before it, and is not over.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts.open_alerts import Alert, OpenAlerts
from fleetwire_consumers.globalhub.alerts.symptoms import Member, Subject, Symptom, counted, listed
from fleetwire_consumers.globalhub.db import kv_store
from fleetwire_consumers.globalhub.db.tables import (
    TURNED_NON_COMPLIANT,
    clusters,
    events,
    policies,
    policy_counts,
    spans,
    stays,
)
from fleetwire_consumers.globalhub.db.times import second_of
from fleetwire_consumers.globalhub.queries.conditions import NO_COPY, counts
from fleetwire_consumers.globalhub.settings import StormSettings
from fleetwire_schemas.alerts import AlertName
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.vocabulary import Compliance, ResourceReason

_LONG_STANDING = timedelta(days=7)
"""Violations of this age open no storm, however late we read of them."""
_EDIT_SECONDS = 3600
"""How long before a storm an edit is still named."""
_CLOCK_SLACK_SECONDS = 5
"""The hub dates an edit, and the clusters their verdicts."""
_EDITS = {ResourceReason.POLICY_CREATED: "created", ResourceReason.POLICY_CHANGED: "changed"}
_SEVERITIES = {"low": 1, "medium": 2, "high": 3, "critical": 4}

_Policy = tuple[str, str]


def would_stand(alert: Alert, count: int) -> bool:
    """With only so many members. One that is no storm needs one."""
    threshold: int = alert.details.get("threshold", 1)
    return _lasts(count, threshold) if alert.told else count >= threshold


def mark_members(current: OpenAlerts) -> None:
    """A silenced storm pages nobody, so it cannot stand for a member that is not silenced."""
    by_hub = {storm.hub: storm for storm in current.named(AlertName.CLUSTERS_UNAVAILABLE)}
    for alert in current.named(AlertName.CLUSTER_UNAVAILABLE):
        storm = by_hub.get(alert.hub)
        if storm and Member(alert.hub, alert.cluster or "") in current.members(storm):
            is_left_over = storm.silence is not None and alert.silence is None
            current.change(alert, storm=None if is_left_over else storm.id)
        else:
            current.change(alert, storm=None)


def of_outages(
    connection: sa.Connection,
    current: OpenAlerts,
    hubs: Collection[str],
    settings: StormSettings | None,
) -> Iterator[Symptom]:
    """Made from the clusters' own alerts, which must have been judged."""
    if not settings:
        return
    down: dict[str, dict[Member, int]] = defaultdict(dict)
    for alert in current.named(AlertName.CLUSTER_UNAVAILABLE):
        down[alert.hub][Member(alert.hub, alert.cluster or "")] = second_of(alert.since)
    by_hub = {storm.hub: storm for storm in current.named(AlertName.CLUSTERS_UNAVAILABLE)}
    for hub in hubs:
        storm, began = by_hub.get(hub), down[hub]
        if not storm and len(began) < settings.fewest:
            continue
        size = sa.select(sa.func.count()).where(clusters.c.hub == hub, NO_COPY)
        threshold = settings.threshold(connection.scalar(size) or 0)
        if storm:
            since = second_of(storm.since)
        elif burst := _first_burst(began.values(), threshold, settings):
            since = burst[0]
        else:
            continue
        members = {each for each, second in began.items() if second >= since - settings.seconds}
        details = _details(storm, members, threshold)
        yield Symptom(
            Subject(AlertName.CLUSTERS_UNAVAILABLE, hub),
            datetime.fromtimestamp(since, UTC),
            f"{counted(details['peak'], 'cluster')} of the hub {hub} became unavailable",
            details,
            severity="critical",
            members=members,
            is_over=not _lasts(len(members), threshold),
        )


def of_policies(
    connection: sa.Connection,
    current: OpenAlerts,
    judged: Collection[str],
    judged_until: Mapping[str, float],
    now: datetime,
    settings: StormSettings | None,
) -> Iterator[Symptom]:
    """Of a hub that is not `judged` now, only what stood when it last was counts."""
    if not settings:
        return
    violations = _Violations(connection, judged, judged_until, settings)
    by_policy = {
        (storm.policy_namespace or "", storm.policy_name or ""): storm
        for storm in current.named(AlertName.POLICY_STORM)
    }
    changed = violations.changed(by_policy)
    for policy, threshold in violations.thresholds(by_policy).items():
        if storm := by_policy.get(policy):
            if policy not in changed and threshold == storm.details["threshold"]:
                yield Symptom(storm.subject, storm.since, storm.message, opens=False)
                continue
            since = second_of(storm.since)
            facts = {name: storm.details[name] for name in ("severity", "edit")}
            members = {each for each in current.members(storm) if each.hub not in judged}
            members.update(violations.since(policy, since - settings.seconds, judged))
        elif burst := violations.burst(policy, threshold, second_of(now - _LONG_STANDING)):
            since = burst[0]
            members = set(violations.since(policy, since - settings.seconds, judged_until))
            hubs = {each.hub for each in members}
            facts = {
                "severity": _severity(connection, policy, hubs),
                "edit": _edit(connection, policy, hubs, burst),
            }
        else:
            continue
        details = _details(storm, members, threshold) | facts
        cause = f", after it was {_EDITS[edit['reason']]}" if (edit := facts["edit"]) else ""
        where = counted(details["peak"], "cluster")
        yield Symptom(
            Subject(AlertName.POLICY_STORM, policy_namespace=policy[0], policy_name=policy[1]),
            datetime.fromtimestamp(since, UTC),
            f"The policy {'/'.join(policy)} turned NonCompliant on {where}{cause}",
            details,
            severity="critical" if facts["severity"] in ("high", "critical") else "warning",
            members=members,
            is_over=not _lasts(len(members), threshold),
        )


def _lasts(count: int, threshold: int) -> bool:
    """Down to half of what opens it, so that it does not flap."""
    return count * 2 >= threshold


def _first_burst(
    seconds: Collection[int], threshold: int, settings: StormSettings
) -> tuple[int, int] | None:
    """The first and last of the earliest `threshold` seconds that fit the window."""
    ordered: Sequence[int] = sorted(seconds)
    runs = zip(ordered, ordered[threshold - 1 :], strict=False)
    return next((run for run in runs if run[1] - run[0] <= settings.seconds), None)


def _details(storm: Alert | None, members: Set[Member], threshold: int) -> dict[str, Any]:
    peak = max(len(members), storm.details["peak"] if storm else 0)
    return listed(members) | {"peak": peak, "threshold": threshold}


class _Violations:
    """Those that still stand, and that we saw begin."""

    def __init__(
        self,
        connection: sa.Connection,
        judged: Collection[str],
        judged_until: Mapping[str, float],
        settings: StormSettings,
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._judged = judged
        self._until = {
            hub: float("inf") if hub in judged else at for hub, at in judged_until.items()
        }

    def thresholds(self, storming: Collection[_Policy]) -> dict[_Policy, int]:
        """Of these policies, and of those with enough violations for a storm."""
        query = sa.select(
            *policy_counts.c["policy_namespace", "policy_name", "compliance", "hub", "replicas"]
        )
        violated: Counter[_Policy] = Counter()
        by_hub: dict[_Policy, Counter[str]] = defaultdict(Counter)
        for namespace, name, compliance, hub, replicas in self._connection.execute(query):
            by_hub[namespace, name][hub] += replicas
            violated[namespace, name] += replicas if compliance == Compliance.NON_COMPLIANT else 0
        counting = sa.select(clusters.c.hub, sa.func.count()).where(~NO_COPY).group_by("hub")
        candidates = {*storming, *(it for it, n in violated.items() if n >= self._settings.fewest)}
        copies = Counter(dict(self._connection.execute(counting).all()) if candidates else {})
        found = {it: self._settings.threshold((by_hub[it] - copies).total()) for it in candidates}
        return {it: n for it, n in sorted(found.items()) if it in storming or violated[it] >= n}

    def changed(self, storms: Mapping[_Policy, Alert]) -> set[_Policy]:
        """The storms whose members may have changed. A sum is far cheaper than a list of them."""
        stored = kv_store.read(self._connection, kv_store.STORM_SUMS, {})
        sums, changed = {}, set()
        total = sa.func.sum(spans.c.began + sa.func.coalesce(spans.c.arrival, 0))
        for policy, storm in storms.items():
            first = second_of(storm.since) - self._settings.seconds
            query = self._select(policy, first, spans.c.hub, total).where(counts(spans))
            rows = self._connection.execute(query.group_by(spans.c.hub)) if self._judged else ()
            by_hub = {hub: int(its) for hub, its in rows}
            before = stored.get(storm.id, {})
            sums[storm.id] = before | {hub: by_hub.get(hub, 0) for hub in self._judged}
            if sums[storm.id] != before:
                changed.add(policy)
        if sums != stored:
            kv_store.write(self._connection, kv_store.STORM_SUMS, sums)
        return changed

    def since(self, policy: _Policy, second: int, hubs: Collection[str]) -> Iterator[Member]:
        query = self._select(policy, second, *spans.c["hub", "cluster", "began"])
        for hub, cluster, began in self._connection.execute(query.where(counts(spans))).all():
            if hub in hubs and began <= self._until[hub]:
                yield Member(hub, cluster)

    def burst(self, policy: _Policy, threshold: int, second: int) -> tuple[int, int] | None:
        window = self._settings.seconds
        # A burst has at least half of its violations in one such slot, and most policies have none.
        slot = spans.c.began // sa.literal_column(str(window), sa.Integer)
        dense = self._select(policy, second, sa.func.min(spans.c.began).label("first"))
        dense = dense.group_by(slot).having(sa.func.count() * 2 >= threshold)
        if (first := self._connection.scalar(dense.order_by("first").limit(1))) is None:
            return None
        query = self._select(policy, max(second, first - window), spans.c.hub, spans.c.began)
        rows = self._connection.execute(query.where(counts(spans), ~self._came_along()))
        seconds = [began for hub, began in rows if began <= self._until.get(hub, 0)]
        return _first_burst(seconds, threshold, self._settings)

    def _came_along(self) -> sa.ColumnElement[bool]:
        """It is a cluster's first verdict on a hub that it has just moved to, and so no news."""
        here, before = stays.alias(), stays.alias()
        has_just_moved = sa.exists().where(
            here.c.hub == spans.c.hub,
            here.c.name == spans.c.cluster,
            here.c.joined_at >= spans.c.began - self._settings.seconds,
            before.c.cluster_key == here.c.cluster_key,
            before.c.hub != here.c.hub,
        )
        was_compliant = spans.c.previous == Compliance.COMPLIANT.value
        return sa.case((was_compliant, sa.false()), else_=has_just_moved)

    @staticmethod
    def _select(
        policy: _Policy, second: int, *columns: sa.ColumnElement[Any]
    ) -> sa.Select[*tuple[Any, ...]]:
        its = (spans.c.policy_namespace == policy[0]) & (spans.c.policy_name == policy[1])
        return sa.select(*columns).where(TURNED_NON_COMPLIANT, its, spans.c.began >= second)


def _severity(connection: sa.Connection, policy: _Policy, hubs: Collection[str]) -> str | None:
    """The highest that it has on any of the hubs."""
    query = sa.select(policies.c.severity).filter_by(namespace=policy[0], name=policy[1])
    found = connection.scalars(query.where(policies.c.hub.in_(hubs)))
    words = sorted({each.lower() for each in found if each})
    return max(words, key=lambda word: _SEVERITIES.get(word, 0), default=None)


def _edit(
    connection: sa.Connection, policy: _Policy, hubs: Collection[str], burst: tuple[int, int]
) -> dict[str, Any] | None:
    """The last one before the storm was one."""
    query = sa.select(*events.c["id", "hub", "reason", "message", "created_at", "body"]).where(
        events.c.policy_name.is_(None),
        events.c.reason.in_([each.value for each in _EDITS]),
        events.c.created_second.between(burst[0] - _EDIT_SECONDS, burst[1] + _CLOCK_SLACK_SECONDS),
    )
    for row in sorted(connection.execute(query), key=lambda it: it.created_at, reverse=True):
        body = json.loads(row.body)
        if row.hub in hubs and (body.get("namespace"), body.get("name")) == policy:
            return {
                "eventId": row.id,
                "hub": row.hub,
                "reason": row.reason,
                "message": row.message,
                "createdAt": format_time(row.created_at),
            }
    return None
