"""For any history of objects and any placing of gaps, crashes and relists.

The model hub keeps its own record of what it did. The events are held against that record.
"""

from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from fleetwire_exporter.changes import Delivery
from fleetwire_schemas.ledger import ObjectKey, decode_state
from tests.exporter.core import Core, events_of
from tests.objects import ClusterDeployment, ManagedCluster, Policy, moment

# These leave a stamp that lasts as long as their object does, so no gap can hide them.
INDELIBLE = {"ProvisionStarted", "ProvisionCompleted", "ProvisionFailed", "Imported", "Detaching"}


class ModelHub:
    def __init__(self):
        self.objects = {}
        self.truth = {}
        """Each live object's phase or verdict."""
        self.record = defaultdict(list)
        self.unsent = []
        self.clock = 0

    def act(self, kind, name, choice, seconds):
        self.clock += seconds
        obj = self.objects.get((kind, name))
        if obj is None:
            uid = f"uid-{len(self.record)}"
            obj = kind(cluster=name, uid=uid) if kind is Policy else kind(name, uid=uid)
            self.objects[kind, name] = obj
            self.did(obj, "Unknown" if kind is Policy else "Pending")
        elif choice == 0:
            last_word = {ManagedCluster: ["Detached"], Policy: ["Removed"]}.get(kind, [])
            self.did(obj, None, *last_word)
            del self.objects[kind, name], self.truth[obj.metadata["uid"]]
        else:
            step = {
                ClusterDeployment: self.install,
                ManagedCluster: self.manage,
                Policy: self.judge,
            }
            step[kind](obj, self.truth[obj.metadata["uid"]], choice)

    def did(self, obj, truth, *transitions):
        self.truth[obj.metadata["uid"]] = truth
        self.record[obj.metadata["uid"]] += transitions
        self.unsent.append((obj.snapshot(), truth is None))

    def install(self, obj, phase, choice):
        at, running = self.clock, "provisionRef" in obj.status
        if phase == "Pending":
            self.did(obj.begin_attempt(at), "Provisioning", "ProvisionStarted")
        elif phase != "Provisioning":
            self.did(obj, phase)
        elif running and choice % 3 == 0:
            self.did(obj.complete(at), "Provisioned", "ProvisionCompleted")
        elif running:
            self.did(obj.fail_attempt(at, f"Cause{choice % 2}"), phase, "ProvisionAttemptFailed")
            self.did(obj.close_attempt(), phase)
        elif choice % 3 == 0:
            self.did(obj.give_up(at), "ProvisionFailed", "ProvisionFailed")
        else:
            self.did(obj.begin_attempt(at), phase, "ProvisionProgress")

    def manage(self, obj, phase, choice):
        at = self.clock
        if phase == "Pending":
            self.did(obj.imported(at), "Importing", "Imported")
        elif phase == "Detaching":
            self.did(obj, phase)
        elif choice == 1:
            self.did(obj.deleting(at), "Detaching", "Detaching")
        elif phase == "Available":
            self.did(obj.silent(at), "Unavailable", "Unavailable")
        else:
            self.did(obj.available(at), "Available", "Available")

    def judge(self, obj, verdict, choice):
        new = ("Compliant", "NonCompliant", "Pending")[choice % 3]
        self.did(obj.report(new, self.clock), new, *([new] if new != verdict else []))


def watch(core, hub):
    changes = [core.change(obj, deleted) for obj, deleted in hub.unsent]
    hub.unsent.clear()
    return [Delivery(changes)]


def relist(core, hub):
    hub.unsent.clear()
    return core.listings(hub.objects.values())


def crash(core, hub, commits):
    """Some outcomes commit. The rest are seen only by a reader of uncommitted records."""
    outcomes = [
        each
        for delivery in watch(core, hub)
        for each in core.differ.digest(delivery, moment(core.now))
    ]
    core.commit(outcomes[:commits])
    core.restart()
    return [event for outcome in outcomes[commits:] for event in events_of(outcome)]


def by_object(events):
    told = defaultdict(list)
    for event in events:
        told[event.body.object.uid] += [event.transition] if event.transition else []
    return told


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


acts = st.tuples(
    st.sampled_from([ClusterDeployment, ManagedCluster, Policy]),
    st.sampled_from(["a", "b"]),
    st.sampled_from([*range(1, 8), *range(2, 8), 0]),
    st.integers(0, 2),
)
spells = st.lists(acts, max_size=12)
endings = st.sampled_from(["watch", "relist", "restart"]) | st.integers(0, 6)


@settings(max_examples=200)
@given(st.lists(st.tuples(spells, endings), min_size=3, max_size=12))
def test_gaps_crashes_and_relists_invent_nothing_and_lose_no_trace(history):
    core, hub, aborted = Core(), ModelHub(), []
    for spell, ending in [*history, ([], "relist")]:
        for act in spell:
            hub.act(*act)
        if isinstance(ending, int):
            aborted += crash(core, hub, commits=ending)
        elif ending == "restart":
            core.restart()
        for delivery in watch(core, hub) if ending == "watch" else relist(core, hub):
            core.deliver(delivery)

    states = {
        ObjectKey.parse(key): decode_state(value) for key, value in core.topic.items() if value
    }
    ledger = {each.uid: getattr(each, "phase", None) or each.compliance for each in states.values()}
    assert ledger == hub.truth

    assert max(Counter(event.id for event in core.events).values(), default=1) == 1
    meanings = defaultdict(set)
    for event in core.events + aborted:
        meanings[event.id].add((event.body.object.uid, event.reason))
    assert all(len(each) == 1 for each in meanings.values())

    told = by_object(core.events)
    for uid, happened in hub.record.items():
        assert is_subsequence(told[uid], happened)
        if uid in hub.truth:
            assert INDELIBLE.intersection(happened) <= set(told[uid])
        elif told[uid] and happened[-1] in ("Detached", "Removed"):
            assert told[uid][-1] == happened[-1]


@given(st.lists(acts, min_size=20, max_size=80))
def test_an_unbroken_watch_tells_exactly_what_happened(history):
    core, hub = Core(), ModelHub()
    for act in history:
        hub.act(*act)
    core.deliver(*watch(core, hub))
    told = by_object(core.events)
    assert {uid: told[uid] for uid in hub.record} == hub.record
