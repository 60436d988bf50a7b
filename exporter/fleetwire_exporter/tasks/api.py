"""The hub's API as one task uses it: objects of any kind, and errors that are safe to publish."""

from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from fleetwire_exporter.kinds.base import api_root
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.tasks.api_errors import explain_refusal
from fleetwire_exporter.tasks.outcomes import TaskDeferred, TaskFailed, TaskRefused
from fleetwire_schemas.tasks import Target

Object = dict[str, Any]

MANAGER = "fleetwire"
APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"

_REASONS = {400: "Invalid", 403: "Forbidden", 404: "NotFound", 409: "Conflict", 422: "Invalid"}


class Located(NamedTuple):
    target: Target
    collection: str

    @property
    def path(self) -> str:
        return f"{self.collection}/{quote(self.target.name, safe=':')}"


class Api:
    """`before_request` raises once we may no longer act. `discovered` outlives the task."""

    def __init__(
        self, client: HubClient, before_request: Callable[[], None], discovered: dict[str, Object]
    ) -> None:
        self._client = client
        self._before_request = before_request
        self._discovered = discovered

    def get(self, path: str, query: Mapping[str, str] | None = None) -> Object | None:
        try:
            return self._call("GET", path, query or {})
        except TaskFailed as failure:
            if failure.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def patch(
        self, path: str, body: Object, style: str, *, dry_run: bool = False, force: bool = False
    ) -> Object:
        query = _writing(dry_run) | ({"force": "true"} if force else {})
        return self._call("PATCH", path, query, body, style)

    def create(self, collection: str, body: Object, *, dry_run: bool = False) -> Object:
        return self._call("POST", collection, _writing(dry_run), body)

    def delete(self, path: str, preconditions: Mapping[str, str], *, dry_run: bool = False) -> None:
        options = {"preconditions": preconditions, "propagationPolicy": "Background"}
        self._call("DELETE", path, {}, options | ({"dryRun": ["All"]} if dry_run else {}))

    def locate(self, target: Target) -> Located:
        if not (found := self._kinds_like(target)):
            self._discovered.clear()
            found = self._kinds_like(target)
        if not found:
            version = f" in {target.version}" if target.version else ""
            hint = "" if target.version else " (a kind is written as in a manifest)"
            raise TaskFailed(
                "UnknownKind", f"the hub does not serve {target.resource}{version}{hint}"
            )
        if len(found) > 1:
            choices = " or ".join(f"{target.kind}.{group or 'core'}" for group in found)
            raise TaskRefused("Invalid", f"the kind is in more than one group: say {choices}")
        [(group, (version, resource))] = found.items()
        if resource["namespaced"] != bool(target.namespace):
            needs = "needs a namespace" if resource["namespaced"] else "takes no namespace"
            raise TaskRefused("Invalid", f"{target}: this kind {needs}")
        scope = f"/namespaces/{target.namespace}" if target.namespace else ""
        exact = replace(target, kind=resource["kind"], group=group, version=version)
        return Located(exact, f"{api_root(group, version)}{scope}/{resource['name']}")

    def _kinds_like(self, target: Target) -> dict[str, tuple[str, Object]]:
        found: dict[str, tuple[str, Object]] = {}
        for group, version in self._versions(target):
            try:
                resources = self._discover(api_root(group, version)).get("resources") or ()
            except TaskDeferred:
                if target.group is not None:
                    raise
                continue  # one broken extension server must not hide every other group
            for each in resources:
                if each["kind"].lower() == target.kind.lower() and "/" not in each["name"]:
                    found.setdefault(group, (version, each))
        return found

    def _versions(self, target: Target) -> Iterator[tuple[str, str]]:
        """Each group's preferred version comes first."""
        if target.group is not None and target.version:
            yield target.group, target.version
            return
        if not target.group:
            yield "", "v1"
        for group in self._discover("/apis").get("groups") or ():
            if target.group in (None, group["name"]):
                yield from ((group["name"], each["version"]) for each in group["versions"])

    def _discover(self, path: str) -> Object:
        if path not in self._discovered:
            self._discovered[path] = self.get(path) or {}
        return self._discovered[path]

    def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: object = None,
        style: str = "application/json",
    ) -> Object:
        self._before_request()
        url = f"{path}?{urlencode(query)}" if query else path
        try:
            answer: Object = self._client.json(method, url, body, content_type=style)
        except HubError as error:
            if error.status in (0, HTTPStatus.UNAUTHORIZED):  # told in our own words
                raise TaskDeferred("HubUnavailable", str(error)) from None
            status, message = explain_refusal(error.status, error.answer)
            if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise TaskDeferred("HubUnavailable", message) from None
            raise TaskFailed(_REASONS.get(status, "Rejected"), message, status) from None
        return answer


def _writing(dry_run: bool) -> dict[str, str]:
    always = {"fieldManager": MANAGER, "fieldValidation": "Strict"}
    return always | ({"dryRun": "All"} if dry_run else {})


def merged(original: Any, patch: Any) -> Any:
    """What a JSON merge patch makes of a value."""
    if not isinstance(patch, dict):
        return patch
    result = dict(original) if isinstance(original, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result
