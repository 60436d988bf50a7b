"""Puts what one cluster's objects did during a gap into the order of a cluster's life."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from fleetwire_exporter.diff.events import Happening
from fleetwire_exporter.kinds.transitions import ClusterTransition
from fleetwire_schemas.vocabulary import ClusterReason as Reason

_STAGES = (
    [reason for reason in Reason if reason.startswith("Provision")],
    [Reason.IMPORT_FAILED, Reason.IMPORTED, Reason.RESTORED],
    [Reason.AVAILABLE, Reason.UNAVAILABLE, Reason.UPGRADED, Reason.HIBERNATING, Reason.RESUMED],
    [Reason.DETACHING],
    [Reason.DETACHED],
    [Reason.DEPROVISION_STARTED, Reason.DEPROVISION_FAILED, Reason.DEPROVISIONED],
)
_STAGE_OF = {reason: stage for stage, reasons in enumerate(_STAGES) for reason in reasons}

_Ranked = tuple[tuple[bool, int, datetime], Happening]


def in_lifecycle_order(
    by_object: Iterable[tuple[Sequence[Happening], str | None]],
) -> list[Happening]:
    """Each name comes with its happenings in order, and the uid that holds the name now."""
    ranked = [_ranked(happenings, uid) for happenings, uid in by_object]
    return [happening for _, happening in heapq.merge(*ranked, key=lambda each: each[0])]


def _ranked(happenings: Sequence[Happening], current_uid: str | None) -> Iterator[_Ranked]:
    for happening in happenings:
        transition = happening.transition
        stage = _STAGE_OF[transition.reason] if isinstance(transition, ClusterTransition) else 0
        # The end of an object that was replaced comes before the beginnings of the new cluster.
        is_latest = current_uid in (None, happening.state.uid)
        yield (is_latest, stage, happening.at), happening
