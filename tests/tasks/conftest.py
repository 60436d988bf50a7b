import pytest

from tests.rules.examples.conftest import HIVE, WORK, stand_in_crds
from tests.tasks.site import Site


@pytest.fixture(scope="module")
def more_kinds(api_server, tmp_path_factory):
    kinds = {"ManifestWork": WORK, "ClusterProvision": HIVE, "MachinePool": HIVE}
    with stand_in_crds(api_server.client, kinds, tmp_path_factory.mktemp("crds")):
        yield


@pytest.fixture
def site(hub, kafka, hub_api, more_kinds, tmp_path):
    return Site(hub, kafka, hub_api, tmp_path)
