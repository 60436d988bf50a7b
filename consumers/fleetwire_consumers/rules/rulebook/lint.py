"""Warnings about a rulebook that loads, but will not do what it seems to."""

from collections.abc import Iterator
from typing import Any

from fleetwire_consumers.rules.conditions.tree import Operation, walk
from fleetwire_consumers.rules.rulebook.carriers import topics_read, unread_reasons
from fleetwire_consumers.rules.rulebook.document import HOW_TO_SET
from fleetwire_consumers.rules.rulebook.hold_event import ActionHeld, listens
from fleetwire_consumers.rules.rulebook.lint_fields import about_fields, narrowed, unknown_field
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook
from fleetwire_consumers.rules.rulebook.shapes import Expected
from fleetwire_consumers.rules.templating.templates import names_needed, paths_used, templates_in
from fleetwire_runtime.text import did_you_mean
from fleetwire_schemas.alerts import ALERTS_TOPIC


def warnings(rulebook: Rulebook) -> Iterator[str]:
    """Raises `Failure` for a source that could not be opened."""
    yield from rulebook.warnings
    posts = [
        str(step.arguments)
        for step in rulebook.steps
        if step.action in ("set_fact", "post_event")
        or step.arguments.keys() & {"set_facts", "post_events"}
    ]
    everything_read = topics_read(
        [it for each in rulebook.rulesets.values() for it in each.sources]
    )
    for step in rulebook.steps if everything_read and ALERTS_TOPIC not in everything_read else ():
        if step.controls.storm_wait is not None:
            message = f"storms are told on {ALERTS_TOPIC}, which no source of this rulebook reads"
            yield step.written["storm_wait"].say(message, at_key=True)
    for step in rulebook.steps:
        if str((within := step.written["blast_radius"]["within"]).data).isdecimal():
            yield within.say("a bare number is seconds; write its unit, such as 10 minutes")
    for ruleset in rulebook.rulesets.values():
        for source in ruleset.sources:
            yield from source.check()
        usual = Expected.of(ruleset, rulebook)
        read = topics_read(ruleset.sources) if usual.roots else None
        for rule in ruleset.rules.values():
            expected = usual.with_kind(ActionHeld) if listens(rule) else usual
            yield from _about_conditions(rule, expected)
            for entry, text in zip(rule.entries, rule.written, strict=True):
                for reason, topic, at in unread_reasons(entry.tree, read) if read else ():
                    if not any(reason in posted for posted in posts):
                        message = (
                            f"{reason} comes on {topic}, which no source of this ruleset reads"
                        )
                        yield text.say(message, at)
            yield from _about_templates(rule, rulebook.variables, expected)


def _about_conditions(rule: Rule, expected: Expected) -> Iterator[str]:
    for entry, text in zip(rule.entries, rule.written, strict=True):
        if entry.joins and rule.kind == "any":
            yield text.say("any binds one event, so an entry that reads another never holds")
        for node in walk(entry.tree):
            if isinstance(node, Operation) and node.ambiguous:
                message = "'a or b and c' means '(a or b) and c' here; add brackets to say which"
                yield text.say(message, node.at)
        for message, at in about_fields(entry.tree, expected):
            yield text.say(message, at)


def _about_templates(rule: Rule, variables: dict[str, Any], expected: Expected) -> Iterator[str]:
    bound = {"event"} if [entry.name for entry in rule.entries] == ["m"] else {"events"}
    if rule.throttle and rule.throttle.kind == "once_after":
        bound = {"event", "events"}
    of_its_event = narrowed(rule.entries[0].tree, expected)[0]
    for step in rule.steps:
        for location, text in templates_in(step.written.data):
            say = step.written.at(location).say
            for name in sorted(names_needed(text) - variables.keys() - bound):
                if name in ("event", "events"):
                    yield say(f"this rule's templates have {min(bound)}, not {name}")
                else:
                    hint = did_you_mean(name, [*variables, *bound])
                    yield say(f"{name} is not set; {HOW_TO_SET}.{hint}")
            is_guarded = "default" in text or "defined" in text
            for root, *steps in () if step.controls.var_root else paths_used(text):
                inside = {"event": steps, "events": steps[1:]}.get(str(root), [])
                its = of_its_event if root == "event" and not is_guarded else expected
                if message := unknown_field(tuple(inside), its):
                    yield say(message)
