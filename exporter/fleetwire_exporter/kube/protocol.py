"""The list and watch protocol: one request at a time, with objects left as raw JSON."""

import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from http import HTTPStatus
from io import BytesIO
from socket import SHUT_RD
from typing import TypeVar
from urllib.parse import quote

import msgspec
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError
from urllib3.util.ssltransport import SSLTransport

from fleetwire_exporter.kinds.base import AnyKind, Json, Shape
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.kube.discovery import Collection
from fleetwire_exporter.kube.pacing import paced_chunks

PAGE_OBJECTS = 500
UNPAGED = 0
MAX_OBJECT_BYTES = 16 * 1024 * 1024  # etcd stops at 1.5 MiB unless told otherwise
MAX_PAGE_BYTES = 1024 * 1024 * 1024
MAX_DEPTH = 200
LIST_SECONDS = 25.0
_REPLAYED_SECONDS = 0.25

_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')

Parsed = TypeVar("Parsed")


class _ListMetadata(Shape):
    resource_version: str = ""
    continuation: str | None = msgspec.field(default=None, name="continue")


class ListPage(Shape):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None


class WatchEvent(Shape):
    type: str
    object: msgspec.Raw


class _Versioned(Shape):
    metadata: _ListMetadata


class _Status(Shape):
    code: int = 0
    message: str = ""


_pages = msgspec.json.Decoder(ListPage)
_events = msgspec.json.Decoder(WatchEvent)
_versions = msgspec.json.Decoder(_Versioned)
_statuses = msgspec.json.Decoder(_Status)


def list_pages(
    client: HubClient,
    kind: AnyKind | Collection,
    selector: str | None = None,
    limit: int = PAGE_OBJECTS,
) -> Iterator[ListPage]:
    """No resourceVersion is asked for: with 0, the server would ignore the limit."""
    query: dict[str, object] = {"limit": limit} | ({"labelSelector": selector} if selector else {})
    while True:
        page = _page(client, kind.path, query)
        yield page
        if not page.metadata.continuation:
            return
        query["continue"] = page.metadata.continuation


def list_one(client: HubClient, kind: Collection, namespace: str, name: str) -> ListPage:
    """As cheap as a get, to which we have no right."""
    root, _, plural = kind.path.rpartition("/")
    path = f"{root}/namespaces/{quote(namespace, safe='')}/{plural}" if namespace else kind.path
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    return _page(client, path, {"limit": 1, "fieldSelector": f"metadata.name={escaped}"})


def _page(client: HubClient, path: str, query: dict[str, object]) -> ListPage:
    with client.request("GET", path, query, timeout=LIST_SECONDS) as response:
        body = bytearray()
        for chunk in response.stream(1 << 20):
            body += chunk
            if len(body) > MAX_PAGE_BYTES:
                raise HubError(f"a page of the list is larger than {MAX_PAGE_BYTES:,} bytes")
    return _decode(_pages, body)


def open_watch(
    client: HubClient, kind: AnyKind | Collection, resource_version: str, seconds: int
) -> AbstractContextManager[BaseHTTPResponse]:
    """The server ends it after `seconds`. If it does not, the connection is taken for dead."""
    query = {
        "watch": "true",
        "resourceVersion": resource_version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
    }
    return client.request("GET", kind.path, query, timeout=seconds + 5)


def last_replayed(client: HubClient, kind: Collection, resource_version: str) -> str | None:
    """The version of the last change that a watch gives at once."""
    version = None
    with open_watch(client, kind, resource_version, 1) as response:
        timer = threading.Timer(_REPLAYED_SECONDS, hang_up, [response])
        timer.start()
        with suppress(HubError, HTTPError, OSError):
            for lines in filter(None, watch_lines(response)):
                event = watch_event(lines[-1])
                version = version if event.type == "BOOKMARK" else version_of(event.object)
        timer.cancel()
    return version


def hang_up(response: BaseHTTPResponse) -> None:
    """From another thread, ends a blocked read."""
    with suppress(OSError, RuntimeError, ValueError):
        sock = getattr(response.connection, "sock", None)
        if isinstance(sock, SSLTransport):  # through an https:// proxy; urllib3 cannot end those
            sock.socket.shutdown(SHUT_RD)
        else:
            response.shutdown()


def watch_lines(response: BaseHTTPResponse) -> Iterator[list[bytes]]:
    """The whole lines of each read, and at the end one that was cut off."""
    pending = bytearray()
    for chunk in paced_chunks(response):
        lines = BytesIO(chunk).readlines()  # far quicker than `split`
        rest = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[0], pending = bytes(pending) + lines[0], bytearray()
            yield [line for line in lines if not line.isspace()]
        pending += rest
        if len(pending) > MAX_OBJECT_BYTES:
            raise HubError(
                f"an object is larger than the limit of {MAX_OBJECT_BYTES:,} bytes",
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            )
    if pending.strip():
        yield [bytes(pending)]


def version_of(raw: msgspec.Raw) -> str:
    return _decode(_versions, raw).metadata.resource_version


def watch_event(line: bytes) -> WatchEvent:
    """Raises for an ERROR event, such as 410 inside a 200, and for a line that was cut off."""
    event = _decode(_events, line)
    if event.type == "ERROR":
        status = _decode(_statuses, event.object)
        raise HubError(f"the watch ended with {status.code}: {status.message[:500]}", status.code)
    return event


def _decode(decoder: msgspec.json.Decoder[Parsed], data: Json | bytearray) -> Parsed:
    try:
        try:
            return decoder.decode(data)
        except RecursionError:
            return decoder.decode(flattened(bytes(data)))
    except msgspec.DecodeError as error:
        raise HubError(f"the hub's answer is not what Kubernetes sends: {error}") from None


def flattened(data: bytes) -> bytes:
    """JSON with null in place of what is nested too deep. No field that we read lies there."""
    kept = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [data[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"".join([*kept, data[start:]])
