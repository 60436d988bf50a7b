"""A real Alertmanager's notification, joined with an event from Kafka."""

from contextlib import ExitStack

import httpx
import yaml

from tests.rules.actions.real_alertmanager import AlertmanagerServer
from tests.rules.actions.support import TOKEN
from tests.rules.examples.conftest import EXAMPLES
from tests.rules.support import ago
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, produce


def test_an_alert_after_an_upgrade_opens_an_incident(clean_kafka, snow, tmp_path):
    create_topic(clean_kafka, "gh-status.hub-a")
    upgrade = cluster_event("hub-a", "edge-1", "Upgraded", created_at=ago(minutes=5))
    produce(clean_kafka.bootstrap, "gh-status.hub-a", [upgrade])
    with ExitStack() as stack:
        port = reserve_port(stack)
        variables = yaml.safe_load((EXAMPLES / "triage/vars.yml").read_text()) | {
            "listen_port": port,
            "listen_token": TOKEN,
            "servicenow_url": snow.url,
            "servicenow_username": "robot",
            "servicenow_password": TOKEN,
        }
        (tmp_path / "vars.yml").write_text(yaml.safe_dump(variables))
        webhook = {
            "url": f"http://{LOOPBACK}:{port}/alerts",
            "http_config": {"authorization": {"credentials": TOKEN}},
        }
        alertmanager = stack.enter_context(AlertmanagerServer(webhook))
        labels = {"alertname": "EtcdNoLeader", "severity": "critical", "hub": "hub-a"}
        alerts = [{"labels": labels | {"cluster": name}} for name in ("edge-2", "edge-1")]
        # Before the runner listens: Alertmanager tries again until it gets a 2xx.
        httpx.post(f"{alertmanager.url}/api/v2/alerts", json=alerts, trust_env=False)
        command = ("rules", "run", EXAMPLES / "triage/triage.yml", "--vars", tmp_path / "vars.yml")
        where = ("--kafka", clean_kafka.bootstrap, "--db", tmp_path / "rules.db")
        runner = stack.enter_context(Service(*command, *where, "--from-beginning"))
        eventually(lambda: snow.incidents, timeout=90)
        assert TOKEN not in runner.stdout + runner.stderr
    summaries = [each["short_description"] for each in snow.incidents]
    assert summaries == ["EtcdNoLeader on edge-1 around its upgrade"]
