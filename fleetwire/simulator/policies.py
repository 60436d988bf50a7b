"""Root and replicated Policies, as the propagator and the status sync write them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from fleetwire.simulator.policy_catalog import PolicyCheck, PolicyEntry
from fleetwire.simulator.stage import MINUTE, Resource, Script, Stage, stamp, without_empty
from fleetwire.simulator.writes import POLICY, Object, Verb
from fleetwire_schemas.vocabulary import POLICY_REASON, POLICY_REMOVED, Compliance, ResourceReason

NAMESPACE = "policies"
BROKEN = "template-error; Failed to create policy template: the webhook timed out"
_HISTORY = 10
_SUMMARY_DELAY = 30.0
_PREFIX = POLICY.group
_CLOCK_SKEW = -2.0  # history is stamped by the managed cluster


class RootPolicy(Resource):
    kind = POLICY

    def __init__(self, stage: Stage, entry: PolicyEntry) -> None:
        super().__init__(stage, entry.name, NAMESPACE, "")
        self.entry = entry
        self.checks = entry.checks
        """Those that the spec has now."""
        self.overreaching = False
        """The spec forbids whatever it does not list, which most clusters have some of."""
        self.spec = _spec(entry, self.checks, self.overreaching)
        self.annotations = {
            f"{_PREFIX}/standards": "NIST SP 800-53",
            f"{_PREFIX}/categories": entry.category,
            f"{_PREFIX}/controls": entry.control,
        }
        self.replicas: dict[str, SimulatedReplica] = {}
        self.replica_fields: list[Object] = []
        self._summary_due = False

    def drop_a_template_by_mistake(self) -> Script:
        """The commit is reverted before the clusters have forgotten the template's history."""
        self._edit(self.entry.checks[:-1])
        yield self.stage.minutes(10, 40)
        self._edit(self.entry.checks)

    def overreach(self) -> Script:
        """The commit is reverted once someone has traced the violations to it."""
        self._edit(self.checks, overreaching=True)
        yield self.stage.minutes(50, 70)
        self._edit(self.checks)

    def be_a_draft(self) -> Script:
        """It is never placed on a cluster."""
        self.write(Verb.CREATE, ResourceReason.POLICY_CREATED)
        yield self.stage.minutes(30, 120)
        self.write(Verb.REMOVE, ResourceReason.POLICY_DELETED)

    def _edit(self, checks: tuple[PolicyCheck, ...], *, overreaching: bool = False) -> None:
        self.checks, self.overreaching = checks, overreaching
        self.spec, self.replica_fields = _spec(self.entry, checks, overreaching), []
        self.write(Verb.UPDATE, ResourceReason.POLICY_CHANGED)
        for replica in self.replicas.values():
            replica.follow_the_spec()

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
        verdicts = {name: replica.verdict for name, replica in self.replicas.items()}
        clusters = [
            without_empty({"clustername": name, "clusternamespace": name, "compliant": verdict})
            for name, verdict in sorted(verdicts.items())
        ]
        status = {
            "compliant": _overall(verdicts.values()),
            "placement": [{"placement": "all-clusters", "placementBinding": self.name}],
            "status": clusters,
        }
        metadata = {"annotations": self.annotations}
        return {"metadata": metadata, "spec": self.spec, "status": without_empty(status)}


class _HistoryLine(NamedTuple):
    result: Compliance
    nanoseconds: int
    stamp: str
    message: str


class SimulatedReplica(Resource):
    """One root policy on one cluster."""

    kind = POLICY

    def __init__(self, root: RootPolicy, cluster: str, reachable: Callable[[], bool]) -> None:
        super().__init__(root.stage, f"{NAMESPACE}.{root.name}", cluster, cluster)
        self.root = root
        self.verdict: Compliance | None = None
        """The status's, which a blank status does not have."""
        self._last_verdict: Compliance | None = None
        self._reachable = reachable
        self._listed: tuple[PolicyCheck, ...] = ()
        self._history: dict[PolicyCheck, tuple[_HistoryLine, ...]] = {}
        self._inherited: tuple[PolicyCheck, ...] = ()
        """Those whose history is from an earlier replica, and is not on the hub yet."""
        self._unreported: tuple[tuple[PolicyCheck, Compliance], ...] = ()
        """How things stand with the templates that were dropped from the spec."""
        self._entries = 0

    def place(self) -> None:
        self.write(Verb.CREATE, POLICY_REASON)
        self.root.replicas[self.cluster] = self
        self.root.summarise_soon()

    def remove(self) -> None:
        self.write(Verb.REMOVE, POLICY_REMOVED)
        del self.root.replicas[self.cluster]
        self.root.summarise_soon()

    def successor(self) -> "SimulatedReplica":
        """For a cluster that missed this one's end, and so still has its history."""
        new = SimulatedReplica(self.root, self.cluster, self._reachable)
        new._history, new._inherited = self._history, tuple(self._history)
        new._entries, new._unreported = self._entries, self._unreported
        return new

    def sync(self) -> None:
        """Lists the spec's templates, each with whatever history the cluster has for it."""
        if self._listed == self.root.checks:
            return
        dropped = [(check, self._result(check)) for check in self._listed[len(self.root.checks) :]]
        self._unreported += tuple((check, result) for check, result in dropped if result)
        self._listed = self.root.checks
        hidden = [check for check in self._listed if check in self._inherited]
        self._inherited = tuple(check for check in self._inherited if check not in hidden)
        hidden.sort(key=lambda check: self._history[check][0].nanoseconds)
        # Of an inherited history, only the newest entry is news.
        words = [self._sum_up(hidden[shown:]) for shown in range(1, len(hidden) + 1)]
        if not hidden and (word := self._sum_up()) != POLICY_REASON:
            words = [word]
        self._write_status(*words)

    def follow_the_spec(self) -> None:
        self.write(Verb.UPDATE)
        self.stage.begin(self._follow_on_the_cluster(), 5)

    def _follow_on_the_cluster(self) -> Script:
        while self.exists and not self._reachable():
            yield 5 * MINUTE
        if self.exists:
            self.catch_up()

    def catch_up(self) -> None:
        """A template that is back in the spec is evaluated afresh."""
        self.sync()
        for check in self._listed:
            if result := dict(self._unreported).get(check):
                self.report((check, result))

    def blank(self) -> Script:
        """Someone deletes the cluster's own copy, which is made again with no past."""
        self.sync()
        results = [(check, self._result(check) or Compliance.COMPLIANT) for check in self._listed]
        self._history, self._inherited, self.verdict = {}, (), None
        self._write_status()
        yield 5
        for check, result in results:
            if self.exists and not self._result(check):
                self.report((check, result))

    def enforce(self, check: PolicyCheck) -> Script:
        """A violation that is mended at once, within one write, and then found to be gone."""
        mended = f"notification - {_subject(check)} was updated successfully{_place(check)}"
        self.report((check, Compliance.NON_COMPLIANT), (check, Compliance.COMPLIANT), text=mended)
        yield 5
        if self.exists:
            self.report((check, Compliance.COMPLIANT))

    def wait_for_dependency(self) -> None:
        entry = self.root.entry
        text = f"Dependencies were not satisfied: 1 is still pending (Policy {entry.depends_on})"
        for check in entry.checks:
            if entry.ignores_pending:
                self.report((check, Compliance.COMPLIANT), text=f"{text} but ignorePending is true")
            else:
                self.report((check, Compliance.PENDING), text=text)

    def report(self, *results: tuple[PolicyCheck, Compliance], text: str | None = None) -> None:
        """Several results make one write. `text` is the wording of the last."""
        self.sync()
        words = []
        for number, (check, result) in enumerate(results, start=1):
            others = tuple(each for each in self._unreported if each[0] != check)
            self._unreported = others if check in self._listed else (*others, (check, result))
            if check not in self._listed:
                continue
            moment = self.stage.on_the_clock(self.stage.time + _CLOCK_SKEW)
            self._entries += 1
            nanoseconds = int(moment.timestamp() * 1e6) * 1000 + self._entries
            message = (
                f"{result}; {text if text and number == len(results) else _text(check, result)}"
            )
            entry = _HistoryLine(result, nanoseconds, stamp(moment), message)
            self._history[check] = (entry, *self._history.get(check, ()))[:_HISTORY]
            words.append(self._sum_up())
        if words:
            self._write_status(*words)

    def report_all(self, result: Compliance) -> None:
        self.report(*((check, result) for check in self.root.entry.checks))

    def _sum_up(self, silent: Collection[PolicyCheck] = ()) -> str:
        """Sets the verdict, and gives the word for what that changes."""
        latest = [None if check in silent else self._result(check) for check in self._listed]
        self.verdict = _overall(latest) or self.verdict
        before, self._last_verdict = self._last_verdict, self.verdict or self._last_verdict
        return self.verdict if self.verdict and self.verdict != before else POLICY_REASON

    def _result(self, check: PolicyCheck) -> Compliance | None:
        return self._history[check][0].result if check in self._history else None

    def _write_status(self, *words: str) -> None:
        self.write(Verb.STATUS, *words)
        self.root.summarise_soon()

    def managed_fields(self, content: Object) -> list[Object]:
        if not self.root.replica_fields and self.verdict:
            self.root.replica_fields = super().managed_fields(content)
        return self.root.replica_fields

    def content(self) -> Object:
        labels = {
            f"{_PREFIX}/root-policy": self.name,
            f"{_PREFIX}/cluster-name": self.cluster,
            f"{_PREFIX}/cluster-namespace": self.cluster,
        }
        details = [self._detail(check) for check in self._listed]
        return {
            "metadata": {"labels": labels, "annotations": self.root.annotations},
            "spec": self.root.spec,
            "status": without_empty({"compliant": self.verdict, "details": details}),
        }

    def _detail(self, check: PolicyCheck) -> Object:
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


def _text(check: PolicyCheck, result: Compliance) -> str:
    if result is Compliance.PENDING:
        return "Dependencies were not satisfied: 1 is still pending"
    if result is Compliance.COMPLIANT:
        return f"notification - {_subject(check)} found as specified{_place(check)}"
    return f"violation - {_subject(check)} found but not as specified{_place(check)}"


def _subject(check: PolicyCheck) -> str:
    kind = check.kind.lower()
    return f"{kind.removesuffix('y')}{'ies' if kind.endswith('y') else 's'} [{check.target}]"


def _place(check: PolicyCheck) -> str:
    return f" in namespace {check.namespace}" if check.namespace else ""


def _spec(entry: PolicyEntry, checks: Collection[PolicyCheck], overreaching: bool) -> Object:
    action = "enforce" if entry.enforced else "inform"
    options = without_empty({"ignorePending": entry.ignores_pending})
    compliance = "mustonlyhave" if overreaching else "musthave"
    definitions = (_template(entry, each, action, compliance) for each in checks)
    templates = [{"objectDefinition": each, **options} for each in definitions]
    spec: Object = {"disabled": False, "remediationAction": action, "policy-templates": templates}
    if entry.depends_on:
        dependency = {"apiVersion": POLICY.api_version, "kind": POLICY.name, "namespace": NAMESPACE}
        spec["dependencies"] = [dependency | {"name": entry.depends_on, "compliance": "Compliant"}]
    return spec


def _template(entry: PolicyEntry, check: PolicyCheck, action: str, compliance: str) -> Object:
    metadata = without_empty({"name": check.target, "namespace": check.namespace})
    wanted = {"apiVersion": check.api_version, "kind": check.kind, "metadata": metadata}
    return {
        "apiVersion": POLICY.api_version,
        "kind": "ConfigurationPolicy",
        "metadata": {"name": check.name},
        "spec": {
            "remediationAction": action,
            "severity": entry.severity,
            "object-templates": [{"complianceType": compliance, "objectDefinition": wanted}],
        },
    }
