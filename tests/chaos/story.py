"""What happens to each cluster and policy, and the event that each write must give.

Nothing here comes from the exporter: these scripts are the run's source of truth.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from random import Random

from tests.objects import ClusterDeployment, HubObject, ManagedCluster, Policy

TEMPLATES = {"baseline": ("config",), "limits": ("config",), "audit": ("config", "logging")}
HISTORY_KEPT = 10
GONE = "gone"
ADD_ON_LABEL = "feature.open-cluster-management.io/addon-work-manager"


class Write(Enum):
    CREATE = auto()
    STATUS = auto()
    SPEC = auto()
    LABELS = auto()
    BEGIN_DELETING = auto()
    REMOVE = auto()


@dataclass(frozen=True)
class Step:
    """One request to the API server."""

    object: HubObject
    write: Write
    event: str | None = None
    phase: str | None = None
    """The cluster's phase from here on, if it changes."""
    at: int | None = None
    """Tells this event from the object's others of the same words."""
    max_unseen: int | None = None
    """If it would erase a trace: it waits while more of the object's events are not on Kafka."""
    settles: bool = False
    """An earlier event may wait for it, so the run does not end just before it."""


Script = Iterator[Step]


def policy_words(previous: str | None, compliance: str, transition: str | None, entry: str) -> str:
    return f"{previous} to {compliance}, transition {transition}, entry {entry!r}"


def cluster_lives(name: str, random: Random) -> Script:
    """One cluster after another under the same name, each made as soon as the last is gone."""
    clock = itertools.count(1)
    while True:
        if random.random() < 0.4:
            yield from _membership(name, random, clock, installed=False)
            continue
        deployment = _with_finalizer(ClusterDeployment(name))
        yield from _install(deployment, random, clock)
        if deployment.spec.get("installed"):
            yield from _membership(name, random, clock, installed=True)
        yield from _deprovision(deployment, clock)


def root_lives(name: str, random: Random) -> Script:
    """Of a root that is placed nowhere. No step leaves a trace once the next is taken."""
    while True:
        root = Policy(name)
        yield Step(root, Write.CREATE, f"Policy {name} was created")
        edits = {
            "its action went from inform to enforce": partial(
                root.specify, remediationAction="enforce"
            ),
            "it was disabled": partial(root.specify, disabled=True),
            "its templates were edited": partial(root.edit, "config", "logging"),
        }
        for words in random.sample(list(edits), random.randint(0, len(edits))):
            edits[words]()
            yield Step(root, Write.SPEC, f"Policy {name} was changed: {words}", max_unseen=0)
            yield Step(root.overall(random.choice(("Compliant", "NonCompliant"))), Write.STATUS)
        yield Step(root, Write.REMOVE, f"Policy {name} was deleted", max_unseen=0)


def replica_lives(cluster: str, policy: str, random: Random) -> Script:
    earlier = None
    while True:
        life = _ReplicaLife(Policy(policy, cluster, TEMPLATES[policy]), random)
        yield from life.steps(earlier)
        earlier = life


class _ReplicaLife:
    """The server dates the replica today, so its history is by a clock that is far behind."""

    def __init__(self, replica: Policy, random: Random) -> None:
        self._replica = replica
        self._random = random
        self._verdict = "Unknown"
        self._at = 0
        self._numbers = itertools.count()
        self._max_unseen = 0

    def steps(self, earlier: "_ReplicaLife | None") -> Script:
        replica, random = self._replica, self._random
        yield Step(replica, Write.CREATE, policy_words(None, "Unknown", None, ""))
        if earlier and earlier._has_a_past() and random.random() < 0.5:
            self._at, self._numbers = earlier._at, earlier._numbers
            replica.inherit(earlier._replica)
            yield self._told(replica.detail()["history"][0]["message"], alone=True)
        else:
            yield Step(replica.sync(), Write.STATUS)
            for template in replica.templates:
                yield self._report(template=template, alone=True)
        upsets = [self._drop_a_template]
        if len(replica.templates) == 1:
            upsets = [self._go_blank, self._name_a_template_twice]
        happenings = [*upsets, self._enforce, self._ignore_pending, *[self._drift] * 6]
        for happening in random.sample(happenings, random.randint(0, len(happenings))):
            yield from happening()
        words = policy_words(self._verdict, "Unknown", "Removed", "")
        yield Step(replica, Write.REMOVE, words, max_unseen=0)

    def _has_a_past(self) -> bool:
        """More than the entries of one evaluation, in its only template."""
        stamps = {entry["lastTimestamp"] for entry in self._replica.detail()["history"]}
        return len(self._replica.templates) == 1 and len(stamps) > 3

    def _drift(self) -> Script:
        for _ in range(self._random.randint(1, 14)):
            yield self._report()

    def _enforce(self) -> Script:
        yield self._report("NonCompliant", "config", "not found")
        yield self._report("Compliant", "config", "was created successfully")
        yield self._report("Compliant", "config", "found as specified")

    def _ignore_pending(self) -> Script:
        yield self._report("Compliant", text="Dependencies were not satisfied")

    def _go_blank(self) -> Script:
        yield Step(self._replica.blank(), Write.STATUS, max_unseen=0)
        yield replace(self._report(alone=True), max_unseen=None, settles=True)

    def _name_a_template_twice(self) -> Script:
        for templates in (("config", "config"), ("config",)):
            yield Step(self._replica.edit(*templates), Write.SPEC)
            yield Step(self._replica.sync(), Write.STATUS)
            yield self._report()

    def _drop_a_template(self) -> Script:
        """It comes back with its history."""
        templates = self._replica.templates
        for edited in (templates[:-1], templates):
            yield Step(self._replica.edit(*edited), Write.SPEC, max_unseen=0)
            if self._replica.sync().status["compliant"] != self._verdict:
                yield self._told("", alone=True)
            else:
                # No event shows that this was seen. A violation reads the same either way.
                yield Step(self._replica, Write.STATUS)
                yield self._report("NonCompliant", alone=True)
            yield self._report()

    def _report(
        self,
        said: str | None = None,
        template: str | None = None,
        text: str = "report",
        *,
        alone: bool = False,
    ) -> Step:
        random, replica = self._random, self._replica
        self._at += random.randint(0, 1)  # entries share seconds
        said = said or random.choices(("Compliant", "NonCompliant", "Pending"), (5, 4, 1))[0]
        text = f"{text} {next(self._numbers)}"
        replica.report(said, self._at, template or random.choice(replica.templates), text)
        return self._told(f"{said}; {text}", alone=alone)

    def _told(self, entry: str, *, alone: bool) -> Step:
        """A step that is `alone` is seen apart from those around it. Others push out an entry."""
        previous, self._verdict = self._verdict, self._replica.status.get("compliant", "Unknown")
        transition = None if self._verdict == previous else self._verdict
        words = policy_words(previous, self._verdict, transition, entry)
        max_unseen = 0 if alone else self._max_unseen
        self._max_unseen = 0 if alone else HISTORY_KEPT - 1
        return Step(self._replica, Write.STATUS, words, max_unseen=max_unseen)


def _with_finalizer(obj: HubObject) -> HubObject:
    obj.metadata["finalizers"] = ["example.com/cleanup"]
    return obj


def _install(deployment: ClusterDeployment, random: Random, clock: Iterator[int]) -> Script:
    yield Step(deployment, Write.CREATE, phase="Pending")
    yield Step(deployment.initialize(next(clock)), Write.STATUS)
    cause = None
    for attempt in range(random.randint(1, 4)):
        begun = f"ProvisionProgress {attempt}" if attempt else "ProvisionStarted"
        yield Step(deployment.begin_attempt(next(clock)), Write.STATUS, begun, "Provisioning")
        if random.random() < 0.5:
            deployment.complete(next(clock))
            yield Step(deployment, Write.STATUS, "ProvisionCompleted", "Provisioned")
            yield Step(deployment.mark_installed(), Write.SPEC)
            return
        failed = f"ProvisionAttemptFailed {attempt}"
        earlier, cause = cause, random.choice(("AWSEC2QuotaExceeded", "BootstrapFailed"))
        if cause != earlier:
            yield Step(deployment.fail_attempt(next(clock), cause), Write.STATUS, failed)
        # The same failure again changes no condition, and shows only in the count of restarts.
        # After a gap, so may a new failure: the condition does not say which attempt it is about.
        event = failed if cause == earlier else None
        yield Step(deployment.close_attempt(), Write.STATUS, event, settles=True)
    yield Step(deployment.give_up(next(clock)), Write.STATUS, "ProvisionFailed", "ProvisionFailed")


def _membership(name: str, random: Random, clock: Iterator[int], *, installed: bool) -> Script:
    cluster = _with_finalizer(ManagedCluster(name))
    cluster.accepts_client(installed)  # an agent that registers by itself waits to be let in
    yield Step(cluster, Write.CREATE, phase=None if installed else "Pending")
    yield Step(cluster.accepts_client(True).taint(next(clock)), Write.SPEC)
    yield Step(cluster.accepted(next(clock)), Write.STATUS)
    yield Step(cluster.importing(next(clock)), Write.STATUS, phase="Importing")
    if stumbles := random.random() < 0.2:
        cluster.importing(next(clock), "ManagedClusterImportFailed")
        yield Step(cluster, Write.STATUS, "ImportFailed")
    if early := not stumbles and random.random() < 0.5:
        at = next(clock)
        yield Step(cluster.join(at).available(at), Write.STATUS, "Available", "Available", at)
    cluster.imported(next(clock))
    yield Step(cluster, Write.STATUS, "Imported", max_unseen=0 if stumbles or early else None)
    for change in range(early, random.randint(1, 10)):
        accepted = change % 2 == 0 or random.random() < 0.8
        if accepted != cluster.spec["hubAcceptsClient"]:
            yield Step(cluster.accepts_client(accepted), Write.SPEC)
            yield Step(cluster.accepted(next(clock), accepted), Write.STATUS)
        at = next(clock)
        word = "Unavailable" if change % 2 else "Available"
        (cluster.silent if change % 2 else cluster.available)(at)
        # A condition's time shows one change there and back, but not that it was ever true.
        yield Step(cluster, Write.STATUS, word, word, at, {0: None, 1: 0}.get(change, 1))
        yield Step(cluster.taint(at), Write.SPEC)
        yield Step(cluster.label({ADD_ON_LABEL: word.lower()}), Write.LABELS)
        if random.random() < 0.2:
            # The labels that a cluster is first seen with are no change.
            relabelled = Step(cluster.label({"wave": str(at)}), Write.LABELS, f"LabelsChanged {at}")
            yield replace(relabelled, max_unseen=None if change else 0)
            # A label has no time, so a later step in the same gap would be told before it.
            yield Step(cluster.label({ADD_ON_LABEL: None}), Write.LABELS, max_unseen=0)
    yield Step(cluster, Write.BEGIN_DELETING, "Detaching", "Detaching")
    yield Step(cluster.importing(next(clock), "ManagedClusterDetaching"), Write.STATUS)
    left = "Provisioned" if installed else GONE
    yield Step(cluster, Write.REMOVE, "Detached", left, max_unseen=0)


def _deprovision(deployment: ClusterDeployment, clock: Iterator[int]) -> Script:
    yield Step(deployment, Write.BEGIN_DELETING)
    deployment.deprovision("Deprovisioning", next(clock))
    yield Step(deployment, Write.STATUS, "DeprovisionStarted", "Deprovisioning")
    yield Step(deployment.deprovision("Deprovisioned", next(clock)), Write.STATUS, "Deprovisioned")
    yield Step(deployment, Write.REMOVE, phase=GONE, max_unseen=0)
