"""From a real API server to a real rule runner's webhook, with no Kafka, through kills of both."""

import json
import random
import time
from contextlib import ExitStack

import pytest

from tests.objects import ManagedCluster
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, probe

RULEBOOK = """
- name: Fleet
  hosts: localhost
  sources:
    - ansible.eda.webhook: {port: %d, token: "{{ FLEETWIRE_TO_TOKEN }}"}
  rules:
    - name: Availability
      condition: event.body.reason in ["Unavailable", "Available"]
      action:
        webhook:
          url: %s
          body:
            id: "{{ event.meta.headers.ce_id }}"
            cluster: "{{ event.body.clusterName }}"
            reason: "{{ event.body.reason }}"
"""
ENVIRONMENT = {"FLEETWIRE_TO_TOKEN": "a-token-for-both"}


class Pair:
    """An exporter and a runner, whose rule tells `listener` of each firing."""

    def __init__(self, ending, hub, api, listener, folder, mode):
        self._ending, self._api, self._listener = ending, api, listener
        port, self._probes = reserve_port(ending), reserve_port(ending)
        (folder / "fleet.yml").write_text(RULEBOOK % (port, listener.url))
        self._db = ["--db", folder / "rules.db"]
        self._run = ["rules", "run", folder / "fleet.yml", "-E", *ENVIRONMENT, *self._db]
        self._export = ["export", "--hub", hub, "--kubeconfig", api.kubeconfig_path, "--mode", mode]
        self._export += ["--to", f"http://{LOOPBACK}:{port}/", "--ledger", folder / "ledger"]
        self.clusters = [ManagedCluster(f"edge-{n}").imported(1).available(2) for n in range(6)]
        self.happened = {cluster.name: [] for cluster in self.clusters}
        for cluster in self.clusters:
            cluster.write(api.client)

    def start_runner(self):
        self.runner = self._ending.enter_context(Service(*self._run, env=ENVIRONMENT))

    def start_exporter(self):
        service = Service(*self._export, "--listen", f":{self._probes}", env=ENVIRONMENT)
        self.exporter = self._ending.enter_context(service)
        eventually(lambda: '"exporting"' in service.stderr, 60)
        eventually(lambda: not self.says("the first sync"), 60)

    def says(self, words):
        return words in probe(self._probes, "/readyz")[1]

    def flip_all(self):
        for cluster in self.clusters:
            past = self.happened[cluster.name]
            step = cluster.available if len(past) % 2 else cluster.silent
            step(3 + len(past)).write(self._api.client)
            past.append("Available" if len(past) % 2 else "Unavailable")

    def expect_one_firing_each(self):
        def acted_in_order():
            # An action that a kill interrupts runs again.
            calls = {each.body: json.loads(each.body) for each in self._listener.requests}.values()
            seen = {name: [] for name in self.happened}
            for call in calls:
                seen[call["cluster"]].append(call["reason"])
            assert seen == self.happened

        eventually(acted_in_order, 60)
        self.exporter.kill()
        fleetwire(*self._export, "--once", env=ENVIRONMENT)
        firings = fleetwire_json("get", "firings", "--limit", 1000, *self._db)
        assert len(firings) == sum(map(len, self.happened.values()))


@pytest.fixture
def pair(request, hub, hub_api, listener, tmp_path, forked_commands):
    with ExitStack() as ending:
        yield Pair(ending, hub, hub_api, listener, tmp_path, request.param)


@pytest.mark.parametrize("pair", ["binary"], indirect=True)
def test_a_change_reaches_a_rule_though_the_exporter_and_the_runner_are_killed(pair):
    pair.start_runner()
    pair.start_exporter()
    pair.runner.kill()
    pair.flip_all()
    eventually(lambda: pair.says("no answer"))
    pair.exporter.kill()
    pair.flip_all()
    pair.start_runner()
    pair.start_exporter()
    pair.expect_one_firing_each()


@pytest.mark.slow
@pytest.mark.parametrize("pair", ["binary", "structured"], indirect=True)
def test_kills_amid_the_requests_lose_repeat_and_reorder_no_firing(pair):
    dice = random.Random(1)
    pair.start_runner()
    for turn in range(6):
        pair.start_exporter()
        eventually(lambda: "is listening" in pair.runner.stderr, 60)
        # The hub keeps no trace of an earlier outage, so a gap may hold only one step.
        pair.flip_all()
        time.sleep(dice.uniform(0, 0.1))
        pair.exporter.kill()
        if turn % 2:
            pair.runner.kill()
            pair.start_runner()
    pair.start_exporter()
    pair.expect_one_firing_each()
