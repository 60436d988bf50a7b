"""Rulebooks, events and a webhook target for the runner's tests."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import yaml

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.runner import Runner
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_runtime.kafka import KafkaSettings
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, in_thread, produce

IMPORTED = 'event.body.reason == "Imported"'
SAY_CLUSTER = {"debug": {"msg": "{{ event.body.clusterName }}"}}
SAME_CLUSTER = "event.body.clusterName == events.start.body.clusterName"


def rule(condition, action=None, name="hit", **more):
    key = "actions" if isinstance(action, list) else "action"
    return {"name": name, "condition": condition, key: action or {"none": None}, **more}


def overdue(timeout, action=None):
    entries = [
        'events.start << event.body.reason == "ProvisionStarted"',
        f'event.body.reason == "ProvisionCompleted" and {SAME_CLUSTER}',
    ]
    say = {"debug": {"msg": "overdue {{ events.start.body.clusterName }}"}}
    return rule({"not_all": entries, "timeout": timeout}, action or say, "overdue")


def ruleset(*rules, **more):
    return {"name": "fleet", "hosts": "localhost", "rules": list(rules), **more}


def loaded(*rules, variables=None, **more):
    document = Document(Path("rules.yml"), "", ruleset(*rules, **more))
    return load_rulebook(document, variables or {}, for_case=True)


def ago(**period):
    return datetime.now(UTC) - timedelta(**period)


class Bench:
    """A rulebook file, a database, and the topics of the hubs whose names begin with `hub`."""

    def __init__(self, kafka, hub, folder, database=None, **topic):
        self.kafka = kafka
        self.hub = hub
        self.topic = f"gh-status.{hub}"
        self.path = folder / "rules.yml"
        self.database = database or str(folder / "fleetwire.db")
        create_topic(kafka, self.topic, **topic)

    def write(self, *rules, source=None, **more):
        sources = [{"ansible.eda.kafka": source or {"topic_pattern": f"{self.topic}.*"}}]
        self.path.write_text(yaml.safe_dump([ruleset(*rules, sources=sources, **more)]))

    def send(self, *events, topic=None):
        produce(self.kafka.bootstrap, topic or self.topic, events)

    def command(self, *flags):
        where = ("--kafka", self.kafka.bootstrap, "--db", self.database)
        return "rules", "run", self.path, *where, *flags

    def run_command(self, *flags, **options):
        return fleetwire(*self.command("--once", *flags), **options)

    @contextmanager
    def service(self, *flags, until="the rules are running", **options):
        with Service(*self.command(*flags), **options) as service:
            eventually(lambda: until in service.stderr, timeout=60)
            yield service

    def runner(self, lines, **settings):
        settings = {"database": self.database, "from_beginning": True, **settings}
        settings.setdefault("kafka", KafkaSettings(self.kafka.bootstrap))
        return Runner(
            RunnerSettings(rulebook=self.path, **settings),
            write=lambda text: lines.extend(text.split("\n")),
        )

    def once(self, **settings):
        """One run in this process, to the end of the topics. Returns what it printed."""
        lines = []
        self.runner(lines, once=True, **settings).run(threading.Event())
        return lines

    @contextmanager
    def running(self, **settings):
        lines = []
        runner = self.runner(lines, **settings)
        with in_thread(runner.run):
            eventually(lambda: not runner.problems())
            yield lines

    def actions(self):
        return fleetwire_json("actions", "list", "--db", self.database)


class Request(NamedTuple):
    key: str
    body: dict
    headers: dict


class Target:
    """A webhook's receiver. `answer` gives the status for a request, and may take its time."""

    def __init__(self):
        self.requests = []
        self.answer = lambda request: 200
        target = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(length := int(self.headers["Content-Length"]))
                if len(raw) < length:
                    return  # the sender was killed
                request = Request(self.headers["Idempotency-Key"], json.loads(raw), self.headers)
                target.requests.append(request)
                self.send_response(target.answer(request))
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def action(self, **more):
        body = {"cluster": "{{ event.body.clusterName }}", "message": "{{ event.body.message }}"}
        return {"webhook": {"url": self.url, "body": body, **more}}

    def bodies(self, field="cluster"):
        return [request.body[field] for request in self.requests]
