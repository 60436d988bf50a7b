"""Each result is what ansible-rulebook 1.3.2 gives."""

import pytest

from fleetwire_consumers.rules.templating.templates import TemplateError, render


@pytest.mark.parametrize(
    ("value", "applied", "result"),
    [
        ("a-b-c", "regex_replace('-', '_', 1)", "a_b-c"),
        ("a-b-c", "regex_replace('-', '_', -1)", "a-b-c"),
        ("a-B", "regex_replace('b', '_', 0, true)", "a-_"),
        ("a-B", "regex_replace('b', '_', ignore_case=true)", "a-_"),
        ("a\na", "regex_replace('^a', '_', 0, false, true)", "_\n_"),
        ("a-b-c", "regex_replace('-', '', mandatory_count=1)", "abc"),
        ("a-b", r"regex_replace('(a)-(?P<x>b)', '\\g<x>\\1')", "ba"),
        ("a{s} aa", "regex_replace('a{s}|a{2}', '_')", "_ _"),
        (120, "regex_replace('0', '')", "12"),
        (None, "regex_replace('-', '_', mandatory_count=1)", ""),
        *((None, name, "") for name in ("basename", "dirname", "normpath")),
        ("/a//b/../c", "normpath", "/a/c"),
        *((each, "bool", True) for each in ("Y", " t ", "ON", 2, 0.5, [0], {"a": 0})),
        *((each, "bool", False) for each in ("N", "f", "", " ", None, 0, [], {})),
    ],
)
def test_a_filter_gives_what_the_peers_does(value, applied, result):
    assert render(f"{{{{ value | {applied} }}}}", {"value": value}) == result


def test_ignorecase_may_be_spelt_as_in_a_playbook():
    assert render("{{ 'B' | regex_replace('b', '_', ignorecase=true) }}", {}) == "_"


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("'hunter2' | bool", "bool takes true"),
        ("'hunter2' | regex_replace('2', '', 0, false, false, 2)", "1 times, fewer than 2"),
        ("'hunter2' | regex_replace('2', none)", "as text"),
        ("7 | basename", "basename takes text"),
        *((f"nope | {name}", "'nope' is undefined") for name in ("bool", "dirname")),
    ],
)
def test_a_filter_fails_where_the_peers_does_and_quotes_no_value(expression, cause):
    with pytest.raises(TemplateError, match=cause) as raised:
        render(f"{{{{ {expression} }}}}", {})
    assert "hunter2" not in str(raised.value)
