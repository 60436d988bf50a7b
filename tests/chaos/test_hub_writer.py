"""The record is only as good as the writer's knowledge of what landed."""

import httpx
import pytest

from tests.chaos.hub_writer import HubWriter
from tests.chaos.story import Step, Write
from tests.objects import ManagedCluster


@pytest.mark.parametrize("lost", ["request", "response"])
def test_write_with_no_answer_is_settled_by_reading_back(hub_api, monkeypatch, lost):
    client, cluster = hub_api.client, ManagedCluster()
    cluster.metadata["finalizers"] = ["example.com/cleanup"]
    writer, sent = HubWriter(client.http, timeout=30), []

    def lose_first_write(message):
        request = getattr(message, "request", message)
        if request.method != "GET":
            sent.append(request)
            if len(sent) == 1:
                raise httpx.ReadError("the server is gone")

    def write(how):
        sent.clear()
        uid = writer.write(Step(cluster, how))
        assert len(sent) == (2 if lost == "request" else 1)
        return uid

    monkeypatch.setitem(client.http.event_hooks, lost, [lose_first_write])
    uid = write(Write.CREATE)
    cluster.available(1)
    assert write(Write.STATUS) == write(Write.BEGIN_DELETING) == uid
    stored = client.get("ManagedCluster", cluster.name)
    assert (stored["metadata"]["uid"], stored["status"]) == (uid, cluster.status)
    assert write(Write.REMOVE) == uid
    assert not client.exists("ManagedCluster", cluster.name)
    assert writer.landed_unanswered == (0 if lost == "request" else 4)
