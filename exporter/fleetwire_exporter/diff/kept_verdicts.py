"""Keeps clusters' verdicts through a restore of their hub, whose backup holds no replicas.

The replicas of a restored cluster stay in the ledger until the hub has made them again. A passive
hub has no clusters until it is activated: their replicas are set aside, under keys of their own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from fleetwire_exporter.changes import ChangeType, ObservedChange
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.kinds import POLICY
from fleetwire_exporter.kinds.clusters.managed_cluster import is_rejoining
from fleetwire_exporter.ledger.ledger import Ledger, Write
from fleetwire_schemas.state import KeptVerdict, ReplicaState, State

KEPT_RESOURCE = "KeptVerdict.fleetwire.io"
SET_ASIDE_FOR = timedelta(days=7)


class KeptVerdicts:
    def __init__(self, ledger: Ledger, joins: Joins) -> None:
        self._ledger = ledger
        self._joins = joins
        self._awaited: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By cluster, the key and uid of each replica that the ledger has and the hub has not."""
        self._set_aside: defaultdict[str, dict[str, datetime]] = defaultdict(dict)
        """By cluster, the key of each `KeptVerdict`, and when it was set aside."""
        for key in ledger.keys(KEPT_RESOURCE):
            if isinstance(kept := ledger.get(key), KeptVerdict):
                self._set_aside[kept.replica.cluster][key] = kept.kept_at

    def stands(self, state: State, now: datetime) -> bool:
        """Whether it is a replica that a new one of its name carries on from."""
        return isinstance(state, ReplicaState) and self._is_rejoining(state.cluster, now)

    def sift(
        self, missing: Iterable[ObservedChange], now: datetime
    ) -> tuple[list[ObservedChange], list[Write]]:
        """Of what a list lacks, what is to be deleted; and the records that are set aside."""
        deleted, writes = [], []
        for change in list(missing):
            if isinstance(state := self._ledger.get(change.key), ReplicaState):
                if self.stands(state, now):
                    self._awaited[state.cluster][change.key] = state.uid
                    continue
                baseline = POLICY.resource not in self._ledger.baselined
                if baseline and state.cluster not in self._joins.managed:
                    key = _moved(change.key, KEPT_RESOURCE)
                    self._set_aside[state.cluster][key] = now
                    kept = KeptVerdict(uid=state.uid, replica=state, kept_at=now)
                    writes += self._ledger.write(key, kept)
            deleted.append(change)
        return deleted, writes

    def give_back(self, cluster: str, now: datetime) -> Iterator[Write]:
        """The cluster is on the hub again. Unless a restore brought it, it begins with nothing."""
        for kept_key in self._set_aside.pop(cluster, {}):
            kept, key = self._ledger.get(kept_key), _moved(kept_key, POLICY.resource)
            yield from self._ledger.write(kept_key, None)
            wanted = self._is_rejoining(cluster, now) and self._ledger.get(key) is None
            if wanted and isinstance(kept, KeptVerdict):
                self._awaited[cluster][key] = kept.uid
                yield from self._ledger.write(key, kept.replica)

    def never_came_back(self, now: datetime) -> Iterator[ObservedChange]:
        """The deletes of the replicas that have had their time."""
        for cluster in [each for each in self._awaited if not self._is_rejoining(each, now)]:
            for key, uid in self._awaited.pop(cluster).items():
                if (state := self._ledger.get(key)) and state.uid == uid:
                    yield ObservedChange(POLICY, ChangeType.DELETED, key)

    def expire(self, now: datetime) -> Iterator[list[Write]]:
        """Drops what was set aside for clusters that no restore has brought."""
        for cluster, keys in list(self._set_aside.items()):
            if now - max(keys.values()) > SET_ASIDE_FOR:
                del self._set_aside[cluster]
                yield [write for key in keys for write in self._ledger.write(key, None)]

    def _is_rejoining(self, cluster: str, now: datetime) -> bool:
        managed = self._joins.managed.get(cluster)
        return managed is not None and is_rejoining(managed, now)


def _moved(key: str, resource: str) -> str:
    return f"{resource}/{key.partition('/')[2]}"
