"""What a hub's administrator lets tasks touch, and do."""

import re
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from fleetwire_schemas.tasks import Target

_WRITTEN = re.compile(
    r"([a-z][-a-z0-9]*)(?:\.([a-z0-9][-a-z0-9.]*))? *: *([-a-z0-9*]*)(?: *:([-a-z, ]+))?"
)
# A comma parts two allowances if a kind follows it, and else two verbs.
_BETWEEN = re.compile(r",(?=[^,]*:)")


class TaskVerb(StrEnum):
    APPLY = "apply"
    PATCH = "patch"
    DELETE_OWN = "delete-own"
    DIAGNOSE = "diagnose"
    RETRY_PROVISION = "retry-provision"
    CLEAN_UP = "clean-up"
    DELETE_ANY = "delete-any"
    DELETE_INSTALLED = "delete-installed"
    LIFT_GUARDS = "lift-guards"


DEFAULT_VERBS = frozenset(TaskVerb) - {
    TaskVerb.DELETE_ANY,
    TaskVerb.DELETE_INSTALLED,
    TaskVerb.LIFT_GUARDS,
}


class Allowance(NamedTuple):
    kind: str
    group: str | None
    """None for any."""
    namespace: str
    """A pattern with `*`. Empty for objects that have no namespace."""
    verbs: frozenset[TaskVerb] = DEFAULT_VERBS

    @classmethod
    def parse_all(cls, text: str) -> tuple[Self, ...]:
        written = (each.strip(", ") for each in _BETWEEN.split(text))
        return tuple(map(cls.parse, filter(None, written)))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _WRITTEN.fullmatch(text.strip().lower())):
            raise ValueError(
                f"{text!r} is not KIND:NAMESPACE or KIND:NAMESPACE:VERB,VERB, such as "
                "ConfigMap:team-a, ManagedCluster:*:patch or "
                "ClusterDeployment.hive.openshift.io:edge-*:diagnose,clean-up"
            )
        kind, group, namespace, words = found.groups()
        verbs = frozenset(map(_verb, words.split(","))) if words else DEFAULT_VERBS
        if TaskVerb.DELETE_ANY in verbs:
            verbs |= {TaskVerb.DELETE_OWN}
        return cls(kind, "" if group == "core" else group, namespace, verbs)

    def covers(self, target: Target) -> bool:
        """A group that is not looked up yet passes, so ask again once it is."""
        same_group = None in (self.group, target.group) or self.group == target.group
        if self.kind != target.kind.lower() or not same_group:
            return False
        if self.kind == "namespace" and not target.group and self.namespace:
            return fnmatchcase(target.name, self.namespace)
        return fnmatchcase(target.namespace or "", self.namespace)


def _verb(word: str) -> TaskVerb:
    try:
        return TaskVerb(word.strip())
    except ValueError:
        raise ValueError(
            f"{word.strip()!r} is not one of the verbs {', '.join(TaskVerb)}"
        ) from None


def verbs_on(allowances: Iterable[Allowance], target: Target) -> set[TaskVerb]:
    """Allowances add up, as RBAC's rules do."""
    return {verb for each in allowances if each.covers(target) for verb in each.verbs}
