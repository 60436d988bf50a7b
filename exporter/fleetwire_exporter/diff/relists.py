"""What a complete list shows by leaving objects out."""

from collections.abc import Iterator, Sequence
from itertools import chain

from fleetwire_exporter.changes import ChangeType, CompleteList, ObservedChange
from fleetwire_exporter.ledger.ledger import Ledger


def is_believable(ledger: Ledger, listing: CompleteList, accept_deletes: bool) -> bool:
    """A 403 or 404 is no empty list for a kind that had objects."""
    had_objects = bool(ledger.keys(listing.kind.resource))
    silent = listing.kind.resource not in ledger.baselined
    accepted = accept_deletes and not listing.forbidden
    return not listing.absent or not had_objects or silent or accepted


def missed_deletes(
    ledger: Ledger, listings: Sequence[CompleteList], coming: Sequence[ObservedChange]
) -> Iterator[ObservedChange]:
    """`coming` are the changes that the ledger has yet to take."""
    for listing in listings:
        its = (each.key for each in coming if each.kind is listing.kind)
        known = chain(ledger.keys(listing.kind.resource), its)
        for key in dict.fromkeys(key for key in known if key not in listing.keys):
            yield ObservedChange(listing.kind, ChangeType.DELETED, key)
