import pytest

from tests.servers.waiting import eventually


def test_returns_the_first_true_value():
    assert eventually(iter([None, [], "found"]).__next__, interval=0) == "found"


def test_check_made_of_assertions_passes_when_they_do():
    attempts = iter([False, True])

    def check():
        assert next(attempts)

    eventually(check, interval=0)


def test_search_that_finds_nothing_fails():
    def search():
        return {}.get("missing")

    with pytest.raises(AssertionError, match="still returns None"):
        eventually(search, timeout=0)
