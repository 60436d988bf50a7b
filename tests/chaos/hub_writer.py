"""Makes each write exactly once, on an API server that dies or freezes in the middle of it."""

import time
from contextlib import suppress

import httpx

from tests.chaos.record import Key, key_of
from tests.chaos.story import Step, Write
from tests.servers.kube_client import HUB_CRDS, ApiError, Object

_PATIENCE_SECONDS = 180
_OUR_MISTAKE = (httpx.codes.BAD_REQUEST, httpx.codes.UNPROCESSABLE_ENTITY)


class HubWriter:
    """The only writer of its objects, so a version that has moved means that its write is in.

    Each write names the version that it follows: a copy that a frozen server still holds can
    land in place of the retry, but never as well as it.
    """

    def __init__(self, http: httpx.Client, timeout: float = 5) -> None:
        self._http = http
        self._timeout = timeout
        self._objects: dict[Key, Object | None] = {}
        self.landed_unanswered = 0

    def write(self, step: Step) -> str:
        """Returns the object's uid, once the write is certain."""
        key = key_of(step.object)
        before = self._objects.get(key)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with suppress(httpx.TransportError):
                response = self._send(step, before)
                if response.status_code in _OUR_MISTAKE:
                    raise ApiError(response)
                if response.is_success:
                    after = None if step.write is Write.REMOVE else response.json()
                    break
            after = self._read_back(step, deadline)
            if _version(after) != _version(before):
                self.landed_unanswered += 1
                break
        self._objects[key] = after
        return (after or before)["metadata"]["uid"]

    def forget(self, key: Key) -> None:
        """For an object that a restore took away."""
        del self._objects[key]

    def _send(self, step: Step, before: Object | None) -> httpx.Response:
        wanted = step.object.snapshot()
        path = f"{_collection(step)}/{step.object.name}"
        match step.write:
            case Write.CREATE:
                request = "POST", _collection(step), wanted  # the server sets its own uid and time
            case Write.STATUS:
                request = "PUT", f"{path}/status", before | {"status": wanted["status"]}
            case Write.SPEC:
                request = "PUT", path, before | {"spec": wanted["spec"]}
            case Write.LABELS:
                relabelled = before["metadata"] | {"labels": wanted["metadata"]["labels"]}
                request = "PUT", path, before | {"metadata": relabelled}
            case Write.REMOVE if before["metadata"].get("finalizers"):
                released = before["metadata"] | {"finalizers": []}
                request = "PUT", path, before | {"metadata": released}
            case Write.REMOVE | Write.BEGIN_DELETING:
                request = "DELETE", path, {"preconditions": {"resourceVersion": _version(before)}}
        method, target, body = request
        return self._http.request(method, target, json=body, timeout=self._timeout)

    def _read_back(self, step: Step, deadline: float) -> Object | None:
        name = step.object.name
        while time.monotonic() < deadline:
            time.sleep(0.2)
            with suppress(httpx.TransportError, ValueError):
                response = self._http.get(f"{_collection(step)}/{name}", timeout=self._timeout)
                answer = response.json()
                if response.is_success:
                    return answer
                # A server that is starting can answer 404 for the whole kind.
                missing = response.status_code == httpx.codes.NOT_FOUND
                if missing and answer.get("details", {}).get("name") == name:
                    return None
        raise TimeoutError(f"the API server took no write to {key_of(step.object)}")


def _collection(step: Step) -> str:
    plural, _, group = HUB_CRDS[step.object.kind].partition(".")
    scope = f"/namespaces/{step.object.namespace}" if step.object.namespace else ""
    return f"/apis/{group}/v1{scope}/{plural}"


def _version(obj: Object | None) -> str | None:
    return obj and obj["metadata"]["resourceVersion"]
