"""A secret is hidden whole, in whichever form a target repeats it."""

import json
from urllib.parse import quote

import pytest

from fleetwire_consumers.rules.actions import ActionArguments
from fleetwire_consumers.rules.actions.redaction import MASK


@pytest.mark.parametrize("form", [str, lambda text: json.dumps(text)[1:-1], quote])
@pytest.mark.parametrize("secret", ["密码口令", "密码口令1234", '"!#$%^&*', 'abcd "é"'])
def test_a_secret_of_any_letters_is_hidden_whole(secret, form):
    assert ActionArguments().redactor(secret).scrub(f"<{form(secret)}>") == f"<{MASK}>"
