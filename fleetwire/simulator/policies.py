"""Root and replicated Policies, as the propagator and the status sync write them."""

from collections.abc import Collection
from datetime import timedelta

from fleetwire.simulator.policy_catalog import Check, PolicyEntry
from fleetwire.simulator.stage import Resource, Script, Stage, stamp, without_empty
from fleetwire.simulator.writes import POLICY, Object, Verb
from fleetwire_schemas.vocabulary import POLICY_REASON, POLICY_REMOVED, Compliance

NAMESPACE = "policies"
_HISTORY = 10
_SUMMARY_DELAY = 30.0
_PREFIX = POLICY.group
_CLOCK_SKEW = timedelta(seconds=-2)  # history is stamped by the managed cluster


class RootPolicy(Resource):
    kind = POLICY

    def __init__(self, stage: Stage, entry: PolicyEntry) -> None:
        super().__init__(stage, entry.name, NAMESPACE, "")
        self.entry = entry
        self.spec = _spec(entry)
        self.annotations = {
            f"{_PREFIX}/standards": "NIST SP 800-53",
            f"{_PREFIX}/categories": entry.category,
            f"{_PREFIX}/controls": entry.control,
        }
        self.verdicts: dict[str, Compliance | None] = {}
        self.replica_fields: list[Object] = []
        self._summary_due = False

    def summarise_soon(self) -> None:
        """One write for many changes, since the status lists every cluster."""
        if not self._summary_due:
            self._summary_due = True
            self.stage.begin(self._summarise())

    def _summarise(self) -> Script:
        yield _SUMMARY_DELAY
        self._summary_due = False
        self.write(Verb.STATUS)

    def content(self) -> Object:
        clusters = [
            without_empty({"clustername": name, "clusternamespace": name, "compliant": verdict})
            for name, verdict in sorted(self.verdicts.items())
        ]
        status = {
            "compliant": _overall(self.verdicts.values()),
            "placement": [{"placement": "all-clusters", "placementBinding": self.name}],
            "status": clusters,
        }
        metadata = {"annotations": self.annotations}
        return {"metadata": metadata, "spec": self.spec, "status": without_empty(status)}


class Replica(Resource):
    """One root policy on one cluster."""

    kind = POLICY

    def __init__(self, root: RootPolicy, cluster: str) -> None:
        super().__init__(root.stage, f"{NAMESPACE}.{root.name}", cluster, cluster)
        self.root = root
        self.verdict: Compliance | None = None
        self._history: dict[Check, tuple[tuple[Compliance, int, str, str], ...]] = {}
        self._entries = 0

    def place(self) -> None:
        self.write(Verb.CREATE, POLICY_REASON)
        self._tell_root()

    def remove(self) -> None:
        self.write(Verb.REMOVE, POLICY_REMOVED)
        del self.root.verdicts[self.cluster]
        self.root.summarise_soon()

    def report(self, *results: tuple[Check, Compliance], broken: bool = False) -> None:
        """Several results make one write, so a violation can come and go within it."""
        words = []
        for check, result in results:
            moment = self.stage.now + _CLOCK_SKEW
            self._entries += 1
            nanoseconds = int(moment.timestamp() * 1e6) * 1000 + self._entries
            message = _BROKEN if broken else _message(check, result)
            entry = (result, nanoseconds, stamp(moment), message)
            self._history[check] = (entry, *self._history.get(check, ()))[:_HISTORY]
            before = self.verdict
            latest = [self._result(each) for each in self.root.entry.checks]
            self.verdict = _overall(latest) or before
            words.append(self.verdict if self.verdict and self.verdict != before else POLICY_REASON)
        self.write(Verb.STATUS, *words)
        self._tell_root()

    def report_all(self, result: Compliance) -> None:
        self.report(*((check, result) for check in self.root.entry.checks))

    def _result(self, check: Check) -> Compliance | None:
        return self._history[check][0][0] if check in self._history else None

    def _tell_root(self) -> None:
        self.root.verdicts[self.cluster] = self.verdict
        self.root.summarise_soon()

    def managed_fields(self, content: Object) -> list[Object]:
        if not self.root.replica_fields and content["status"]:
            self.root.replica_fields = super().managed_fields(content)
        return self.root.replica_fields

    def content(self) -> Object:
        labels = {
            f"{_PREFIX}/root-policy": self.name,
            f"{_PREFIX}/cluster-name": self.cluster,
            f"{_PREFIX}/cluster-namespace": self.cluster,
        }
        details = [self._detail(check) for check in self.root.entry.checks if self._history]
        return {
            "metadata": {"labels": labels, "annotations": self.root.annotations},
            "spec": self.root.spec,
            "status": without_empty({"compliant": self.verdict, "details": details}),
        }

    def _detail(self, check: Check) -> Object:
        history = [
            {"eventName": f"{self.name}.{nanoseconds:x}", "lastTimestamp": at, "message": message}
            for _, nanoseconds, at, message in self._history.get(check, ())
        ]
        detail = {"templateMeta": {"name": check.name}, "compliant": self._result(check)}
        return without_empty(detail | {"history": history})


def _overall(verdicts: Collection[Compliance | None]) -> Compliance | None:
    """None while some are silent and the others do not settle it."""
    for decisive in (Compliance.NON_COMPLIANT, Compliance.PENDING):
        if decisive in verdicts:
            return decisive
    return Compliance.COMPLIANT if verdicts and None not in verdicts else None


_BROKEN = "NonCompliant; template-error; Failed to create policy template: the webhook timed out"


def _message(check: Check, result: Compliance) -> str:
    if result is Compliance.PENDING:
        return "Pending; Dependencies were not satisfied: 1 is still pending"
    kind = check.kind.lower()
    subject = f"{kind.removesuffix('y')}{'ies' if kind.endswith('y') else 's'} [{check.target}]"
    place = f" in namespace {check.namespace}" if check.namespace else ""
    if result is Compliance.COMPLIANT:
        return f"Compliant; notification - {subject} found as specified{place}"
    return f"NonCompliant; violation - {subject} found but not as specified{place}"


def _spec(entry: PolicyEntry) -> Object:
    action = "enforce" if entry.enforced else "inform"
    templates = [{"objectDefinition": _template(entry, check, action)} for check in entry.checks]
    spec: Object = {"disabled": False, "remediationAction": action, "policy-templates": templates}
    if entry.depends_on:
        dependency = {"apiVersion": POLICY.api_version, "kind": POLICY.name, "namespace": NAMESPACE}
        spec["dependencies"] = [dependency | {"name": entry.depends_on, "compliance": "Compliant"}]
    return spec


def _template(entry: PolicyEntry, check: Check, action: str) -> Object:
    metadata = without_empty({"name": check.target, "namespace": check.namespace})
    wanted = {"apiVersion": check.api_version, "kind": check.kind, "metadata": metadata}
    return {
        "apiVersion": POLICY.api_version,
        "kind": "ConfigurationPolicy",
        "metadata": {"name": check.name},
        "spec": {
            "remediationAction": action,
            "severity": entry.severity,
            "object-templates": [{"complianceType": "musthave", "objectDefinition": wanted}],
        },
    }
