"""A strict stand-in for the Go manager, written from its rules. It imports nothing of ours.

It refuses whatever the real one would drop, retry, or crash on, and keeps the same tables.
"""

import json
import re
from datetime import UTC, datetime, timedelta

PREFIX = "io.open-cluster-management.operator.multiclusterglobalhubs."
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z")
LISTS = {
    "compliantClusters": "Compliant",
    "nonCompliantClusters": "NonCompliant",
    "unknownComplianceClusters": "Unknown",
    "pendingComplianceClusters": "Pending",
}
_KUBERNETES = "eventNamespace eventName leafHubName message reason type"
_KUBERNETES += " reportingController reportingInstance"
EVENT_TEXTS = {
    "event.managedcluster": f"{_KUBERNETES} clusterName clusterId",
    "event.clustergroupupgrade": f"{_KUBERNETES} cguName",
    "event.localrootpolicy": "eventName eventNamespace policyId compliance",
    "event.localreplicatedpolicy": "eventName eventNamespace policyId compliance clusterId"
    " clusterName",
}
DROPPED = "event.localreplicatedpolicy.update"
"""It has no handler, which does no harm."""
WORST_FIRST = ["Pending", "Unknown", "NonCompliant", "Compliant"]


def compacted(records):
    """The worst that compaction can do."""
    last = {record.key: number for number, record in enumerate(records)}
    return [records[number] for number in sorted(last.values())]


class Manager:
    def __init__(self, hub, records=()):
        self.hub = hub
        self.tables = {"managedcluster": {}, "policy.localspec": {}}
        self.compliance, self.events, self.types = {}, {}, []
        self.info = self.waiting = self._listed = None
        self._versions, self._pieces = {}, {}
        for record in records:
            self.receive(record)

    @property
    def clusters(self):
        return sorted(each["metadata"]["name"] for each in self.tables["managedcluster"].values())

    @property
    def verdicts(self):
        policies = self.tables["policy.localspec"]
        return {
            (policies.get(policy, {}).get("metadata", {}).get("name"), cluster): verdict
            for (policy, cluster), verdict in self.compliance.items()
        }

    @property
    def history(self):
        """By policy, cluster and day, as the trigger on its table of events keeps it."""
        days = {}
        for (kind, *_), event in self.events.items():
            if kind == "event.localreplicatedpolicy":
                day = event["policyId"], event["clusterId"], event["createdAt"][:10]
                verdicts = days.get(day, "Compliant"), event["compliance"]
                days[day] = min(verdicts, key=WORST_FIRST.index)
        return days

    @property
    def propagations(self):
        return [it["message"] for it in self.events.values() if it["reason"] == "PolicyPropagation"]

    def receive(self, record):
        headers = {name: value.decode() for name, value in record.headers}
        assert record.key, "a compacted topic refuses it"
        assert len(record.value) <= 800 * 1024
        assert all(re.fullmatch("content-type|ce_[a-z0-9]+", name) for name in headers)
        assert not any(name.startswith(("ce_authedhub", "ce_kafka")) for name in headers)
        assert (headers["ce_specversion"], headers["ce_source"]) == ("1.0", self.hub)
        assert headers["content-type"] == "application/json"
        assert UUID.fullmatch(headers["ce_id"])
        assert TIME.fullmatch(headers["ce_time"])
        assert headers["ce_type"].startswith(PREFIX)
        if (data := self._joined(headers, record.value)) is None:
            return
        kind, body = headers["ce_type"].removeprefix(PREFIX), json.loads(data)
        version = _version(headers["ce_extversion"])
        last = self._versions.get(kind, (0, 0)) if version[0] else (0, 0)
        assert version > (0, 0), "release 1.5 drops it"
        assert version[0] >= last[0]
        assert version[1] >= last[1]
        assert ("ce_extdependencyversion" in headers) == (kind == "policy.localcompletecompliance")
        self._versions[kind] = version
        self.types.append(kind)
        if kind in self.tables:
            self._bundle(kind, body)
        elif kind in EVENT_TEXTS:
            self._events(kind, headers.get("ce_sendmode", "batch"), body)
        elif kind == "policy.localcompliance":
            self.compliance, self._listed = _verdicts(body), version[1]
        elif kind == "policy.localcompletecompliance":
            assert not any("compliantClusters" in each for each in body)
            self.waiting = _version(headers["ce_extdependencyversion"])[1], _verdicts(body)
        elif kind == "managedhub.info":
            assert set(body) == {"consoleURL", "grafanaURL", "mchVersion", "clusterId"}
            assert UUID.fullmatch(body["clusterId"])
            self.info = body
        elif kind != DROPPED:
            assert (kind, body) == ("managedhub.heartbeat", [])
        if self.waiting and self.waiting[0] == self._listed:
            exceptions, self.waiting = self.waiting[1], None
            assert exceptions.keys() <= self.compliance.keys(), "it never adds a row"
            self.compliance = {key: exceptions.get(key, "Compliant") for key in self.compliance}

    def _joined(self, headers, value):
        if "ce_extsize" not in headers:
            return value
        group = self._pieces.setdefault(headers["ce_id"], {})
        group[int(headers["ce_extoffset"])] = value
        if sum(map(len, group.values())) < int(headers["ce_extsize"]):
            return None
        assert max(group) == int(headers["ce_extsize"])
        return b"".join(group[end] for end in sorted(group))

    def _bundle(self, kind, bundle):
        table = self.tables[kind]
        for field in ("resync", "create", "update"):
            objects = {_id_of(each): each for each in bundle.get(field, [])}
            assert len(objects) == len(bundle.get(field, [])), "an id comes twice"
            table |= objects
        for entry in bundle.get("delete", []):
            assert "id" not in entry or UUID.fullmatch(entry["id"])
            for its_id, each in list(table.items()):
                name = each["metadata"].get("namespace"), each["metadata"]["name"]
                if entry.get("id", name) in (its_id, (entry.get("ns"), entry.get("name"))):
                    del table[its_id]
        if ids := [entry["id"] for entry in bundle.get("resync_metadata", [])]:
            assert all(map(UUID.fullmatch, ids))
            for its_id in table.keys() - ids:
                del table[its_id]

    def _events(self, kind, mode, body):
        assert isinstance(body, {"batch": list, "single": dict}[mode])
        assert body, "an empty array is an error"
        now = datetime.now(UTC)
        months = {f"{day:%Y-%m}" for day in (now, now.replace(day=1) - timedelta(days=1))}
        for event in body if mode == "batch" else [body]:
            assert all(isinstance(event[name], str) for name in EVENT_TEXTS[kind].split())
            assert all(UUID.fullmatch(event[id_]) for id_ in {"clusterId", "policyId"} & {*event})
            assert TIME.fullmatch(event["createdAt"])
            assert event["createdAt"][:7] in months, "the table has no such partition"
            assert isinstance(event.get("count", 0), int)
            assert isinstance(event.get("source", {}), dict)
            key = kind, event["eventName"], event.get("count"), event["createdAt"]
            assert self.events.setdefault(key, event) == event, "it is taken for a repeat"


def _version(text):
    assert re.fullmatch(r"\d+\.\d+", text)
    return tuple(map(int, text.split(".")))


def _id_of(whole):
    if whole["kind"] == "Policy":
        assert whole["status"] == {}
        found = whole["metadata"]["uid"]
    else:
        [found] = [
            it["value"] for it in whole["status"]["clusterClaims"] if it["name"] == "id.k8s.io"
        ]
    assert UUID.fullmatch(found)
    return found


def _verdicts(policies):
    assert all(UUID.fullmatch(each["policyId"]) for each in policies)
    return {
        (each["policyId"], cluster): verdict
        for each in policies
        for field, verdict in LISTS.items()
        for cluster in each.get(field, [])
    }
