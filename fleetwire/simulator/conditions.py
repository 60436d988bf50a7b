"""An object's conditions, whose times move as Kubernetes' convention has them."""

from fleetwire.simulator.stage import Stage
from fleetwire.simulator.writes import Object


class Conditions(dict[str, Object]):
    """By type."""

    def __init__(self, stage: Stage, *, probed: bool = False) -> None:
        """With `probed`, each also has the time of its last change of any sort, as Hive's do."""
        self._stage = stage
        self._probed = probed

    def set(self, name: str, status: str, reason: str, message: str) -> bool:
        """Says whether that changed it."""
        before = self.get(name, {})
        condition = {"type": name, "status": status, "reason": reason, "message": message}
        if condition.items() <= before.items():
            return False
        now = self._stage.stamp
        since = before["lastTransitionTime"] if before.get("status") == status else now
        probe = {"lastProbeTime": now} if self._probed else {}
        self[name] = condition | {"lastTransitionTime": since} | probe
        return True
