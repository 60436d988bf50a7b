"""The exporter's pure core with every kind, fed by hand."""

import json

from fleetwire_exporter.changes import ChangeSet, CompleteList, read_change
from fleetwire_exporter.kinds.registry import load_kinds, with_kubernetes_events
from fleetwire_schemas.cloudevent import encode_event
from tests.exporter.core import Core
from tests.objects import HubObject


def reasons(events):
    return [event.reason for event in events]


class Hub(Core):
    def __init__(self, *watch):
        super().__init__()
        self.watch(*watch)
        self.differ.ledger.baselined = {kind.resource for kind in self.kinds}

    def watch(self, *paths):
        self.kinds = with_kubernetes_events(load_kinds(paths))
        self.restart()

    def kind_of(self, plain):
        group = plain["apiVersion"].rpartition("/")[0]
        return next(
            kind for kind in self.kinds if (kind.group, kind.name) == (group, plain["kind"])
        )

    def change(self, obj, deleted=False):
        plain = obj.snapshot() if isinstance(obj, HubObject) else obj
        raw = json.dumps(plain).encode()
        return read_change(self.kind_of(plain), raw, self.filters.wanted, deleted=deleted)

    def list(self, *objects):
        """A complete list of one kind."""
        changes = [self.change(each) for each in objects]
        listing = CompleteList(changes[0].kind, {each.key for each in changes})
        return self.deliver(ChangeSet(changes)) + self.deliver(ChangeSet(listings=[listing]))

    def settle(self):
        self.now += 10
        return self.commit(self.differ.settled(self.clocks))

    def state(self, obj):
        return self.differ.ledger.get(self.change(obj).key)

    def published(self):
        records = [*self.topic.values(), *(encode_event(each).value for each in self.events)]
        return b"\n".join(filter(None, records)).decode()
