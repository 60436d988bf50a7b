"""Builds a rulebook from its document."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from fleetwire_consumers.rules.conditions.entries import (
    ConditionEntry,
    compile_entry,
    split_binding,
)
from fleetwire_consumers.rules.conditions.parser import parse, parse_steps
from fleetwire_consumers.rules.conditions.tree import ConditionError
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook, Ruleset, Throttle
from fleetwire_consumers.rules.rulebook.schema import (
    ConditionKeys,
    RuleKeys,
    RulesetKeys,
    ThrottleKeys,
)
from fleetwire_consumers.rules.rulebook.sources.base import EventSource, short_name
from fleetwire_consumers.rules.rulebook.sources.generated import GenericSource, RangeSource
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource
from fleetwire_consumers.rules.rulebook.steps import load_steps
from fleetwire_consumers.rules.templating.templates import TemplateError, render
from fleetwire_consumers.rules.templating.vaulted import revealed, sealed, vaulted_in

MAX_ENTRIES = 1000
MAX_JOINED_ENTRIES = 50

_SOURCES: dict[str, type[EventSource]] = {
    "kafka": KafkaSource,
    "generic": GenericSource,
    "range": RangeSource,
}


def load_rulebook(
    document: Document, variables: dict[str, Any], *, for_case: bool = False
) -> Rulebook:
    """A test case may give one ruleset in place of a list, and needs no sources."""
    given, variables = variables, revealed(variables)
    alone = for_case and isinstance(document.data, dict)
    named: dict[str, tuple[Document, RulesetKeys]] = {}
    for written in [document] if alone else document.items("rulesets, each begun with '- name:'"):
        keys = written.validate(RulesetKeys)
        named[_new_name(written["name"], given, named, "ruleset")] = written, keys
    rulesets = {}
    for name, (written, keys) in named.items():
        sourceless = for_case and not keys.sources
        sources = [] if sourceless else written["sources"].items("sources, under 'sources:'")
        rulesets[name] = Ruleset(
            name=name,
            hosts=keys.hosts,
            sources=tuple(_load_source(each, variables) for each in sources),
            rules=_load_rules(written["rules"], given, named),
            match_multiple=keys.match_multiple_rules,
            strategy=keys.execution_strategy,
            ttl=keys.default_events_ttl,
            written=written,
        )
    secrets = {each.secret for each in vaulted_in([document.data, given]) if each.secret}
    return Rulebook(document.path, rulesets, variables, sealed(given), frozenset(secrets))


def _new_name(
    written: Document, variables: dict[str, Any], taken: Collection[str], what: str
) -> str:
    try:  # a name is logged and stored
        name = str(render(sealed(written.data), sealed(variables))).strip()
    except TemplateError as error:
        raise written.error(str(error)) from None
    if not name or "\0" in name:
        raise written.error(f"a {what} needs a name")
    if name in taken:
        raise written.error(f"another {what} is called {name!r}")
    return name


def _load_source(written: Document, variables: dict[str, Any]) -> EventSource:
    plugin, arguments = written.only_pair("source", beside=("name", "filters"))
    if short_name(plugin) not in _SOURCES:
        supported = "ansible.eda.kafka, eda.builtin.generic and eda.builtin.range"
        raise arguments.error(f"the source {plugin} is not supported; {supported} are", at_key=True)
    return _SOURCES[short_name(plugin)](plugin, written, variables)


def _load_rules(
    written: Document, given: dict[str, Any], rulesets: Collection[str]
) -> dict[str, Rule]:
    rules, variables = {}, revealed(given)
    names: set[str] = set()
    for each in written.items("rules"):
        if isinstance(each["name"].data, str):
            each = each.about(f"rule {each['name'].data[:100]!r}")
        keys = each.validate(RuleKeys)
        name = _new_name(each["name"], given, names, "rule")
        names.add(name)
        if keys.enabled:
            rules[name] = _load_rule(name, each, variables, rulesets)
    return rules


def _load_rule(
    name: str, written: Document, variables: dict[str, Any], rulesets: Collection[str]
) -> Rule:
    condition = written["condition"]
    kind, timeout, texts = "any", None, [condition]
    if isinstance(condition.data, dict):
        keys = condition.validate(ConditionKeys)
        kind, timeout, texts = keys.kind, keys.timeout, condition[keys.kind].items("conditions")
    elif not isinstance(condition.data, str | bool):
        raise condition.error("a condition is a string, or a map with any, all or not_all")
    if len(texts) > (most := MAX_ENTRIES if kind == "any" else MAX_JOINED_ENTRIES):
        raise condition.error(f"{kind} takes {most} entries at most")
    entries = _load_entries(kind, texts, variables)
    actions = written["actions"].items("actions") if "actions" in written.data else None
    return Rule(
        name=name,
        kind="any" if kind == "all" and len(entries) == 1 else kind,
        entries=entries,
        timeout=timeout,
        throttle=_load_throttle(written["throttle"], kind, entries),
        steps=load_steps(actions or [written["action"]], variables, rulesets),
        written=tuple(texts),
    )


def _load_entries(
    kind: str, texts: list[Document], variables: dict[str, Any]
) -> tuple[ConditionEntry, ...]:
    names, trees = [], []
    for slot, text in enumerate(texts):
        with _placed(text):
            name, tree = split_binding(parse(str(text.data), variables))
        name = name or ("m" if len(texts) == 1 else f"m_{slot}")
        if name in names and kind != "any":
            raise text.error(f"another entry is called {name}")
        names.append(name)
        trees.append(tree)
    entries = []
    for slot, (text, tree) in enumerate(zip(texts, trees, strict=True)):
        with _placed(text):
            entries.append(compile_entry(tree, slot, names))
        if entries[-1].missing_fact and kind == "not_all":
            raise text.error("not_all waits for events; it cannot ask that a fact is not defined")
    return tuple(entries)


def _load_throttle(
    written: Document, kind: str, entries: tuple[ConditionEntry, ...]
) -> Throttle | None:
    if written.data is None:
        return None
    keys = written.validate(ThrottleKeys)
    if len(entries) > 1 or kind == "not_all" or entries[0].missing_fact:
        raise written.error("a throttle needs a single condition on one event", at_key=True)
    group_by = []
    for index, text in enumerate(keys.group_by_attributes):
        with _placed(written["group_by_attributes"][index]):
            steps = parse_steps(text.strip())
        group_by.append(steps[1:] if steps[0] in ("event", "fact") else steps)
    return Throttle(keys.kind, getattr(keys, keys.kind), tuple(group_by), keys.threshold or 1)


@contextmanager
def _placed(text: Document) -> Iterator[None]:
    try:
        yield
    except ConditionError as error:
        raise text.error(str(error), error.at) from None
