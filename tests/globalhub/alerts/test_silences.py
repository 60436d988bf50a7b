"""A silenced alert pages nobody, and what outlasts its silence is told then."""

import pytest

from fleetwire_consumers.globalhub import decisions
from fleetwire_schemas.ids import as_uuid
from tests.globalhub.alerts.support import names

DOWN = "ClusterUnavailable"


def marks(scene, name=DOWN):
    return [row["silence"] for row in scene.open(name)]


def test_only_what_outlasts_a_silence_is_told_and_then_once(scene):
    scene.hub("east", ["before", "brief", "lasting"])
    scene.phase(["before"], "Unavailable")
    assert scene.judge() == [(DOWN, "before")]
    first, second = scene.silence(), scene.silence(clusters=["lasting"])
    scene.phase(["brief", "lasting"], "Unavailable")
    assert scene.judge() == []
    assert [(row["silenced"], row["silence"]) for row in scene.open(DOWN)] == [(True, first)] * 3
    scene.phase(["before", "brief"], "Available")
    assert scene.judge() == [("AlertResolved", "before")]
    scene.end(first)
    assert (scene.judge(), marks(scene)) == ([], [second])
    scene.end(second)
    assert (scene.judge(), marks(scene)) == ([(DOWN, "lasting")], [None])
    assert scene.bodies[0]["createdAt"] > scene.bodies[0]["openedAt"]
    again = scene.silence()
    assert (scene.judge(), marks(scene)) == ([], [again])
    scene.end(again)
    assert scene.judge() == []


def test_a_silence_covers_what_it_names_while_it_is_in_force(scene):
    scene.hub("old", [])
    scene.hub("east", [])
    scene.hub("west", [])
    with scene.offline.database.writing() as connection:
        decisions.replace(connection, "old", "west")
    scene.phase(["by-id"], "Unavailable", 30, cluster_id=as_uuid("it"))
    scene.phase(["by-label"], "Unavailable", 60, labels={"env": "lab"})
    scene.phase(["by-name", "loud"], "Unavailable", labels={"env": "prod"})
    scene.phase(["by-successor"], "Unavailable", hub="west")
    scene.silence(policies=["cis"])
    scene.silence(starts_ago=-30)
    scene.silence(ends_ago=1)
    scopes = {"clusters": [as_uuid("it")]}, {"selector": "env=lab"}, {"clusters": ["by-name"]}
    ids = [scene.silence(**scope) for scope in (*scopes, {"hubs": ["old"]})]
    assert scene.judge() == [(DOWN, "loud")]
    assert marks(scene) == [*ids, None]


@pytest.mark.parametrize("mended", [True, False])
def test_a_silence_ends_for_a_hub_only_once_that_has_been_read_so_far(scene, mended):
    scene.hub("east", ["a"])
    scene.hub("west", [])
    silence = scene.silence(ends_ago=10)
    scene.phase(["a"], "Unavailable", 30)
    assert scene.judge(minutes_ago=20) == scene.judge(["west"]) == scene.judge([]) == []
    assert marks(scene) == [silence]
    scene.phase(["a"], "Available" if mended else "Unavailable", 15)
    assert scene.judge() == ([] if mended else [(DOWN, "a")])


def test_a_silence_begins_while_its_hub_is_unread(scene):
    scene.hub("east", ["a"])
    scene.phase(["a"], "Unavailable", 30)
    scene.judge(minutes_ago=20)
    silence = scene.silence(starts_ago=1)
    assert (scene.judge([]), marks(scene)) == ([], [silence])


def test_a_storm_is_silenced_while_the_rest_of_it_would_be_none(scene):
    scene.hub("east", names(20))
    silence = scene.silence(clusters=names(10))
    scene.phase(names(14), "Unavailable")
    scene.turn(names(14), "NonCompliant")
    assert sorted(scene.judge()) == [(DOWN, each) for each in names(4, 10)]
    assert {body["storm"] for body in scene.bodies} == {None}
    assert marks(scene, "PolicyStorm") == marks(scene, "ClustersUnavailable") == [silence]
    scene.phase(["c0014"], "Unavailable")
    scene.turn(["c0014"], "NonCompliant")
    told = [reason for reason, _ in scene.judge()]
    assert sorted(told) == [DOWN, "ClustersUnavailable", "PolicyStorm"]
    scene.turn(["c0014"], "Compliant")
    assert (scene.judge(), marks(scene, "PolicyStorm")) == ([], [None])
    of_the_policy = scene.silence(policies=["sec/cis"], clusters=names(20))
    scene.end(silence)
    scene.judge()
    assert marks(scene, "PolicyStorm") + marks(scene, "ClustersUnavailable") == [
        of_the_policy,
        None,
    ]
