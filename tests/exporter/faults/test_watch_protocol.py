"""Answers that only a scripted API server gives."""

import json
import time

import pytest

from fleetwire_exporter.kube import protocol
from fleetwire_runtime.errors import Failure
from tests.exporter.faults.rig import SECOND, complains, names
from tests.exporter.faults.scripted_hub import Answer, at_version, page, stream
from tests.objects import ManagedCluster
from tests.servers.waiting import eventually

GONE = (
    "ERROR",
    {"kind": "Status", "code": 410, "message": "too old", "metadata": {"resourceVersion": "7"}},
)
YEAR = 365 * 86400


def joined(name, version):
    return at_version(ManagedCluster(name).imported(1), version)


def test_w1_a_half_open_watch_is_resumed_from_its_cursor(rig, scripted):
    scripted.lists += [page("10")]
    scripted.watches += [
        stream(("ADDED", joined("a", "11")), ("ADDED", joined("b", "12")), hangs=True),
        stream(("ADDED", joined("c", "13"))),
    ]
    with rig.running(watch_timeout=SECOND, **scripted.settings):
        rig.expect({name: ["Imported"] for name in "abc"})
    assert scripted.asked[:3] == ["list", "10", "12"]
    assert scripted.asked.count("list") == 1


@pytest.mark.parametrize("chunked", [True, False])
def test_w2_a_410_inside_a_200_leads_to_a_new_list(rig, scripted, chunked):
    scripted.lists += [page("10", joined("a", "5")), page("20", joined("a", "5"), joined("b", "6"))]
    scripted.watches += [Answer(stream(GONE).body.rstrip(), chunked=chunked)]
    with rig.running(**scripted.settings):
        rig.expect({"b": ["Imported"]})
        eventually(lambda: scripted.asked == ["list", "10", "list", "20"])
    assert rig.ledger().keys() == {"a", "b"}


@pytest.mark.parametrize("answer", [stream(GONE), stream(), Answer(status=500)])
def test_w2_watches_that_end_at_once_are_retried_ever_more_slowly(rig, scripted, answer):
    scripted.lists += [page("10")]
    scripted.watches += [answer] * 1000
    began = time.monotonic()
    with rig.running(ready=False, **scripted.settings):
        eventually(lambda: scripted.asked.count("10") >= 4)
        assert time.monotonic() - began > 0.5  # a busy machine only makes it later


def test_w3_only_a_list_an_event_or_a_bookmark_moves_the_cursor(rig, scripted):
    scripted.lists += [page("900", joined("a", "850"), joined("b", "120"))]
    bookmark = ("BOOKMARK", {"metadata": {"resourceVersion": "not/a number"}})
    scripted.watches += [stream(), stream(bookmark)]
    with rig.running(**scripted.settings):
        eventually(lambda: scripted.asked == ["list", "900", "900", "not/a number"])
    assert rig.events() == []


def test_w4_a_list_that_fails_part_way_removes_nothing(rig, scripted):
    a, b, c = (joined(name, "5") for name in "abc")
    scripted.lists += [page("10", a, b, c)]
    rig.once(**scripted.settings)
    scripted.lists.clear()
    scripted.lists += [page("20", a, more="next"), Answer(status=500)]
    with rig.running(ready=False, **scripted.settings) as exporter:
        complains(exporter, "ManagedCluster", "500")
        eventually(lambda: rig.heartbeats()[-1].watchers["ManagedCluster"].status == "failing")
        assert rig.ledger().keys() == {"a", "b", "c"}
        scripted.lists += [page("30", a, more="next"), page("30", c)]
        rig.expect({"b": ["Detached"]})


def test_w6_a_watcher_outlives_an_exception(rig, scripted, monkeypatch):
    def broken(*_):
        raise RuntimeError("a bug")

    scripted.lists += [page("10")]
    scripted.watches += [stream(("ADDED", joined("a", "11")))]
    monkeypatch.setattr(protocol, "open_watch", broken)
    with rig.running(ready=False, **scripted.settings) as exporter:
        complains(exporter, "ManagedCluster", "a bug")
        eventually(lambda: rig.metric("retries_total", source="ManagedCluster") >= 2)
        monkeypatch.undo()
        rig.expect({"a": ["Imported"]})


def test_w10_age_alone_discards_nothing(rig, scripted):
    old = ManagedCluster("old").imported(-YEAR)
    old.metadata["creationTimestamp"] = "2020-01-01T00:00:00Z"
    scripted.lists += [page("10")]
    added = at_version(old, "11")
    scripted.watches += [stream(("ADDED", added), ("MODIFIED", at_version(old.silent(-600), "12")))]
    with rig.running(**scripted.settings):
        rig.expect({"old": ["Imported", "Unavailable"]})
    assert rig.events()[0]["createdAt"].startswith("2025-03-01")


def test_danger_a_watch_from_the_future_is_mended_by_the_periodic_relist(rig, scripted):
    scripted.lists += [page("900"), page("20", joined("a", "15"))]
    scripted.watches += [stream()] * 1000
    with rig.running(relist_every=SECOND, **scripted.settings):
        rig.expect({"a": ["Imported"]})


def test_danger_another_cluster_behind_the_same_address_ends_the_exporter(rig, scripted):
    scripted.lists += [page("10", joined("a", "5")), page("20")]
    exporter = rig.running(watch_timeout=SECOND, relist_every=SECOND, **scripted.settings)
    scripted.watches += [stream()] * 1000
    with pytest.raises(Failure, match="is now another cluster"), exporter as running:  # noqa: PT012
        scripted.uid = "another"
        complains(running, "starting")
    assert rig.events() == []


def test_danger_a_failed_list_does_not_end_a_pause(rig, scripted):
    scripted.lists += [page("10", *(joined(name, "5") for name in names(10))), page("20")]
    rig.once(**scripted.settings)
    with rig.running(ready=False, heartbeat_every=SECOND / 5, **scripted.settings) as exporter:
        complains(exporter, "paused")
        scripted.lists[0] = Answer(status=500)
        before = len(rig.heartbeats())
        eventually(lambda: len(rig.heartbeats()) > before + 2)
        assert rig.heartbeats()[-1].paused


def test_a_busy_hub_is_asked_again_when_it_says(rig, scripted):
    busy = Answer(status=429, headers={"Retry-After": "1"})
    scripted.lists += [busy, page("10", joined("a", "5"))]
    rig.once(**scripted.settings)
    assert rig.ledger().keys() == {"a"}
    assert rig.metric("retries_total", source="ManagedCluster") == 0


def test_a_line_that_was_cut_off_is_read_again(rig, scripted):
    whole = stream(("ADDED", joined("a", "11")))
    scripted.lists += [page("10")]
    scripted.watches += [Answer(whole.body[:-20], chunked=False), whole]
    with rig.running(ready=False, **scripted.settings):
        eventually(lambda: scripted.asked[:4] == ["list", "10", "10", "11"])
        rig.expect({"a": ["Imported"]})


def test_an_object_past_the_size_limit_does_not_block_its_watch(rig, scripted):
    huge = joined("a", "11") | {"padding": "x" * (protocol.MAX_OBJECT_BYTES + 2**20)}
    scripted.lists += [page("10"), page("20", huge, joined("b", "12"))]
    scripted.watches += [stream(("ADDED", huge))]
    with rig.running(ready=False, **scripted.settings):
        eventually(lambda: scripted.asked == ["list", "10", "list", "20"])
        rig.expect({"a": ["Imported"], "b": ["Imported"]})


def test_a_page_past_the_size_limit_is_refused(rig, scripted, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_PAGE_BYTES", 100)
    scripted.lists += [page("10", joined("a", "5"))]
    with pytest.raises(Failure, match="larger than 100 bytes"):
        rig.once(**scripted.settings)


def test_nesting_of_any_depth_is_passed_over(rig, scripted):
    def nested(name, depth):
        text = json.dumps(joined(name, "11") | {"deep": None})
        return text.replace('"deep": null', f'"deep": {"[" * depth}{"]" * depth}')

    depths = [*range(900, 1010), 100_000]  # around the interpreter's own limit, and far past it
    scripted.lists += [
        Answer(page("10", "here").body.replace(b'"here"', nested("listed", 100_000).encode())),
    ]
    lines = (f'{{"type":"ADDED","object":{nested(f"c{each}", each)}}}\n' for each in depths)
    scripted.watches += [Answer("".join(lines).encode(), hangs=True)]
    with rig.running(**scripted.settings):
        rig.expect({f"c{each}": ["Imported"] for each in depths})
    assert "listed" in rig.ledger()
