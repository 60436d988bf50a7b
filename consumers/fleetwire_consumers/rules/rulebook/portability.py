"""Notes on what keeps a rulebook from loading in ansible-rulebook 1.3.2."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fleetwire_consumers.rules.conditions.parser import tokens_of
from fleetwire_consumers.rules.conditions.tree import (
    ConditionError,
    Node,
    Operation,
    paths_in,
    walk,
)
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.model import Rulebook, Ruleset
from fleetwire_runtime.text import one_line

Types = tuple[type, ...]

_TEXT, _SWITCH, _WHOLE, _MAP = (str,), (bool,), (int,), (dict,)
_NUMBER = (int, float)
_WORDS = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a fraction",
    dict: "a map",
    list: "a list of text",
}

# As in its schema/ruleset_schema.json.
_OF_A_RUN: dict[str, Types] = {
    **dict.fromkeys(("name", "lock"), _TEXT),
    **dict.fromkeys(("post_events", "set_facts", "retry"), _SWITCH),
    "retries": _WHOLE,
}
_OF_ANSIBLE = _OF_A_RUN | {
    "verbosity": _WHOLE,
    "var_root": (str, dict),
    "json_mode": _SWITCH,
    "delay": _NUMBER,
    "extra_vars": _MAP,
}
_OF_A_JOB = _OF_A_RUN | {
    **dict.fromkeys(("organization", "ruleset", "var_root"), _TEXT),
    **dict.fromkeys(("include_events", "add_event_uuid_label"), _SWITCH),
    "job_args": _MAP,
    "delay": _WHOLE,
    "labels": (list,),
}
ACTIONS: dict[str, Mapping[str, Types]] = {
    "run_playbook": _OF_ANSIBLE | {"copy_files": _SWITCH, "ruleset": _TEXT},
    "run_module": _OF_ANSIBLE | {"module_args": (dict, str)},
    "run_job_template": _OF_A_JOB,
    "run_workflow_template": _OF_A_JOB,
    "post_event": {"ruleset": _TEXT, "event": _MAP},
    "set_fact": {"ruleset": _TEXT, "fact": _MAP},
    "retract_fact": {"ruleset": _TEXT, "fact": _MAP, "partial": _SWITCH},
    "print_event": {"var_root": (str, dict), "pretty": _SWITCH},
    "debug": {"msg": (str, list), "var": _TEXT},
    "shutdown": {"delay": _NUMBER, "message": _TEXT, "kind": _TEXT},
}
"""With the types of their keys. `none` takes any."""

_UNQUOTED = r"""(?:[^"']|"[^"]*"|'[^']*')*?"""
# A kind of token, what it begins with, and the cause.
_NOT_IN_ITS_GRAMMAR = (
    ("TIMES", "", "its conditions cannot multiply"),
    ("PATH", r"(vars|events|facts)\[", "it takes only a dot after vars, events and facts"),
    ("PATH", _UNQUOTED + r"-\w*[._\[]", 'it needs a key with a dash written as ["a-b"]'),
    ("PATH", _UNQUOTED + r"[^\0-\xff]", 'it needs a key outside Latin-1 written as ["key"]'),
    ("IS", r"is(?! not)\s", "it takes just one space before not"),
    ("MEMBERSHIP", r"(?i)not(?! \w)", "it takes just one space after not"),
    ("STRING", r".*\(\?P<", "its patterns name a group as (?<name>...)"),
)


class _Obstacle(NamedTuple):
    cause: str
    place: str


def notes(rulebook: Rulebook) -> list[str]:
    """One for each cause, at its first place."""
    places: dict[str, dict[str, None]] = {}
    for ruleset in rulebook.rulesets.values():
        for cause, place in _in_ruleset(ruleset):
            places.setdefault(cause, {})[place] = None
    return [
        f"{first}: note: ansible-rulebook would not load this: {one_line(cause)}"
        + (f" (here and in {len(more)} more place{'s' * (len(more) > 1)})" if more else "")
        for cause, (first, *more) in places.items()
    ]


def _in_ruleset(ruleset: Ruleset) -> Iterator[_Obstacle]:
    written = ruleset.written
    yield from _empty(written, "execution_strategy")
    if "millisecond" in (written["default_events_ttl"].data or ""):
        yield _at(written["default_events_ttl"], "its default_events_ttl takes no milliseconds")
    for source in _listed(written["sources"]):
        yield from _empty(source, "name", "filters")
    for rule in _listed(written["rules"]):
        condition = rule["condition"]
        yield from _empty(rule, "throttle")
        yield from _empty(rule["throttle"], "threshold")
        yield from _empty(condition, "timeout")
        for action in _listed(rule["actions"]) or [rule["action"]]:
            yield from _in_action(action)
        if rule["enabled"].data is False:
            yield from _in_disabled(condition)
    for loaded in ruleset.rules.values():
        for entry, text in zip(loaded.entries, loaded.written, strict=True):
            yield from _in_condition(text)
            yield from _in_selections(entry.tree, text)
            if loaded.kind == "not_all" and entry.joins:
                yield _Obstacle("it crashes on a join in not_all", text.place(0))


def _in_action(written: Document) -> Iterator[_Obstacle]:
    for name in written.data if isinstance(written.data, dict) else ():
        arguments = written[name]
        if name == "none":
            continue
        if name not in ACTIONS:
            yield _at(arguments, f"it has no action {name}")
            continue
        for key, value in arguments.data.items() if isinstance(arguments.data, dict) else ():
            if (types := ACTIONS[name].get(key)) is None:
                yield _at(arguments[key], f"its {_having(name, key)} no key {key}")
            elif not _is_one_of(value, types):
                wanted = " or ".join(_WORDS[each] for each in types)
                yield _at(arguments[key], f"its {name} takes only {wanted} as {key}")


def _having(action: str, key: str) -> str:
    """A key that none of its actions has is one cause, whichever of them it is on."""
    return f"{action} has" if any(key in keys for keys in ACTIONS.values()) else "actions have"


def _is_one_of(value: Any, types: Types) -> bool:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    kind = str if isinstance(value, str) else type(value)  # a vaulted value is text too
    return kind in types and (
        not isinstance(value, list) or all(isinstance(each, str) for each in value)
    )


def _in_condition(written: Document) -> Iterator[_Obstacle]:
    for token in tokens_of(str(written.data)):
        for kind, pattern, cause in _NOT_IN_ITS_GRAMMAR:
            if token.type == kind and re.match(pattern, token):
                yield _Obstacle(cause, written.place(token.start_pos))


def _in_selections(tree: Node, written: Document) -> Iterator[_Obstacle]:
    for node in walk(tree):
        if isinstance(node, Operation) and node.operator.endswith(" selectattr"):
            for path in paths_in(node.operands[-1]):
                yield _Obstacle("its selectattr cannot read an event", written.place(path.at))


def _in_disabled(condition: Document) -> Iterator[_Obstacle]:
    listed = [each for kind in ("any", "all", "not_all") for each in _listed(condition[kind])]
    for text in listed or [condition]:
        try:
            tokens_of(str(text.data))
        except ConditionError:
            yield _Obstacle("it parses the condition of a disabled rule too", text.place())


def _empty(written: Document, *keys: str) -> Iterator[_Obstacle]:
    for key in keys:
        if isinstance(written.data, dict) and written.data.get(key, ...) is None:
            yield _at(written[key], f"it takes no empty {key}")


def _listed(written: Document) -> list[Document]:
    return [written[n] for n in range(len(written.data))] if isinstance(written.data, list) else []


def _at(written: Document, cause: str) -> _Obstacle:
    return _Obstacle(cause, written.place(at_key=True))
