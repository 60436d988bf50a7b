"""Which tasks may still run, how to see them, and how to withdraw one."""

import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_consumers.rules.actions import Rejected
from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.tasks import result_store
from fleetwire_runtime.kafka import KafkaSettings
from tests.rules.actions.support import run
from tests.servers.waiting import eventually
from tests.support import fleetwire, fleetwire_json, in_thread

ALLOWED = "ConfigMap:*"


def test_a_refusal_is_final(site):
    site.client.create(site.config("theirs", colour="red"))
    refused = [
        site.desire("apply", site.config(site.hub, "default")),
        site.desire("apply", site.config("theirs", colour="blue")),
    ]
    site.once(f"ConfigMap:{site.hub}")
    site.client.delete("ConfigMap", "theirs", site.hub)
    site.ask("resync")
    site.once(ALLOWED)
    site.once(ALLOWED, rebaseline=True)
    assert site.outcomes(*refused) == ["refused NotAllowed", "refused Conflict"]
    assert not site.read("theirs")
    assert not site.client.exists("ConfigMap", site.hub, "default")


def test_a_run_that_only_settles_a_restore_leaves_the_tasks_to_the_service(site):
    site.desire("apply", site.config("lost"))
    site.once(ALLOWED)
    site.client.delete("ConfigMap", "lost", site.hub)
    site.desire("apply", site.config("later"))
    site.once(rebaseline=True)
    site.once(ALLOWED)
    assert site.read("lost")
    assert site.read("later")


def test_a_later_patch_outranks_a_repeat_and_a_new_apply_outranks_the_patch(site):
    with site.running(ALLOWED):
        first = site.desire("apply", site.config(a="1"))
        site.expect(site.ask("patch", site.config(), {"data": {"a": "2"}}), "applied Patched")
        site.ask("resync")
        site.expect(first, "refused Conflict")
        site.client.delete("ConfigMap", "settings", site.hub)
        site.ask("resync")
        site.expect(first, "applied Created")
        site.expect(site.ask("patch", site.config(), {"data": {"a": "2"}}), "applied Patched")
        site.expect(site.desire("apply", site.config(a="3")), "applied Updated")
        site.client.patch("ConfigMap", "settings", {"data": {"b": "theirs"}}, site.hub)
        site.expect(site.ask("patch", site.config(), {"data": {"a": "4"}}), "applied Patched")
        site.expect(site.desire("apply", site.config(a="5", b="ours")), "refused Conflict")


def test_an_expiry_holds_until_the_first_success(site, monkeypatch):
    hour, space = {"lifetime": timedelta(hours=1)}, f"{site.hub}-2"
    worked = site.desire("apply", site.config("worked"), **hour)
    failing = site.desire("apply", site.config(namespace=space), **hour)
    site.once(ALLOWED)
    assert site.outcomes(worked, failing) == ["applied Created", "failed NotFound"]

    late = site.desire("apply", site.config("late"), **hour)
    patient = site.desire("apply", site.config("patient"))
    site.ask("resync", lifetime=timedelta(days=1))
    site.client.delete("ConfigMap", "worked", site.hub)
    site.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}})
    monkeypatch.setattr(BrokerClock, "now", lambda _: datetime.now(UTC) + timedelta(hours=2))
    site.once(ALLOWED)
    assert site.outcomes(failing, late, patient) == [*["refused Expired"] * 2, "applied Created"]
    assert site.read("worked")


def test_a_cancel_withdraws_what_has_not_run_and_what_a_resync_would_repeat(site):
    worked = site.desire("apply", site.config("worked"))
    failing = site.desire("apply", site.config(namespace=f"{site.hub}-2"))
    over = site.ask("resync")
    site.once(ALLOWED)
    site.client.delete("ConfigMap", "worked", site.hub)
    site.ask("resync")
    second = site.desire("apply", site.config("a"), site.config("b"), id="both")
    spared = site.desire("apply", site.config("spared"), id="both.of")
    site.ask("cancel", cancels=spared.id, dry_run=True)
    long_ago = datetime.now(UTC) - timedelta(days=90)
    ids = ("both", worked.id, failing.id, over.id, "typo")
    cancels = [site.ask("cancel", cancels=each, created_at=long_ago) for each in ids]
    site.once(ALLOWED)
    site.send(second)
    site.once(ALLOWED, rebaseline=True)
    assert [each["metadata"]["name"] for each in site.client.list("ConfigMap", site.hub)] == [
        "spared"
    ]
    assert site.outcomes(second, worked, failing) == ["cancelled Cancelled"] * 3
    assert site.outcomes(*cancels) == [
        *["applied Cancelled"] * 3,
        "refused Finished",
        "refused NotFound",
    ]
    assert site.news_of(second) == ["TaskCancelled", "TaskReplayed"]


def listed(site, database, **filters):
    with closing(tables.open_existing(database)) as opened, opened.reading() as connection:
        rows = listings.LISTS["tasks"].answer(connection, Filters(hubs=[site.hub], **filters)).rows
    return sorted((row["id"], row["status"]) for row in rows)


def test_the_list_has_the_tasks_that_still_wait(clean_kafka, site, database, monkeypatch):
    def global_hub():
        return GlobalHub(KafkaSettings(site.kafka.bootstrap), database)

    replaced = site.desire("apply", site.config(), id="replaced")
    site.desire("apply", site.config(namespace=f"{site.hub}-2"), id="failing")
    site.desire("delete", site.config("gone"), id="forgotten")
    with monkeypatch.context() as patched:
        patched.setattr(result_store, "KEPT_AFTER_EXPIRY", timedelta(0))
        site.once(ALLOWED)
    site.desire("apply", site.config(colour="red"), id="next")
    site.ask("resync", id="late", lifetime=timedelta(0))
    site.desire("apply", site.config("withdrawn"), id="withdrawn")
    site.ask("cancel", id="cancel", cancels="withdrawn")
    global_hub().run_once(threading.Event())
    assert listed(site, database) == [
        ("failing", "failed"),
        ("late", "expired"),
        ("next", "waiting"),
        ("replaced", "applied"),
        ("withdrawn", "cancelled"),
    ]
    waiting = {"statuses": ["waiting"]}
    assert listed(site, database, **waiting) == [("failing", "failed"), ("next", "waiting")]

    with in_thread(global_hub().run):
        site.once(ALLOWED)
        site.send(replaced)
        eventually(lambda: ("replaced", "waiting") in listed(site, database))
        site.once(ALLOWED)
        eventually(lambda: listed(site, database, **waiting) == [("failing", "failed")])


def test_the_commands_refuse_a_mistyped_hub_and_send_an_expiry_and_a_cancel(site):
    site.once()
    text, kafka = yaml.safe_dump(site.config()), ("--kafka", site.kafka.bootstrap)
    typo = site.hub + "x"
    refusal = fleetwire("apply", "-f", "-", "--hub", typo, *kafka, input=text, expect=1).stderr
    assert f"The nearest is '{site.hub}'" in refusal
    with pytest.raises(Rejected, match=f"no hub '{typo}'"):
        run("hub_task", {"task": "resync", "hub": typo}, kafka=KafkaSettings(kafka[1]))
    assert not [each for each in site.kafka.topics() if typo in each]

    fleetwire("apply", "-f", "-", *site.flags, "--id", "a", "--expires", "0s", input=text)
    site.desire("apply", site.config("other"), id="b")
    fleetwire_json("task", "cancel", "b", *site.flags)
    site.once(ALLOWED)
    assert [site.results()[each].reason for each in "ab"] == ["Expired", "Cancelled"]
