"""The differ for a replicated Policy: one event per new history entry, with the whole verdict."""

from collections.abc import Collection
from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from fleetwire_exporter.kinds.history import (
    Entry,
    RawEntry,
    hashes_in,
    read_history,
    remember,
    verdict_of,
)
from fleetwire_exporter.messages import clean_message
from fleetwire_exporter.transitions import Occurrence, PolicyFacts, PolicyTransition
from fleetwire_schemas.state import ReplicaState, TemplateState
from fleetwire_schemas.vocabulary import Compliance

_VERDICTS = {each.lower(): each for each in Compliance if each is not Compliance.UNKNOWN}
_DECISIVE = (Compliance.NON_COMPLIANT, Compliance.PENDING)
_in_order = attrgetter("entry.order")
_NEW_TEMPLATE = TemplateState(None, None, b"")


class Template(Struct, frozen=True, gc=False):
    declared: Compliance | None
    history: list[RawEntry]
    severity: str | None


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


class _News(Struct, frozen=True, gc=False):
    template: str
    entry: Entry
    late: bool
    """A newer entry of its template is already published."""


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
    before: ReplicaState | None, replica: Replica, now: datetime
) -> tuple[ReplicaState, list[PolicyTransition]]:
    known = before.templates if before else {}
    templates: dict[str, TemplateState] = {}
    verdicts, latest = [], []
    news: list[_News] = []
    for name, template in replica.templates.items():
        history = read_history(template.history)
        templates[name] = read = _read(
            name, template, history, known.get(name, _NEW_TEMPLATE), news
        )
        verdicts.append(read.verdict)
        if history and verdict_of(history[-1].message) is read.verdict:
            latest.append((read.verdict, history[-1]))
    final = whole_verdict(verdicts, replica.template_count, replica.verdict)
    transitions = _replay(before, replica, news) if news else []

    published = before.compliance if before else None
    published = transitions[-1].compliance if transitions else published
    message = _message(final, latest)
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
    since = before.since if before else replica.created_at
    for each in transitions:
        if each.transition:
            since = each.at or now
    if not templates:  # the status is wiped for now: keep what tells its old entries from new ones
        templates = {name: TemplateState(None, None, each.seen) for name, each in known.items()}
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
    )
    return state, transitions


def _read(
    name: str, template: Template, history: list[Entry], before: TemplateState, news: list[_News]
) -> TemplateState:
    """Adds the entries that are not published yet to `news`."""
    seen = hashes_in(before.seen)
    unseen: list[_News] = []
    late = False
    for entry in reversed(history):
        if entry.hash in seen:
            late = True
        else:
            unseen.append(_News(name, entry, late))
    news += reversed(unseen)
    declared = template.declared or (verdict_of(history[-1].message) if history else None)
    # The history and the template's own verdict can be written apart. The later write wins.
    verdict: Compliance | None
    if template.history and declared is verdict_of(template.history[0].message):
        verdict = declared
    elif unseen and not unseen[0].late:
        verdict = verdict_of(unseen[0].entry.message)
    else:
        verdict = before.verdict if declared is before.declared else declared
    return TemplateState(verdict, declared, remember(seen, history))


def _replay(
    before: ReplicaState | None, replica: Replica, news: list[_News]
) -> list[PolicyTransition]:
    """The policy's verdict as it stood after each entry."""
    news.sort(key=_in_order)
    known = before.templates if before else {}
    spoken = {each.template for each in news if not each.late}
    # A template with nothing new has said the same all along, as far as we can tell.
    verdicts = {
        name: known[name].verdict if name in known else None if name in spoken else each.declared
        for name, each in replica.templates.items()
    }
    published = before.compliance if before else None
    transitions = []
    for each in news:
        compliance = published or Compliance.UNKNOWN
        if not each.late:
            verdicts[each.template] = verdict_of(each.entry.message)
            fallback = replica.verdict if each is news[-1] else published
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


def _message(verdict: Compliance, latest: list[tuple[Compliance, Entry]]) -> str:
    """The newest entry of all may be a compliant template's, in a policy that is violated."""
    newest = None
    for said, entry in latest:
        if said is verdict and (newest is None or entry.order > newest.order):
            newest = entry
    return clean_message(newest.message) if newest else ""


def _default_message(verdict: Compliance) -> str:
    return (
        "The policy has no verdict yet"
        if verdict is Compliance.UNKNOWN
        else f"The policy is {verdict}"
    )
