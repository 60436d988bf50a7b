"""Each kind of answer, for events in a file."""

import json

import pytest

from tests.rules.explain.conftest import HEAD
from tests.support import fleetwire


def at(minute, reason="Started", cluster="edge-1", **more):
    stamp = f"2026-03-01T{12 + minute // 60}:{minute % 60:02}:00Z"
    return {"reason": reason, "clusterName": cluster, "createdAt": stamp, **more}


def rule(condition, name="r", **more):
    keys = {"name": name, "condition": condition, "action": {"none": None}, **more}
    return f"- {json.dumps(keys)}\n"


def outcomes(rows):
    return [row["outcome"] for row in rows]


JOINED = [
    'events.start << event.body.reason == "Started"',
    'events.end << event.body.reason == "Ended" '
    "and event.body.clusterName == events.start.body.clusterName",
]


@pytest.mark.parametrize(
    ("condition", "test", "saw"),
    [
        ("event.body.n == 3 and event.body.n > 5", "event.body.n > 5", "event.body.n is 3"),
        ("(event.body.n + 1) * 2 == 9", "(event.body.n + 1) * 2 == 9", "event.body.n is 3"),
        ("((event.body.n) == (4) and true)", "(event.body.n) == (4)", "event.body.n is 3"),
        ("event.body.n > 1 and (event.body.m < 2)", "event.body.m < 2", "event.body.m is absent"),
        ("not (event.body.n == 3 or event.body.n == 4)", "not (event.body.n == 3)", "n is 3"),
        (
            'events.it << (event.body.s is match("a and b"))',
            'event.body.s is match("a and b")',
            '"xy"',
        ),
        ('event.body.n == "3"', 'event.body.n == "3"', "the types differ, a number against text"),
        ('event.body.n in ["3"]', 'event.body.n in ["3"]', "a number against text"),
        ('event.body.s contains "x"', 'event.body.s contains "x"', "use is search()"),
        ("event.n == 3", "event.n == 3", "absent (it has event.body.n)"),
        ('event.body.reson != "x"', 'event.body.reson != "x"', "absent (did you mean 'reason'?)"),
    ],
)
def test_it_names_the_test_that_failed_and_what_it_saw(book, explain, condition, test, saw):
    [row] = explain(book(rule(condition)), {"n": 3, "s": "xy", "reason": "Started"})

    [failed] = row["failed"]
    assert (row["outcome"], failed["test"]) == ("noMatch", test)
    assert saw in failed["saw"]
    assert f"{test} but {failed['saw']}" in row["message"]


def test_each_failed_test_has_its_own_line(book, explain):
    path = book(
        """
        - name: r
          condition: >-
            event.body.n == 3
            and (event.body.a == 1 or
                 event.body.b == 2)
          action: {none: }
        """
    )

    [row] = explain(path, {"n": 3})

    assert [each["place"] for each in row["failed"]] == [f"{path}:8:14", f"{path}:9:14"]


def test_an_earlier_rule_uses_the_event_up_and_a_disabled_one_does_not(book, explain):
    fits = "event.body.n == 3"
    rules = rule(fits, "off", enabled=False) + rule(fits, "first") + rule(fits, "second")

    off, first, second = explain(book(rules), {"n": 3})

    assert outcomes([off, first, second]) == ["disabled", "fired", "usedUp"]
    assert off["message"].startswith("book.yml:5:")
    assert second["usedBy"] == "first"


def test_a_later_rule_takes_what_a_join_waits_with(book, explain):
    rules = rule({"all": JOINED}, "pair") + rule('event.body.reason == "Started"', "greedy")

    pair, _ = explain(book(rules), at(0))

    assert (pair["outcome"], pair["usedBy"]) == ("usedUp", "greedy")


def throttled(**keys):
    group = ["event.body.clusterName"]
    return rule('event.body.reason == "Started"', throttle={"group_by_attributes": group, **keys})


def test_a_throttle_says_its_group_and_its_window(book, explain):
    events = [at(0), at(4), at(5, cluster="edge-2"), at(10)]

    rows = explain(book(throttled(once_within="10 minutes")), events)

    assert outcomes(rows) == ["fired", "throttled", "fired", "fired"]
    assert rows[1]["group"] == {"event.body.clusterName": '"edge-1"'}
    assert (rows[1]["since"], rows[1]["until"]) == ("2026-03-01T12:00:00Z", "2026-03-01T12:10:00Z")


def test_a_threshold_says_how_far_the_count_has_come(book, explain):
    events = [at(0), at(20), at(21), at(22)]

    rows = explain(book(throttled(accumulate_within="10 minutes", threshold=3)), events)

    assert [row.get("count") for row in rows] == [1, 1, 2, None]
    assert "2 of 3" in rows[2]["message"]
    assert rows[0]["then"] == "the count ran out"
    assert rows[1]["then"].startswith("the rule fired on event 3")


def test_once_after_fires_on_the_first_of_each_group(book, explain):
    events = [at(0), at(1), at(2, cluster="edge-2"), at(30, "Other")]

    rows = explain(book(throttled(once_after="10 minutes")), events)

    assert outcomes(rows) == ["fired", "counted", "fired", "noMatch"]
    assert rows[0]["firings"] == rows[2]["firings"]
    assert rows[1]["then"].endswith("at 2026-03-01T12:10:00Z")


def test_a_join_says_whom_it_waits_for_and_what_came_of_it(book, explain):
    events = [at(0), at(1, "Ended", "edge-2"), at(2, "Ended"), at(20, cluster="edge-3")]

    rows = explain(book(rule({"all": JOINED, "timeout": "10 minutes"})), events)

    assert outcomes(rows) == ["waited", "waited", "fired", "waiting"]
    [awaited] = rows[3]["awaits"]
    assert (awaited["entry"], awaited["join"]) == ("end", {"event.body.clusterName": '"edge-3"'})
    assert rows[3]["until"] == "2026-03-01T12:30:00Z"
    assert "start = event 0, end = event 2" in rows[0]["then"]
    assert 'events.start.body.clusterName is "edge-1"' in rows[1]["message"]
    assert rows[1]["then"] == "it was dropped at 2026-03-01T12:11:00Z, with no partner"


def test_a_deadline_is_opened_closed_or_missed(book, explain):
    events = [at(0), at(0, cluster="edge-2"), at(5, "Ended"), at(15, "Ended", "edge-2")]

    rows = explain(book(rule({"not_all": JOINED, "timeout": "10 minutes"})), events)

    assert outcomes(rows) == ["waited", "fired", "closed", "noWindow"]
    assert rows[0]["then"].startswith("event 2 closed the window")
    assert rows[1]["firings"][0]["time"] == "2026-03-01T12:10:00Z"
    assert rows[2]["message"] == "it closed the window of event 0"


def test_a_backlog_raises_no_false_alarm(book, explain):
    read_late = {"produced_at": "2026-03-02T00:00:00Z"}
    events = [{"body": body, "meta": read_late} for body in (at(0), at(5, "Ended"))]

    rows = explain(book(rule({"not_all": JOINED, "timeout": "10 minutes"})), events)

    assert outcomes(rows) == ["waited", "closed"]


def test_a_firing_on_a_fact_is_told_with_the_event_that_led_to_it(book, explain):
    sets = {"set_fact": {"fact": {"seen": True}}}
    rules = rule("event.body.n == 3", "sets", action=sets) + rule("fact.seen == true", "reads")

    _, reads = explain(book(rules), {"n": 3})

    assert reads["fired"]
    assert "a fact from the rule 'sets'" in reads["message"]


def test_actions_are_rendered_and_a_shutdown_ends_the_run(book, explain):
    path = book(
        """
        - name: r
          condition: event.body.n > 0
          actions:
            - debug: {msg: "n is {{ event.body.n }}"}
            - debug: {msg: "{{ typo }}"}
            - shutdown:
        """
    )

    first, second = explain(path, [{"n": 1}, {"n": 2}])

    assert 'debug would run: {"msg": "n is 1"}; debug would fail: ' in first["message"]
    assert second["outcome"] == "stopped"


def test_a_held_action_is_news_for_another_rule(book, explain):
    rules = rule("event.body.n == 3", "acts", action={"debug": {"approval": "required"}})

    acts, asks = explain(book(rules + rule('event.body.reason == "ActionHeld"', "asks")), {"n": 3})

    assert acts["message"] == "it fired; debug would be held for approval (it needs approval)"
    assert asks["message"].startswith("it fired, on m = the gate's ActionHeld")


def test_a_ruleset_may_not_read_the_topic(book, explain):
    path = book(rule("event.body.n == 3"))
    alert = {"body": {"n": 3}, "meta": {"headers": {"ce_type": "io.fleetwire.event.alert"}}}

    [row] = explain(path, alert)
    [moved] = explain(path, alert, topic="gh-status.east")
    [guessed] = explain(path, {"n": 3, "alert": "HubStale"})

    assert row["outcome"] == "notRead"
    assert row["message"].endswith(r"reads ^gh-status\..*, and this is on fleetwire-alerts")
    assert moved["fired"]
    assert guessed["fired"]
    assert guessed["notes"][0].startswith("No ruleset reads fleetwire-alerts")


def test_a_filter_splits_an_event_or_sets_it_aside(book, explain):
    split = "filters: [{event_splitter: {splitter_key: body.parts, raise_error: true}}]"
    path = book(rule("event.n == 2"), HEAD.replace("}}]", f"}}, {split}}}]"))

    rows = explain(path, [{"parts": [{"n": 1}, {"n": 2}, {"n": 3}]}, {"parts": []}, {}])

    assert outcomes(rows) == ["fired", "filtered", "filtered"]
    assert rows[2]["message"].endswith("the event has no body.parts")


@pytest.mark.parametrize("output", ["table", "json", "yaml", "csv"])
def test_no_secret_and_no_control_character_is_shown(book, tmp_path, output):
    secret = 'hunter2-"very"-secret'
    hook = {"webhook": {"url": "http://127.0.0.1:1/{{ token }}", "body": "is {{ token }}"}}
    rules = rule('event.body.given == vars.token or event.body.given == "{{ token }}"', "compares")
    rules += rule("event.body.echo == 1", "echoes") + rule(
        "event.body.n == 1", "sends", action=hook
    )
    body = {"given": "a\x1b[2J\x9b\u202eb", "echo": "x" * 190 + secret, "n": 1}
    body |= {"reason": "\x1b]0;title\x07", "clusterName": secret}

    arguments = ["rules", "explain", book(rules), "--event", "-", "-E", "token", "-o", output]
    said = fleetwire(*arguments, input=json.dumps(body), env={"token": secret}).stdout

    assert "hunter2" not in said
    assert "vars.token" in said
    assert "u001b[2J" in said
    assert said.replace("\n", "").isprintable()


def test_the_default_output_is_for_people(book, tmp_path):
    rules = rule('event.body.reason == "Ended"', "ends") + rule({"all": JOINED}, "pairs")
    (tmp_path / "event.yml").write_text(json.dumps(at(0, leafHubName="east")))
    arguments = ["rules", "explain", "-r", book(rules), "--event", tmp_path / "event.yml"]

    assert fleetwire(*arguments, "--rule", "ends").stdout.splitlines() == [
        "Event 0: Started, east/edge-1, 2026-03-01T12:00:00Z",
        "  fleet",
        "    no match   ends",
        '                 book.yml:5:38: event.body.reason == "Ended"',
        '                   but event.body.reason is "Started"',
    ]
    assert "Did you mean 'pairs'?" in fleetwire(*arguments, "--rule", "pair", expect=2).stderr
