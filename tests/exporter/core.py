"""The exporter's pure core, fed by hand."""

import json

from fleetwire_exporter.changes import ChangeSet, CompleteList, read_change
from fleetwire_exporter.diff.differ import Differ, DiffRules
from fleetwire_exporter.kinds import KINDS
from fleetwire_exporter.kinds.base import Instant
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.cloudevent import encode_event
from tests.objects import HubObject, moment

KIND_NAMED = {kind.name: kind for kind in KINDS}


def words(events):
    """A policy's status syncs read as "-"."""
    return [event.transition or "-" for event in events]


def events_of(result):
    """Whatever wrote a body, it must be what its model writes."""
    events = [each.as_event() for each in result.events]
    assert [*map(encode_event, events)] == [*map(encode_event, result.events)]
    assert [each.transition or each.reason for each in events] == [it.word for it in result.events]
    return events


class Core:
    def __init__(self, baselined=True, filters=None, **rules):
        self.filters = filters or ObjectFilter()
        self.rules = DiffRules(**rules)
        self.now = 100_000
        self.skew = 0
        self.topic = {}
        self.events = []
        self.refused = []
        ledger = Ledger()
        ledger.baselined = {kind.resource for kind in KINDS if baselined}
        self.differ = Differ("hub", "test", ledger, self.rules)

    @property
    def clocks(self):
        return Instant(hub=moment(self.now + self.skew), broker=moment(self.now))

    def see(self, *objects):
        return self.deliver(ChangeSet([self.change(each) for each in objects]))

    def see_deleted(self, obj):
        return self.deliver(ChangeSet([self.change(obj, deleted=True)]))

    def relist(self, *objects):
        """As after a gap: these objects are all that the hub holds."""
        events = []
        for delivery in self.listings(objects):
            events += self.deliver(delivery)
        return events

    def listings(self, objects):
        changes = [self.change(each) for each in objects]
        for clusters in (True, False):
            kinds = [kind for kind in KINDS if kind.is_cluster_part is clusters]
            listings = [
                CompleteList(kind, {each.key for each in changes if each.kind is kind})
                for kind in kinds
            ]
            listed = [each for each in changes if each.kind in kinds]
            yield ChangeSet(listed, listings, after_gap=clusters)

    def tick(self, seconds):
        self.now += seconds
        return self.commit(self.differ.overdue(self.clocks))

    def restart(self):
        """Memory is rebuilt from what was committed."""
        old, ledger = self.differ.ledger, Ledger(self.topic.items())
        ledger.baselined, ledger.filtered_at, ledger.epoch = (
            old.baselined,
            old.filtered_at,
            old.epoch,
        )
        self.differ = Differ("hub", "test", ledger, self.rules)

    def phase(self, name="edge-1"):
        return self.differ.joins.cluster(name).phase

    def change(self, obj, deleted=False):
        plain = obj.snapshot() if isinstance(obj, HubObject) else obj
        raw = json.dumps(plain).encode()
        return read_change(KIND_NAMED[plain["kind"]], raw, self.filters.wanted, deleted=deleted)

    def deliver(self, delivery):
        return self.commit(self.differ.diff(delivery, self.clocks))

    def commit(self, results):
        events, self.writes = [], []
        for result in results:
            events += events_of(result)
            self.writes += result.writes
            self.refused += result.refused
            self.topic.update(result.writes)
        self.events += events
        return events
