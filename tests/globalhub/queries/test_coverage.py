"""Before a hub's history begins, and in the future, nothing is known."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from fleetwire_consumers.globalhub.queries import trends
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.globalhub.report import daily, figures, formats
from fleetwire_consumers.globalhub.report.period import Period
from fleetwire_schemas.state import WatcherHealth
from tests.globalhub.fleet import execute, installer, policy_event, replica
from tests.support import fleetwire

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
EAST = datetime(2026, 3, 10, 9, 30, tzinfo=UTC)
WEST = EAST + DAY


def flip(fed, hub, cluster, verdict, previous, at, published=None):
    change = policy_event(hub, cluster, "cis", verdict, previous_compliance=previous, created_at=at)
    fed.emit(change, published=published or at)
    fed.publish(hub, replica(cluster, "cis", verdict, since=at), time=published or at)
    fed.roll_up()


@pytest.fixture(scope="module")
def two(module_offline):
    """West joins a day after east. The stamps of both go back further."""
    fed = module_offline
    fed.publish(
        "east",
        replica("a", "cis", "NonCompliant", since=EAST - 20 * HOUR),
        installer("slow", started_at=EAST - 3 * DAY),
        time=EAST,
    )
    fed.roll_up()
    flip(fed, "east", "b", "Compliant", "NonCompliant", EAST - 20 * HOUR, published=EAST)
    flip(fed, "east", "a", "Compliant", "NonCompliant", EAST + HOUR)
    found = [replica(name, "cis", "NonCompliant", since=WEST - HOUR) for name in "xyz"]
    fed.publish("west", *found, time=WEST)
    fed.roll_up()
    flip(fed, "west", "x", "Compliant", "NonCompliant", WEST)  # within its very first second
    return fed


def report_of(fed, moment):
    period = Period.of_day(moment.date(), UTC)
    with fed.database.reading() as connection:
        return figures.gather(connection, period), period


def test_each_hub_has_verdicts_from_its_own_beginning(two):
    assert two.fields("hubs", "historyBeginsAt") == [EAST, WEST]
    for moment, clusters, reason in [
        (EAST - timedelta(seconds=1), "", "Nothing is known before 2026-03-10T09:30:00Z"),
        (EAST, "ab", "leaves out west before 2026-03-11T09:30:00Z"),
        (WEST, "abxyz", ""),
        (datetime.now(UTC) + HOUR, "", "is in the future"),
    ]:
        answer = two.ask(LISTS["compliance"].answer, as_of=moment)
        assert "".join(row["cluster"] for row in answer.rows) == clusters
        assert reason in answer.note if reason else answer.note is None
        for narrow in ({}, {"policies": ["cis"]}, {"clusters": ["a", "b", "x", "y", "z"]}):
            counts = two.ask(trends.counts_at, moment, **narrow)
            assert (counts and counts["total"]) == (len(clusters) or None)
    assert two.ask(LISTS["compliance"].answer, as_of=EAST, hubs=["east"]).note is None


def test_how_we_found_a_hub_is_no_change(two):
    def changes(**between):
        return two.fields("changes", "cluster", "before", "after", **between)

    recovered = [(name, "NonCompliant", "Compliant") for name in "xa"]
    assert changes(since=EAST - 9 * DAY) == recovered
    assert changes(since=EAST + 2 * HOUR) == recovered[:1]
    assert changes(since=EAST - 9 * DAY, until=EAST - HOUR) == []
    assert changes(since=datetime.now(UTC) + HOUR) == []
    moves = two.ask(trends.movement, EAST - 9 * DAY, WEST + DAY)
    assert moves == {"violations": 0, "recoveries": 2, "added": 0, "removed": 0}


@pytest.mark.parametrize("reach", [2 * HOUR, 30 * DAY])
def test_a_trend_has_each_hub_from_its_beginning(two, reach):
    points = two.ask(trends.trend, WEST - reach, WEST + reach)
    assert points[0]["time"] >= EAST
    assert all(each["total"] == (2 if each["time"] < WEST else 5) for each in points)
    assert two.ask(trends.trend, EAST - reach, EAST - HOUR) == []
    now = datetime.now(UTC)
    assert two.ask(trends.trend, now - reach, now + reach)[-1]["time"] <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("moment", "reason"), [(EAST - DAY, "history begins"), (EAST + 9000 * DAY, "in the future")]
)
def test_a_day_that_we_never_saw_has_a_reason_and_no_figures(two, moment, reason):
    report, period = report_of(two, moment)
    assert (report["compliance"], report["installs"], report["days"]) == (None, [], [])
    assert {*report["clusters"].values(), *report["previous"].values()} == {None}
    assert all(reason in write(report, period) for write in formats.FORMATS.values())


def test_a_report_counts_a_hub_that_joins_as_it_was_found(two, tmp_path):
    for day, violations, days in ((EAST, (1, 0), 1), (WEST, (3, 2), 2)):
        report, _ = report_of(two, day)
        figures_ = report["compliance"]
        assert (figures_["start"]["nonCompliant"], figures_["end"]["nonCompliant"]) == violations
        assert (figures_["violations"], figures_["recoveries"], figures_["added"]) == (0, 1, 0)
        assert (len(report["days"]), report["previous"]["created"]) == (days, None)
        assert "west before" in report["note"]
    daily.write_missing(two.database, tmp_path, UTC, EAST)
    written = json.loads((tmp_path / "fleet-2026-03-09.json").read_text())
    assert (written["compliance"], "history begins" in written["note"]) == (None, True)


def test_the_hourly_view_begins_with_each_hub(two):
    query = "SELECT hub, min(hour), count(*) - count(hour) FROM fleet_compliance_by_hour GROUP BY 1"
    for hub, first, undated in execute(two.location, query):
        first = datetime.fromisoformat(f"{first}Z") if isinstance(first, str) else first
        assert (first - HOUR / 2, undated) == ({"east": EAST, "west": WEST}[hub], 0)
    assert execute(two.location, "SELECT sum(change) FROM fleet_compliance_by_hour") == [(5,)]


@pytest.mark.parametrize("module_offline", ["sqlite"], indirect=True)
def test_the_command_says_why(two):
    asked = fleetwire(
        "get", "compliance", "--db", two.location, "--as-of", "2020-01-01", "-o", "json"
    )
    assert json.loads(asked.stdout) == []
    assert "Nothing is known before 2026-03-10T09:30:00Z" in asked.stderr


def test_a_hub_that_we_do_not_have_is_named(two):
    assert "no hub eats" in two.ask(LISTS["compliance"].answer, as_of=WEST, hubs=["eats"]).note


def test_changes_until_a_time_to_come_are_those_of_the_last_day(offline):
    now = datetime.now(UTC)
    offline.publish("east", replica("a", "cis", "NonCompliant", since=EAST), time=EAST)
    flip(offline, "east", "a", "Compliant", "NonCompliant", now - HOUR)
    assert offline.fields("changes", "cluster", until=now + 3 * DAY) == ["a"]


def test_history_waits_for_the_policies_to_be_listed(offline):
    offline.publish("east", time=EAST, watchers={"Policy": WatcherHealth(status="failing")})
    assert offline.fields("hubs", "historyBeginsAt") == [None]
    assert "no hub's history has begun" in offline.ask(LISTS["compliance"].answer, as_of=WEST).note
    offline.publish("east", replica("a", "cis", since=EAST + HOUR), time=WEST)
    offline.roll_up()
    assert offline.fields("changes", "cluster", since=EAST) == []


def test_an_undated_verdict_of_the_baseline_is_no_change(offline):
    offline.publish("east", replica("a", "cis"), time=datetime.now(UTC) - timedelta(seconds=5))
    offline.roll_up()
    assert offline.fields("changes", "cluster") == []
