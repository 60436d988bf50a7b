"""Leader election on a Kubernetes Lease."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.text import one_line

log = get_logger(__name__)

_POLL_SECONDS = 0.5


class LeaseLost(Exception):
    """Another exporter may be publishing by now."""


class Lease:
    """Each side measures time by its own clock, so clocks need not agree.

    The holder stops two thirds of a duration after it began its last good renewal. A standby
    takes over only when it has seen no renewal for a whole duration.
    """

    def __init__(
        self, client: HubClient, namespace: str, name: str, me: str, seconds: float
    ) -> None:
        self._client = client
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._name = name
        self._me = me
        self._seconds = seconds
        self._good_until = 0.0
        self._last_seen: tuple[str | None, float] = (None, 0.0)
        self._live_holder: str | None = None
        self._has_answered = False
        self.problem: str | None = None

    def check(self) -> None:
        if time.monotonic() >= self._good_until:
            raise LeaseLost

    def acquire(self, stop: threading.Event, *, once: bool, beat: Callable[[], None]) -> bool:
        """Waits its turn; under `once`, only for a holder that is dead. False if stopped first."""
        while not self._try():
            beat()
            if once and self.problem:
                raise Failure(self.problem)
            if once and self._live_holder:
                raise Failure(
                    f"the exporter {one_line(self._live_holder)} holds the lease {self._name} "
                    "and is running, so --once would never get its turn"
                )
            if stop.wait(_POLL_SECONDS):
                return False
        return True

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renews it meanwhile, and frees it at the end so that a standby need not wait."""
        done = threading.Event()
        renewer = threading.Thread(target=self._renew, args=[done], name="lease", daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            self._good_until = 0.0
            with suppress(HubError):
                lease = self._request("GET", self._name)
                if lease["spec"].get("holderIdentity") == self._me:
                    lease["spec"]["holderIdentity"] = None
                    self._request("PUT", self._name, lease)

    def _renew(self, done: threading.Event) -> None:
        # A lease that lapsed is not taken again here: another may have published in between.
        while not done.wait(self._seconds / 6) and time.monotonic() < self._good_until:
            self._try(renewing=True)

    def _try(self, *, renewing: bool = False) -> bool:
        began = time.monotonic()
        try:
            won = self._write(renewing)
        except HubError as error:
            if error.status == HTTPStatus.CONFLICT:
                return False
            problem = f"cannot use the lease {self._name}: {error}"
            if not self._has_answered and error.status in (
                HTTPStatus.FORBIDDEN,
                HTTPStatus.NOT_FOUND,
            ):
                raise Failure(problem) from None
            if problem != self.problem:
                log.warning("the lease cannot be reached", cause=str(error))
            self.problem = problem
            return False
        self._has_answered, self.problem = True, None
        self._good_until = began + self._seconds * 2 / 3 if won else 0.0
        return won

    def _write(self, renewing: bool) -> bool:
        try:
            lease = self._request("GET", self._name)
        except HubError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._request("POST", "", {"metadata": {"name": self._name}, "spec": self._claim({})})
            return True
        spec = lease.get("spec") or {}
        holder = spec.get("holderIdentity")
        if holder != self._me and (renewing or (holder and not self._has_lapsed(lease))):
            return False
        self._request("PUT", self._name, lease | {"spec": self._claim(spec)})
        return True

    def _has_lapsed(self, lease: dict[str, Any]) -> bool:
        version = lease["metadata"]["resourceVersion"]
        if version != self._last_seen[0]:
            if self._last_seen[0] is not None:
                self._live_holder = lease["spec"]["holderIdentity"]
            self._last_seen = (version, time.monotonic())
        duration = lease["spec"].get("leaseDurationSeconds") or self._seconds
        return bool(time.monotonic() - self._last_seen[1] > duration)

    def _claim(self, spec: dict[str, Any]) -> dict[str, Any]:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {
            "holderIdentity": self._me,
            "renewTime": now,
            "leaseDurationSeconds": math.ceil(self._seconds),
        }
        if spec.get("holderIdentity") != self._me:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return spec | claim

    def _request(self, method: str, name: str, body: object = None) -> Any:
        path = f"{self._collection}/{name}".rstrip("/")
        return self._client.json(method, path, body, timeout=max(1.0, self._seconds / 4))
