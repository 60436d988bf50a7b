"""What the lists make of the state that an exporter keeps for zero-touch installs and curators."""

import pytest

from fleetwire_consumers.globalhub.queries.provisioning import list_installs
from fleetwire_runtime.selectors import Selector
from tests.exporter.kinds.clusters.test_zero_touch import play
from tests.exporter.kinds.hub import Hub
from tests.exporter.kinds.stories import CURATOR, UPGRADE, curating
from tests.exporter.kinds.zero_touch import Site, installing
from tests.globalhub.fleet import cluster
from tests.globalhub.web.support import serving


@pytest.fixture
def export(offline):
    exporter = Hub()

    def export(writes):
        play(exporter, writes)
        offline.publish("east", *exporter.topic.items())

    return export


def test_one_row_follows_the_install_through_its_objects(offline, export):
    def shown(*names):
        [row] = offline.ask(list_installs).rows
        assert offline.fields("clusters", "name") == [row["name"]] == ["sno-1"]
        return [row[name] for name in names], [each["type"] for each in row["blockers"]]

    site = Site().invalid(10)
    export(site.take())
    assert shown("phase", "overdue") == (["Pending", True], ["ClusterInstanceValidated"])
    assert offline.fields("installs", "name", selector=Selector.parse("site=north")) == ["sno-1"]
    export(site.render(60).insufficient(70).take())
    assert shown("stage", "percent") == (["ClusterNotReady", None], ["Validated"])
    export(site.stage("installing-pending-user-action", 400, 40).take())
    assert shown("phase", "stage", "percent") == (
        ["Provisioning", "installing-pending-user-action", 40],
        ["PendingUserAction"],
    )
    export(site.complete(900).take())
    assert offline.fields("installs", "name") == []
    export(site.ask_to_reinstall(2000, "TimedOut").take())
    assert shown("phase", "percent") == (["Pending", None], ["ReinstallRequestProcessed"])
    export(installing(site.ask_to_reinstall(2000).tear_down(2010), 2000).take())
    assert shown("stage", "percent") == (["installing", 35], [])


def test_a_curators_upgrade_is_listed_beside_a_waves(offline, export):
    other = CURATOR.first | curating("False", 1, curation="install")
    other["metadata"] = other["metadata"] | {"name": "ocp-3", "uid": "other"}
    export([(each, False) for each in (CURATOR.after(1), other, UPGRADE.after(-1))])
    offline.publish("east", cluster("ocp-2", labels={"env": "prod"}))
    assert offline.fields("upgrades", "kind") == ["ClusterCurator", "ClusterGroupUpgrade"]
    prod = Selector.parse("env=prod")
    for wanted in ({"statuses": ["running"]}, {"clusters": ["ocp-2"]}, {"selector": prod}):
        assert offline.fields("upgrades", "name", "version", "percent", "progress", **wanted) == [
            ("ocp-2", "4.18.9", 12, {"InProgress": 1})
        ]
    with serving(offline.location) as web:
        page = web.get("/upgrades").text
    assert 'href="/clusters/east/ocp-2"' in page
    assert ">12%<" in page
