import json
from textwrap import dedent, indent

import pytest

from fleetwire_consumers.rules.explain.files import explain_file
from fleetwire_schemas.topics import DEFAULT_TOPICS

HEAD = r"""- name: fleet
  hosts: all
  sources: [{ansible.eda.kafka: {topic_pattern: '^gh-status\..*'}}]
  rules:
"""
"""The first rule is on line 5."""


@pytest.fixture
def book(tmp_path):
    def write(rules, head=HEAD):
        path = tmp_path / "book.yml"
        path.write_text(head + indent(dedent(rules).lstrip("\n"), "    "))
        return path

    return write


@pytest.fixture
def explain(tmp_path):
    """The rows for a file, which is given as its text or its data."""

    def rows(rulebook, events, topic=None, **variables):
        path = tmp_path / "events"
        path.write_text(events if isinstance(events, str) else json.dumps(events))
        found = explain_file(path, rulebook, variables, DEFAULT_TOPICS, lambda it: it.on(topic))
        return [row for each in found for row in each.rows()]

    return rows


@pytest.fixture(autouse=True)
def _many_short_commands(forked_commands):
    pass
