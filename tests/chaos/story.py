"""What happens to each cluster and policy, and the event that each write must give.

Nothing here comes from the exporter: these scripts are the run's source of truth.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from tests.objects import ClusterDeployment, HubObject, ManagedCluster, Policy

TEMPLATES = {"baseline": ("config",), "limits": ("config",), "audit": ("config", "logging")}
HISTORY_KEPT = 10
GONE = "gone"


class Write(Enum):
    CREATE = auto()
    STATUS = auto()
    SPEC = auto()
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


def replica_lives(cluster: str, policy: str, random: Random) -> Script:
    at = 0
    while True:
        replica = Policy(policy, cluster, TEMPLATES[policy])
        yield Step(replica, Write.CREATE, policy_words(None, "Unknown", None, ""))
        verdict = "Unknown"
        for number in range(random.randint(1, 50)):
            at += random.randint(0, 1)  # entries share seconds
            said = random.choices(("Compliant", "NonCompliant", "Pending"), (5, 4, 1))[0]
            replica.report(said, at, random.choice(TEMPLATES[policy]), f"report {number}")
            previous, verdict = verdict, replica.status.get("compliant", "Unknown")
            transition = None if verdict == previous else verdict
            words = policy_words(previous, verdict, transition, f"{said}; report {number}")
            # The first report erases the time with no verdict; a later one, the oldest entry.
            yield Step(replica, Write.STATUS, words, max_unseen=HISTORY_KEPT - 1 if number else 0)
        words = policy_words(verdict, "Unknown", "Removed", "")
        yield Step(replica, Write.REMOVE, words, max_unseen=0)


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
    yield Step(cluster, Write.CREATE, phase=None if installed else "Pending")
    yield Step(cluster.importing(next(clock)), Write.STATUS, phase="Importing")
    if stumbles := random.random() < 0.2:
        cluster.importing(next(clock), "ManagedClusterImportFailed")
        yield Step(cluster, Write.STATUS, "ImportFailed")
    cluster.imported(next(clock))
    yield Step(cluster, Write.STATUS, "Imported", max_unseen=0 if stumbles else None)
    for change in range(random.randint(1, 10)):
        at = next(clock)
        word = "Unavailable" if change % 2 else "Available"
        (cluster.silent if change % 2 else cluster.available)(at)
        # A condition's time shows one change there and back, but not that it was ever true.
        yield Step(cluster, Write.STATUS, word, word, at, {0: None, 1: 0}.get(change, 1))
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
