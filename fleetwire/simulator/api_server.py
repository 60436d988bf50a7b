"""A read-only Kubernetes API server in memory, on loopback: get, list and watch."""

import itertools
import re
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import yaml
from msgspec import Raw, json

from fleetwire.simulator.store import Expired, Selection, Store
from fleetwire.simulator.writes import KINDS, ApiResource, Object, Write
from fleetwire_runtime.selectors import Selector

_PATH = re.compile(
    r"/apis/(?P<api>[^/]+/[^/]+)(/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)(/(?P<name>[^/]+))?"
)
_OPEN_LISTS = 32
_WATCH_SECONDS = 1800
_BOOKMARK_SECONDS = 2


class ApiServer(ThreadingHTTPServer):
    """Serves from a thread while its `with` block lasts. It asks for no credentials."""

    request_queue_size = 128

    def __init__(self, *, history: int = 10_000, kinds: Sequence[ApiResource] = KINDS) -> None:
        """A watch that falls more than `history` changes behind may get 410 Gone."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.uid = str(uuid.uuid4())
        self.kinds = {(kind.api_version, kind.plural): kind for kind in kinds}
        self.store = Store(history)
        self.open_lists: dict[int, tuple[int, list[bytes]]] = {}
        self._list_numbers = itertools.count(1)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()
        self.shutdown()
        self.server_close()

    def apply(self, write: Write) -> None:
        self.store.apply(write)

    def expire(self) -> None:
        """Every watch and every unfinished list now gets 410 Gone."""
        with self._lock:
            self.open_lists.clear()
        self.store.expire()

    def write_kubeconfig(self, path: Path) -> Path:
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "simulated", "cluster": {"server": self.url}}],
            "users": [{"name": "reader", "user": {}}],
            "contexts": [{"name": "hub", "context": {"cluster": "simulated", "user": "reader"}}],
            "current-context": "hub",
        }
        path.write_text(yaml.safe_dump(config))
        return path

    def open_list(self, scope: Selection) -> int:
        """Holds a snapshot for the list's later pages."""
        snapshot = self.store.snapshot(scope)
        with self._lock:
            number = next(self._list_numbers)
            self.open_lists[number] = snapshot
            self.open_lists.pop(number - _OPEN_LISTS, None)
        return number

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # clients hang up on watches
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ApiServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        try:
            self._route(address.path, dict(parse_qsl(address.query)))
        except ValueError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, "BadRequest", str(error))

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""

    def _route(self, path: str, query: dict[str, str]) -> None:
        if path == "/api/v1/namespaces/kube-system":
            metadata = {"name": "kube-system", "uid": self.server.uid}
            return self._send({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        match = _PATH.fullmatch(path)
        kind = self.server.kinds.get((match["api"], match["plural"])) if match else None
        if match and kind and not match["name"]:
            if "fieldSelector" in query:
                raise ValueError("the simulator takes no fieldSelector")
            scope = Selection(
                kind, match["namespace"], Selector.parse(query.get("labelSelector", ""))
            )
            watching = query.get("watch", "").lower() in ("1", "true")
            return self._watch(scope, query) if watching else self._list(scope, query)
        found = match and kind and self.server.store.get(kind, match["namespace"], match["name"])
        if found:
            return self._send(Raw(found))
        return self._refuse(HTTPStatus.NOT_FOUND, "NotFound", "the resource could not be found")

    def _list(self, scope: Selection, query: dict[str, str]) -> None:
        limit = max(int(query.get("limit", 0)), 0)
        if "continue" in query:
            number, first = map(int, query["continue"].split("-"))
        else:
            number, first = self.server.open_list(scope), 0
        snapshot = self.server.open_lists.get(number)
        if snapshot is None:
            return self._refuse(HTTPStatus.GONE, "Expired", "the continue token is too old")
        version, items = snapshot
        end = first + limit if limit else len(items)
        metadata = {"resourceVersion": str(version), "continue": ""}
        if end < len(items):
            metadata["continue"] = f"{number}-{end}"
        else:
            self.server.open_lists.pop(number, None)
        header = {"apiVersion": scope.kind.api_version, "kind": f"{scope.kind.name}List"}
        return self._send(header | {"metadata": metadata, "items": [*map(Raw, items[first:end])]})

    def _watch(self, scope: Selection, query: dict[str, str]) -> None:
        store = self.server.store
        deadline = time.monotonic() + (int(query.get("timeoutSeconds", 0)) or _WATCH_SECONDS)
        version = int(query.get("resourceVersion", 0))
        present: list[bytes] = []
        if not version:
            version, present = store.snapshot(scope)
        self._begin(HTTPStatus.OK, "Transfer-Encoding", "chunked")
        self._stream([("ADDED", Raw(encoded)) for encoded in present])
        bookmarks = query.get("allowWatchBookmarks", "").lower() in ("1", "true")
        try:
            self._follow(scope, version, deadline, bookmarks)
        except Expired as expired:
            self._stream([("ERROR", _status(HTTPStatus.GONE, "Expired", str(expired)))])
        self.wfile.write(b"0\r\n\r\n")

    def _follow(self, scope: Selection, version: int, deadline: float, bookmarks: bool) -> None:
        store = self.server.store
        bookmark_due = time.monotonic() + _BOOKMARK_SECONDS
        while not store.closed and time.monotonic() < deadline:
            wait = min(deadline, bookmark_due) - time.monotonic()
            version, changes = store.changes_after(scope.kind, version, wait)
            typed = ((scope.event_type(change), change) for change in changes)
            self._stream([(name, Raw(change.after.encoded)) for name, change in typed if name])
            if time.monotonic() >= bookmark_due:
                bookmark_due = time.monotonic() + _BOOKMARK_SECONDS
                if bookmarks:
                    header: Object = {"apiVersion": scope.kind.api_version, "kind": scope.kind.name}
                    mark = header | {"metadata": {"resourceVersion": str(version)}}
                    self._stream([("BOOKMARK", mark)])

    def _stream(self, events: list[tuple[str, Raw]] | list[tuple[str, Object]]) -> None:
        for first in range(0, len(events), 100):
            lines = [{"type": name, "object": obj} for name, obj in events[first : first + 100]]
            chunk = json.Encoder().encode_lines(lines)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _refuse(self, code: HTTPStatus, reason: str, message: str) -> None:
        self._send(_status(code, reason, message), code)

    def _send(self, body: object, code: HTTPStatus = HTTPStatus.OK) -> None:
        encoded = json.encode(body)
        self._begin(code, "Content-Length", str(len(encoded)))
        self.wfile.write(encoded)

    def _begin(self, code: HTTPStatus, framing: str, value: str) -> None:
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header(framing, value)
        self.end_headers()


def _status(code: HTTPStatus, reason: str, message: str) -> Object:
    header: Object = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"}
    return header | {"code": int(code), "reason": reason, "message": message}
