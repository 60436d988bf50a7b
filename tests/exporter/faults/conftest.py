"""One broker and one API server that these tests may break, and must leave running."""

import logging

import pytest

from tests.conftest import emptied
from tests.exporter.faults.rig import Rig
from tests.exporter.faults.scripted_hub import ScriptedHub
from tests.servers.api_server import ApiServer
from tests.servers.kafka import KafkaServer
from tests.servers.kube_client import OWN_CRDS
from tests.servers.proxy import FaultProxy


@pytest.fixture(scope="package")
def breakable_kafka():
    with KafkaServer(proxied=True) as server:
        yield server


@pytest.fixture(scope="package")
def breakable_api():
    with ApiServer(crds=OWN_CRDS) as server:
        yield server


@pytest.fixture
def rig(hub, breakable_kafka, breakable_api, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with FaultProxy(breakable_api.port) as hub_proxy:
        yield Rig(hub, breakable_kafka, emptied(breakable_api), hub_proxy, tmp_path)
    breakable_kafka.proxy.heal()


@pytest.fixture
def scripted(tmp_path):
    with ScriptedHub(tmp_path / "scripted-kubeconfig") as server:
        yield server
