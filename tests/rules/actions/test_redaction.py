"""A secret is hidden whole, in whichever form a target repeats it."""

import html
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetwire_consumers.rules.actions import ActionArguments, redaction
from fleetwire_consumers.rules.actions.redaction import MASK


@pytest.mark.parametrize("form", [str, lambda text: json.dumps(text)[1:-1], quote])
@pytest.mark.parametrize("secret", ["密码口令", "密码口令1234", '"!#$%^&*', 'abcd "é"'])
def test_a_secret_of_any_letters_is_hidden_whole(secret, form):
    assert ActionArguments().redactor(secret).scrub(f"<{form(secret)}>") == f"<{MASK}>"


@given(st.lists(st.sampled_from(["abcd", "12", " ", '"', "/", "é", "\n"]), min_size=1).map("".join))
def test_the_prefilter_passes_over_nothing_that_the_pattern_finds(secret):
    replace = redaction._Replacer({secret: MASK})
    for text in (secret, json.dumps(secret), quote(secret), html.escape(secret), secret[1:]):
        assert replace(text) == re.sub(redaction._pattern_of(secret), MASK, text)
