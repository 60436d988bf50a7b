"""An API server with ManagedClusters only, for answers that a real one cannot be made to give."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from fleetwire_exporter.kinds import MANAGED_CLUSTER
from tests.servers.ports import LOOPBACK


@dataclass
class Answer:
    body: bytes = b""
    status: int = 200
    chunked: bool = True
    hangs: bool = False
    """After the body, the socket stays open and silent."""
    headers: dict = field(default_factory=dict)


def at_version(obj, version):
    snapshot = obj.snapshot()
    snapshot["metadata"]["resourceVersion"] = version
    return snapshot


def page(version, *items, more=None):
    metadata = {"resourceVersion": version, "continue": more}
    return Answer(json.dumps({"metadata": metadata, "items": items}).encode())


def stream(*events, **manner):
    lines = (json.dumps({"type": verb, "object": obj}) + "\n" for verb, obj in events)
    return Answer("".join(lines).encode(), **manner)


class ScriptedHub(ThreadingHTTPServer):
    """Gives `lists` and `watches` in turn. The last list repeats, and further watches hang.

    The exporter's probes, which only ask whether a kind answers, are not scripted or recorded.
    """

    def __init__(self, kubeconfig):
        super().__init__((LOOPBACK, 0), _Handler)
        self.lists, self.watches = deque(), deque()
        self.asked = []
        """"list", or the version that a watch asked for."""
        self.uid = "scripted"
        self.closing = threading.Event()
        self.settings = {"kubeconfig": kubeconfig, "kinds": (MANAGED_CLUSTER,)}
        server = f"http://{LOOPBACK}:{self.server_port}"
        config = {
            "clusters": [{"name": "hub", "cluster": {"server": server}}],
            "contexts": [{"name": "hub", "context": {"cluster": "hub"}}],
            "current-context": "hub",
        }
        kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The exporter hangs up whenever it likes."""

    def answer(self, path, query):
        if path.endswith("kube-system"):
            return Answer(json.dumps({"metadata": {"uid": self.uid}}).encode())
        if query.get("limit") == "1" or query.get("resourceVersion") == "probe":
            return page("probe")
        self.asked.append(query["resourceVersion"] if "watch" in query else "list")
        if "watch" not in query:
            return self.lists.popleft() if len(self.lists) > 1 else self.lists[0]
        return self.watches.popleft() if self.watches else Answer(hangs=True)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        answer = self.server.answer(url.path, dict(parse_qsl(url.query)))
        body = answer.body
        framing = {"Transfer-Encoding": "chunked"} if answer.chunked else {}
        if answer.chunked:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            body += b"" if answer.hangs else b"0\r\n\r\n"
        self.send_response(answer.status)
        for name, value in (answer.headers | framing | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if answer.hangs:
            self.server.closing.wait()

    def log_message(self, *_):
        pass
