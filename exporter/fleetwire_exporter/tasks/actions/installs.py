"""A Hive install that has failed: telling that it has, its diagnostics, and its removal."""

from collections.abc import Iterator

import msgspec

from fleetwire_exporter.kinds import CLUSTER_DEPLOYMENT
from fleetwire_exporter.kinds.base import Metadata
from fleetwire_exporter.kinds.messages import clean_message, clean_tail
from fleetwire_exporter.tasks.actions.guards import BEYOND_US
from fleetwire_exporter.tasks.actions.objects import check_unprotected, remove
from fleetwire_exporter.tasks.api import Object
from fleetwire_exporter.tasks.attempt import TaskAttempt, check_expiry
from fleetwire_exporter.tasks.outcomes import Done, TaskFailed, TaskRefused

_ATTEMPTS_SHOWN = 3
_CONDITIONS_SHOWN = 20
_CONDITION_LINES = 3
_LOG_LINES = 15
_TROUBLE_WHEN_FALSE = ("RequirementsMet", "ClusterInstallRequirementsMet")


def deployment_of(attempt: TaskAttempt) -> Object:
    if attempt.target.resource != CLUSTER_DEPLOYMENT.resource:
        raise TaskRefused(
            "Unsupported", f"{attempt.task.action} is only for Hive's ClusterDeployments"
        )
    return attempt.existing()


def beside(attempt: TaskAttempt, plural: str) -> str:
    """A collection of Hive's in the deployment's namespace."""
    return f"{attempt.place.collection.rpartition('/')[0]}/{plural}"


def is_going(deployment: Object) -> bool:
    return bool(deployment["metadata"].get("deletionTimestamp"))


def check_removable(attempt: TaskAttempt, deployment: Object) -> None:
    """Hive has given up, by the very signs that give ProvisionFailed, and no guard holds."""
    metadata = msgspec.convert(deployment["metadata"], Metadata)
    if is_going(deployment):
        raise TaskRefused("Terminating", f"{attempt.target} is being deleted")
    if not CLUSTER_DEPLOYMENT.reduce(metadata, msgspec.json.encode(deployment)).gave_up:
        raise TaskRefused("NotFailed", f"Hive has not given up on {attempt.target}")
    check_unprotected(attempt, deployment)
    for field, why in BEYOND_US.items():
        if deployment["spec"].get(field):
            raise TaskRefused("Unsupported", f"{attempt.target} has spec.{field}: {why}")


def clean_up(attempt: TaskAttempt) -> Done:
    if attempt.intent is not None:
        found = attempt.api.get(attempt.place.path)
        if found is None or found["metadata"]["uid"] != attempt.target.uid or is_going(found):
            return attempt.done("Deleted", "deleted")
    deployment = deployment_of(attempt)
    check_expiry(attempt.task, attempt.clock)
    check_removable(attempt, deployment)
    if not attempt.task.dry_run:
        attempt.begin({})
    remove(attempt, deployment, dry_run=attempt.task.dry_run)
    return attempt.done("Deleted", "deleted")


def diagnose(attempt: TaskAttempt) -> Done:
    deployment = deployment_of(attempt)
    lines = [f"Conditions of {attempt.target}", *_conditions(deployment), *_attempts(attempt)]
    return Done("Diagnosed", f"the diagnostics of {attempt.target} are gathered", "\n".join(lines))


def _conditions(deployment: Object) -> Iterator[str]:
    telling = [
        each
        for each in (deployment.get("status") or {}).get("conditions") or ()
        if each.get("status") == ("False" if each.get("type") in _TROUBLE_WHEN_FALSE else "True")
    ]
    for each in telling[:_CONDITIONS_SHOWN]:
        yield "  " + clean_message(f"{each.get('type')}: {each.get('reason', '')}")
        yield from _last_lines(each.get("message"), _CONDITION_LINES)


def _attempts(attempt: TaskAttempt) -> Iterator[str]:
    selector = {"labelSelector": f"hive.openshift.io/cluster-deployment-name={attempt.target.name}"}
    try:
        found = attempt.api.get(beside(attempt, "clusterprovisions"), selector) or {}
    except TaskFailed as failure:
        yield f"\nThe attempts cannot be read: {failure}"
        return
    ours = [each for each in found.get("items") or () if _may_belong(each, attempt.target.uid)]
    for each in sorted(ours, key=lambda one: one["spec"].get("attempt", 0))[-_ATTEMPTS_SHOWN:]:
        spec, name = each["spec"], each["metadata"]["name"]
        yield "\n" + clean_message(
            f"Attempt {spec.get('attempt', 0) + 1} ({name}): {spec.get('stage')}"
        )
        yield from _last_lines(spec.get("installLog"), _LOG_LINES)


def _may_belong(provision: Object, uid: str | None) -> bool:
    owners = [each["uid"] for each in provision["metadata"].get("ownerReferences") or ()]
    return not owners or uid in owners


def _last_lines(text: str | None, count: int) -> list[str]:
    return [f"    {line}" for line in clean_tail(text or "").splitlines()[-count:]]
