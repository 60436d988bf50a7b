"""The compliance example as it is, beside a running global hub."""

from collections import Counter
from datetime import timedelta

import pytest
import yaml

from fleetwire_schemas.alerts import ALERTS_TOPIC
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.globalhub.fleet import Fleet, cluster, get, policy_event, replica
from tests.rules.actions.support import TOKEN
from tests.rules.examples.conftest import EXAMPLES
from tests.rules.support import ago
from tests.servers.waiting import eventually
from tests.support import Service, in_thread


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_one_policy_that_breaks_on_3000_clusters_is_one_ticket(
    clean_kafka, database, snow, tmp_path
):
    fleet = Fleet(clean_kafka)
    fleet.topics, fleet.alerts_topic = DEFAULT_TOPICS, ALERTS_TOPIC
    hubs = [fleet.hub(name) for name in ("east", "west")]
    names = [f"edge-{number:04}" for number in range(1500)]
    for hub in hubs:
        hub.publish(*map(cluster, names), *(replica(it, "cis", since=ago(days=9)) for it in names))
    login = {"servicenow_url": snow.url, "servicenow_username": "robot"}
    (tmp_path / "vars.yml").write_text(yaml.safe_dump(login | {"servicenow_password": TOKEN}))
    rulebook = (EXAMPLES / "compliance/compliance.yml", "--vars", tmp_path / "vars.yml")

    def turn(hub, clusters, word, policy="cis"):
        hub.emit(*(policy_event(hub.name, it, policy, word) for it in clusters))
        hub.publish(*(replica(it, policy, word, since=ago()) for it in clusters))

    def tickets():
        return [(each["short_description"], each["state"]) for each in snow.incidents]

    global_hub = fleet.global_hub(database, stale_after=timedelta(hours=1))
    where = ("--kafka", clean_kafka.bootstrap, "--db", database)
    with in_thread(global_hub.run), Service("rules", "run", *rulebook, *where) as runner:
        eventually(lambda: "the rules are running" in runner.stderr, timeout=60)
        eventually(lambda: not global_hub.problems() and get(database, "clusters", limit=1))
        for hub in hubs:
            turn(hub, names, "NonCompliant")
        turn(hubs[1], names[-1:], "NonCompliant", "lone")  # its ticket shows that the wait is over
        eventually(lambda: len(tickets()) > 1, timeout=180, interval=0.5)
        (storm, _), lone = tickets()
        assert storm.startswith("The policy sec/cis turned NonCompliant on")
        assert lone == ("edge-1499 violates lone", "1")
        held = get(database, "actions", statuses=["held"])
        assert Counter(row["heldFor"] for row in held) == {"storm": 3000}

        turn(hubs[0], names[1:], "Compliant")
        turn(hubs[1], names, "Compliant")
        eventually(lambda: not get(database, "actions", limit=1), timeout=300, interval=0.5)

    assert tickets() == [(storm, "6"), lone, ("edge-0000 violates cis", "1")]
    assert [row["status"] for row in get(database, "alerts", names=["PolicyStorm"])] == ["resolved"]
