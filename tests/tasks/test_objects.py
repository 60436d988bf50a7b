"""Applies, deletes and patches, from Kafka to a real API server and back."""

import base64
import json
import logging
import threading
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from fleetwire_consumers.toolkit.tasks.manifests import target_of
from fleetwire_exporter.kube.client import HubClient
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.tasks import encode_task
from tests.objects import ManagedCluster
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import fleetwire, fleetwire_json, produce
from tests.tasks.site import reference

ANY_CONFIG = "ConfigMap:*"
LABEL = {"metadata": {"labels": {"tier": "gold"}}}


def test_the_commands_from_a_file_to_get_tasks(site, tmp_path):
    database = tmp_path / "hub.db"
    file = site.folder / "config.yaml"
    file.write_text(yaml.safe_dump(site.config(colour="red")))
    [sent] = fleetwire_json("apply", "-f", file, *site.flags, "--new-hub")
    export = ["export", *site.flags, "--kubeconfig", site.kubeconfig, "--once"]
    fleetwire(*export, "--allow-tasks", f"ConfigMap:{site.hub}")
    assert site.read()["data"] == {"colour": "red"}
    assert [each["manager"] for each in site.read()["metadata"]["managedFields"]] == ["fleetwire"]
    [event] = site.records("gh-status.")
    assert dict(event.headers())["ce_type"] == b"io.fleetwire.event.resource"
    assert json.loads(event.value())["object"] == reference(site.read())

    fleetwire("serve", "--kafka", site.kafka.bootstrap, "--db", database, "--once")
    [row] = fleetwire_json("get", "tasks", "--hub", site.hub, "--db", database)
    assert (row["id"], row["name"], row["status"]) == (sent["id"], "settings", "applied")


def test_wait_tells_how_it_went(site):
    text = yaml.safe_dump_all([site.config(), site.config(namespace="default")])
    with site.running(f"ConfigMap:{site.hub}"):
        result = fleetwire("apply", "-f", "-", *site.flags, "--wait", input=text, expect=1)
        assert "was created" in result.stdout
        assert "--allow-tasks ConfigMap:default" in result.stderr
        patch = ("task", "patch", "configmap/settings", "-n", site.hub, "--label", "tier=gold")
        [row] = fleetwire_json(*patch, *site.flags, "--wait")
        assert (row["status"], site.read()["metadata"]["labels"]) == ("applied", {"tier": "gold"})
        fleetwire("delete", "-f", "-", *site.flags, "--wait", input=yaml.safe_dump(site.config()))
    assert site.read() is None


def test_a_hub_that_was_away_for_a_week_converges(site):
    allowed = (ANY_CONFIG, f"Namespace:{site.hub}-*")
    site.desire("apply", site.config("old"), site.config(colour="red"))
    site.once(*allowed)
    long_ago = {"created_at": datetime.now(UTC) - timedelta(days=7)}
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"{site.hub}-2"}}
    site.desire("delete", site.config("old"), **long_ago)
    passing = site.desire("apply", site.config(colour="green", size="9"), **long_ago)
    site.desire("apply", site.config(colour="blue"), site.config("brief"), **long_ago)
    site.desire("delete", site.config("brief"), **long_ago)
    inside = site.desire("apply", site.config(namespace=f"{site.hub}-2"), **long_ago)
    site.desire("apply", space, **long_ago)
    site.once(*allowed)
    assert [each["data"] for each in site.client.list("ConfigMap", site.hub)] == [
        {"colour": "blue"}
    ]
    assert (site.news_of(inside), site.news_of(passing)) == (["TaskApplied"], [])

    before = site.results(), site.events()
    site.once(*allowed)
    assert (site.results(), site.events()) == before
    site.once(*allowed, rebaseline=True)
    assert (site.results().keys(), site.events()) == (before[0].keys(), before[1])


def test_a_forbidden_an_expired_and_a_replayed_task_change_nothing_and_say_why(site):
    allowed = f"ConfigMap:{site.hub}"
    first = site.desire("apply", site.config(colour="red"))
    labelled = site.ask("patch", site.config(), LABEL)
    site.once(allowed)
    site.desire("apply", site.config(colour="blue"))
    site.once(allowed)
    site.client.patch("ConfigMap", "settings", {"metadata": {"labels": None}}, site.hub)
    before = site.read()

    elsewhere = site.desire("apply", site.config(site.hub, "default"))
    other_kind = site.desire("apply", site.config() | {"kind": "Secret"})
    expired = site.ask("patch", before, LABEL, created_at=datetime.now(UTC) - timedelta(hours=2))
    guard = target_of(reference(before) | {"uid": "an-earlier-one"})
    late = site.desire("apply", site.config("late"), requires=guard)
    site.send(first)
    site.send(labelled)
    site.once(allowed)
    site.once(allowed)
    assert site.client.list("ConfigMap", site.hub)[0]["metadata"] == before["metadata"]
    assert (site.read("late"), site.read(kind="Secret")) == (None, None)
    assert not site.client.exists("ConfigMap", site.hub, "default")
    assert site.outcomes(elsewhere, other_kind, expired, late) == [
        "refused NotAllowed",
        "refused NotAllowed",
        "refused Expired",
        "refused Replaced",
    ]
    assert site.results()[other_kind.id].message.endswith(f"--allow-tasks Secret:{site.hub}")
    assert site.news_of(expired) == site.news_of(elsewhere) == ["TaskRefused"]
    assert site.news_of(labelled) == ["TaskRunning", "TaskApplied", "TaskReplayed"]
    replays = [each["message"] for each in site.events() if each["reason"] == "TaskReplayed"]
    assert ["replayed, and not run again" in each for each in replays] == [True, True]


def test_tasks_are_off_until_they_are_allowed(site):
    site.once()
    assert site.tasks_topic not in site.kafka.topics()
    desired, one_off = site.desire("apply", site.config()), site.ask("resync")
    site.once()
    assert site.outcomes(desired, one_off) == ["refused NotAllowed"] * 2
    assert site.read() is None


def test_what_others_made_or_manage_is_left_alone_unless_told(site):
    theirs = site.client.create(site.config(colour="red"))
    with site.running(ANY_CONFIG, f"{ANY_CONFIG}:delete-any"):
        site.expect(site.desire("apply", site.config(colour="blue")), "refused Conflict")
        site.expect(site.ask("patch", theirs, {"data": {"colour": None}}), "refused Conflict")
        dry = {"dry_run": True, "force_conflicts": True}
        site.expect(site.desire("apply", site.config(colour="blue"), **dry), "checked Updated")
        site.expect(site.desire("apply", site.config("new"), **dry), "checked Created")
        site.expect(site.desire("delete", theirs, **dry), "checked Deleted")
        site.expect(site.ask("patch", theirs, LABEL, **dry), "checked Patched")
        assert (site.read(), site.read("new")) == (theirs, None)

        forced = site.desire("apply", site.config(colour="blue"), force_conflicts=True)
        site.expect(forced, "applied Updated")
        site.expect(site.desire("delete", site.config()), "refused NotOurs")
        another = theirs | {"metadata": theirs["metadata"] | {"uid": "another"}}
        site.expect(site.desire("delete", another), "refused Replaced")
        assert site.read()["data"] == {"colour": "blue"}
        site.expect(site.desire("delete", theirs), "applied Deleted")
        assert site.read() is None


def test_a_failed_apply_is_tried_again_and_a_resync_mends_drift(site):
    space = f"{site.hub}-2"
    with site.running(ANY_CONFIG) as exporter:
        early = site.desire("apply", site.config(namespace=space, colour="red"))
        site.expect(early, "failed NotFound")
        site.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}})
        site.expect(early, "applied Created")
        site.client.delete("ConfigMap", "settings", space)
        site.expect(site.ask("resync"), "applied Resynced")
        eventually(lambda: site.client.exists("ConfigMap", "settings", space))
        ManagedCluster(site.hub).imported(1).write(site.client)
        eventually(lambda: "Imported" in [each["reason"] for each in site.events()])
        eventually(lambda: not exporter.problems())


def test_an_allowed_secret_reaches_the_hub_and_nothing_else(site, caplog):
    caplog.set_level(logging.INFO)

    def secret(name, **fields):
        return site.config(name) | {"kind": "Secret", **fields}

    allowed = {"allow_secrets": True}
    good = site.desire("apply", secret("good", stringData={"a": "swordfish"}), **allowed)
    bad = site.desire("apply", secret("bad", stringData={"a": 73519246}), **allowed)
    patch = site.ask("patch", secret("good"), {"data": {"b": ["swordfish"]}}, **allowed)
    typo = site.desire("apply", site.config() | {"dta": {}})
    garbled = site.desire("apply", secret("garbled", data={"a": "swordfish?"}), **allowed)
    site.once("Secret:*", ANY_CONFIG)
    assert ".dta: field not declared" in site.results()[typo.id].message
    assert site.outcomes(good, bad, patch, garbled) == ["applied Created", *["failed Invalid"] * 3]
    encoded = site.read("good", "Secret")["data"]["a"]
    assert base64.b64decode(encoded) == b"swordfish"
    everything = site.published() + caplog.text
    assert [each for each in ("swordfish", encoded, "73519246") if each in everything] == []


def test_a_slow_task_delays_no_event(site, monkeypatch):
    began, release, answer = threading.Event(), threading.Event(), HubClient.json

    def slowly(client, method, *more, **options):
        if method == "PATCH":
            began.set()
            release.wait(120)
        return answer(client, method, *more, **options)

    monkeypatch.setattr(HubClient, "json", slowly)
    task = site.desire("apply", site.config())
    with site.running(ANY_CONFIG):
        assert began.wait(60)
        ManagedCluster(site.hub).imported(1).write(site.client)
        eventually(lambda: [each["reason"] for each in site.events()] == ["Imported"])
        release.set()
        site.expect(task, "applied Created")


def test_only_the_leader_acts(site, monkeypatch):
    actors, answer = [], HubClient.json

    def noting(client, method, *more, **options):
        actors.extend([client] if method == "PATCH" else [])
        return answer(client, method, *more, **options)

    monkeypatch.setattr(HubClient, "json", noting)
    election = {"leader_elect": True, "lease_namespace": site.hub}
    with site.running(ANY_CONFIG, **election), site.running(ANY_CONFIG, **election):
        site.expect(site.desire("apply", site.config()), "applied Created")
    assert len(actors) == 1


def test_no_old_task_changes_anything_when_the_ledger_is_lost(site):
    task = site.ask("patch", site.client.create(site.config()), LABEL)
    in_effect = site.desire("apply", site.config("in-effect"))
    refused = site.desire("apply", site.config(site.hub, "default"))
    site.once(f"ConfigMap:{site.hub}")
    site.client.patch("ConfigMap", "settings", {"metadata": {"labels": None}}, site.hub)
    state, admin = f"fleetwire-state.{site.hub}", site.kafka.admin()
    admin.delete_topics([state])[state].result()
    eventually(lambda: state not in site.kafka.topics())
    site.once(ANY_CONFIG)
    assert site.outcomes(task, refused) == ["refused LedgerLost"] * 2
    assert site.outcomes(in_effect) == ["applied Unchanged"]
    assert "labels" not in site.read()["metadata"]


def test_an_unreadable_record_is_refused_and_holds_nothing_up(site):
    good = site.desire("apply", site.config())
    message = encode_task(site.hub, site.order("resync").task())
    newer = Message(b"a", message.value[:-1] + b',"onlyIf":"x"}', message.headers)
    produce(site.kafka.bootstrap, site.tasks_topic, [newer, Message(b"b", b"\xff", [])])
    unknown = site.desire("apply", site.config() | {"apiVersion": "v9"}, dry_run=True)
    site.once(ANY_CONFIG)
    assert site.outcomes(good, unknown) == ["applied Created", "failed UnknownKind"]
    assert [each.reason for each in site.results().values()].count("Malformed") == 2


def test_a_topic_that_would_lose_tasks_is_refused_by_both_ends(site):
    create_topic(site.kafka, site.tasks_topic)
    for use in (lambda: site.ask("resync"), lambda: site.once(ANY_CONFIG)):
        with pytest.raises(Failure, match=r"set cleanup\.policy=compact"):
            use()
    site.once()
