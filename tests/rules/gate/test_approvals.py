import time

import pytest

from fleetwire_consumers.rules.store import tables
from tests.rules.gate.rig import about
from tests.rules.support import IMPORTED, SAY_CLUSTER, Target, rule

ASKS = {"approval": "required"}


def test_only_what_is_approved_runs_and_each_decision_has_a_name(rig, target):
    rig.write(rule(IMPORTED, target.action(**ASKS)))
    rig.send(*map(about, "abc"))
    assert rig.listed() == [(name, "approval") for name in "abc"]

    rig.decide("approve", *rig.ids("a"), reason="change 42")
    rig.decide("reject", *rig.ids("b"), reason="wrong site")
    assert rig.listed() == [("a", "waiting"), ("c", "approval")]
    for _ in range(2):
        rig.restart()
        rig.settle()

    assert rig.ran() == ["a"]
    assert rig.listed() == [("c", "approval")]
    logs = [row["actions"][0]["log"] for row in rig.rows("firings")]
    assert [[step["outcome"] for step in log] for log in logs] == [
        ["held", "approved", "released", "done"],
        ["held", "rejected"],
        ["held"],
    ]
    assert [(log[1]["actor"], log[1]["message"]) for log in logs[:2]] == [
        ("tester", "change 42"),
        ("tester", "wrong site"),
    ]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_rejection_beats_an_approval_that_was_not_yet_taken_up(rig, target, restarts):
    rig.write(rule(IMPORTED, target.action(**ASKS)))
    rig.send(about("a"))
    (number,) = rig.ids("a")
    rig.decide("approve", number)
    rig.state.follow_requests()
    rig.decide("reject", number)
    if restarts:
        rig.restart()

    rig.state.review_held(time.time(), lambda _: time.time())
    rig.state.dispatch(start=True)
    rig.settle()

    assert not rig.decide("approve", number).taken
    assert (rig.ran(), rig.listed(), rig.outcomes()) == ([], [], [["rejected"]])


def test_the_list_shows_what_would_run_without_its_secrets(rig, target):
    body = {"to": "{{ event.body.clusterName }}", "note": "{{ word }}", "password": "inline-pw"}
    action = target.action(**ASKS, body=body, token="{{ token }}", headers={"X-Key": "in-a-header"})
    rig.write(rule(IMPORTED, action), variables={"token": "tok-3n", "word": "long-and-secret"})
    rig.send(about("a"))

    (row,) = rig.rows("actions")
    assert row["arguments"]["body"] == {"to": "a", "note": "{{ word }}", "password": "*" * 10}
    for secret in ("tok-3n", "long-and-secret", "inline-pw", "in-a-header", target.url):
        assert secret not in rig.everything_stored()


@pytest.mark.parametrize(
    "edit",
    [
        {"body": {"cluster": "another"}},
        {"approval": "none"},
        {"variables": {"site": "south", "unused": 1}},
        {"variables": {"site": "north", "floor": 2}},
        {"condition": f"{IMPORTED} and event.body.clusterName is defined"},
    ],
    ids=str,
)
def test_an_edit_asks_again(rig, target, edit):
    def write(condition=f"{IMPORTED} and vars.floor < 9", variables=None, **more):
        action = target.action(**{**ASKS, "headers": {"X-Site": "{{ site }}"}, **more})
        rig.write(
            rule(condition, action), variables={"site": "north", "floor": 1} | (variables or {})
        )

    write()
    rig.send(about("approved"), about("undecided"))
    rig.decide("approve", *rig.ids("approved"))

    write(**edit)
    rig.settle()
    assert rig.listed() == [("approved", "approval"), ("undecided", "approval")]
    assert not rig.ran()

    rig.decide("approve")
    rig.settle()
    assert len(rig.ran()) == 2


def test_a_new_name_or_an_edit_elsewhere_keeps_an_approval(rig, target):
    action = target.action(**ASKS)
    rig.write(rule(IMPORTED, action), variables={"unused": 1})
    rig.send(about("a"))
    rig.decide("approve")

    other = rule('event.body.reason == "Detached"', SAY_CLUSTER, "other")
    rig.write(rule(IMPORTED, action, "renamed"), other, variables={"unused": 2})
    rig.settle()

    assert rig.ran() == ["a"]


def test_a_timeout_fails_it_and_a_retry_asks_again_even_after_an_edit(rig, target):
    rig.write(rule(IMPORTED, target.action(**ASKS, approval_timeout="1 hour")))
    rig.send(about("a"))
    rig.settle(later=3500)
    rig.restart()  # which must not begin the hour again
    rig.settle(later=3550)
    assert rig.listed() == [("a", "approval")]
    rig.settle(later=3700)
    assert rig.listed() == [("a", "failed")]
    assert "nobody approved it in time" in rig.rows("actions")[0]["error"]

    rig.write(rule(IMPORTED, target.action()))
    rig.decide("retry", reason="once more")
    rig.settle()

    assert (rig.listed(), rig.ran()) == ([("a", "approval")], [])
    assert "held" in rig.decide("retry", *rig.ids("a")).refused.popitem()[1]


def test_an_edit_that_adds_an_approval_holds_what_is_queued(rig, target):
    rig.write(rule(IMPORTED, target.action()))
    rig.feed(about("a"))
    rig.write(rule(IMPORTED, target.action(**ASKS)))
    rig.settle()
    assert (rig.listed(), rig.ran()) == ([("a", "approval")], [])


def test_it_holds_up_its_own_firing_and_endpoint_and_nothing_else(rig, target):
    with Target() as elsewhere:
        rig.write(
            rule(IMPORTED, [target.action(**ASKS), elsewhere.action()]),
            rule('event.body.reason == "Upgraded"', target.action(), "same endpoint"),
            rule('event.body.reason == "Resumed"', SAY_CLUSTER, "prints"),
        )
        rig.send(about("a"), about("a", "Upgraded"), about("b", "Upgraded"), about("a", "Resumed"))
        rig.restart()
        rig.settle()
        assert (rig.ran(), elsewhere.requests, rig.lines) == (["b"], [], ["a"])
        assert rig.listed() == [("a", "approval"), ("a", "waiting"), ("a", "waiting")]
        assert rig.state.backlog.waiting == 0

        rig.decide("approve")
        rig.settle()
        assert rig.ran("message") == ["Upgraded", "Imported", "Upgraded"]
        assert elsewhere.bodies() == ["a"]


def test_a_later_action_for_another_endpoint_passes_it(rig, target):
    with Target() as elsewhere:
        later = rule('event.body.reason == "Upgraded"', elsewhere.action(), "later")
        rig.write(rule(IMPORTED, target.action(**ASKS)), later)
        rig.send(about("a"), about("a", "Upgraded"))
        assert (rig.ran(), elsewhere.bodies()) == ([], ["a"])


def test_a_rejection_frees_what_waits_behind_it(rig, target):
    later = rule('event.body.reason == "Upgraded"', target.action(), "later")
    rig.write(rule(IMPORTED, target.action(**ASKS)), later)
    rig.send(about("a"), about("a", "Upgraded"))
    rig.decide("reject")
    rig.settle()
    assert rig.ran("message") == ["Upgraded"]


def test_a_built_in_action_can_be_held_and_facts_keep_their_order(rig):
    fact = {"fact": {"up": "{{ event.body.clusterName }}"}}
    rig.write(
        rule(IMPORTED, [{"set_fact": fact | ASKS}, SAY_CLUSTER]),
        rule('event.body.reason == "Detached"', {"retract_fact": fact}, "gone"),
    )
    rig.send(about("a"), about("a", "Detached"))
    assert not rig.lines

    rig.decide("approve")
    rig.settle()

    assert (rig.lines, rig.state.engine.memory.size) == (["a"], 0)
    assert rig.outcomes() == [["done", "done"], ["done"]]


def test_a_hold_is_an_event_for_the_rules_that_name_it(rig, target):
    message = {"cluster": "{{ event.body.actionId }}", "message": "{{ event.body.heldFor }}"}
    rig.write(
        rule(IMPORTED, target.action(**ASKS)),
        rule("event.body.reason is defined", SAY_CLUSTER, "takes anything"),
        rule(
            'event.body.reason == "ActionHeld"',
            [target.action(body=message), {"debug": {"msg": "never", **ASKS}}],
            "ask",
        ),
    )
    rig.send(about("a"))
    rig.restart()
    rig.settle()

    assert [request.body for request in target.requests] == [
        {"cluster": rig.ids("a")[0], "message": "approval"}
    ]
    assert not rig.lines
    assert [row["rule"] for row in rig.rows("firings")] == ["hit", "ask"]


@pytest.mark.parametrize(
    ("edited", "runs"),
    [
        ("audit notify wipe", "notify wipe"),
        ("wipe notify", "notify wipe"),
        ("wipe", "wipe"),
        ("audit notify purge", "notify purge"),
    ],
)
def test_an_action_stays_with_its_step_when_others_come_and_go(rig, target, edited, runs):
    def write(names):
        radius = {"blast_radius": {"clusters": 1, "within": "1 hour"}}
        steps = [
            target.action(body={"cluster": name}, **(radius if name in ("wipe", "purge") else {}))
            for name in names.split()
        ]
        rig.write(rule(IMPORTED, steps))

    write("notify wipe")
    rig.send(about("first"))
    silence = rig.silence()
    rig.send(about("first"))
    write(edited)
    rig.end(silence)
    rig.settle()
    assert rig.ran()[2:] == runs.split()
    assert rig.outcomes()[1] == ["done" if "notify" in runs else "failed", "done"]

    rig.send(about("second"))
    assert ("second", "blastRadius") in rig.listed()


def test_a_rule_that_a_variable_has_turned_off_releases_nothing_by_itself(rig, target):
    armed = rule(f"{IMPORTED} and vars.armed == true", target.action())
    rig.write(armed, variables={"armed": True})
    silence = rig.silence()
    rig.send(about("a"))
    rig.write(armed, variables={"armed": False})
    rig.end(silence)
    rig.settle()
    assert (rig.ran(), rig.listed()) == ([], [("a", "approval")])


def test_a_decision_on_what_an_earlier_release_queued_is_kept(rig, target):
    rig.write(rule(IMPORTED, target.action()))
    rig.feed(about("a"))
    with rig.database.writing() as connection:
        connection.execute(tables.actions.update().values(firing=None, position=None))
        connection.execute(tables.firings.delete())
    rig.write(rule(IMPORTED, target.action(**ASKS)))
    rig.settle()
    rig.decide("approve")
    rig.settle()
    (firing,) = rig.rows("firings", statuses=["done"])
    assert firing["message"] == "webhook done (approved by tester)"
