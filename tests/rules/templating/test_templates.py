"""Event text is data, and no template can stall the runner."""

import pytest

from fleetwire_consumers.rules.templating.templates import TemplateError, render


@pytest.mark.parametrize("text", ["4.10", "True", "[1]", "None", "007", "{{ 6 * 7 }}", ""])
def test_text_stays_text(text):
    context = {"event": {"items": text}}
    assert render({"a": ["{{ event.items }}"]}, context) == {"a": [text]}
    assert render("{{ event.items }}{{ '' }}", context) == text


def test_one_expression_keeps_its_type():
    context = {"event": {"n": 3, "labels": {"a": None}}}
    assert render(["{{ event.n + 1 }}", "{{ event.labels }}"], context) == [4, {"a": None}]
    assert (
        render("{{ event.x.y | default('/a/b') | basename | regex_replace('b', 'c') }}", context)
        == "c"
    )


@pytest.mark.parametrize(
    "template",
    [
        "{{ event.__class__ }}",
        "{{ lipsum.__globals__ }}",
        "{{ event.clear() }}",
        "{{ event.missing }}",
        "{{ [event.missing] }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' * 10000000000 }}",
        "{{ 'a' | center(10000000000) }}",
        "{{ 'a'.ljust(10000000000) }}",
        "{{ '%10000000000s' % 'a' }}",
        "{{ '{:10000000000}'.format('a') }}",
        "{{ ('a' * 5000000).replace('a', 'a' * 5000) }}",
        "{% set n = namespace(s='a') %}{% for _ in range(99) %}"
        "{% set n.s = n.s ~ n.s %}{% endfor %}{{ 1 }}",
        "{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}{{ 1 }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{{ ('a' * 60 ~ '!') | regex_replace('(a|aa)+$', '') }}",
    ],
)
def test_a_template_that_reaches_out_or_runs_away_fails_alone(template):
    with pytest.raises(TemplateError):
        render(template, {"event": {"a": 1}})
