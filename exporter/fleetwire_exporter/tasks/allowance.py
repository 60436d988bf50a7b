"""What a hub's administrator lets tasks touch."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from fleetwire_exporter.tasks.verdicts import Refused
from fleetwire_schemas.tasks import Target

_WRITTEN = re.compile(r"([a-z][-a-z0-9]*)(?:\.([a-z0-9][-a-z0-9.]*))? *: *([-a-z0-9*]*)")


class Allowance(NamedTuple):
    kind: str
    group: str | None
    """None for any."""
    namespace: str
    """A pattern with `*`. Empty for objects that have no namespace."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _WRITTEN.fullmatch(text.strip().lower())):
            raise ValueError(
                f"{text!r} is not KIND:NAMESPACE, such as ConfigMap:team-a, "
                "ClusterDeployment.hive.openshift.io:edge-* or ManagedCluster:*"
            )
        kind, group, namespace = found.groups()
        return cls(kind, "" if group == "core" else group, namespace)

    def covers(self, target: Target) -> bool:
        """A group that is not looked up yet passes, so ask again once it is."""
        same_group = None in (self.group, target.group) or self.group == target.group
        if self.kind != target.kind.lower() or not same_group:
            return False
        if self.kind == "namespace" and not target.group and self.namespace:
            return fnmatchcase(target.name, self.namespace)
        return fnmatchcase(target.namespace or "", self.namespace)


def check_allowed(allowances: Iterable[Allowance], target: Target | None) -> None:
    if not any(target is None or each.covers(target) for each in allowances):
        flag = f" {target.resource}:{target.namespace or '*'}" if target else ""
        raise Refused(
            "NotAllowed", f"not allowed: the hub's agent runs without --allow-tasks{flag}"
        )
