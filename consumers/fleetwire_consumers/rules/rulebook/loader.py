"""Builds a rulebook from its document."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import Any

from fleetwire_consumers.rules.conditions.entries import (
    ConditionEntry,
    compile_entry,
    split_binding,
)
from fleetwire_consumers.rules.conditions.leniency import as_meant, doubts
from fleetwire_consumers.rules.conditions.parser import parse, parse_steps
from fleetwire_consumers.rules.conditions.tree import ConditionError, Steps
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook, Ruleset, Throttle
from fleetwire_consumers.rules.rulebook.schema import (
    ConditionKeys,
    RuleKeys,
    RulesetKeys,
    ThrottleKeys,
)
from fleetwire_consumers.rules.rulebook.sources.http import refuse_a_shared_port
from fleetwire_consumers.rules.rulebook.sources.loading import load_source
from fleetwire_consumers.rules.rulebook.sources.lookup import NO_FOLDERS, PluginFolders
from fleetwire_consumers.rules.rulebook.steps import ActionStep, load_steps
from fleetwire_consumers.rules.templating.templates import (
    TemplateError,
    names_used,
    render,
    templates_in,
)
from fleetwire_consumers.rules.templating.vaulted import revealed, sealed, vaulted_in

Warn = Callable[[str], None]

MAX_ENTRIES = 1000
MAX_JOINED_ENTRIES = 50


class _NeverFires(Exception):
    """A rule that ansible-rulebook loads, and that means nothing."""


def load_rulebook(
    document: Document,
    variables: dict[str, Any],
    folders: PluginFolders = NO_FOLDERS,
    *,
    for_case: bool = False,
) -> Rulebook:
    """A test case may give one ruleset in place of a list, and needs no sources."""
    given, variables = variables, revealed(variables)
    alone = for_case and isinstance(document.data, dict)
    named: dict[str, tuple[Document, RulesetKeys]] = {}
    for written in [document] if alone else document.items("rulesets, each begun with '- name:'"):
        keys = written.validate(RulesetKeys)
        named[_new_name(written["name"], given, named, "ruleset")] = written, keys
    rulesets = {}
    warnings: list[str] = []
    for name, (written, keys) in named.items():
        sourceless = for_case and not keys.sources
        what = "sources, under 'sources:'"
        listed = [] if sourceless else written["sources"].items(what, may_be_empty=True)
        sources = tuple(load_source(each, variables, folders, warnings.append) for each in listed)
        warnings += [warning for source in sources for warning in source.warnings]
        rulesets[name] = Ruleset(
            name=name,
            hosts=keys.hosts,
            sources=sources,
            rules=_load_rules(written["rules"], given, named, warnings.append),
            match_multiple=keys.match_multiple_rules,
            strategy=keys.execution_strategy,
            ttl=keys.default_events_ttl,
            written=written,
        )
    refuse_a_shared_port(source for each in rulesets.values() for source in each.sources)
    secrets = {each.secret for each in vaulted_in([document.data, given]) if each.secret}
    return Rulebook(
        document.path, rulesets, variables, sealed(given), frozenset(secrets), (*warnings,)
    )


def _new_name(
    written: Document, variables: dict[str, Any], taken: Collection[str], what: str
) -> str:
    try:  # a name is logged and stored
        name = str(render(sealed(written.data), sealed(variables))).strip()
    except TemplateError as error:
        if what == "rule":
            raise written.error(str(error)) from None
        name = written.data.strip()  # ansible-rulebook never renders a ruleset's name
    if not name or "\0" in name:
        raise written.error(f"a {what} needs a name")
    if name in taken:
        raise written.error(f"another {what} is called {name!r}")
    return name


def _load_rules(
    written: Document, given: dict[str, Any], rulesets: Collection[str], warn: Warn
) -> dict[str, Rule]:
    rules, variables = {}, revealed(given)
    names: set[str] = set()
    for each in written.items("rules", may_be_empty=True):
        if isinstance(each["name"].data, str):
            each = each.about(f"rule {each['name'].data[:100]!r}")
        keys = each.validate(RuleKeys)
        name = _new_name(each["name"], given, names, "rule")
        names.add(name)
        try:
            if keys.enabled:
                rules[name] = _load_rule(name, each, variables, rulesets, warn)
        except _NeverFires as cause:
            warn(f"{cause}, so the rule is left out")
    return rules


def _load_rule(
    name: str, written: Document, variables: dict[str, Any], rulesets: Collection[str], warn: Warn
) -> Rule:
    condition = written["condition"]
    kind, timeout, texts = "any", None, [condition]
    if isinstance(condition.data, dict):
        keys = condition.validate(ConditionKeys)
        kind, timeout = keys.kind, keys.timeout
        if not (texts := condition[kind].items("conditions", may_be_empty=True)):
            raise _NeverFires(condition[kind].say(f"{kind} has no entries"))
    elif not isinstance(condition.data, str | bool):
        raise condition.error("a condition is a string, or a map with any, all or not_all")
    if len(texts) > (most := MAX_ENTRIES if kind == "any" else MAX_JOINED_ENTRIES):
        raise condition.error(f"{kind} takes {most} entries at most")
    entries = _load_entries(kind, texts, variables, warn)
    throttle = _load_throttle(written["throttle"], kind, entries)
    actions = [written["action"]]
    if "actions" in written.data:
        actions = written["actions"].items("actions", may_be_empty=True)
    steps = load_steps(actions, variables, rulesets)
    is_plain = len(entries) == 1 and kind != "not_all" and not throttle
    defines = entries[0].defined_by if is_plain else None
    initialises = defines is not None and any(map(defines, _facts_set_at_once(steps)))
    if defines and initialises:  # also if it says event.x, which would take every event
        entries = (replace(entries[0], fits=defines, missing_fact=True),)
    return Rule(
        name=name,
        kind="any" if kind == "all" and len(entries) == 1 else kind,
        entries=entries,
        timeout=timeout,
        throttle=throttle,
        steps=steps,
        written=tuple(texts),
        initialises=initialises,
    )


def _facts_set_at_once(steps: tuple[ActionStep, ...]) -> Iterator[Any]:
    """Those that a firing is sure to give its own ruleset, whatever its event."""
    for step in takewhile(lambda each: not (each.outside or each.is_gated), steps):
        reads_the_event = any("event" in names_used(it) for _, it in templates_in(step.arguments))
        if step.action == "set_fact" and not step.target and not reads_the_event:
            yield step.arguments["fact"]


def _load_entries(
    kind: str, texts: list[Document], variables: dict[str, Any], warn: Warn
) -> tuple[ConditionEntry, ...]:
    names, trees = [], []
    for slot, text in enumerate(texts):
        with _placed(text):
            name, tree = split_binding(parse(str(text.data), variables))
        name = name or ("m" if len(texts) == 1 else f"m_{slot}")
        if name in names and kind != "any":
            raise _NeverFires(text.say(f"another entry is called {name}"))
        names.append(name)
        trees.append(tree)
    entries = []
    for slot, (text, tree) in enumerate(zip(texts, trees, strict=True)):
        with _placed(text):
            entries.append(compile_entry(as_meant(tree, names), slot, names))
        for doubt, at in doubts(tree, names, joined=kind != "any" and len(names) > 1):
            warn(text.say(doubt, at))
        if entries[-1].missing_fact and kind == "not_all":
            raise _NeverFires(text.say("not_all cannot ask that a fact is not defined"))
    return tuple(entries)


def _load_throttle(
    written: Document, kind: str, entries: tuple[ConditionEntry, ...]
) -> Throttle | None:
    if written.data is None:
        return None
    keys = written.validate(ThrottleKeys)
    if len(entries) > 1 or kind == "not_all" or entries[0].missing_fact:
        raise written.error("a throttle needs a single condition on one event", at_key=True)
    group_by = tuple(_attribute(text.strip()) for text in keys.group_by_attributes)
    return Throttle(keys.kind, getattr(keys, keys.kind), group_by, keys.threshold or 1)


def _attribute(text: str) -> Steps:
    try:
        steps = parse_steps(text)
    except ConditionError:  # an odd key, such as event.labels.a/b
        steps = tuple(text.split("."))
    return steps[1:] if steps[0] in ("event", "events", "fact", "facts") else steps


@contextmanager
def _placed(text: Document) -> Iterator[None]:
    try:
        yield
    except ConditionError as error:
        raise text.error(str(error), error.at) from None
