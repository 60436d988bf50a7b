"""Whether a cluster has been added, has moved or is retired, since that was last judged. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fleetwire_consumers.globalhub.db.spans import FOREVER
from fleetwire_consumers.globalhub.identity.fleet_cluster import FleetCluster
from fleetwire_consumers.globalhub.identity.stays import Origin, Stay, Told
from fleetwire_schemas.fleet import FleetReason
from fleetwire_schemas.vocabulary import ClusterReason

ID_WAIT = 600
"""On ACM a cluster's id comes from an add-on, which is installed after the cluster has joined."""
LONGEST_OVERLAP = 900
"""A hub calls a cluster available for about five minutes after it has gone to another."""
UNEXPLAINED_ABSENCE = 7 * 86400
"""For a cluster that left with no `Detached`: by a filter, or from a hub that awaits a restore."""
_EVENT_LAG = 30


class News(NamedTuple):
    reason: FleetReason
    stay: Stay
    at: int
    added_as: str | None = None
    previous: Stay | None = None


@dataclass(frozen=True, slots=True)
class Judge:
    now: int
    """Every hub that can be read has been, up to here."""
    database_made: int
    retire_after: int
    may_retire_from: Callable[[str], bool]
    """By the hub that had it last."""
    was_detached: Callable[[Stay], bool]

    def review(self, cluster: FleetCluster) -> News | None:
        """Notes on the stays what it has told, and when to look at them again."""
        for stay in cluster.stays:
            stay.due_at = stay.changed_at + ID_WAIT if stay.awaits_id else None
            if stay.told == Told.FOUND and stay.arrived_by:  # its event came after its state
                stay.told, stay.turns = None, ()
        if cluster.told is None:
            self._find(cluster)
        home, told = cluster.home, cluster.told
        if home is None:
            return self._retire(cluster, told) if told else None
        if not home.has_joined or _is_id_to_come(cluster, home):
            return None
        news = None if home is told else self._arrive(cluster, home, told)
        if home is cluster.told:
            self._outrank_others(cluster, home)
        return news

    def _find(self, cluster: FleetCluster) -> None:
        """A cluster that was in the fleet before we looked is no news, but its leaving is."""
        if any(stay.told for stay in cluster.stays):
            return
        found = [
            stay
            for stay in cluster.stays
            if stay.joined_at is not None and not (stay.arrived_by or stay.awaits_id)
            if (stay.left_at or FOREVER) + self.retire_after > self.database_made
        ]
        if found:
            home = cluster.home
            stay = home if home and home in found else found[-1]
            stay.told, stay.turns = Told.FOUND, (stay.joined_at or 0,)

    def _arrive(self, cluster: FleetCluster, home: Stay, told: Stay | None) -> News | None:
        # We only ever saw what it had left behind, and its hub's baseline now shows where it went.
        had_gone = told and told.told == Told.FOUND and not (told.available_at or home.arrived_by)
        if had_gone and self.now < home.changed_at + _EVENT_LAG:
            home.due_at = home.changed_at + _EVENT_LAG
            return None
        at = max(cluster.came_at(home), cluster.turns()[-1][0])
        is_back = any(stay.told == Told.RETIRED for stay in cluster.stays)
        _untell(cluster)
        home.told, home.turns, home.outranked = Told.ANNOUNCED, (*home.turns, at), False
        if told is None:
            was_imported = any(it.arrived_by == ClusterReason.IMPORTED for it in cluster.stays)
            if not (is_back or was_imported):
                return None
            home.added_as = cluster.id
            return News(FleetReason.CLUSTER_ADDED, home, at)
        home.added_as = told.added_as
        if told.hub == home.hub:
            return None
        told.outranked = True
        return None if had_gone else News(FleetReason.CLUSTER_MOVED, home, at, told.added_as, told)

    def _outrank_others(self, cluster: FleetCluster, home: Stay) -> None:
        """So that the cluster does not seem to move there whenever its own hub falls silent."""
        vouches_for, clones = cluster.hubs.vouches_for, cluster.clones()
        for stay in cluster.stays:
            if stay.hub == home.hub or stay.joined_at is None or stay.outranked:
                continue
            if stay.joined_at < (home.joined_at or 0) and not vouches_for(stay):
                stay.outranked = True
            elif vouches_for(stay) and vouches_for(home) and not stay.awaits_id:
                limit = 0 if stay.key in clones else stay.changed_at + LONGEST_OVERLAP
                stay.outranked = self.now >= limit
                stay.due_at = None if stay.outranked else limit

    def _retire(self, cluster: FleetCluster, told: Stay) -> News | None:
        heeded = [
            stay
            for stay in cluster.stays
            if stay.left_at or stay.hub not in cluster.hubs.successors
        ]
        if not heeded or any(stay.left_at is None for stay in heeded):
            return None
        left_at = max(stay.left_at or 0 for stay in heeded)
        joined = [stay for stay in heeded if stay.joined_at is not None and not stay.outranked]
        last = max(joined or [told], key=lambda stay: stay.left_at or 0)
        due_at = left_at + self.retire_after
        if self.now >= due_at and last.ended == FOREVER and not self.was_detached(last):
            due_at = max(due_at, left_at + UNEXPLAINED_ABSENCE)
        if self.now < due_at or not self.may_retire_from(last.hub):
            last.due_at = due_at if self.now < due_at else FOREVER
            return None
        _untell(cluster)
        last.told = Told.RETIRED
        return News(FleetReason.CLUSTER_RETIRED, last, self.now, told.added_as)


def _is_id_to_come(cluster: FleetCluster, home: Stay) -> bool:
    """A restore gives no id to a cluster that has long had none."""
    never_had_one = cluster.told and not any(stay.ids for stay in cluster.stays)
    return home.awaits_id and not (home.origin == Origin.RESTORED and never_had_one)


def _untell(cluster: FleetCluster) -> None:
    for stay in cluster.stays:
        stay.told = stay.told if stay.told == Told.RETIRED else None
