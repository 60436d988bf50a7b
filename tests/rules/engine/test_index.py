"""The index finds what trying every rule finds."""

import random

import pytest

from fleetwire_consumers.rules.engine.memory import WorkingMemory
from fleetwire_consumers.rules.engine.ruleset import RulesetMatcher
from tests.rules.support import loaded, rule


@pytest.mark.parametrize("value", ["edge-1", "an edge-12", "EDGE-1", ["edge-1"], 12, None, ""])
def test_the_index_passes_over_no_pattern_that_holds(value):
    tests = ['match("edge-1")', 'search("edge-1")', 'regex("edge-12")', 'search("12")']
    tests += ['match("edge-1", ignorecase=true)', 'not search("core")', 'search("null")']
    conditions = [
        f"{also}event.x is {test}" for test in tests for also in ("", "event.y == 1 and ")
    ]
    conditions += ['not (event.x is search("core"))', 'event.x is search("core") or event.y == 1']
    ruleset = loaded(*(rule(each, name=each) for each in conditions)).rulesets["fleet"]
    matcher = RulesetMatcher(ruleset, WorkingMemory(), [])
    for event in ({"x": value}, {"x": value, "y": 1}, {"y": 1}):
        fits = [each.entries[0].fits(event) for each in ruleset.rules.values()]
        assert list(matcher.hits(event)) == [at for at, holds in enumerate(fits) if holds]


def test_the_index_finds_what_testing_every_rule_finds():
    chance = random.Random(1)
    values = {"1": 1, "1.0": 1.0, "true": True, '"1"': "1", "null": None, '"x"': "x", "[1]": [1]}

    def test():
        field, (one, two) = f"event.{chance.choice('abcd')}", chance.sample(list(values)[:-1], 2)
        forms = [f"== {chance.choice(list(values))}", f"in [{one}, {two}]", f"!= {one}"]
        return f"({field} {chance.choice([*forms, f'== {one} or {field} == {two}'])})"

    conditions = [" and ".join(test() for _ in range(chance.randint(1, 4))) for _ in range(200)]
    rulebook = loaded(*(rule(text, name=f"r{n}") for n, text in enumerate(conditions)))
    matcher = RulesetMatcher(rulebook.rulesets["fleet"], WorkingMemory(), [])
    rules = list(rulebook.rulesets["fleet"].rules.values())
    for _ in range(300):
        event = {key: chance.choice(list(values.values())) for key in chance.sample("abcd", 3)}
        expected = {n: [0] for n, each in enumerate(rules) if each.entries[0].fits(event)}
        assert matcher.hits(event) == expected
