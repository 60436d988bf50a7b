"""The add-on, and what OCM makes of it. tests/guides runs its pods."""

import pytest

from tests.deploy import cluster, ocm
from tests.deploy.charts import (
    ADDON,
    DEPLOY,
    EVERYTHING,
    EXPORTER,
    TO_A_URL,
    container_of,
    objects_in,
    of_kind,
    render,
    tool,
)
from tests.deploy.test_charts import acls_of, documented

ALL = EVERYTHING[EXPORTER] | {"strimzi": {"cluster": "main", "resources": False}}
ORPHAN = "addon.open-cluster-management.io/deletion-orphan"


def as_addon(values, **addon):
    return values | ADDON | {"addon": ADDON["addon"] | addon}


def assert_accepted(api, obj, namespace=None):
    response = cluster.create(api, obj, namespace, dry_run=True)
    assert response.is_success, response.text
    assert "warning" not in response.headers, response.headers["warning"]


@pytest.fixture
def central(api_server, tmp_path):
    ocm.install_crds(api_server, tmp_path)
    yield api_server
    api_server.client.remove_crd("ManifestWork")  # other tests install their own


@pytest.mark.parametrize(("values", "name"), [(ALL, "0" * 63), (TO_A_URL, "1e3")])
def test_it_passes_the_crds_and_so_does_what_it_renders(central, hub, values, name):
    placements = [{"name": "hubs", "rolloutStrategy": {"type": "All"}}]
    objects = render(EXPORTER, as_addon(values, namespace=hub, placements=placements))
    assert sorted(each["kind"] for each in objects) == ["AddOnTemplate", "ClusterManagementAddOn"]
    for each in objects:
        assert_accepted(central, each)
    manifests = ocm.manifests_for(objects, name)
    cluster.install(central, manifests, hub)
    work = {"apiVersion": "work.open-cluster-management.io/v1", "kind": "ManifestWork"}
    work |= {"metadata": {"name": hub}, "spec": {"workload": {"manifests": manifests}}}
    assert_accepted(central, work, hub)
    assert f"--hub={name}" in container_of(of_kind(manifests, "Deployment")[0])["args"]


def test_a_hub_gets_what_the_chart_would_install_there():
    def by_name(objects):
        return {
            (it["kind"], it["metadata"].get("namespace"), it["metadata"]["name"]): it
            for it in objects
        }

    values = ALL | {"tasks": {}, "alertRules": {"enabled": False}}
    ours = by_name(ocm.manifests_for(render(EXPORTER, as_addon(values, namespace="a")), "east"))
    charts = by_name(render(EXPORTER, values, "--skip-tests", namespace="a"))
    assert ours.pop(("Namespace", None, "a"))
    container_of(ours["Deployment", "a", EXPORTER])["env"].pop()  # CLUSTER_NAME
    container_of(charts["Deployment", "a", EXPORTER])["args"].remove("--lease-namespace=a")
    assert ours == charts


def test_its_removal_spares_the_namespace_and_the_ledger():
    manifests = ocm.manifests_for(render(EXPORTER, as_addon(TO_A_URL)), "east")
    kept = [it["kind"] for it in manifests if ORPHAN in it["metadata"].get("annotations", {})]
    assert kept == ["Namespace", "PersistentVolumeClaim"]


def test_the_alerts_keep_their_words_though_ocm_erases_templates():
    [rules] = of_kind(ocm.manifests_for(render(EXPORTER, as_addon(ALL)), "east"), "PrometheusRule")
    summaries = [each["annotations"]["summary"] for each in rules["spec"]["groups"][0]["rules"]]
    assert "A kind cannot be watched on east. /readyz names the cause." in summaries


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_role_for_tasks_grants_nothing_in_a_namespace_that_ocm_moves_it_to(
    api_server, hub, is_moved
):
    installs, shared = f"{hub}-installs", f"{hub}-shared"
    objects = render(EXPORTER, as_addon({"tasks": {"retryIn": [installs]}}, namespace=hub))
    manifests = ocm.manifests_for(objects, "east", shared if is_moved else None)
    # The Lease's role comes last, so that all are in force once there is a token.
    manifests.sort(key=lambda each: each["metadata"]["name"] == EXPORTER)
    cluster.install(api_server, manifests, shared if is_moved else hub)
    token = cluster.token_of(api_server, of_kind(manifests, "Deployment")[0])
    path = f"/api/v1/namespaces/{shared if is_moved else installs}/secrets/any"
    assert cluster.request_as(api_server, token, "GET", path) == (403 if is_moved else 404)


def test_strimzi_makes_each_hub_a_user_that_may_write_only_its_own():
    hubs = ["east", "7" * 63]
    objects = render(EXPORTER, as_addon({"strimzi": {"cluster": "main"}}, hubs=hubs))
    east, long = users = of_kind(objects, "KafkaUser")
    assert acls_of(east) == documented("export")
    assert all(name.endswith(hubs[1]) for _, name, _ in acls_of(long))
    assert [len(each["metadata"]["name"]) <= 64 for each in users] == [True, True]
    [deployment] = of_kind(ocm.manifests_for(objects, "east"), "Deployment")
    volumes = deployment["spec"]["template"]["spec"]["volumes"]
    assert {"secretName": east["metadata"]["name"]} in [each.get("secret") for each in volumes]


def test_with_no_placement_it_is_installed_by_hand(central):
    [addon] = of_kind(render(EXPORTER, as_addon({}, placements=[])), "ClusterManagementAddOn")
    assert addon["spec"]["installStrategy"] == {"type": "Manual"}
    assert_accepted(central, addon)


def test_the_plain_manifests_take_their_settings_from_the_kustomization(central, tmp_path):
    folder = DEPLOY / "manifests/addon"
    settings = (folder / "kustomization.yaml").read_text().replace("kafka:9093", "ours:9093")
    settings = settings.replace("newName: fleetwire-exporter", "newName: registry.invalid/ours")
    (tmp_path / "kustomization.yaml").write_text(settings)
    (tmp_path / "resources.yaml").write_text((folder / "resources.yaml").read_text())
    objects = objects_in(tool("kustomize", "build", tmp_path))
    assert len(objects) == 2
    for each in objects:
        assert_accepted(central, each)
    container = container_of(of_kind(ocm.manifests_for(objects, "east"), "Deployment")[0])
    assert container["image"].startswith("registry.invalid/ours:")
    assert {"name": "FLEETWIRE_KAFKA", "value": "ours:9093"} in container["env"]
    assert not [each for each in container["args"] if each.startswith("--kafka=")]
