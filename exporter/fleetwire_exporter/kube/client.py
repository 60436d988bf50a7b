"""Raw requests to the hub."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse

from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kube.auth.credentials import Credentials
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import JSON

CONNECT_SECONDS = 5.0
READ_SECONDS = 15.0
BUSY_SECONDS = 8.0

_MOST_ANSWER_BYTES = 16 * 1024 * 1024  # a refusal can quote an object several times
_POOL_PREFIX = re.compile(r"^.*?(?:\(host=[^)]*\)|object at 0x\w+>)[:,] ")


class HubError(Unavailable):
    def __init__(self, message: str, status: int = 0, answer: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status; 0 if there was no answer."""
        self.answer = answer
        """As the hub sent it, so it may quote anything."""


class Severed(HubError):
    """The connection was refused or cut, as when the API server stops. Silence is not this."""


class HubClient:
    """Safe to share between threads."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._lock = threading.Lock()
        self._credentials = Credentials(kubeconfig, context)

    @property
    def address(self) -> str:
        return self._credentials.server

    @property
    def namespace(self) -> str:
        return self._credentials.context.namespace

    def identity(self) -> str:
        """The uid of kube-system, which lasts as long as the cluster does."""
        try:
            return str(self.json("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])
        except (KeyError, TypeError):
            raise HubError(f"{self.address} does not answer as a Kubernetes API does") from None

    def json(
        self,
        method: str,
        path: str,
        body: object = None,
        timeout: float = READ_SECONDS,
        content_type: str = JSON,
    ) -> Any:
        with self.request(
            method, path, body=body, timeout=timeout, content_type=content_type
        ) as response:
            data = response.read()
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            raise HubError(f"{self.address} does not answer as a Kubernetes API does") from None

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        *,
        body: object = None,
        timeout: float = READ_SECONDS,
        content_type: str = JSON,
    ) -> Iterator[BaseHTTPResponse]:
        """A successful response, unread. `timeout` limits each silence, not the whole."""
        target = f"{path}?{urlencode(query)}" if query else path
        send = partial(self._send, method, target, body, timeout, content_type)
        response = None
        try:
            response = send()
            deadline = time.monotonic() + min(timeout, BUSY_SECONDS)
            while (pause := _retry_after(response)) and time.monotonic() + pause < deadline:
                response.drain_conn()
                time.sleep(pause)
                response = send()
            if response.status == HTTPStatus.UNAUTHORIZED:
                response.drain_conn()
                self._reload()  # a token or certificate may have been replaced on disk
                response = send()
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise self._refusal(response)
            yield response
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # Its idle connections may be just as dead, and each costs a timeout.
            self._credentials.pool.clear()
            fault = HubError if isinstance(error, urllib3.exceptions.ReadTimeoutError) else Severed
            raise fault(f"cannot reach the hub at {self.address}: {_cause(error)}") from None
        finally:
            if response is not None:
                response.close()
                response.release_conn()

    def _reload(self) -> None:
        """Keeps to the context that we began with, whichever is current by now."""
        try:
            with self._lock:
                self._credentials = Credentials(self._kubeconfig, self._credentials.context.name)
        except Failure as failure:
            raise HubError(str(failure), HTTPStatus.UNAUTHORIZED) from None

    def _send(
        self, method: str, target: str, body: object, timeout: float, content_type: str
    ) -> BaseHTTPResponse:
        try:
            with self._lock:
                server, (pool, headers) = self.address, self._credentials.current()
        except Failure as failure:
            raise HubError(str(failure)) from None
        headers.update({"Accept": "application/json", "User-Agent": "fleetwire"})
        if body is not None:
            headers["Content-Type"] = content_type
        return pool.request(
            method,
            server + target,
            body=None if body is None else msgspec.json.encode(body),
            headers=headers,
            timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
            retries=False,
            preload_content=False,
        )

    def _refusal(self, response: BaseHTTPResponse) -> HubError:
        if response.status == HTTPStatus.UNAUTHORIZED:
            return HubError(f"the hub at {self.address} does not accept our credentials (401)", 401)
        answer = response.read(_MOST_ANSWER_BYTES)
        try:
            detail = str(msgspec.json.decode(answer)["message"])
        except (msgspec.DecodeError, KeyError, TypeError):
            detail = response.reason or ""
        message = f"the hub answered {response.status}: {one_line(clean_message(detail))}"
        return HubError(message, response.status, answer)


def _retry_after(response: BaseHTTPResponse) -> int:
    """A server that has just started, or is overloaded, says when to ask again."""
    seconds = response.headers.get("Retry-After", "")
    busy = response.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
    return int(seconds) if busy and seconds.isdecimal() else 0


def _cause(error: BaseException) -> str:
    inner = next((each for each in error.args if isinstance(each, BaseException)), error)
    return one_line(clean_message(_POOL_PREFIX.sub("", str(inner))))
