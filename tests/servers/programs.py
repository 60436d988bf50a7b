"""What a test does without a system program that it needs."""

import os
from typing import NoReturn

import pytest


def give_up(reason: str) -> NoReturn:
    """CI installs them all, so there it is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
