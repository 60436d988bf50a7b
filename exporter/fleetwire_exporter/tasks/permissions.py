"""Refuses a task that no allowance covers, and names the flag that would."""

from collections.abc import Iterable, Sequence

from fleetwire_exporter.allowances import Allowance, TaskVerb, verbs_on
from fleetwire_exporter.tasks.outcomes import TaskRefused
from fleetwire_schemas.tasks import Target


def check_allowed(
    allowances: Iterable[Allowance], target: Target, *verbs: TaskVerb, why: str = "not allowed"
) -> None:
    """With no verb, the target need only be in reach."""
    granted = verbs_on(allowances, target)
    missing = [verb for verb in verbs if verb not in granted]
    if missing or not granted:
        raise not_allowed(target, missing if granted else (), why)


def not_allowed(
    target: Target | None, verbs: Sequence[TaskVerb] = (), why: str = "not allowed"
) -> TaskRefused:
    flag = "--allow-tasks"
    if target is not None:
        scope = target.name if target.resource == "Namespace" else target.namespace or "*"
        flag += f" {target.resource}:{scope}" + (f":{','.join(verbs)}" if verbs else "")
    return TaskRefused("NotAllowed", f"{why}: the hub's agent runs without {flag}")
