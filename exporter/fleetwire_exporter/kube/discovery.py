"""Asks the hub's discovery where the optional kinds are, once for all of them."""

import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from fleetwire_exporter.kinds.base import AnyKind, api_root
from fleetwire_exporter.kinds.resources.payloads import is_secret
from fleetwire_exporter.kube.client import HubClient, HubError


class Collection(NamedTuple):
    path: str


class ApiDiscovery:
    """Safe to share between threads. An answer is used again for `seconds`."""

    def __init__(self, client: HubClient, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._lock = threading.Lock()
        self._answers: dict[str, tuple[float, dict[str, Any]]] = {}

    def locate(self, kind: AnyKind) -> Collection | None:
        """In our version if the hub serves it, else in the one that the hub prefers."""
        for version in sorted(self._versions(kind.group), key=lambda each: each != kind.version):
            root = api_root(kind.group, version)
            for resource in self._get(root).get("resources") or ():
                plural = resource["name"]
                is_named = kind.name.lower() in (resource["kind"].lower(), plural)
                if is_named and "/" not in plural and not is_secret(plural):
                    return Collection(f"{root}/{plural}")
        return None

    def rules_out(self, kind: AnyKind) -> bool:
        """Whether discovery answers, and does not know the kind."""
        return "groups" in self._get("/apis") and self.locate(kind) is None

    def _versions(self, group: str) -> Iterator[str]:
        if not group:
            yield "v1"
            return
        for each in self._get("/apis").get("groups") or ():
            if each["name"] == group:
                yield from (version["version"] for version in each["versions"])

    def _get(self, path: str) -> dict[str, Any]:
        with self._lock:
            known = self._answers.get(path)
            if known is None or time.monotonic() - known[0] > self._seconds:
                try:
                    answer = self._client.json("GET", path)
                except HubError as error:
                    if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                        raise
                    answer = {}
                known = self._answers[path] = (time.monotonic(), answer)
            return known[1]
