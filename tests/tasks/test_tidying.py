"""Nothing about a task is kept for ever, and the hub's clock decides nothing."""

from datetime import timedelta

from fleetwire_exporter.tasks import result_store
from tests.servers.waiting import eventually
from tests.skewed_clock import SkewedClock
from tests.support import Service

ALLOWED = "ConfigMap:*"


def compacted(site):
    last = {each.key().decode(): each.value() for each in site.records("fleetwire-tasks.")}
    return {key for key, value in last.items() if value}


def test_a_one_off_task_leaves_its_topic_once_it_is_answered_and_expired(site):
    applied = site.desire("apply", site.config())
    spent = site.ask("resync", lifetime=timedelta(milliseconds=1))
    fresh = site.ask("resync")
    site.once(ALLOWED)
    assert compacted(site) == {applied.key, fresh.key}
    assert site.outcomes(spent, fresh) == ["refused Expired", "applied Resynced"]

    written = len(site.records("fleetwire-tasks."))
    site.once(ALLOWED)
    assert len(site.records("fleetwire-tasks.")) == written
    assert site.news_of(spent) == ["TaskRefused"]


def test_the_result_of_a_delete_is_forgotten_and_its_task_does_not_run_again(site, monkeypatch):
    kept = site.desire("apply", site.config("kept"))
    site.desire("apply", site.config("gone"))
    site.once(ALLOWED)
    delete = site.desire("delete", site.config("gone"))
    site.once(ALLOWED)
    assert site.outcomes(delete) == ["applied Deleted"]

    with monkeypatch.context() as patched:
        patched.setattr(result_store, "KEPT_AFTER_EXPIRY", timedelta(0))
        site.once(ALLOWED)
    assert set(site.results()) == {kept.id}

    site.ask("resync")
    site.once(ALLOWED)
    assert site.outcomes(delete) == [None]
    assert site.news_of(delete) == ["TaskApplied"]
    assert site.read("gone") is None

    again = site.desire("apply", site.config("gone"))
    site.once(ALLOWED)
    assert site.outcomes(again) == ["applied Created"]


def test_expiry_goes_by_the_brokers_clock(site):
    clock = SkewedClock(site.folder / "clock", 2 * 3600)
    in_time = site.ask("resync")
    flags = ["--kubeconfig", site.kubeconfig, "--allow-tasks", ALLOWED]
    with Service("export", *site.flags, *flags, command=clock.command):
        eventually(lambda: "fleetwire-state." + site.hub in site.kafka.topics())
        site.expect(in_time, "applied Resynced")
