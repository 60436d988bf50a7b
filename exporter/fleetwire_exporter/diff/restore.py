"""Tells a hub that was restored from a backup from one whose clusters were really removed."""

from fleetwire_exporter.changes import ChangeSet, ChangeType
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.state import cluster_named

_FEWEST_SUSPICIOUS = 10


class RestoreSuspected(Failure):
    """Nothing is published until a person decides, or the clusters are back."""


def _counts(kind: AnyKind) -> bool:
    return kind.is_cluster_part and kind.named_after_cluster and not kind.is_companion


def _cluster_of(key: str, ledger: Ledger) -> str:
    return cluster_named(key.rpartition("/")[2], ledger.get(key))


def check_for_restore(ledger: Ledger, change_set: ChangeSet) -> None:
    """Deletes that a watch saw are certain. Only what a list implies is in doubt."""
    uids = {each.key: each.uid for each in change_set.changes if each.type is ChangeType.SEEN}
    witnessed = {each.key for each in change_set.changes if each.type is ChangeType.DELETED}
    lost: set[str] = set()
    for listing in change_set.listings:
        resource = listing.kind.resource
        if listing.absent or not _counts(listing.kind) or resource not in ledger.baselined:
            continue
        for key in ledger.keys(resource):
            state = ledger.get(key)
            replaced = state is not None and uids.get(key, state.uid) != state.uid
            if (replaced or key not in listing.keys) and key not in witnessed:
                lost.add(_cluster_of(key, ledger))
    if len(lost) < _FEWEST_SUSPICIOUS:
        return
    parts = [kind.resource for kind in built_in_kinds() if _counts(kind)]
    everything = {_cluster_of(key, ledger) for part in parts for key in ledger.keys(part)}
    if len(lost) * 2 > len(everything):
        raise RestoreSuspected(
            f"paused: {len(lost)} of {len(everything)} clusters are gone or replaced, as after a "
            "restore from backup. Start with --rebaseline to take the hub as it is with no "
            "events, or with --accept-deletes to publish the changes"
        )
