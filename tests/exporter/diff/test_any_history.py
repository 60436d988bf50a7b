"""For any history of objects and any placing of gaps, crashes and relists.

The model hub keeps its own record of what it did. The events are held against that record.
"""

from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from fleetwire_exporter.changes import ChangeSet
from fleetwire_schemas.ledger import ObjectKey, decode_state
from tests.exporter.core import Core, events_of
from tests.objects import ClusterDeployment, ManagedCluster, Policy

# These leave a stamp that lasts as long as their object does, so no gap can hide them.
INDELIBLE = {"ProvisionStarted", "ProvisionCompleted", "ProvisionFailed", "Imported", "Detaching"}
INDELIBLE.add("PolicyCreated")

C, N, P = "Compliant", "NonCompliant", "Pending"
TEMPLATES = ("config", "other")
EDITS = {12: ("config",), 13: ("other",), 14: TEMPLATES, 15: ("config", "other", "config")}
ADD_ON = "feature.open-cluster-management.io/addon-work-manager"
HOSTED = "b"
"""The cluster whose add-on runs on the hub."""


class RootPolicy(Policy):
    pass


LAST_WORDS = {ManagedCluster: ["Detached"], Policy: ["Removed"], RootPolicy: ["PolicyDeleted"]}


class ModelHub:
    def __init__(self):
        self.objects = {}
        self.truth = {}
        """Each live object's phase or verdict."""
        self.record = defaultdict(list)
        self.unsent = []
        self.clock = 0
        self.verdict_after = {}
        """By replica and entry."""
        self.departed = {}
        """Each cluster's last replica, whose status the cluster may still have."""
        self.edited = set()
        """The replicas whose templates have changed in this gap."""

    def act(self, kind, name, choice, seconds):
        self.clock += seconds
        obj = self.objects.get((kind, name))
        if obj is None:
            uid = f"uid-{len(self.record)}"
            obj = self.create(kind, name, uid, choice)
            self.objects[kind, name] = obj
            first_word = ["PolicyCreated"] if kind is RootPolicy else []
            self.did(obj, "Unknown" if obj.kind == "Policy" else "Pending", *first_word)
        elif choice == 0:
            self.did(obj, None, *LAST_WORDS.get(kind, []))
            del self.objects[kind, name], self.truth[obj.metadata["uid"]]
            self.departed[kind, name] = obj
        else:
            step = {
                ClusterDeployment: self.install,
                ManagedCluster: self.manage,
                Policy: self.judge,
                RootPolicy: self.revise,
            }
            step[kind](obj, self.truth[obj.metadata["uid"]], choice)

    def create(self, kind, name, uid, choice):
        if kind is Policy:
            self.clock += 1
            templates = TEMPLATES[: 1 + choice % 2]
            return Policy(cluster=name, templates=templates, uid=uid, created=self.clock)
        obj = kind(name, uid=uid)
        return obj.accepts_client(False).taint(self.clock) if kind is ManagedCluster else obj

    def did(self, obj, truth, *transitions):
        self.truth[obj.metadata["uid"]] = truth
        self.record[obj.metadata["uid"]] += transitions
        self.unsent.append((obj.snapshot(), truth is None))
        if obj.kind == "Policy" and obj.namespace == HOSTED:
            self.unsent.append((obj.hosted_copy(), truth is None))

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
        if choice == 7:
            env = "prod" if obj.metadata["labels"].get("env") == "test" else "test"
            told = [] if phase == "Detaching" else ["LabelsChanged"]
            self.did(obj.label({"env": env}), phase, *told)
            self.did(obj.label({ADD_ON: f"state-{at}"}), phase)
        elif phase == "Pending":
            self.did(obj.accepts_client(True), phase)
            self.did(obj.accepted(at), phase)
            if choice % 2:
                self.did(obj.imported(at), "Importing", "Imported")
            else:
                self.did(obj.join(at).available(at), "Available", "Imported", "Available")
        elif phase == "Detaching":
            self.did(obj, phase)
        elif choice == 1:
            self.did(obj.deleting(at), "Detaching", "Detaching")
        elif phase == "Available":
            if choice % 2:
                self.did(obj.accepts_client(False), phase)
                self.did(obj.accepted(at, False), phase)
            self.did(obj.silent(at), "Unavailable", "Unavailable")
            self.did(obj.taint(at), "Unavailable")
        else:
            self.did(obj.accepts_client(True).accepted(at), phase)
            self.did(obj.available(at), "Available", "Available")
            self.did(obj.taint(at), "Available")

    def revise(self, obj, verdict, choice):
        if choice < 3:
            self.did(obj.overall((C, N)[choice % 2]), (C, N)[choice % 2])
        elif choice < 5:
            self.did(obj.specify(disabled=not obj.spec["disabled"]), verdict, "PolicyChanged")
        else:
            self.did(obj.edit(*TEMPLATES[: 3 - len(obj.templates)]), verdict, "PolicyChanged")

    def judge(self, obj, verdict, choice):
        template = obj.templates[choice // 3 % len(obj.templates)]
        earlier = self.departed.pop((Policy, obj.namespace), None)
        if not obj.status:
            self.edited.add(obj.metadata["uid"])
            self.begin(obj, earlier)
        elif choice == 8:
            self.enforce(obj, template)
        elif choice == 9:
            self.report(obj, C, template, "Dependencies were not satisfied")
        elif choice == 10:
            for said in [(N, C, P, N, N)[self.clock % 5]] * 10:  # until its history overflows
                self.report(obj, said, template)
        elif choice == 11:
            self.go_blank(obj)
        elif choice in EDITS and obj.metadata["uid"] not in self.edited:
            self.edit(obj, EDITS[choice])
        else:
            self.report(obj, (C, N, P)[choice % 3], template)

    def report(self, obj, said, template, text="as reported"):
        uid, text = obj.metadata["uid"], f"{text} {len(self.verdict_after)}"
        self.wrote(obj.report(said, self.clock, template, text))
        self.verdict_after[uid, f"{said}; {text}"] = self.truth[uid]

    def wrote(self, obj):
        """The hub's verdict is the truth, whenever it has one."""
        before = self.truth[obj.metadata["uid"]]
        now = obj.status.get("compliant", before)
        self.did(obj, now, *([now] if now != before else []))

    def begin(self, obj, earlier):
        """It inherits from a replica that outlived one evaluation, and so is no slow clock."""
        alike = earlier and earlier.templates == obj.templates
        details = earlier.status.get("details", []) if alike else []
        histories = [each.get("history", []) for each in details]
        stamps = [{entry["lastTimestamp"] for entry in history} for history in histories]
        lived = stamps and all(len(each) > 3 for each in stamps)
        self.wrote(obj.inherit(earlier) if lived else obj.sync())

    def edit(self, obj, templates):
        uid, added = obj.metadata["uid"], set(templates) - set(obj.templates)
        self.edited.add(uid)
        self.wrote(obj.edit(*templates))
        self.wrote(obj.sync())
        for name in added:
            for newest in obj.detail(name).get("history", [])[:1]:  # it takes effect again
                self.verdict_after.pop((uid, newest["message"]), None)

    def enforce(self, obj, template):
        for said, text in ((N, "not found"), (C, "was created"), (C, "found as specified")):
            self.report(obj, said, template, text)

    def go_blank(self, obj):
        """Nothing changes on the cluster, whatever the hub says while the templates speak again."""
        said = {name: obj.detail(name).get("compliant") for name in obj.templates}
        if all(said.values()):
            verdict = self.truth[obj.metadata["uid"]]
            self.did(obj.blank(), verdict)
            for name, each in said.items():
                self.did(obj.report(each, self.clock, name), verdict)


def watch(core, hub):
    changes = [core.change(obj, deleted) for obj, deleted in hub.unsent]
    hub.unsent.clear()
    core.now = hub.clock
    return [ChangeSet(changes)]


def relist(core, hub):
    hub.unsent.clear()
    core.now = hub.clock
    hosted = hub.objects.get((Policy, HOSTED))
    return core.listings([*hub.objects.values(), *([hosted.hosted_copy()] if hosted else [])])


def crash(core, hub, commits):
    """Some outcomes commit. The rest are seen only by a reader of uncommitted records."""
    outcomes = [
        each for delivery in watch(core, hub) for each in core.differ.diff(delivery, core.clocks)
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


def assert_edits_form_chains(events, hub):
    """Each begins where the last ended, and the last ends at what the hub has."""
    last = {}
    for body in (event.body for event in events):
        if body.reason == "LabelsChanged":
            old, new = body.previous_labels.get("env"), body.labels["env"]
        elif body.reason in ("PolicyCreated", "PolicyChanged", "PolicyDeleted"):
            old, new = body.previous, body.current
        else:
            continue
        assert last.get(body.object.uid, old) == old != new
        last[body.object.uid] = new
    for (kind, _), obj in hub.objects.items():
        uid = obj.metadata["uid"]
        if kind is RootPolicy:
            assert last[uid]["disabled"] == obj.spec["disabled"]
        elif uid in last and hub.truth[uid] != "Detaching":
            assert last[uid] == obj.metadata["labels"]["env"]


acts = st.tuples(
    st.sampled_from([ClusterDeployment, ManagedCluster, Policy, RootPolicy]),
    st.sampled_from(["a", "b"]),
    st.sampled_from([*range(1, 8), *range(2, 8), 0]),
    st.integers(0, 2),
)
policy_acts = st.tuples(
    st.just(Policy), st.sampled_from("ab"), st.integers(0, 15), st.integers(0, 2)
)
spells = st.lists(acts | policy_acts, max_size=12)
endings = st.sampled_from(["watch", "relist", "restart"]) | st.integers(0, 6)


@settings(max_examples=200)
@given(st.lists(st.tuples(spells, endings), min_size=3, max_size=12))
def test_gaps_crashes_and_relists_invent_nothing_and_lose_no_trace(history):
    core, hub, aborted = Core(), ModelHub(), []
    for spell, ending in [*history, ([], "relist")]:
        hub.edited.clear()  # an edit that is undone within one gap leaves no trace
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

    for event in core.events:
        if event.transition and getattr(event.body, "template", None):
            entry = event.body.object.uid, event.body.message
            assert hub.verdict_after.get(entry, event.transition) == event.transition

    told = by_object(core.events)
    for uid, happened in hub.record.items():
        # A label has no time, so within a gap it has no place among the other steps.
        steps = [word for word in told[uid] if word != "LabelsChanged"]
        assert is_subsequence(steps, happened)
        assert told[uid].count("LabelsChanged") <= happened.count("LabelsChanged")
        if uid in hub.truth:
            assert INDELIBLE.intersection(happened) <= set(told[uid])
        elif told[uid] and happened[-1] in ("Detached", "Removed", "PolicyDeleted"):
            assert told[uid][-1] == happened[-1]

    assert_edits_form_chains(core.events, hub)


@given(st.lists(acts | policy_acts, min_size=20, max_size=80))
def test_an_unbroken_watch_tells_exactly_what_happened(history):
    core, hub = Core(), ModelHub()
    for act in history:
        hub.edited.clear()
        hub.act(*act)
    core.deliver(*watch(core, hub))
    told = by_object(core.events)
    assert {uid: told[uid] for uid in {*hub.record, *told}} == hub.record
