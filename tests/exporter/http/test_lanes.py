"""Which events go out next, on a clock of the test's own."""

from hypothesis import given
from hypothesis import strategies as st

from fleetwire_exporter.publish.http.lanes import Lanes


def lanes_of(subjects, concurrency=4):
    lanes = Lanes(concurrency)
    for place, subject in enumerate(subjects):
        lanes.add(place, subject)
    return lanes


@given(st.text("abcdef", max_size=30), st.integers(1, 5), st.randoms())
def test_any_answers_in_any_order_keep_each_clusters_order(subjects, concurrency, random):
    lanes, under_way, taken, now = lanes_of(subjects, concurrency), [], [], 0
    while lanes.size:
        now += 20
        under_way += lanes.due(now)
        assert len({subject for _, subject in under_way}) == len(under_way) <= concurrency
        place, subject = under_way.pop(random.randrange(len(under_way)))
        if now < 1000 and random.random() < 0.4:
            lanes.failed(subject, "", now)
        else:
            lanes.settled(subject)
            taken.append((subject, place))
    assert sorted(taken, key=lambda it: it[0]) == sorted(zip(subjects, range(30), strict=False))


def tries_while_all_fail(lanes, seconds):
    tries = 0
    for step in range(100, 100 + seconds * 100):
        while due := list(lanes.due(step / 100)):
            for _, subject in due:
                lanes.failed(subject, "", step / 100)
            tries += len(due)
    return tries


def test_a_dead_receiver_is_spared_however_many_clusters_wait():
    assert 8 < tries_while_all_fail(lanes_of("a"), 60) < 15
    assert tries_while_all_fail(lanes_of(map(str, range(3000))), 60) <= 3000 + 600


def test_clusters_that_keep_failing_leave_room_for_the_others():
    lanes = lanes_of("abcdefgh")
    tries_while_all_fail(lanes, 1)
    hanging = [each for now in range(20, 30) for each in lanes.due(now)]
    assert len(hanging) == 2
    assert not lanes.is_moving(30)
    lanes.add(8, "healthy")
    assert list(lanes.due(30)) == [(8, "healthy")]


def test_retry_after_holds_every_request():
    lanes = lanes_of("ab", concurrency=1)
    assert list(lanes.due(1)) == [(0, "a")]
    lanes.failed("a", "", 1, hold_all=30)
    assert not list(lanes.due(30))
    assert list(lanes.due(31)) == [(0, "a")]
