import pytest

from tests.ecosystem.registry import Registry
from tests.objects import ManagedCluster
from tests.support import fleetwire
from tests.toolkit.conftest import feed

__all__ = ["feed"]


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def export(hub, kafka, hub_api):
    """Imports a cluster, and runs the real exporter once with some flags."""

    def run(cluster, *flags, **options):
        hub_api.client.create(ManagedCluster(cluster).imported(1).snapshot())
        usual = ["--hub", hub, "--kafka", kafka.bootstrap, "--kubeconfig", hub_api.kubeconfig_path]
        whole_history = ["--once", "--backfill", "3650d", "--partitions", "1"]
        return fleetwire("export", *usual, *whole_history, *flags, **options)

    return run
