"""Marks the actions whose trouble has ended, or whose object is replaced, while they wait.

Only one that is held, then or later, is skipped for that.
"""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from fleetwire_consumers.rules.engine.successors import Successors
from fleetwire_consumers.rules.gate.candidate import Candidate
from fleetwire_consumers.rules.gate.concerns import Body, body_of, place_of, text_in
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

Watched = TypeVar("Watched", bound=Candidate)

_GONE = "Detaching Detached DeprovisionStarted Deprovisioned"
_INSTALL_IS_OVER = "ProvisionStarted ProvisionCompleted DeprovisionStarted Deprovisioned"
_OF_CLUSTERS = {
    "ProvisionBlocked ProvisionFailed": _INSTALL_IS_OVER,
    "ProvisionAttemptFailed": _INSTALL_IS_OVER,
    "DeprovisionFailed": "Deprovisioned",
    "ImportFailed": f"Imported Restored {_GONE}",
    "Unavailable": f"Available Hibernating {_GONE}",
    "ClusterUpgradeFailed": "Upgraded",
}
_OF_OBJECTS = {
    "PolicySetNonCompliant": "PolicySetCompliant",
    "AddOnUnavailable AddOnDegraded": "AddOnAvailable",
    "WorkApplyFailed": "WorkApplied",
    "WorkUnavailable": "WorkAvailable",
    "ApplicationOutOfSync ApplicationSyncFailed": "ApplicationSynced ApplicationRemoved",
    "ApplicationDegraded ApplicationMissing": "ApplicationHealthy ApplicationRemoved",
    "SubscriptionPropagationFailed": "SubscriptionPropagated",
    "SubscriptionFailed": "SubscriptionDeployed SubscriptionRemoved",
    "RolloutDegraded": "RolloutHealthy",
}
ENDS: dict[str, tuple[list[str], tuple[str, ...]]] = {
    trouble: (ends.split(), same)
    for table, same in (
        (_OF_CLUSTERS, ()),
        (_OF_OBJECTS, ("kind", "namespace", "name")),
        (
            {Compliance.NON_COMPLIANT: f"{Compliance.COMPLIANT} {POLICY_REMOVED}"},
            ("policyNamespace", "policyName"),
        ),
        ({"open": "resolved"}, ("alertId",)),
    )
    for troubles, ends in table.items()
    for trouble in troubles.split()
}
"""By each word for trouble: the words that end it, and the fields in which the events agree."""


class Endings(Generic[Watched]):
    def __init__(self, rulebook: Rulebook, successors: Successors) -> None:
        self._rulebook = rulebook
        self._successors = successors
        self._watched: dict[str, dict[Watched, None]] = {}
        self._subjects: dict[Watched, str] = {}

    def __bool__(self) -> bool:
        return bool(self._subjects)

    def watch(self, action: Watched) -> None:
        """Not one that is about several clusters, since no one event ends that."""
        if (step := action.step) is None:
            return
        events = action.bound().values()
        may_end = any(_word(event) in ENDS for event in events) or (
            (step.outside and step.outside.changes_objects)
            or self._rule_of(action).kind == "not_all"
        )
        subjects = {_subject(body_of(event)) for event in events} - {""} if may_end else set()
        if len(subjects) == 1:
            self._subjects[action] = subject = subjects.pop()
            self._watched.setdefault(subject, {})[action] = None

    def forget(self, action: Watched) -> None:
        if subject := self._subjects.pop(action, None):
            del self._watched[subject][action]
            if not self._watched[subject]:
                del self._watched[subject]

    def is_about_one(self, body: Body) -> bool:
        return _subject(body) in self._watched

    def notice(self, event: dict[str, Any]) -> Iterator[Watched]:
        """Those whose `obsolete` it has changed."""
        for action in self._watched.get(_subject(body_of(event)), ()):
            rule = self._rule_of(action)
            if action.obsolete and not rule.throttle:
                continue
            cause = max(action.bound().values(), key=lambda each: event_time(each, 0))
            if event_time(event, float("inf")) < event_time(cause, 0):
                continue  # an old event that was sent again
            if not action.obsolete:
                action.obsolete = self._why_over(action, rule, cause, event)
                if action.obsolete:
                    yield action
            # The throttle may keep the trouble's return from firing, so this action must tell it.
            elif self._is_back(cause, event) and not _has_lost_its_object(action, cause, event):
                action.obsolete = None
                yield action

    def _rule_of(self, action: Watched) -> Rule:
        return self._rulebook.rulesets[action.ruleset].rules[action.rule]

    def _why_over(self, action: Watched, rule: Rule, cause: Any, event: Any) -> str | None:
        step, variables = action.step, self._rulebook.variables
        if step is None or step.asks("ends", action.bound(), variables):
            return None
        if self._completes(cause, event) and step.asks("destroys", action.bound(), variables):
            return "the install has completed after all"
        if _has_lost_its_object(action, cause, event):
            return "its object was replaced by another of that name"
        if rule.kind == "not_all":
            is_over = _is_the_partner(rule, cause, event)
        else:
            is_over = self._is_alike(cause, event) and _word(event) in ENDS[_word(cause)][0]
        # A rule that passes both the trouble and its end on must leave out neither.
        entry = next(
            (each for each in rule.entries if rule.kind == "any" and each.fits(event)), None
        )
        if not is_over or (entry and not step.asks("ends", {entry.name: event}, variables)):
            return None
        return f"it was over before it could run: {_word(event)} came meanwhile"

    def _is_back(self, trouble: Any, event: Any) -> bool:
        return _word(trouble) == _word(event) and self._is_alike(trouble, event)

    def _is_alike(self, trouble: Any, event: Any) -> bool:
        if _word(trouble) not in ENDS:
            return False
        ours, its = body_of(trouble), body_of(event)
        agree = (ours.get(name) == its.get(name) for name in ENDS[_word(trouble)][1])
        return self._is_one_cluster(trouble, event) and all(agree)

    def _completes(self, cause: Any, event: Any) -> bool:
        """A clean-up may follow from a diagnosis, and not from the failure itself."""
        match body_of(cause), _word(event):
            case {"object": {"kind": "ClusterDeployment"}}, "ProvisionCompleted":
                return self._is_one_cluster(cause, event)
        return False

    def _is_one_cluster(self, one: Any, other: Any) -> bool:
        """Also on the hub that it has moved to."""
        its_id = text_in(body_of(one), "clusterId")
        is_there = place_of(one, self._successors) == place_of(other, self._successors)
        return is_there or (bool(its_id) and its_id == text_in(body_of(other), "clusterId"))


def _subject(body: Body) -> str:
    return text_in(body, "clusterName") or text_in(body, "alertId") or text_in(body, "name")


def _word(event: Any) -> str:
    body = body_of(event)
    if "alertId" in body:
        return text_in(body, "status")
    return text_in(body, "transition") or text_in(body, "compliance") or text_in(body, "reason")


def _has_lost_its_object(action: Candidate, cause: Any, event: Any) -> bool:
    if not (action.step and action.step.outside and action.step.outside.changes_objects):
        return False
    earlier, later = body_of(cause), body_of(event)
    before, after = earlier.get("object"), later.get("object")
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return False
    same = (before.get(name) == after.get(name) for name in ("kind", "namespace", "name"))
    uids = {text_in(before, "uid"), text_in(after, "uid")} - {""}
    return len(uids) == 2 and all(same) and earlier.get("leafHubName") == later.get("leafHubName")


def _is_the_partner(rule: Rule, opener: Any, event: Any) -> bool:
    """The event whose absence a deadline told of."""
    match rule.entries:
        case (_, entry) if entry.joins:
            return entry.fits(event) and entry.joins([opener, event])
    return False
