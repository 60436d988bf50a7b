"""Run by each Python: calls each server with each of our TLS clients, and prints the failures."""

import json
import sys
from pathlib import Path

from fleetwire.cli.client import ApiClient
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.publish.http.receiver import Receiver
from fleetwire_exporter.settings import ReceiverSettings
from fleetwire_runtime.kafka import registry_settings
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.formats import Mode
from tests.rules.actions.support import run


def hub(url, authority):
    config = {
        "clusters": [{"name": "a", "cluster": {"server": url, "certificate-authority": authority}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    }
    path = Path(f"{authority}.kubeconfig")
    path.write_text(json.dumps(config))
    HubClient(path, "a").json("GET", "/version")


def action(url, authority):
    run("webhook", {"url": url, "verify": authority})


def registry(url, authority):
    SchemaRegistry(lambda: {registry_settings.URL: url, registry_settings.CA: authority}).schema(1)


def global_hub(url, authority):
    ApiClient(url, None, Path(authority)).ask("hubs", Filters())


def receiver(url, authority):
    to = ReceiverSettings(url=url, ledger=Path(), ca=Path(authority))
    answer = Receiver(to, Mode.STRUCTURED).post(b"{}")
    assert answer.is_taken, answer.cause


def failure_of(client, url, authority):
    try:
        client(url, authority)
    except Exception as error:
        return str(error)
    return None


if __name__ == "__main__":
    cases = json.load(sys.stdin)
    failures = {
        client.__name__: {name: failure_of(client, *case) for name, case in cases.items()}
        for client in (hub, action, registry, global_hub, receiver)
    }
    print(json.dumps(failures))
