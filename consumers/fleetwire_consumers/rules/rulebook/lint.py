"""Warnings about a rulebook that loads, but will not do what it seems to."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel

from fleetwire_consumers.rules.conditions.entries import wanted_values
from fleetwire_consumers.rules.conditions.tree import Node, Operation, Path, Steps, walk
from fleetwire_consumers.rules.rulebook.carriers import (
    REASONS_BY_TOPIC,
    topics_read,
    unread_reasons,
)
from fleetwire_consumers.rules.rulebook.document import HOW_TO_SET
from fleetwire_consumers.rules.rulebook.hold_event import HELD_REASON, ActionHeld, listens
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook, Ruleset
from fleetwire_consumers.rules.rulebook.sources.filters import RESHAPING
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource
from fleetwire_consumers.rules.templating.templates import names_needed, paths_used, templates_in
from fleetwire_runtime.text import did_you_mean
from fleetwire_schemas.alerts import ALERTS_TOPIC
from fleetwire_schemas.catalog import PUBLIC_TOPICS
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

Shape = dict[str, "Shape | None"]
"""The fields of a map. None stands for a value that may hold anything."""


def _shape(annotation: Any) -> Shape | None:
    for each in (annotation, *get_args(annotation)):
        if isinstance(each, type) and issubclass(each, BaseModel):
            fields = each.model_fields
            return {field.alias or name: _shape(field.annotation) for name, field in fields.items()}
    return None


def _body(read: set[str] | None) -> Shape:
    """Of the events on these topics, if they are the global hub's. Else of all that we send."""
    topics = [topic for topic in PUBLIC_TOPICS if topic.address in (read or ())]
    topics = topics if read and len(topics) == len(read) else list(PUBLIC_TOPICS)
    shapes = (_shape(model) or {} for topic in topics for model in topic.models)
    return {key: of for shape in shapes for key, of in shape.items()}


_VERDICTS = [*map(str, Compliance)]
_WORDS: dict[Steps, list[str]] = {
    ("body", "reason"): [HELD_REASON, *(each for its in REASONS_BY_TOPIC.values() for each in its)],
    ("body", "compliance"): _VERDICTS,
    ("body", "previousCompliance"): _VERDICTS,
    ("body", "transition"): [*_VERDICTS, POLICY_REMOVED],
}


def warnings(rulebook: Rulebook) -> Iterator[str]:
    """Raises `Failure` for a source that could not be opened."""
    yield from rulebook.warnings
    posts = [
        str(step.arguments)
        for step in rulebook.steps
        if step.action in ("set_fact", "post_event")
        or step.arguments.keys() & {"set_facts", "post_events"}
    ]
    has_facts = bool(posts) or rulebook.gathers_facts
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
        ours = _gets_our_events(ruleset)
        read = topics_read(ruleset.sources) if ours else None
        usual = _body(None if posts else read) if ours else None
        for rule in ruleset.rules.values():
            body = usual | (_shape(ActionHeld) or {}) if usual and listens(rule) else usual
            for entry, text in zip(rule.entries, rule.written, strict=True):
                if entry.joins and rule.kind == "any":
                    yield text.say(
                        "any binds one event, so an entry that reads another never holds"
                    )
                for node in walk(entry.tree):
                    for message, at in _about_condition(node, body, has_facts):
                        yield text.say(message, at)
                for reason, topic, at in unread_reasons(entry.tree, read) if read else ():
                    if not any(reason in posted for posted in posts):
                        message = (
                            f"{reason} comes on {topic}, which no source of this ruleset reads"
                        )
                        yield text.say(message, at)
            yield from _about_templates(rule, rulebook.variables, body)


def _gets_our_events(ruleset: Ruleset) -> bool:
    return all(
        isinstance(source, KafkaSource) and not RESHAPING.intersection(source.filter_names)
        for source in ruleset.sources
    )


def _about_condition(node: Node, body: Shape | None, posts: bool) -> Iterator[tuple[str, int]]:
    if isinstance(node, Operation) and node.ambiguous:
        yield "'a or b and c' means '(a or b) and c' here; add brackets to say which", node.at
    if body is None:
        return
    if isinstance(node, Path) and (steps := node.steps if node.is_own else node.steps[1:]):
        if steps[0] not in ("body", "meta") and not posts:
            hint = did_you_mean(f"body.{steps[0]}", [f"body.{key}" for key in body])
            yield f"an event from Kafka has only body and meta, not {steps[0]!r}.{hint}", node.at
        elif message := _unknown_field(body, steps):
            yield message, node.at
    if (wanted := wanted_values(node)) and (known := _WORDS.get(wanted[0].steps)):
        for value in wanted[1]:
            if isinstance(value, str) and value not in known:
                what = f"{wanted[0].steps[-1]} {value!r}"
                message = f"none of Fleetwire's events has the {what}.{did_you_mean(value, known)}"
                yield message, wanted[0].at


def _unknown_field(body: Shape, steps: Steps) -> str | None:
    shape: Shape | None = body if steps[:1] == ("body",) else None
    for count, step in enumerate(steps[1:], start=2):
        if shape is None:
            break
        if step not in shape:
            name = ".".join(map(str, steps[:count]))
            return f"this ruleset's events have no field {name}.{did_you_mean(str(step), shape)}"
        shape = shape[str(step)]
    return None


def _about_templates(rule: Rule, variables: dict[str, Any], body: Shape | None) -> Iterator[str]:
    bound = {"event"} if [entry.name for entry in rule.entries] == ["m"] else {"events"}
    if rule.throttle and rule.throttle.kind == "once_after":
        bound = {"event", "events"}
    for step in rule.steps:
        for location, text in templates_in(step.written.data):
            say = step.written.at(location).say
            for name in sorted(names_needed(text) - variables.keys() - bound):
                if name in ("event", "events"):
                    yield say(f"this rule's templates have {min(bound)}, not {name}")
                else:
                    hint = did_you_mean(name, [*variables, *bound])
                    yield say(f"{name} is not set; {HOW_TO_SET}.{hint}")
            if body and not step.controls.var_root:
                for root, *steps in paths_used(text):
                    inside = {"event": steps, "events": steps[1:]}.get(str(root), [])
                    if message := _unknown_field(body, tuple(inside)):
                        yield say(message)
