"""Puts a story's writes into a real API server."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from fleetwire.simulator.policies import NAMESPACE
from fleetwire.simulator.writes import (
    KINDS,
    LIFECYCLE_KINDS,
    POLICY,
    ApiResource,
    Object,
    Verb,
    Write,
)
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.text import one_line

LABEL = "fleetwire.io/simulated"

_OURS_TO_SET = ("name", "namespace", "annotations", "finalizers")
_MAY_PASS = (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)


class HubWriter:
    """A fault that may pass is raised as `Unavailable`, and the same call can be made again."""

    def __init__(self, kubeconfig: Path) -> None:
        self._client = HubClient(kubeconfig)
        self.address = self._client.address
        self._versions: dict[str, str] = {}

    @cached_property
    def kinds(self) -> tuple[ApiResource, ...]:
        """The three that it must have, and those of `LIFECYCLE_KINDS` that it serves."""
        with _lasting_faults():
            return (*KINDS, *filter(self._serves, LIFECYCLE_KINDS))

    def prepare(self) -> int:
        """Refuses a hub with clusters of its own. Removes and counts an earlier run's objects."""
        with _lasting_faults():
            for kind in self.kinds:
                for found in self._list(kind, f"!{LABEL}"):
                    if kind is not POLICY or found["metadata"]["namespace"] == NAMESPACE:
                        raise self._not_ours(kind, found)
            earlier = [(kind, found) for kind in self.kinds for found in self._list(kind, LABEL)]
            for kind, found in earlier:
                self._remove(kind, found)
        return len(earlier)

    def apply(self, write: Write) -> None:
        kind, wanted = write.kind, _as_sent(write.object)
        with _lasting_faults():
            match write.verb:
                case Verb.CREATE:
                    self._create(kind, wanted)
                case Verb.UPDATE:
                    self._replace(kind, wanted)
                case Verb.STATUS:
                    self._replace(kind, wanted, kind.status_path)
                case Verb.DELETE:
                    self._send("DELETE", _path(kind, wanted))
                case Verb.REMOVE:
                    self._remove(kind, wanted)

    def _create(self, kind: ApiResource, wanted: Object) -> None:
        namespace = wanted["metadata"].get("namespace")
        if namespace:
            with _unless(HTTPStatus.CONFLICT):
                metadata = {"name": namespace, "labels": {LABEL: "true"}}
                self._client.json("POST", "/api/v1/namespaces", {"metadata": metadata})
        with _unless(HTTPStatus.CONFLICT):  # an earlier try got through, or `_refresh` objects
            created = self._client.json("POST", kind.path(namespace), wanted)
            self._versions[_path(kind, wanted)] = created["metadata"]["resourceVersion"]
        if _path(kind, wanted) not in self._versions:
            self._refresh(kind, wanted)
        if "status" in wanted:
            self._replace(kind, wanted, kind.status_path)

    def _replace(self, kind: ApiResource, wanted: Object, subresource: str = "") -> None:
        path = _path(kind, wanted)
        if path in self._versions:
            with _unless(HTTPStatus.CONFLICT):
                self._put(path, wanted, subresource)
                return
        self._refresh(kind, wanted)
        self._put(path, wanted, subresource)

    def _remove(self, kind: ApiResource, wanted: Object) -> None:
        path = _path(kind, wanted)
        with _unless(HTTPStatus.NOT_FOUND):
            self._send("DELETE", path)
            if wanted["metadata"].get("finalizers"):
                self._replace(kind, wanted | {"metadata": wanted["metadata"] | {"finalizers": []}})
        self._versions.pop(path, None)

    def _refresh(self, kind: ApiResource, wanted: Object) -> None:
        found = self._client.json("GET", _path(kind, wanted))
        if LABEL not in found["metadata"].get("labels", {}):
            raise self._not_ours(kind, found)
        self._versions[_path(kind, wanted)] = found["metadata"]["resourceVersion"]

    def _put(self, path: str, wanted: Object, subresource: str) -> None:
        metadata = wanted["metadata"] | {"resourceVersion": self._versions[path]}
        self._send("PUT", path, wanted | {"metadata": metadata}, subresource)

    def _send(self, method: str, path: str, body: object = None, subresource: str = "") -> None:
        answer = self._client.json(method, path + subresource, body)
        self._versions[path] = answer["metadata"].get("resourceVersion", "")

    def _serves(self, kind: ApiResource) -> bool:
        with _unless(HTTPStatus.NOT_FOUND), _unless(HTTPStatus.FORBIDDEN):
            self._client.json("GET", f"{kind.path()}?limit=1")
            return True
        return False

    def _list(self, kind: ApiResource, selector: str) -> Iterator[Object]:
        query = {"labelSelector": selector, "limit": "250"}
        while True:
            try:
                page = self._client.json("GET", f"{kind.path()}?{urlencode(query)}")
            except HubError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                crd = f"{kind.plural}.{kind.group}"
                raise Failure(f"{self.address} has no CRD {crd}; install it first") from None
            yield from page["items"]
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def _not_ours(self, kind: ApiResource, found: Object) -> Failure:
        return Failure(
            f"{self.address} holds the {kind.name} {one_line(found['metadata']['name'])}, which "
            "the simulator did not make. It plays only into a test API server of its own"
        )


def _path(kind: ApiResource, found: Object) -> str:
    return f"{kind.path(found['metadata'].get('namespace'))}/{found['metadata']['name']}"


def _as_sent(written: Object) -> Object:
    """The server picks the uid, the times and the rest of the metadata."""
    metadata = written["metadata"]
    kept = {key: metadata[key] for key in _OURS_TO_SET if key in metadata}
    return written | {"metadata": kept | {"labels": metadata.get("labels", {}) | {LABEL: "true"}}}


@contextmanager
def _unless(status: HTTPStatus) -> Iterator[None]:
    try:
        yield
    except HubError as error:
        if error.status != status:
            raise


@contextmanager
def _lasting_faults() -> Iterator[None]:
    try:
        yield
    except HubError as error:
        if 400 <= error.status < 500 and error.status not in _MAY_PASS:
            raise Failure(str(error)) from None
        raise
