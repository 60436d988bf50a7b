"""Puts what one cluster's objects did during a gap into the order of a cluster's life."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from operator import itemgetter

from fleetwire_exporter.changes import ObservedChange
from fleetwire_exporter.diff.events import ObjectTransition
from fleetwire_exporter.kinds.transitions import ClusterTransition
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.state import State
from fleetwire_schemas.vocabulary import ClusterReason as Reason

_STAGES = (
    [reason for reason in Reason if reason.startswith("Provision")],
    [Reason.IMPORT_FAILED, Reason.IMPORTED, Reason.RESTORED],
    [
        *(Reason.AVAILABLE, Reason.UNAVAILABLE, Reason.UPGRADED, Reason.LABELS_CHANGED),
        *(Reason.HIBERNATING, Reason.RESUMED),
    ],
    [Reason.DETACHING],
    [Reason.DETACHED],
    [Reason.DEPROVISION_STARTED, Reason.DEPROVISION_FAILED, Reason.DEPROVISIONED],
)
_STAGE_OF = {reason: stage for stage, reasons in enumerate(_STAGES) for reason in reasons}

_Ranked = tuple[tuple[bool, int, datetime], ObjectTransition]


def in_lifecycle_order(
    ledger: Ledger, changes: Iterable[ObservedChange], transitions: Iterable[ObjectTransition]
) -> Iterator[ObjectTransition]:
    """Once the ledger has the changes. Each object's own transitions keep their order."""
    by_key: dict[str, list[ObjectTransition]] = {change.key: [] for change in changes}
    for each in transitions:
        by_key[str(each.key)].append(each)
    ranked = [_ranked(its, ledger.get(key)) for key, its in by_key.items() if its]
    return (each for _, each in heapq.merge(*ranked, key=itemgetter(0)))


def _ranked(transitions: Sequence[ObjectTransition], current: State | None) -> Iterator[_Ranked]:
    for each in transitions:
        transition = each.transition
        stage = _STAGE_OF[transition.reason] if isinstance(transition, ClusterTransition) else 0
        # The end of an object that was replaced comes before the beginnings of the new cluster.
        is_latest = current is None or current.uid == each.state.uid
        yield (is_latest, stage, each.at), each
