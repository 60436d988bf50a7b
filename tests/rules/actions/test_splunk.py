from datetime import UTC, datetime

import pytest

from fleetwire_consumers.rules.actions import Outcome, Rejected, RetryLater
from tests.rules.actions.services import Collector
from tests.rules.actions.support import AWKWARD, TOKEN, firing, kafka_event, opened, run


@pytest.fixture
def hec():
    with Collector() as server:
        yield server


def send(hec, *each):
    with opened("splunk") as splunk:
        common = {"url": hec.url, "token": TOKEN}
        return splunk.run_batch([(splunk.Arguments(**common | own), firing()) for own in each])


def kinds(results):
    return [type(result) for result in results]


def indexed(hec):
    return [record["event"] for record in hec.indexed]


@pytest.mark.parametrize("path", ["", "/", "/services/collector", "/services/collector/event"])
def test_an_event_keeps_its_id_and_its_own_time(hec, path):
    happened = datetime(2026, 1, 2, tzinfo=UTC)
    event = kafka_event(message=AWKWARD, created_at=happened)
    arguments = {"url": hec.url + path, "token": TOKEN, "fields": {"n": 1, "map": {"a": 1}}}
    run("splunk", arguments, firing(event))
    [record] = hec.indexed
    assert record["event"]["data"] == event["body"]
    assert (record["time"], record["host"]) == (happened.timestamp(), "hub-a")
    assert record["fields"] == {"event_id": event["meta"]["uuid"], "n": "1", "map": '{"a":1}'}


def test_a_batch_is_one_request(hec):
    assert kinds(send(hec, *[{}] * 50)) == [Outcome] * 50
    assert (len(hec.requests), len(hec.indexed)) == (1, 50)


def test_r5_only_the_refused_event_of_a_batch_is_set_aside(hec):
    results = send(hec, *({"event": text} for text in ["a", "b", "", "d", "e"]))
    assert kinds(results) == [Outcome, Outcome, Rejected, Outcome, Outcome]
    assert "Blank event" in str(results[2])
    assert indexed(hec) == ["a", "b", "d", "e"]


def test_r5_a_fault_after_a_partial_batch_retries_only_the_rest(hec):
    hec.scripted = [hec.answer, (503, {"text": "Server is busy", "code": 9})]
    results = send(hec, *({"event": text} for text in ["a", "", "c"]))
    assert kinds(results) == [Outcome, Rejected, RetryLater]


def test_no_event_for_a_wrong_index_counts_as_sent(hec):
    results = send(hec, {"event": "a"}, *[{"index": "typo"}] * 2, {"event": "d", "index": "fleet"})
    assert kinds(results) == [Outcome, Rejected, Rejected, Outcome]
    assert indexed(hec) == ["a", "d"]


def test_large_batches_are_split(hec):
    assert kinds(send(hec, *[{"event": "x" * 300_000}] * 4)) == [Outcome] * 4
    assert len(hec.requests) == 2
    hec.largest_body = 2000
    results = send(hec, *({"event": "x" * size} for size in [900, 900, 5000, 900]))
    assert kinds(results) == [Outcome, Outcome, Rejected, Outcome]
    assert len(hec.indexed) == 7


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ((403, {"text": f"Invalid token {TOKEN}", "code": 4}), Rejected),
        ((400, {"text": "Data channel is missing", "code": 10}), Rejected),
        ((200, "<html>Log in</html>"), Rejected),
        ((429, {"code": 26}), RetryLater),
        ((503, {"code": 9, "invalid-event-number": 1}), RetryLater),
        ((200, {"text": "Queues are nearly full", "code": 24}), Outcome),
    ],
)
def test_replies_to_a_whole_batch(hec, reply, kind):
    hec.scripted = [reply]
    results = send(hec, {}, {})
    assert (kinds(results), len(hec.requests)) == ([kind] * 2, 1)
    assert TOKEN not in str(results)


def test_acknowledgement_is_awaited(hec):
    arguments = {"url": hec.url, "token": TOKEN, "ack": True}
    with pytest.raises(Rejected, match="no acknowledgement"):
        run("splunk", arguments)
    hec.polls_until_acked = 2
    run("splunk", arguments)
    assert hec.polls_until_acked == 0
    hec.polls_until_acked = 1000
    with pytest.raises(RetryLater):
        run("splunk", arguments, firing(time_limit=0.3))
