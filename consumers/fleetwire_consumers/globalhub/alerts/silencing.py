"""Marks the open alerts that a silence covers."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts import storms
from fleetwire_consumers.globalhub.alerts.open_alerts import Alert, OpenAlerts
from fleetwire_consumers.globalhub.db.tables import NO_HUB, clusters, stays
from fleetwire_consumers.storage import silences, successors
from fleetwire_consumers.storage.silences import Concern, Silence


def mark_silenced(
    connection: sa.Connection, current: OpenAlerts, judged_until: Mapping[str, float], now: datetime
) -> None:
    """A silence begins by the clock, but ends for a hub only once that has been read so far."""
    times = {
        hub: datetime.fromtimestamp(at, UTC) if at else now for hub, at in judged_until.items()
    }
    times[NO_HUB] = now
    begun = [
        each
        for each in silences.load(connection, min(times.values()))
        if each.starts_at <= now and each.starts_at < each.ends_at
    ]
    by_hub = {hub: [it for it in begun if it.ends_at > at] for hub, at in times.items()}
    cover = _Cover(connection, by_hub) if any(by_hub.values()) else None
    for alert in current:
        current.change(alert, silence=cover.of(alert, current) if cover else None)


class _Cover:
    def __init__(self, connection: sa.Connection, by_hub: Mapping[str, list[Silence]]) -> None:
        self._by_hub = by_hub
        replaced = successors.load(connection)
        self._hubs = {hub: _in_one_place(hub, replaced) for hub in by_hub}
        self._labels: dict[tuple[str, str | None], dict[str, str]] = {}
        self._ids: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        in_force = [each for its in by_hub.values() for each in its]
        if any(each.selector for each in in_force):
            rows = connection.execute(sa.select(*clusters.c["hub", "name", "labels"]))
            self._labels = {(hub, name): labels for hub, name, labels in rows}
        if any(each.clusters for each in in_force):
            ids = sa.select(*stays.c["hub", "name", "claim", "openshift_id", "stand_in"])
            for hub, name, *its in connection.execute(ids.filter_by(left_at=None)):
                self._ids[hub, name] += filter(None, its)

    def of(self, alert: Alert, current: OpenAlerts) -> int | None:
        """Of one with members, the silence that covers the most, if too few are left."""
        if not alert.has_members:
            return self._silence(alert, alert.hub, alert.cluster)
        found: Counter[int | None] = Counter()
        for member in current.members(alert):
            found[self._silence(alert, *member)] += 1
            if storms.would_stand(alert, found[None]):
                return None
        return max(filter(None, found), key=lambda each: (found[each], each), default=None)

    def _silence(self, alert: Alert, hub: str, cluster: str | None) -> int | None:
        concern = Concern(
            self._hubs[hub],
            [cluster, *self._ids.get((hub, cluster), ())] if cluster else (),
            self._labels.get((hub, cluster)),
            alert.policy_namespace,
            alert.policy_name,
        )
        return next((each.id for each in self._by_hub[hub] if each.covers(concern)), None)


def _in_one_place(hub: str, replaced: Mapping[str, str]) -> set[str]:
    last = replaced.get(hub, hub)
    return {last, *(old for old, new in replaced.items() if new == last)} if hub else set()
