"""Fixtures for real servers. Each server starts when a test first asks for it."""

import gc
import os
import uuid

import hypothesis
import pytest

from tests import tiers
from tests.servers import providers
from tests.servers.hosted_kafka import HostedKafkaServer
from tests.servers.kube_client import DEFAULT_CRDS, OWN_CRDS, UPSTREAM_CRDS
from tests.servers.secure_kafka import SecureKafkaServer

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_configure():
    gc.set_threshold(50_000)  # the default costs the quick tier a tenth of its time
    # Every flag is also a variable, so a developer's own settings would leak into the tests.
    for name in list(os.environ):
        if name.startswith(("FLEETWIRE_", "AWS_")) and not name.startswith("FLEETWIRE_TEST_"):
            del os.environ[name]
    # So that AWS's library never asks a metadata address, or uses a developer's own keys.
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every test and module


@pytest.fixture
def forked_commands(monkeypatch):
    """For a test that runs many short ones."""
    monkeypatch.setattr(tiers, "forks", True)


@pytest.fixture
def hub():
    """A hub name that no other test uses."""
    return f"hub-{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def kafka():
    with providers.kafka() as server:
        yield server


@pytest.fixture
def clean_kafka(kafka):
    """The broker with no topics, for tests whose consumers read every hub."""
    kafka.delete_topics()
    return kafka


@pytest.fixture(scope="session")
def secure_kafka():
    with SecureKafkaServer() as server:
        yield server


@pytest.fixture(scope="session")
def hosted_kafka_server():
    with HostedKafkaServer() as server:
        yield server


@pytest.fixture
def hosted_kafka(hosted_kafka_server):
    """A broker that refuses nothing, until it is told to."""
    hosted_kafka_server.restrict()
    hosted_kafka_server.lesser.lacks, hosted_kafka_server.lesser.refuses_gzip = (), False
    return hosted_kafka_server


@pytest.fixture(scope="session")
def postgres():
    with providers.postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A value for `--db`: an empty database of each sort."""
    if request.param == "sqlite":
        return str(tmp_path / "fleetwire.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def api_server():
    """An API server with the upstream CRDs where they are present, else with ours."""
    with providers.api_server(DEFAULT_CRDS) as server:
        server.client.install_crds()
        yield server


@pytest.fixture(scope="session")
def api_server_with_own_crds():
    # A second server, since creates are slow for the first seconds after a CRD is swapped in.
    with providers.api_server(OWN_CRDS) as server:
        yield server


@pytest.fixture
def hub_api(api_server):
    """The API server with the three hub CRDs and no objects of them."""
    return emptied(api_server)


@pytest.fixture(params=["own-crds", "upstream-crds"] if UPSTREAM_CRDS.is_dir() else ["own-crds"])
def hub_api_each_crds(request):
    needs_second_server = request.param == "own-crds" and DEFAULT_CRDS != OWN_CRDS
    fixture = "api_server_with_own_crds" if needs_second_server else "api_server"
    return emptied(request.getfixturevalue(fixture))


def emptied(server):
    server.client.install_crds()
    server.client.clear()
    return server
