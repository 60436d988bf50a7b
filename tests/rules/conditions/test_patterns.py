"""No pattern can stall the runner."""

from fleetwire_consumers.rules.conditions.patterns import Pattern


def test_a_pattern_that_backtracks_gives_up_and_still_works():
    pattern = Pattern("(a|aa)+$", anchored=True)
    assert [pattern.found_in("a" * 60 + "!") for _ in range(3)] == [None] * 3
    assert pattern.found_in("aaa")
