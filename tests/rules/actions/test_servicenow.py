from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from fleetwire_consumers.rules.actions import Rejected, RetryLater
from tests.rules.actions.services import ServiceNow
from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import AWKWARD, TOKEN, firing, opened, run
from tests.servers.waiting import eventually


@pytest.fixture
def snow():
    with ServiceNow() as server:
        yield server


def incident(snow, key="hub-a/edge-1", **arguments):
    login = {"url": snow.url, "username": "robot", "password": TOKEN}
    run("servicenow_incident", {**login, "key": key, **arguments})


def register(snow, **arguments):
    defaults = {"url": snow.url, "api_key": TOKEN, "key": "k", "data_source": "Fleetwire"}
    run("servicenow_cmdb", {**defaults, "values": {"name": "edge-1"}, **arguments})


def test_one_incident_is_opened_updated_and_resolved(snow):
    incident(snow, short_description="It failed", urgency=1, fields={"category": "network"})
    incident(snow, short_description="Another title", work_notes="again")
    incident(snow, state="update", urgency=2, work_notes="better")
    incident(snow, state="resolve")
    [only] = snow.incidents
    assert (only["short_description"], only["category"]) == ("It failed", "network")
    assert (only["notes"], only["urgency"], only["state"]) == (["again", "better"], "2", "6")


def test_a_fault_that_returns_gets_a_new_incident(snow):
    for state in ("open", "resolve", "open"):
        incident(snow, state=state)
    assert [each["state"] for each in snow.incidents] == ["6", "1"]


@pytest.mark.parametrize("state", ["update", "resolve"])
def test_with_no_incident_there_is_nothing_to_change(snow, state):
    incident(snow, state=state, work_notes="note")
    assert [request.method for request in snow.requests] == ["GET"]


def test_calls_at_the_same_time_open_one(snow):
    with opened("servicenow_incident") as action, ThreadPoolExecutor(8) as pool:
        arguments = action.Arguments(url=snow.url, token=TOKEN, key="same")
        list(pool.map(lambda _: action.run(arguments, firing()), range(8)))
    assert len(snow.incidents) == 1


def test_a_create_whose_reply_was_lost_is_not_repeated(snow):
    snow.scripted = [snow.answer, lambda request: snow.answer(request) and None]
    with pytest.raises(RetryLater):
        incident(snow)
    incident(snow)
    assert len(snow.incidents) == 1


def test_a_dropped_query_term_touches_no_other_incident(snow):
    snow.queryable = {"active"}
    incident(snow, key="theirs")
    incident(snow, key="ours")
    incident(snow, key="ours", state="resolve")
    assert [each["state"] for each in snow.incidents] == ["1", "6"]


def test_event_text_is_neither_query_nor_markup(snow):
    texts = {"short_description": AWKWARD * 9, "description": "javascript:1", "work_notes": AWKWARD}
    incident(snow, key=AWKWARD * 9, **texts)
    assert snow.requests[0].query["sysparm_query"].count("^") == 1
    [only] = snow.incidents
    assert only["notes"] == [AWKWARD.replace("[", "[ ")]
    assert only["description"] == "javascript :1"
    assert len(only["short_description"]) == 160


def test_error_replies(snow):
    with pytest.raises(Rejected, match=r"401.*Not Authenticated"):
        incident(snow, password="wrong")
    snow.scripted = [(429, {"error": {}}, {"Retry-After": "3000"}), (200, "<p>Hibernating</p>")]
    with pytest.raises(RetryLater) as limited:
        incident(snow)
    assert limited.value.after == 3000
    with pytest.raises(RetryLater, match="Hibernating"):
        incident(snow)
    assert not snow.incidents


@pytest.mark.parametrize(
    "wrong",
    [{"key": " "}, {"username": None, "password": None}, {"fields": {"correlation_id": "x"}}],
)
def test_wrong_arguments(snow, wrong):
    with pytest.raises(ValidationError):
        incident(snow, **wrong)


def test_a_configuration_item_is_upserted(snow):
    register(snow)
    register(snow, values={"name": "edge-1", "version": "4.10", "region": None})
    [item] = snow.items.values()
    assert item["className"] == "cmdb_ci_kubernetes_cluster"
    assert item["values"] == {"name": "edge-1", "version": "4.10"}


def test_a_200_that_stored_nothing_is_a_failure(snow):
    with pytest.raises(Rejected, match="INVALID_INPUT_DATA"):
        register(snow, data_source="Typo")
    snow.scripted = [(200, {"result": {"items": [{"sysId": "Unknown"}]}})]
    with pytest.raises(Rejected, match="did not store"):
        register(snow)


def test_an_instance_that_hangs_holds_up_no_other(snow):
    with opened("servicenow_incident") as action, ThreadPoolExecutor() as pool, StandIn() as hung:
        hung.scripted.append(lambda _: hung.ended.wait(60) and None)
        there, here = (action.Arguments(url=it.url, api_key=TOKEN, key="k") for it in (hung, snow))
        pool.submit(action.run, there, firing())
        eventually(lambda: hung.requests)
        action.run(here, firing(time_limit=10))
    assert len(snow.incidents) == 1
