"""The storms that are open, as the global hub's alerts tell."""

from fleetwire_consumers.rules.gate.concerns import Body, text_in
from fleetwire_schemas.alerts import AlertName
from fleetwire_schemas.vocabulary import ClusterReason

LONGEST_SECONDS = 7 * 86400
"""If the end of a storm were never told, it would otherwise hold its members' actions for ever."""

_OF_A_POLICY, _OF_A_HUB = AlertName.POLICY_STORM, AlertName.CLUSTERS_UNAVAILABLE


class Storms:
    def __init__(self, opened: dict[str, float] | None = None) -> None:
        self.opened = opened or {}
        """When we heard of each, by its name. It is stored in this form."""
        self.changed = False

    def notice(self, body: Body, now: float) -> bool:
        """Whether this event ends one."""
        alert = body.get("alert")
        if alert not in (_OF_A_POLICY, _OF_A_HUB):
            return False
        self.changed = True
        name = _of_the_policy(body) if alert == _OF_A_POLICY else _of_the_hub(body)
        if body.get("status") == "open":
            self.opened[name] = now
            return False
        return self.opened.pop(name, None) is not None

    def around(self, body: Body, now: float) -> tuple[str, float] | None:
        """The storm that this event of one cluster belongs to, and when that is given up on."""
        if not text_in(body, "clusterName"):
            return None
        if text_in(body, "policyName"):
            name = _of_the_policy(body)
        elif body.get("reason") in (ClusterReason.UNAVAILABLE, AlertName.CLUSTER_UNAVAILABLE):
            name = _of_the_hub(body)
        else:
            return None
        until = self.opened.get(name, -LONGEST_SECONDS) + LONGEST_SECONDS
        return (name, until) if until > now else None


def _of_the_policy(body: Body) -> str:
    return f"{_OF_A_POLICY} of {text_in(body, 'policyNamespace')}/{text_in(body, 'policyName')}"


def _of_the_hub(body: Body) -> str:
    return f"{_OF_A_HUB} of {text_in(body, 'leafHubName')}"
