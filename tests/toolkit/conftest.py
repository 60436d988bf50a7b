import pytest

from tests.toolkit.feed import Feed


@pytest.fixture
def feed(kafka, hub):
    return Feed(kafka, f"{hub}.")
