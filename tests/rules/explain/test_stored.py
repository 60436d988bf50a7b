"""Events by their id: in the global hub's history, and in a runner's own."""

import json
from contextlib import closing

import pytest
import yaml

from fleetwire.cli.app import build_app
from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.rules.explain import replay
from fleetwire_consumers.storage import silences, successors
from fleetwire_runtime.errors import Failure
from tests.globalhub.offline import Offline
from tests.globalhub.web.support import serving
from tests.rules.support import IMPORTED, SAY_CLUSTER, Bench, ago, overdue, rule, ruleset
from tests.support import cluster_event

BY_CLUSTER = {"once_within": "10 minutes", "group_by_attributes": ["event.body.clusterName"]}
ONCE = rule(IMPORTED, SAY_CLUSTER, throttle=BY_CLUSTER)
HOOK = {"url": "http://127.0.0.1:1/"}


@pytest.fixture
def run(capsys):
    """In this process, since these tests ask often."""

    def rows(*arguments):
        capsys.readouterr()
        words = ["rules", "explain", *map(str, arguments), "-o", "json"]
        build_app()(words, standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return rows


class Stored:
    def __init__(self, location, folder, run):
        self.offline = Offline(location)
        self.path = folder / "rules.yml"
        self._run = run

    def write(self, *rules):
        sources = [{"ansible.eda.kafka": {"topic_pattern": "gh-status"}}]
        self.path.write_text(yaml.safe_dump([ruleset(*rules, sources=sources)]))

    def add(self, minutes_ago, reason="Imported", cluster="edge-1", hub="east", late=0):
        event = cluster_event(hub, cluster, reason, created_at=ago(minutes=minutes_ago))
        self.offline.emit(event, published=ago(minutes=minutes_ago - late))
        return event

    def explain(self, event):
        [row] = self._run(self.path, "--event", event.id, "--db", self.offline.location)
        return row


@pytest.fixture
def stored(database, tmp_path, run):
    its = Stored(database, tmp_path, run)
    with closing(its.offline.database):
        yield its


def test_a_throttle_is_replayed_from_where_its_windows_began(stored):
    stored.write(ONCE)
    stored.add(500)
    first, second, third = stored.add(30), stored.add(22), stored.add(15)
    stored.add(14, "Detached")
    late = stored.add(100, late=90)

    rows = list(map(stored.explain, (first, second, third, late)))

    assert [row["outcome"] for row in rows] == ["fired", "throttled", "fired", "throttled"]
    assert rows[2]["event"] == third.id
    assert rows[2]["notes"][0].startswith("Events replayed with it: 2 before")
    assert "history" not in rows[2]


def test_what_came_after_settles_a_deadline(stored):
    stored.write(overdue("20 minutes"))
    ended, stalled = (stored.add(60, "ProvisionStarted", name) for name in ("a", "b"))
    end = stored.add(50, "ProvisionCompleted", "a")
    fresh = stored.add(5, "ProvisionStarted", "c")

    rows = list(map(stored.explain, (ended, stalled, end, fresh)))

    assert [row["outcome"] for row in rows] == ["waited", "fired", "closed", "waiting"]
    assert rows[0]["then"].startswith(f"event {end.id} closed the window")


def test_it_says_when_the_replay_was_cut_short(stored, monkeypatch):
    monkeypatch.setattr(replay, "MOST_EVENTS", 2)
    stored.write(ONCE)
    events = [stored.add(30 - minute) for minute in range(7)]

    _, before, after, _ = stored.explain(events[3])["notes"]

    assert before.startswith("Incomplete: the replay is limited to 2 earlier events")
    assert after.startswith("Incomplete: the replay is limited to 2 later events")


def test_the_gate_has_the_silences_and_the_blast_radius_of_its_time(stored):
    radius = {"clusters": 1, "within": "10 minutes"}
    stored.write(rule(IMPORTED, {"webhook": HOOK | {"blast_radius": radius}}))
    times = {"starts_at": ago(minutes=70), "ends_at": ago(minutes=50)}
    with stored.offline.database.writing() as connection:
        silences.add(connection, silences.Silence(**times, reason="rewiring", created_by="ann"))
    events = stored.add(60), stored.add(30), stored.add(25, cluster="edge-2")

    rows = list(map(stored.explain, events))

    held = [row["firings"][0]["actions"][0].get("heldFor") for row in rows]
    assert held == ["silence", None, "blastRadius"]
    assert "webhook would be held for silence" in rows[0]["message"]
    assert "rewiring" in rows[0]["message"]


def test_a_successor_shares_the_throttle_and_a_server_says_the_same(tmp_path, run):
    stored = Stored(str(tmp_path / "fleetwire.db"), tmp_path, run)
    by_hub = BY_CLUSTER | {"group_by_attributes": ["event.body.leafHubName"]}
    stored.write(rule(IMPORTED, throttle=by_hub))
    for hub in ("old", "new"):
        stored.offline.publish(hub)
    with closing(stored.offline.database) as database:
        with database.writing() as connection:
            successors.declare(connection, "old", "new")
        stored.add(5, hub="old")
        event = stored.add(3, hub="new")

        with serving(stored.offline.location) as web:
            served = run(stored.path, "--event", event.id, "--server", web.base_url)

    assert served == [stored.explain(event)]
    assert served[0]["outcome"] == "throttled"


def test_a_storm_that_was_open_holds_the_action(tmp_path, run):
    stored = Stored(str(tmp_path / "fleetwire.db"), tmp_path, run)
    stored.write(rule('event.body.reason == "Unavailable"', {"webhook": HOOK | {"storm_wait": 0}}))
    storm = {"id": "1", "name": "ClustersUnavailable", "hub": "east", "severity": "critical"}
    storm |= {"message": "", "details": {}, "since": ago(minutes=30), "opened_at": ago(minutes=30)}
    with closing(stored.offline.database) as database:
        with database.writing() as connection:
            connection.execute(tables.alerts.insert(), storm | {"resolved_at": ago(minutes=20)})
        during, after = (stored.add(minutes, "Unavailable") for minutes in (25, 15))

    assert "it belongs to the ClustersUnavailable of east" in stored.explain(during)["message"]
    assert "it belongs to" not in stored.explain(after)["message"]


def test_a_file_keeps_to_the_silences_of_a_database_that_is_named(tmp_path, run):
    stored = Stored(str(tmp_path / "fleetwire.db"), tmp_path, run)
    stored.write(rule(IMPORTED, {"webhook": HOOK}))
    times = {"starts_at": ago(minutes=5), "ends_at": ago(minutes=-60), "actions": "skip"}
    with closing(stored.offline.database) as database, database.writing() as connection:
        silences.add(connection, silences.Silence(**times, reason="rewiring", created_by="ann"))
    (tmp_path / "event.yml").write_text("reason: Imported")
    arguments = stored.path, "--event", tmp_path / "event.yml", "--db"

    [silenced] = run(*arguments, stored.offline.location)
    [unknown] = run(*arguments, tmp_path / "absent.db")

    assert "webhook would be skipped" in silenced["message"]
    assert unknown["notes"][0].startswith("Incomplete: the silences are unknown")


def test_an_unknown_id_is_refused(stored):
    stored.write(ONCE)
    with pytest.raises(Failure, match="is no file, and no event in the database has that id"):
        stored.explain(cluster_event("east"))


def test_a_runners_own_history_has_the_event_and_what_was_done(kafka, hub, database, tmp_path, run):
    bench = Bench(kafka, hub, tmp_path, database)
    asks = {"webhook": HOOK | {"approval": "required"}}
    bench.write(rule(IMPORTED, [SAY_CLUSTER, asks]))
    bench.send(event := cluster_event(hub))
    bench.once()

    def explain(*flags):
        return run(bench.path, "--event", event.id, "--db", bench.database, *flags)

    [same] = explain()
    assert (same["fired"], same["differs"]) == (True, False)
    assert [each["outcome"] for each in same["history"][0]["actions"]] == ["done", "held"]
    assert "webhook would be held for approval" in same["message"]
    assert "history" not in explain("--name", "another")[0]

    bench.write(rule(IMPORTED, name="new", throttle=BY_CLUSTER), rule(IMPORTED))
    new, old = explain()
    assert "history differs: it has no such firing" in new["message"]
    assert old["message"].endswith("it fired then, and would not with this rulebook")
    assert new["notes"][-1].startswith("Incomplete: the event is known only from a firing")

    bench.write(rule(IMPORTED))
    assert explain()[0]["message"].endswith("its actions were debug, webhook")
    bench.write(rule(IMPORTED, name="renamed"))
    assert "the rule 'hit' of 'fleet', which this rulebook lacks" in explain()[0]["notes"][-1]


def test_the_replay_agrees_with_a_real_runner_that_shares_the_database(kafka, hub, tmp_path, run):
    bench = Bench(kafka, hub, tmp_path)
    stored = Stored(bench.database, tmp_path, run)
    bench.write(ONCE)
    events = [cluster_event(hub, cluster) for cluster in ("a", "a", "b")]
    bench.send(*events)
    with closing(stored.offline.database):
        stored.offline.emit(*events)
    assert bench.once() == ["a", "b"]
    stored.path = bench.path.rename(tmp_path / "draft.yml")

    rows = list(map(stored.explain, events))

    assert [(row["outcome"], len(row["history"]), row["differs"]) for row in rows] == [
        ("fired", 1, False),
        ("throttled", 0, False),
        ("fired", 1, False),
    ]
