"""The differ for a replicated Policy: one event per new history entry, with the whole verdict."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import DiffContext
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.policies.history import verdict_of
from fleetwire_exporter.kinds.policies.template import (
    News,
    Template,
    TemplateDiff,
    on_joining,
    read_template,
)
from fleetwire_exporter.kinds.transitions import Occurrence, PolicyFacts, PolicyTransition
from fleetwire_schemas.state import ReplicaState, TemplateState
from fleetwire_schemas.vocabulary import Compliance

BLANK_GRACE = timedelta(minutes=5)
"""How long a verdict outlasts a status that has gone blank, as it does while a cluster makes its
own copy of the policy again."""

_VERDICTS = {each.lower(): each for each in Compliance if each is not Compliance.UNKNOWN}
_DECISIVE = (Compliance.NON_COMPLIANT, Compliance.PENDING)
_in_order = attrgetter("entry.order")
_NEW_TEMPLATE = TemplateState(None, None, b"")
_DROPPED_KEPT = 32
_KEPT_MESSAGE = "The status is blank for now. This is the last verdict that the cluster gave"


class Replica(Struct, frozen=True, gc=False):
    uid: str
    cluster: str
    policy_namespace: str
    policy_name: str
    created_at: datetime | None
    verdict: Compliance | None
    """`status.compliant`"""
    templates: dict[str, Template]
    template_count: int
    """In the spec. Those that the status does not list are silent."""
    facts: PolicyFacts


def verdict_named(text: str | None) -> Compliance | None:
    return _VERDICTS.get(text.lower()) if text else None


def whole_verdict(
    verdicts: Collection[Compliance | None], expected: int, fallback: Compliance | None
) -> Compliance:
    """A policy's verdict from its templates'. While one is silent they may not decide it."""
    for decisive in _DECISIVE:
        if decisive in verdicts:
            return decisive
    if verdicts and len(verdicts) >= expected and None not in verdicts:
        return Compliance.COMPLIANT
    return fallback or Compliance.UNKNOWN


def diff_replica(
    before: ReplicaState | None, replica: Replica, context: DiffContext
) -> tuple[ReplicaState, list[PolicyTransition]]:
    """`before` has another uid if a restored hub has made the replica again."""
    now = context.now
    if before and before.uid != replica.uid:
        before = replace(before, templates=_silenced(before.templates), carried_over=True)
    known = before.templates if before else {}
    since = before.since if before else replica.created_at
    readings: dict[str, TemplateDiff] = {}
    templates: dict[str, TemplateState] = {}
    verdicts = []
    news: list[News] = []
    for name, template in replica.templates.items():
        reading = read_template(
            name, template, known.get(name, _NEW_TEMPLATE), replica.created_at, since
        )
        if known and name not in known and context.watched:
            reading = on_joining(reading)
        readings[name] = reading
        templates[name] = reading.state
        verdicts.append(reading.state.verdict)
        news += reading.news
    final = whole_verdict(verdicts, replica.template_count, replica.verdict)
    some_silent = None in verdicts or len(verdicts) < replica.template_count

    kept, blank_since, carried_over = False, None, False
    if (
        before
        and final is not before.compliance
        and _is_blank(before, readings, final, some_silent)
    ):
        # After a restore, the cluster may take hours to come back.
        carried_over = before.carried_over and final is Compliance.UNKNOWN
        blank_since = None if carried_over else before.blank_since or now.broker
        kept = blank_since is None or now.broker - blank_since < BLANK_GRACE
    transitions = _replay(before, replica, readings, news, kept) if news else []

    published = before.compliance if before else None
    published = transitions[-1].compliance if transitions else published
    if kept and published:
        final, message = published, _KEPT_MESSAGE
    else:
        blank_since, message = None, _message(final, readings.values())
    unexplained = before.unexplained_changes if before else 0
    if final is not published:
        unexplained += 1
        first = published is None
        transitions.append(
            PolicyTransition(
                occurrence=Occurrence(f"{final}#{unexplained}", counted=not first),
                at=replica.created_at if first and final is Compliance.UNKNOWN else None,
                message=message or _default_message(final),
                compliance=final,
                previous=published,
                transition=_transition(published, final),
                facts=replica.facts,
            )
        )
    for each in transitions:
        if each.transition:
            since = each.at or now.hub
    if not known.keys() <= templates.keys():
        templates = _with_dropped(templates, known, replica.template_count)
    state = ReplicaState(
        uid=replica.uid,
        cluster=replica.cluster,
        policy_namespace=replica.policy_namespace,
        policy_name=replica.policy_name,
        compliance=final,
        message=message,
        since=since and since.astimezone(UTC),
        templates=templates,
        unexplained_changes=unexplained,
        blank_since=blank_since,
        carried_over=carried_over,
    )
    return state, transitions


def _is_blank(
    before: ReplicaState, readings: dict[str, TemplateDiff], final: Compliance, some_silent: bool
) -> bool:
    """Whether the verdict differs only for want of what the cluster has yet to say again."""
    if final is Compliance.UNKNOWN:
        return True
    if not some_silent or (before.compliance, final) != _DECISIVE:
        return False
    return (before.blank_since is not None or before.carried_over) or any(
        each.state.verdict is None and before.templates.get(name, _NEW_TEMPLATE).verdict
        for name, each in readings.items()
    )


def _silenced(templates: dict[str, TemplateState]) -> dict[str, TemplateState]:
    return {name: TemplateState(None, None, each.seen) for name, each in templates.items()}


def _with_dropped(
    listed: dict[str, TemplateState], known: dict[str, TemplateState], expected: int
) -> dict[str, TemplateState]:
    """A template that returns brings its history back, so keep what tells that from news."""
    dropped = [each for each in known.items() if each[0] not in listed and each[1].seen]
    return listed | _silenced(dict(dropped[: expected + _DROPPED_KEPT]))  # the latest come first


def _replay(
    before: ReplicaState | None,
    replica: Replica,
    readings: dict[str, TemplateDiff],
    news: list[News],
    kept: bool,
) -> list[PolicyTransition]:
    """The policy's verdict as it stood after each entry, as far as that can be known."""
    news.sort(key=_in_order)
    known = before.templates if before else {}
    # While nobody knows what one template said, only another's violation settles the verdict.
    unknown = {
        name
        for name, each in known.items()
        if name not in readings and (each.verdict or not each.seen)  # dropped since we last looked
    }
    verdicts: dict[str, Compliance | None] = {}
    for name, reading in readings.items():
        verdicts[name] = None
        if not reading.unbroken:
            unknown.add(name)
        elif name in known:
            verdicts[name] = reading.state.verdict and known[name].verdict
        elif not reading.news:
            verdicts[name] = reading.state.verdict
    published = before.compliance if before else None
    transitions = []
    for each in news:
        compliance = published or Compliance.UNKNOWN
        if not each.late:
            verdicts[each.template] = verdict_of(each.entry.message)
            unknown.discard(each.template)
            fallback = (each is news[-1] and replica.verdict) or published
            if not (unknown or kept) or Compliance.NON_COMPLIANT in verdicts.values():
                compliance = whole_verdict(verdicts.values(), replica.template_count, fallback)
        severity = replica.templates[each.template].severity
        same_facts = severity in (None, replica.facts.severity)
        transitions.append(
            PolicyTransition(
                occurrence=Occurrence(f"{each.template}/{each.entry.hash.hex()}"),
                at=each.entry.at,
                message=clean_message(each.entry.message),
                compliance=compliance,
                previous=published,
                transition=_transition(published, compliance),
                template=each.template,
                facts=replica.facts if same_facts else replace(replica.facts, severity=severity),
            )
        )
        published = compliance
    return transitions


def _transition(previous: Compliance | None, current: Compliance) -> str | None:
    return None if current is (previous or Compliance.UNKNOWN) else str(current)


def _message(verdict: Compliance, readings: Iterable[TemplateDiff]) -> str:
    """The newest entry of all may be a compliant template's, in a policy that is violated."""
    newest = None
    for each in readings:
        entry = each.newest
        agrees = entry and each.state.verdict is verdict is verdict_of(entry.message)
        if entry and agrees and (newest is None or entry.order > newest.order):
            newest = entry
    return clean_message(newest.message) if newest else ""


def _default_message(verdict: Compliance) -> str:
    return (
        "The policy has no verdict yet"
        if verdict is Compliance.UNKNOWN
        else f"The policy is {verdict}"
    )
