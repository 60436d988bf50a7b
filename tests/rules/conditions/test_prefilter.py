"""The prefilter passes over no text that a pattern matches."""

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetwire_consumers.rules.conditions.prefilter import required_text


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
