"""The hubs of `benchmarks.pages`, as far as they go through Kafka: state, installs and flips."""

import random
from datetime import UTC, datetime, timedelta

from benchmarks.pages_history import DAYS, MESSAGE, History
from fleetwire_schemas.events import Provision
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.tasks import TASK_API_VERSION, one_off_key
from tests.globalhub.fleet import cluster, installer, policy, policy_event, replica
from tests.globalhub.offline import resource
from tests.support import cluster_event

_HUBS = 10
_CLOUDS = ("Amazon", "Azure", "Google", "BareMetal", "VSphere")
_ADDON = "ManagedClusterAddOn.addon.open-cluster-management.io"
_INFO = "ManagedClusterInfo.internal.open-cluster-management.io"
_UPGRADE = "ClusterGroupUpgrade.ran.openshift.io"


def _phase(n):
    return "Provisioning" if n % 71 == 1 else "Unavailable" if n % 53 == 2 else "Available"


class BigFleet:
    def __init__(self, fleet, clusters, policies, events):
        self.hubs = {f"hub-{n}": fleet.hub(f"hub-{n}") for n in range(min(_HUBS, clusters))}
        self._lost = fleet.hub("lost")
        self.clusters = [(f"hub-{n % _HUBS}", f"cluster-{n:04}") for n in range(clusters)]
        self._policies = [f"policy-{n:02}" for n in range(policies)]
        self._random = random.Random(1)
        self._now = datetime.now(UTC).replace(microsecond=0)
        replicas = [(*each, name) for each in self.clusters for name in self._policies]
        self._random.shuffle(replicas)
        self.history = History(replicas, events, self._now)
        self._verdicts = dict(self.history.present())

    def publish_state(self):
        for hub, exporter in self.hubs.items():
            ours = [(n, name) for n, (its, name) in enumerate(self.clusters) if its == hub]
            exporter.publish(*self._roots([name for _, name in ours]))
            for at in range(0, len(ours), 200):
                exporter.publish(*(x for n, c in ours[at:][:200] for x in self._objects(hub, n, c)))

    def publish_failover(self):
        """The first hub's clusters are news, and a lost hub has its last rows of them."""
        available = (each for n, each in enumerate(self.clusters) if _phase(n) == "Available")
        ours = [name for hub, name in available if hub == "hub-0"]
        self.hubs["hub-0"].publish()  # a heartbeat, or it would be stale by now
        self.hubs["hub-0"].emit(*(cluster_event("hub-0", name) for name in ours))
        earlier = self._now - timedelta(days=1000)
        for name in ours:
            facts = {"uid": f"old-{name}", "cluster_id": as_uuid(name), "since": earlier}
            copy = cluster(name, "Unavailable", **facts)
            self._lost.publish(copy, *(replica(name, each) for each in self._policies))

    def publish_installs(self, ages):
        """Once in each history. One in ten takes a second attempt; one in five has an outage."""
        for hub, exporter in self.hubs.items():
            ours = [name for its, name in self.clusters if its == hub]
            for age in ages:
                exporter.emit(*(x for name in ours for x in self._install(hub, name, age)))

    def flip(self, hub, count):
        """Verdicts change on one hub, as events and as state. Returns how many."""
        ours = [name for its, name in self.clusters if its == hub]
        picked = {
            (hub, self._random.choice(ours), self._random.choice(self._policies))
            for _ in range(count)
        }
        events, now = [], datetime.now(UTC)
        for each in picked:
            was, _ = self._verdicts[each]
            verdict = "NonCompliant" if was == "Compliant" else "Compliant"
            self._verdicts[each] = verdict, now
            events.append(policy_event(*each, verdict, previous_compliance=was, created_at=now))
        self.hubs[hub].emit(*events)
        self.hubs[hub].publish(*map(self._replica, picked))
        return len(picked)

    def violations(self):
        return sum(verdict == "NonCompliant" for verdict, _ in self._verdicts.values())

    def _replica(self, key):
        verdict, since = self._verdicts[key]
        return replica(*key[1:], verdict, message=MESSAGE, since=since)

    def _roots(self, clusters):
        for n, name in enumerate(self._policies):
            tags = {"categories": (f"category-{n % 6}",), "controls": (f"control-{n % 20}",)}
            severity = ("low", "medium", "high", "critical")[n % 4]
            yield policy(name, severity=severity, standards=(f"standard-{n % 3}",), **tags)
        for at in range(0, len(clusters), 100):
            members = {name: {"status": "InProgress"} for name in clusters[at:][:100]}
            yield resource(_UPGRADE, "ztp", f"wave-{at}", status="InProgress", members=members)

    def _objects(self, hub, n, name):
        labels = {"name": name, "env": ("prod", "stage", "dev")[n % 3], "site": f"site-{n % 200}"}
        facts = {"labels": labels, "cloud": _CLOUDS[n % 7 % 5], "since": self._now}
        if (phase := _phase(n)) == "Provisioning":
            yield installer(name, started_at=self._now - timedelta(minutes=n % 120), **facts)
        else:
            facts |= {"cluster_id": as_uuid(name), "console_url": f"https://{name}.example.com"}
            yield cluster(name, phase, version=f"4.{15 + n % 4}.{n % 9}", **facts)
            yield resource(_INFO, name, name, cluster=name, status="UpToDate")
        yield from self._workloads(name, healthy=n % 41 != 0)
        yield from (self._replica((hub, name, each)) for each in self._policies)

    def _workloads(self, name, healthy):
        facts = {"cluster": name, "healthy": healthy, "status": "Available", "since": self._now}
        for addon in ("work-manager", "search-collector"):
            yield resource(_ADDON, name, addon, **facts)
        shop = {"application": "shop"}
        yield resource("Application.argoproj.io", "argo", name, fields=shop, **facts)
        target = {"kind": "ConfigMap", "namespace": name, "name": "settings"}
        answer = {"fields": {"id": name, "action": "apply", "target": target}, "status": "Applied"}
        task = ResourceState(uid="u", api_version=TASK_API_VERSION, **facts | answer)
        yield one_off_key(name), task

    def _install(self, hub, name, age):
        began = self._now - timedelta(days=DAYS * (age + self._random.random()), hours=3)
        seconds = self._random.randrange(1800, 5400)
        step = Provision(started_at=began, duration_seconds=seconds, failure_reason="QuotaExceeded")
        failed = ["ProvisionAttemptFailed"] * (self._random.random() < 0.1)
        reasons = ["ProvisionStarted", *failed, "ProvisionCompleted", "Imported", "Available"]
        reasons += ["Unavailable", "Available"] * (self._random.random() < 0.2)
        for n, reason in enumerate(reasons):
            at, cloud = began + timedelta(minutes=20 * n), self._random.choice(_CLOUDS)
            yield cluster_event(hub, name, reason, created_at=at, cloud=cloud, provision=step)
