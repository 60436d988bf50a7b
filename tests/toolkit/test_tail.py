import json
import signal
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from fleetwire import PolicyEvent
from fleetwire.display import event_line
from fleetwire.testing import alert_event
from fleetwire_schemas.cloudevent import to_structured
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, fleetwire
from tests.toolkit.feed import python

HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b31m[bold]two\nlines[/] \u202e ünï"


@pytest.fixture
def tail(feed):
    return ["tail", "--kafka", feed.kafka.bootstrap, "--events-prefix", feed.prefix]


def test_json_is_one_cloudevent_a_line_and_filters_combine(feed, tail):
    wanted = [cluster_event("eu", "a", message=HOSTILE), cluster_event("eu", "b", "Detached")]
    feed.add_hub("eu", [*wanted, cluster_event("eu", "c", "Available")])
    feed.add_hub("us", ["d"])
    filters = ["--hub", "eu", "--reason", "imported,Detached", "--reason", "Improted"]
    result = fleetwire(*tail, *filters, "--from-beginning", "--once", "-o", "json")
    lines = result.stdout.splitlines()
    assert [json.loads(line) for line in lines] == [to_structured(each) for each in wanted]
    assert all(line.isprintable() for line in lines)
    assert "Did you mean 'Imported'" in result.stderr


def test_text_cannot_steer_the_terminal_or_break_the_command(feed, tail):
    ancient = replace(cluster_event("eu", "old"), time=datetime.min.replace(tzinfo=UTC))
    feed.add_hub("eu", [cluster_event("eu", "a\x1b[1m", message=HOSTILE), ancient])
    environment = {"PYTHONIOENCODING": "ascii", "TZ": "America/New_York"}
    first, second = fleetwire(
        *tail, "--from-beginning", "--once", env=environment
    ).stdout.splitlines()
    assert first.isprintable()
    assert "[bold]two lines[/]" in first
    assert second.split()[2:5] == ["eu", "old", "Imported"]


def test_a_policy_line_names_the_policy_and_its_verdict():
    event = cluster_event("eu")
    fields = {"compliance": "NonCompliant", "transition": "NonCompliant", "message": "no quota"}
    body = PolicyEvent(created_at=event.time, policy_namespace="sec", policy_name="cis", **fields)
    assert event_line(replace(event, body=body)).plain.split()[1:] == (
        ["eu", "edge-1", "NonCompliant", "sec/cis:", "no", "quota"]
    )


def test_an_alert_that_resolves_is_named():
    resolved = alert_event("HubStale", status="resolved", message="eu is silent")
    assert event_line(resolved).plain.endswith("HubStale is over. It was: eu is silent")


def test_only_new_events_are_shown_until_ctrl_c(feed, tail):
    feed.add_hub("eu", ["old"])
    with Service(*tail) as service:
        eventually(lambda: feed.write("eu", ["new"]) or "new" in service.stdout)
        assert service.stop(signal.SIGINT) == 0
        assert "old" not in service.stdout
        assert service.stderr == ""


@pytest.mark.parametrize(("output", "count"), [("text", 2000), ("json", 1)])
def test_a_closed_pipe_ends_it_quietly_even_on_a_quiet_stream(feed, tail, output, count, capfd):
    feed.add_hub("eu", ["edge-1"] * count)
    with python("-m", "fleetwire", *tail, "--from-beginning", "-o", output) as process:
        assert "edge-1" in process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0
    assert capfd.readouterr().err == ""
