"""Objects that were deleted and are there again, under the same uid: only etcd's restore does that.

Their past was published before they went, so it is not published again.
"""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from fleetwire_exporter.transitions import (
    ClusterTransition,
    PolicyTransition,
    ResourceTransition,
    Transition,
)
from fleetwire_schemas.vocabulary import ClusterReason, Compliance

_GENERATION = 50_000  # 3 MB
_AVAILABILITY = (ClusterReason.AVAILABLE, ClusterReason.UNAVAILABLE)
_JOINING = (ClusterReason.IMPORTED, ClusterReason.RESTORED)


class Departed:
    """The uids of the latest objects to be deleted: at least `_GENERATION` of them."""

    def __init__(self) -> None:
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def add(self, uid: str) -> None:
        if len(self._newer) >= _GENERATION:
            self._older, self._newer = self._newer, set()
        if uid:
            self._newer.add(hash(uid))

    def __contains__(self, uid: str) -> bool:
        return hash(uid) in self._newer or hash(uid) in self._older


def on_revival(name: str, found: Sequence[Transition]) -> list[Transition]:
    """Of what an object gives at first sight, what says how it stands now."""
    news: list[Transition] = []
    for each in found:
        match each:
            case PolicyTransition() if each is found[-1]:
                verdict = None if each.compliance is Compliance.UNKNOWN else str(each.compliance)
                news.append(replace(each, at=None, previous=None, transition=verdict))
            case ClusterTransition() if each.reason in _JOINING:
                message = f"{name} is back on the hub, whose etcd was restored"
                restored = ClusterReason.RESTORED
                news.append(dataclasses.replace(each, reason=restored, at=None, message=message))
            case ClusterTransition() if each.reason in _AVAILABILITY:
                news.append(dataclasses.replace(each, at=None))
            case ResourceTransition(at=None):
                news.append(each)
    return news
