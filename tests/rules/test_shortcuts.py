"""The index and the prefilter give what the slow ways give."""

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetwire_consumers.rules.conditions.prefilter import required_text
from fleetwire_consumers.rules.engine.memory import WorkingMemory
from fleetwire_consumers.rules.engine.ruleset import RulesetMatcher
from tests.rules.support import loaded, rule


def made_of(*pieces, most=6):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


PATTERNS = made_of(
    *"aaabb.^$*+?|()[]{}",
    *("{0}", "{0,2}", "{,2}", "{e<=1}", "[ab]", "[^a]", "(a|b)", "(?:b)", "(?i)", "(?!a)"),
    *(r"\.", r"\b", r"\d", r"\x61", r"\\"),
)


@pytest.mark.parametrize(
    ("pattern", "literal"),
    [
        ("^edge-[0-9]+$", "edge-"),
        (r"(aws|gcp) quota\.x?", " quota."),
        ("edges?", "edge"),
        ("edge|core", ""),
        ("edge(?i)", ""),
    ],
)
def test_the_required_text_of_a_pattern(pattern, literal):
    assert required_text(pattern) == literal


@settings(max_examples=500)
@given(PATTERNS, st.lists(made_of(*"aabbA1.\\"), min_size=5, max_size=5))
def test_every_match_holds_the_required_text(pattern, texts):
    if literal := required_text(pattern):
        for text in texts:
            assert literal in text or not regex.search(pattern, text, regex.V1 | regex.ASCII)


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
