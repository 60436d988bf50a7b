"""A stand-in for a schema registry, on loopback, that holds its clients to Confluent's API."""

import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

BASE = "/apis/ccompat/v7"
MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"


class Registry(ThreadingHTTPServer):
    """Set `outage` to an HTTP status, `login` to the header it wants, or `read_only`."""

    def __init__(self, identity=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.server_port}{BASE}"
        self.schemas, self.subjects = {}, {}
        self.outage = self.login = None
        self.read_only = False
        self.requests = 0
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, subject, text):
        schema_id = self._id_of(text) or 100 + len(self.schemas)
        self.schemas[schema_id] = text
        self.subjects.setdefault(subject, []).append(schema_id)
        return schema_id

    def answer(self, method, path, headers, body):
        self.requests += 1
        if self.outage:
            return self.outage, {}
        if self.login and headers["Authorization"] != self.login:
            return _error(401, "Unauthorized")
        if method == "GET" and (asked := re.fullmatch(rf"{BASE}/schemas/ids/(\d+)", path)):
            text = self.schemas.get(int(asked[1]))
            return (200, {"schema": text}) if text else _error(40403, "Schema not found")
        if method == "POST" and (
            asked := re.fullmatch(rf"{BASE}/subjects/([^/]+)(/versions)?", path)
        ):
            if headers["Content-Type"] != MEDIA_TYPE:
                return _error(415, "Unsupported Media Type")
            return (self._register if asked[2] else self._look_up)(
                asked[1], json.loads(body)["schema"]
            )
        compared = rf"{BASE}/compatibility/subjects/([^/]+)/versions(/latest)?(\?verbose=true)?"
        if method == "POST" and (asked := re.fullmatch(compared, path)):
            if asked[2] and asked[1] not in self.subjects:
                return _error(40402, "Version not found")
            fits = self._is_compatible(asked[1], json.loads(json.loads(body)["schema"]))
            return 200, {"is_compatible": fits, "messages": [] if fits else ["a field is new"]}
        return _error(404, "Not Found")

    def _id_of(self, text):
        return next((number for number, each in self.schemas.items() if each == text), None)

    def _look_up(self, subject, text):
        if subject not in self.subjects:
            return _error(40401, "Subject not found")
        if self._id_of(text) not in self.subjects[subject]:
            return _error(40403, "Schema not found")
        return 200, {"subject": subject, "id": self._id_of(text), "schema": text}

    def _register(self, subject, text):
        if self.read_only:
            return _error(403, "Forbidden")
        try:
            fastavro.parse_schema(new := json.loads(text))
        except Exception:
            return _error(42201, "Invalid schema")
        if not self._is_compatible(subject, new):
            return _error(409, "incompatible with an earlier schema")
        return 200, {"id": self.add(subject, text)}

    def _is_compatible(self, subject, new):
        for latest in self.subjects.get(subject, [])[-1:]:  # BACKWARD, as far as fields go
            known = {field["name"] for field in json.loads(self.schemas[latest])["fields"]}
            if any("default" not in each and each["name"] not in known for each in new["fields"]):
                return False
        return True


def _error(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, answer = self.server.answer(self.command, self.path, self.headers, body)
        self.send_response(status)
        self.send_header("Content-Type", MEDIA_TYPE)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = respond  # noqa: N815

    def log_message(self, *_):
        pass
