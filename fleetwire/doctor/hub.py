"""The hub: reach, identity, each CRD and each right. Reviews are answered, and never stored."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from fleetwire.doctor.clocks import api_server_skew, check_api_server_clock
from fleetwire.doctor.findings import Check, Finding
from fleetwire_exporter.allowances import Allowance
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.kube.discovery import ApiDiscovery
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.api import Api
from fleetwire_exporter.tasks.outcomes import NotDone, TaskRefused
from fleetwire_exporter.tasks.rights import ON_THE_KIND, rights_for
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.tasks import Target

_SECONDS = 5.0
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_MAY_I = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_LEASES = "coordination.k8s.io"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    namespace: str = ""
    name: str = ""


class HubChecks:
    """`all_named` means that the user chose every kind, so that none may be out of reach."""

    def __init__(self, settings: ExportSettings, *, all_named: bool) -> None:
        self._settings = settings
        self._all_named = all_named
        self._user = "our account"
        self.uid: str | None = None
        self.clock_skew: float | None = None
        """Of the API server, against this machine."""

    def run(self) -> Iterator[Finding]:
        try:
            self._client = HubClient(self._settings.kubeconfig, self._settings.context)
        except Failure as failure:
            fix = "name the hub's kubeconfig with --kubeconfig, and its context with --context"
            yield Check("hub", "credentials").failed(failure, fix)
            return
        try:
            yield self._reach()
            yield self._identity()
            self.clock_skew = api_server_skew(self._client)
            yield check_api_server_clock(self.clock_skew)
            discovery = ApiDiscovery(self._client, seconds=60)
            yield from (self._kind(kind, discovery) for kind in self._settings.kinds)
            tasks = Api(self._client, lambda: None, {})
            for allowance in self._settings.allow_tasks:
                yield from self._task(allowance, tasks)
            if self._settings.leader_elect:
                yield self._lease()
            yield self._excess()
        except HubError as error:
            yield _unusable(error)

    @property
    def client(self) -> HubClient | None:
        """Once the hub has told who it is."""
        return self._client if self.uid else None

    def _reach(self) -> Finding:
        try:
            review = self._client.json("POST", _WHO_AM_I, {}, timeout=_SECONDS)
            self._user = review["status"]["userInfo"]["username"]
        except HubError as error:
            if error.status != HTTPStatus.NOT_FOUND:  # as before Kubernetes 1.28
                raise
        except (KeyError, TypeError):
            raise self._no_kubernetes() from None
        return Check("hub", "reach").ok(f"{self._client.address} knows us as {self._user}")

    def _identity(self) -> Finding:
        check = Check("hub", "identity")
        try:
            self.uid = self._client.identity()
        except HubError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            right = Right("get", "", "namespaces", name="kube-system")
            return check.failed("we may not get the namespace kube-system", self._grant([right]))
        return check.ok(f"kube-system has the uid {self.uid}")

    def _kind(self, kind: AnyKind, discovery: ApiDiscovery) -> Finding:
        check = Check("hub", kind.label)
        found = discovery.locate(kind)
        asked_for = self._all_named or kind.expected
        if found is None and kind.optional and not kind.expected:
            return check.skipped("not installed")
        plural = (found or kind).path.rpartition("/")[2]
        denied = self._denied([Right(verb, kind.group, plural) for verb in ("list", "watch")])
        if denied:
            detail = f"we may not {' or '.join(each.verb for each in denied)} {plural}"
            if kind.optional and not asked_for and denied[0].verb == "list":
                return check.warning(f"{detail}, so they are not exported", self._grant(denied))
            return check.failed(detail, self._grant(denied))
        crd = f"the CRD {plural}.{kind.group}"
        if found is None and kind.name == "ManagedCluster":
            fix = "point --kubeconfig at the hub and not at a managed cluster, or install the hub"
            return check.failed(f"{crd} is not installed, so this is no hub", fix)
        if found is None:
            fix = "install it, and it is picked up; or name the other kinds with --kind"
            return check.warning(f"{crd} is not installed", fix)
        if found.path != kind.path and not kind.optional:
            return check.failed(f"{crd} is not served in {kind.version}", "upgrade the CRD")
        if any(it.resource == kind.resource and it is not kind for it in built_in_kinds()):
            return check.ok("served, and read by your definition in place of the built-in kind")
        return check.ok("served, and we may list and watch it")

    def _task(self, allowance: Allowance, api: Api) -> Iterator[Finding]:
        check = Check("hub", f"tasks on {allowance.kind}:{allowance.namespace}")
        target = partial(Target, group=allowance.group, kind=allowance.kind, name="any")
        namespace = allowance.namespace
        try:
            try:
                found = api.locate(target(namespace="any"))
            except TaskRefused:  # the kind may have no namespace
                found, namespace = api.locate(target()), ""
        except (NotDone, ValueError) as fault:
            yield check.warning(fault, "install its CRD, or correct --allow-tasks")
            return
        if idle := self._why_idle(allowance, found.target):
            yield check.failed(f"it allows nothing, since {idle}", "correct --allow-tasks")
            return
        scope = "" if "*" in namespace else namespace
        faults = 0
        for need in rights_for(found.target, found.collection.rpartition("/")[2], allowance.verbs):
            place = "" if need.cluster_wide else scope
            rights = [Right(verb, need.group, need.resource, place) for verb in need.verbs]
            if not (denied := self._denied(rights)):
                continue
            faults += 1
            detail = f"we may not {' or '.join(each.verb for each in denied)} {need.resource}"
            fix = f"{self._grant(denied)}; or name other verbs than {', '.join(need.tasks)}"
            if scope != namespace and not need.cluster_wide:
                yield check.warning(f"{detail} in every namespace", f"in each that matches, {fix}")
            elif need.needed:
                yield check.warning(f"{detail}, which is needed {need.needed}", fix)
            else:
                yield check.failed(detail, fix)
        if not faults:
            yield check.ok("we have every right that they take")

    def _why_idle(self, allowance: Allowance, kind: Target) -> str | None:
        if kind.namespace and not allowance.namespace:
            return "the kind needs a namespace, or *"
        if not kind.namespace and kind.resource != "Namespace" and allowance.namespace.strip("*"):
            return "the kind has no namespace: write * in its place"
        alike = (each for each in self._settings.allow_tasks if each.kind == allowance.kind)
        if not any(each.verbs & ON_THE_KIND.keys() for each in alike):
            return f"{' and '.join(sorted(allowance.verbs))} can only add to other verbs"
        return None

    def _lease(self) -> Finding:
        check = Check("hub", "lease")
        namespace = self._settings.lease_namespace or self._client.namespace
        name = self._settings.topics.lease(self._settings.hub)
        rights = [Right(verb, _LEASES, "leases", namespace, name) for verb in ("get", "update")]
        if denied := self._denied([*rights, Right("create", _LEASES, "leases", namespace)]):
            verbs = " or ".join(each.verb for each in denied)
            return check.failed(
                f"we may not {verbs} the Lease {namespace}/{name}", self._grant(denied)
            )
        path = f"/apis/{_LEASES}/v1/namespaces/{namespace}/leases?dryRun=All"
        try:
            self._client.json("POST", path, {"metadata": {"name": name}})
        except HubError as error:
            if error.status != HTTPStatus.CONFLICT:
                return check.failed(error, "name a namespace that exists with --lease-namespace")
        return check.ok(f"we may hold {namespace}/{name}")

    def _excess(self) -> Finding:
        check = Check("hub", "least privilege")
        if self._denied([Right("list", "", "secrets")]):
            return check.ok("we may not list the hub's Secrets")
        fix = "run the exporter under an account of its own, as the chart does"
        return check.warning(f"{self._user} may read every Secret, which is never needed", fix)

    def _denied(self, rights: Sequence[Right]) -> list[Right]:
        return [right for right in rights if not self._may(right)]

    def _may(self, right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": subresource}
        review = self._client.json("POST", _MAY_I, {"spec": {"resourceAttributes": attributes}})
        with suppress(KeyError, TypeError):
            return bool(review["status"]["allowed"])
        raise self._no_kubernetes()

    def _grant(self, rights: Sequence[Right]) -> str:
        first = rights[0]
        role = f"a Role in {first.namespace}" if first.namespace else "a ClusterRole"
        names = f", resourceNames: [{first.name}]" if all(each.name for each in rights) else ""
        verbs = ", ".join(each.verb for each in rights)
        rule = (
            f'apiGroups: ["{first.group}"], resources: [{first.resource}]{names}, verbs: [{verbs}]'
        )
        return f"bind {self._user} to {role} with the rule {{{rule}}}"

    def _no_kubernetes(self) -> HubError:
        return HubError(f"{self._client.address} does not answer as a Kubernetes API does")


def _unusable(error: HubError) -> Finding:
    if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return Check("hub", "login").failed(error, "log in again, or give the account a new token")
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        fix = "put the hub's authority in the kubeconfig, and use a name that its certificate has"
        return Check("hub", "TLS").failed(error, fix)
    fix = "check the kubeconfig's server, and any firewall or NetworkPolicy on the way"
    return Check("hub", "reach").failed(error, fix)
