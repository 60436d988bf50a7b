import json
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import yaml

from fleetwire_consumers.rules.runner import Runner
from fleetwire_consumers.rules.settings import RunnerSettings
from tests.rules.support import rule, ruleset
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.waiting import eventually
from tests.support import in_thread

SHOW_ALL = rule("event.meta is defined", {"print_event": None})


class Door:
    """A rulebook with no Kafka, a port for it, and what its runner has printed."""

    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.url = f"http://{LOOPBACK}:{port}"
        self.path = folder / "rules.yml"
        self.database = str(folder / "fleetwire.db")
        self.lines = []

    def write(self, *sources, rules=(SHOW_ALL,)):
        self.path.write_text(yaml.safe_dump([ruleset(*rules, sources=list(sources))]))

    def webhook(self, **arguments):
        return {"ansible.eda.webhook": {"port": self.port, **arguments}}

    def runner(self, **settings):
        settings = RunnerSettings(rulebook=self.path, database=self.database, **settings)
        return Runner(settings, write=lambda text: self.lines.extend(text.split("\n")))

    def run_to_its_end(self, **settings):
        self.runner(**settings).run(threading.Event())

    @contextmanager
    def running(self, **settings):
        runner = self.runner(**settings)
        with in_thread(runner.run) as thread:
            eventually(lambda: "starting" not in runner.problems() or not thread.is_alive())
            yield runner

    def post(self, path="/", verify=False, **request):
        return httpx.post(self.url + path, trust_env=False, verify=verify, timeout=40, **request)

    @property
    def events(self):
        return [json.loads(line) for line in self.lines]


@pytest.fixture
def door(tmp_path):
    with ExitStack() as stack:
        yield Door(tmp_path, reserve_port(stack))
