"""Puts what one cluster's objects did during a gap into the order of a cluster's life."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from fleetwire_exporter.diff.events import ObjectTransition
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

_Ranked = tuple[tuple[bool, int, datetime], ObjectTransition]


def in_lifecycle_order(
    by_object: Iterable[tuple[Sequence[ObjectTransition], str | None]],
) -> list[ObjectTransition]:
    """Each name comes with its happenings in order, and the uid that holds the name now."""
    ranked = [_ranked(transitions, uid) for transitions, uid in by_object]
    return [occurred for _, occurred in heapq.merge(*ranked, key=lambda each: each[0])]


def _ranked(transitions: Sequence[ObjectTransition], current_uid: str | None) -> Iterator[_Ranked]:
    for occurred in transitions:
        transition = occurred.transition
        stage = _STAGE_OF[transition.reason] if isinstance(transition, ClusterTransition) else 0
        # The end of an object that was replaced comes before the beginnings of the new cluster.
        is_latest = current_uid in (None, occurred.state.uid)
        yield (is_latest, stage, occurred.at), occurred
