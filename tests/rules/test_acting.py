"""Queued actions through a whole runner: retries, the failed list, edits, secrets and probes."""

import json
import threading
from contextlib import ExitStack
from pathlib import Path

from tests.rules.support import IMPORTED, SAY_CLUSTER, ago, overdue, rule
from tests.servers.ports import reserve_port
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, probe


def test_a_playbook_runs_on_imported_and_gets_the_event_as_data(bench, tmp_path):
    (tmp_path / "inventory").write_text("localhost ansible_connection=local\n")
    (tmp_path / "day2.yml").write_text(
        """
        - hosts: localhost
          gather_facts: false
          tasks:
            - ansible.builtin.set_fact:
                configured: "{{ ansible_eda.event.body.clusterName }}"
                said: "{{ ansible_eda.event.body.message }}"
                cacheable: true
        """
    )
    bench.write(
        rule(IMPORTED, {"run_playbook": {"name": "day2.yml", "post_events": True}}),
        rule("event.configured is defined", {"print_event": None}, "configured"),
    )
    bench.send(cluster_event(bench.hub, message="{{ 6 * 7 }}"))

    result = bench.run_command("--from-beginning", "-i", tmp_path / "inventory", timeout=200)

    event = json.loads(result.stdout.splitlines()[-1])
    assert (event["configured"], event["said"]) == ("edge-1", "{{ 6 * 7 }}")


def test_r1_a_slow_action_runs_once_while_reading_goes_on(bench, target):
    slow = threading.Event()
    target.answer = lambda _: slow.wait(60) and 200
    bench.write(rule(IMPORTED, target.action()), rule(True, SAY_CLUSTER, "other"))

    with bench.running() as lines:
        bench.send(cluster_event(bench.hub))
        eventually(lambda: target.requests)
        for number in range(3):
            bench.send(cluster_event(bench.hub, f"later-{number}", "Available"))
            eventually(lambda number=number: f"later-{number}" in lines)
        slow.set()

    assert bench.once() == []
    assert len(target.requests) == 1


def test_a_retry_holds_up_its_own_cluster_only(each_bench, target):
    bench = each_bench
    target.answer = lambda request: 503 if len(target.requests) == 1 else 200
    bench.write(rule(IMPORTED, target.action(delay=2)))
    messages = [("a", "a1"), ("a", "a2"), ("b", "b1")]
    bench.send(*(cluster_event(bench.hub, name, message=text) for name, text in messages))

    bench.once()

    assert target.bodies("message") == ["a1", "b1", "a1", "a2"]
    assert target.requests[0].key == target.requests[2].key


def test_failed_actions_are_listed_retried_by_the_mended_rule_and_dropped(each_bench, target):
    bench = each_bench
    target.answer = lambda request: 200 if request.headers["X-Mended"] else 400
    bench.write(rule(IMPORTED, [target.action(), SAY_CLUSTER]))
    bench.send(cluster_event(bench.hub, "a"), cluster_event(bench.hub, "b"))
    assert bench.once() == ["a", "b"]
    first, second = bench.actions()
    assert (first["status"], first["cluster"], first["attempts"]) == ("failed", "a", 1)
    assert "400" in first["error"]

    fleetwire("actions", "drop", second["id"], "--db", bench.database)
    bench.write(rule(IMPORTED, [target.action(headers={"X-Mended": "yes"}), SAY_CLUSTER]))
    with bench.running():
        fleetwire("actions", "retry", first["id"], "--db", bench.database)
        eventually(lambda: len(target.requests) == 3)

    assert target.requests[2].key == first["idempotencyKey"] == target.requests[0].key
    assert bench.actions() == []


def test_a_secret_reaches_the_target_but_not_the_database_or_the_log(bench, target, tmp_path):
    target.answer = lambda _: 503
    call = target.action(headers={"X-Code": "{{ code }}"}, retries=1, delay=0)
    broken = {"post_event": {"event": {"value": "{{ event[code] }}"}}}
    bench.write(rule(IMPORTED, [call, broken]))
    bench.send(cluster_event(bench.hub))

    result = bench.run_command("--from-beginning", "-E", "code", env={"code": "s3cret-word"})

    assert [request.headers["X-Code"] for request in target.requests] == ["s3cret-word"] * 2
    assert result.stderr.count("an action failed") == 2
    stored = b"".join(file.read_bytes() for file in tmp_path.glob(f"{Path(bench.database).name}*"))
    assert b"edge-1" in stored
    assert b"s3cret" not in stored + result.stderr.encode()


def test_an_edit_is_loaded_and_keeps_state_while_a_broken_one_is_refused(bench):
    def send(cluster, reason, **fields):
        bench.send(cluster_event(bench.hub, cluster, reason, **fields))

    bench.write(overdue("2 hours"), rule(IMPORTED, SAY_CLUSTER))
    with ExitStack() as stack:
        port = reserve_port(stack)
        service = stack.enter_context(bench.service("--listen", f"127.0.0.1:{port}"))
        assert probe(port, "/readyz")[0] == probe(port, "/healthz")[0] == 200
        send("slow", "ProvisionStarted", created_at=ago(hours=1))
        eventually(
            lambda: 'fleetwire_rules_waiting{runner="rules"} 1.0' in probe(port, "/metrics")[1]
        )

        bench.write(overdue("2 hours"), rule("event.body.reason =", SAY_CLUSTER))
        eventually(lambda: "the edit was refused" in service.stderr)
        send("by-the-old-rule", "Imported")
        eventually(lambda: service.stdout == "by-the-old-rule\n")

        bench.write(rule('event.body.reason == "Detached"', SAY_CLUSTER), overdue("30 minutes"))
        eventually(lambda: "overdue slow" in service.stdout)
        send("by-the-new-rule", "Detached")
        eventually(lambda: "by-the-new-rule" in service.stdout)
        assert service.stop() == 0


def test_facts_throttles_and_partial_matches_outlive_a_restart(each_bench):
    bench = each_bench
    known = {"fact": {"known": "{{ event.body.clusterName }}"}}
    outage = 'event.body.reason == "Unavailable" and event.body.clusterName == facts.k.known'
    hourly = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]}
    bench.write(
        rule(IMPORTED, {"set_fact": known}, "remember"),
        rule('event.body.reason == "Detached"', {"retract_fact": known}, "forget"),
        rule(
            {"all": ["facts.k << fact.known is defined", outage]},
            {"debug": {"msg": "down {{ events.k.known }}"}},
        ),
        rule('event.body.reason == "Upgraded"', SAY_CLUSTER, "hourly", throttle=hourly),
    )

    def after(*steps):
        bench.send(*(cluster_event(bench.hub, *step.split()) for step in steps))
        return bench.once()

    assert after("a Imported", "b Unavailable", "a Upgraded") == ["a"]
    assert after("a Unavailable", "b Imported", "a Upgraded", "a Detached") == ["down a", "down b"]
    assert after("a Unavailable", "b Unavailable") == ["down b"]
