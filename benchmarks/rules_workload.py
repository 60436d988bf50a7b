"""Rules, a fleet's events, and the firings that they must give, known without any rule engine."""

import json
import random
import re
import uuid
from datetime import UTC, datetime
from typing import NamedTuple

import yaml

from benchmarks.measuring import check
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.events import ClusterEvent, Event, PolicyEvent

HUBS = [f"hub-{number}" for number in range(10)]
CLUSTERS = 3500
EVENTS_PER_FIRING = 100
FIRING = re.compile(r"^fired \S+ \S+$", re.MULTILINE)

_REASONS = ["Available", "Unavailable", "Imported", "Upgraded"]
_REASONS += ["ProvisionStarted", "ProvisionProgress", "ProvisionCompleted", "ProvisionFailed"]
_VIOLATION = (
    "NonCompliant; violation - configmaps [chrony-{}] found but not as specified "
    "in namespace openshift-machine-config-operator"
)


class Kind(NamedTuple):
    """In both parts, `#` stands for the rule's number."""

    condition: str | dict
    story: list[dict]
    """How the events that fire it once differ from the usual ones. The firing names the first."""
    throttle: dict | None = None


_FOR_ONE_CLUSTER = Kind(
    'event.body.reason == "ProvisionFailed" and event.body.clusterName == "core-#"',
    [{"reason": "ProvisionFailed", "cluster_name": "core-#"}],
)
_FOR_ONE_POLICY = Kind(
    'event.body.transition == "NonCompliant" and event.body.policyName == "audit-#"',
    [{"transition": "NonCompliant", "policy_name": "audit-#"}],
)
_LIST = Kind(
    'event.body.reason in ["Unavailable", "Detached"] and event.body.labels.site == "depot-#"',
    [{"reason": "Unavailable", "labels": {"site": "depot-#"}}],
)
_NUMBER = Kind(
    'event.body.reason == "ProvisionCompleted" and event.body.region == "zone-#"'
    " and event.body.provision.durationSeconds > 3600",
    [
        {"reason": "ProvisionCompleted", "region": "zone-#", "provision": {"duration_seconds": n}}
        for n in (5400, 1800)
    ],
)
_JOIN = Kind(
    {
        "all": [
            'event.body.reason == "ProvisionStarted" and event.body.region == "pilot-#"',
            'event.body.reason == "Imported" and event.body.region == "pilot-#"'
            " and event.body.clusterName == events.m_0.body.clusterName",
        ],
        "timeout": "1 hour",
    },
    [{"reason": reason, "region": "pilot-#"} for reason in ("ProvisionStarted", "Imported")],
)
_THROTTLE = Kind(
    'event.body.compliance == "NonCompliant" and event.body.policyName == "noisy-#"',
    [{"transition": "NonCompliant", "policy_name": "noisy-#"}] * 2,
    {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]},
)
_SEARCH = Kind(
    'event.body.reason == "ProvisionFailed" and event.body.message is search("quota Q#: [0-9]+")',
    [{"reason": "ProvisionFailed", "message": "The install failed: over the quota Q#: 64 cores"}],
)
_PATTERN_ALONE = Kind(
    'event.body.clusterName is match("lab-#-[a-z]+")',
    [{"reason": "Available", "cluster_name": "lab-#-blue"}],
)
_UNINDEXED = Kind(
    'event.body.clusterName is match("lab-#-[a-z]+", ignorecase=true)',
    [{"reason": "Available", "cluster_name": "LAB-#-blue"}],
)

_EQUALITIES = [_FOR_ONE_CLUSTER, _FOR_ONE_POLICY] * 2
MIXES = {
    "mixed": [*_EQUALITIES, _LIST, _NUMBER, _JOIN, _THROTTLE, _SEARCH, _PATTERN_ALONE],
    "unindexed": [_UNINDEXED],  # Fleetwire's worst case: every rule is tried on every event
}


class Workload:
    def __init__(self, mix, rules, events):
        self.mix, kinds = mix, MIXES[mix]
        self.kinds = [kinds[number % len(kinds)] for number in range(rules)]
        self.records, self._firings = [], []
        self._random = random.Random(1)
        self._now = datetime.now(UTC).replace(microsecond=0)
        for story in range(events // EVENTS_PER_FIRING):
            self._add_story(story)

    def rulebook(self, folder, source):
        rules = [_rule(number, kind) for number, kind in enumerate(self.kinds)]
        ruleset = {"name": "bench", "hosts": "all", "sources": [source], "rules": rules}
        path = folder / "rules.yml"
        path.write_text(yaml.dump([ruleset], Dumper=yaml.CSafeDumper))
        return path

    def event_file(self, folder):
        path = folder / "events.jsonl"
        if not path.exists():
            with path.open("w") as file:
                file.writelines(_as_event(message) for _, message in self.records)
        return path

    def check_firings(self, who, output, events):
        """Each firing names its rule and its event. Partitions may interleave in any order."""
        fired, wanted = FIRING.findall(output), self._firings[: events // EVENTS_PER_FIRING]
        check(
            sorted(fired) == sorted(wanted),
            f"{who} fired {len(fired)} times for {len(wanted)}, and differs in "
            f"{sorted(set(fired) ^ set(wanted))[:3]}; its output ends: {output[-1000:]}",
        )

    def _add_story(self, story):
        number = self._random.randrange(len(self.kinds))
        kind = self.kinds[number]
        told = [self._event(CLUSTERS + story, _filled(each, number)) for each in kind.story]
        self._firings.append(f"fired r{number} {told[0].id}")
        usual = [self._usual() for _ in range(EVENTS_PER_FIRING - len(told))]
        self.records += [(each.hub, encode_event(each)) for each in told + usual]

    def _usual(self):
        """It fires nothing, though it often has the reason or the verdict that a rule asks for."""
        pick = self._random
        if pick.random() < 0.3:
            return self._event(pick.randrange(CLUSTERS), {"reason": pick.choice(_REASONS)})
        verdict = pick.choice(["Compliant", "NonCompliant"])
        fields = {"transition": verdict, "policy_name": f"policy-{pick.randrange(50)}"}
        return self._event(pick.randrange(CLUSTERS), fields)

    def _event(self, cluster, fields):
        hub, name = HUBS[cluster % len(HUBS)], fields.get("cluster_name", f"edge-{cluster}")
        common = {
            "leaf_hub_name": hub,
            "cluster_name": name,
            "cluster_id": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)),
            "created_at": self._now,
        }
        labels = {"cloud": "Amazon", "vendor": "OpenShift", "name": name, "site": f"site-{cluster}"}
        make = _cluster_event if "reason" in fields else _policy_event
        return Event(self._uuid(), hub, name, self._now, make(common | fields, labels, self._uuid))

    def _uuid(self):
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))


def _cluster_event(fields, labels, new_uid):
    name, reason = fields["cluster_name"], fields["reason"]
    version = "cluster.open-cluster-management.io/v1"
    usual = {
        "object": {"apiVersion": version, "kind": "ManagedCluster", "name": name, "uid": new_uid()},
        "message": f"The cluster {name} on {fields['leaf_hub_name']} reports {reason}",
        "event_namespace": name,
        "event_name": f"{name}.{reason.lower()}",
        "reporting_controller": "fleetwire",
        "reporting_instance": fields["leaf_hub_name"],
        "labels": labels,
        "cloud": "Amazon",
        "region": "us-east-1",
        "version": "4.18.9",
        "provision": {"duration_seconds": 2400} if reason.startswith("Provision") else None,
    }
    return ClusterEvent(**usual | fields)


def _policy_event(fields, labels, new_uid):
    policy, compliant = fields["policy_name"], fields["transition"] == "Compliant"
    replica = {"namespace": fields["cluster_name"], "name": f"policies.{policy}", "uid": new_uid()}
    return PolicyEvent(
        **fields,
        object={"apiVersion": "policy.open-cluster-management.io/v1", "kind": "Policy", **replica},
        message="Compliant; notification - as specified"
        if compliant
        else _VIOLATION.format(policy),
        policy_id=str(uuid.uuid5(uuid.NAMESPACE_DNS, policy)),
        policy_namespace="policies",
        compliance=fields["transition"],
        previous_compliance="NonCompliant" if compliant else "Compliant",
        template=f"{policy}-config",
        severity="medium",
        remediation_action="inform",
        standards=["NIST SP 800-53"],
        categories=["CM Configuration Management"],
        controls=["CM-2 Baseline Configuration"],
        cluster_labels=labels,
    )


def _rule(number, kind):
    event = "events.m_0" if kind is _JOIN else "event"
    message = f"fired r{number} {{{{ {event}.meta.headers.ce_id }}}}"
    rule = {"name": f"r{number}", "condition": _filled(kind.condition, number)}
    rule["action"] = {"debug": {"msg": message}}
    return rule | ({"throttle": _filled(kind.throttle, number)} if kind.throttle else {})


def _filled(value, number):
    return json.loads(json.dumps(value).replace("#", str(number)))


def _as_event(message):
    """As `ansible.eda.kafka` gives a record, which includes its `uuid`."""
    headers = {name: value.decode() for name, value in message.headers}
    meta = json.dumps({"headers": headers, "uuid": headers["ce_id"]})
    return f'{{"body": {message.value.decode()}, "meta": {meta}}}\n'
