import base64
from contextlib import contextmanager

import pytest
import yaml

from fleetwire_schemas.fleet import FLEET_TOPIC, FleetEvent
from tests.rules.actions.services import ServiceNow
from tests.rules.actions.support import TOKEN
from tests.servers.kube_client import OWN_CRDS
from tests.servers.topics import create_topic
from tests.support import ROOT, fleetwire, produce

EXAMPLES = ROOT / "consumers/examples"
HIVE, WORK = "hive.openshift.io", "work.open-cluster-management.io"
CLUSTER = "cluster.open-cluster-management.io"
RIGHTS = [
    {"apiGroups": [CLUSTER], "resources": ["managedclusters"], "verbs": ["get", "patch"]},
    {"apiGroups": [WORK], "resources": ["manifestworks"], "verbs": ["create", "patch"]},
    {"apiGroups": [HIVE], "resources": ["clusterdeployments"], "verbs": ["get", "delete"]},
    {"apiGroups": [HIVE], "resources": ["clusterprovisions"], "verbs": ["list"]},
]


@contextmanager
def stand_in_crds(client, groups_by_kind, folder):
    """These kinds, with any fields."""
    model = (OWN_CRDS / f"clusterdeployments.{HIVE}.yaml").read_text()
    for kind, group in groups_by_kind.items():
        crd = model.replace("ClusterDeployment", kind).replace("clusterdeployment", kind.lower())
        (folder / "crd.yml").write_text(crd.replace(HIVE, group))
        client.install_crd(folder / "crd.yml")
    yield
    for kind in groups_by_kind:
        client.remove_crd(kind)


@pytest.fixture(scope="module")
def inventory(api_server, tmp_path_factory):
    """The examples' own, with `hub-a` at the test's server."""
    folder = tmp_path_factory.mktemp("hub")
    cluster = yaml.safe_load(api_server.kubeconfig_path.read_text())["clusters"][0]["cluster"]
    (folder / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    (folder / "token").write_text(api_server.service_account("examples", RIGHTS))
    hosts = yaml.safe_load((EXAMPLES / "inventory.yml").read_text())
    hosts["all"]["vars"]["hubs"]["hub-a"] = {
        "url": cluster["server"],
        "token_file": str(folder / "token"),
        "ca_file": str(folder / "ca.crt"),
    }
    (folder / "inventory.yml").write_text(yaml.safe_dump(hosts))
    with stand_in_crds(api_server.client, {"ManifestWork": WORK, "ClusterProvision": HIVE}, folder):
        yield folder / "inventory.yml"


@pytest.fixture
def snow():
    with ServiceNow() as server:
        yield server


@pytest.fixture
def run_example(clean_kafka, tmp_path, snow):
    """Runs an example as it is on these events, with some of its variables changed."""
    for topic in ("gh-status.hub-a", FLEET_TOPIC):
        create_topic(clean_kafka, topic)

    def run_example(name, events, *flags, rulebook=None, **changes):
        topic = FLEET_TOPIC if isinstance(events[0].body, FleetEvent) else "gh-status.hub-a"
        produce(clean_kafka.bootstrap, topic, events)
        variables = yaml.safe_load((EXAMPLES / name / "vars.yml").read_text())
        login = {"servicenow_username": "robot", "servicenow_password": TOKEN}
        changed = variables | login | {"servicenow_url": snow.url} | changes
        (tmp_path / "vars.yml").write_text(yaml.safe_dump(changed))
        result = fleetwire(
            *("rules", "run", EXAMPLES / name / f"{rulebook or name}.yml"),
            *("--vars", tmp_path / "vars.yml"),
            *("--kafka", clean_kafka.bootstrap, "--db", tmp_path / "rules.db"),
            *("--from-beginning", "--once", *flags),
        )
        assert TOKEN not in result.stdout + result.stderr
        return result

    return run_example
