"""Which changes are diffed together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fleetwire_exporter.changes import ChangeType, ObservedChange
from fleetwire_exporter.kinds import MANAGED_CLUSTER
from fleetwire_exporter.kinds.policies.compliance import Replica
from fleetwire_schemas.state import cluster_named

Run = list[ObservedChange]
"""Changes none of which rests on another."""

_LONGEST_RUN = 100  # what the processor's cache can hold


def in_runs(changes: Iterable[ObservedChange]) -> Iterator[Run]:
    """Nothing borrows from a replica, so different ones go together. All else goes alone."""
    run: dict[str, ObservedChange] = {}
    for change in changes:
        is_replica = isinstance(change.observed, Replica) and change.type is ChangeType.SEEN
        if run and (not is_replica or change.key in run or len(run) == _LONGEST_RUN):
            yield list(run.values())
            run = {}
        if is_replica:
            run[change.key] = change
        else:
            yield [change]
    if run:
        yield list(run.values())


def by_cluster(changes: Iterable[ObservedChange]) -> Iterator[list[ObservedChange]]:
    groups: defaultdict[str, list[ObservedChange]] = defaultdict(list)
    placed: dict[str, str] = {}  # a delete may not say whose it is, and must keep its turn
    for change in changes:
        borrowed = change.observed and not change.kind.named_after_cluster
        name = change.observed.state.cluster if borrowed else change.key.rpartition("/")[2]
        groups[placed.setdefault(change.key, cluster_named(name, change.observed))].append(change)
    for group in groups.values():
        yield sorted(group, key=_turn)


def _turn(change: ObservedChange) -> tuple[bool, bool]:
    """Installers come first, since the others are diffed with theirs in their context."""
    return change.kind.resource == MANAGED_CLUSTER.resource, change.kind.is_companion
