"""A Hive install that has failed: telling that it has, its diagnostics, and its removal."""

from collections.abc import Iterator

import msgspec

from fleetwire_exporter.kinds import CLUSTER_DEPLOYMENT
from fleetwire_exporter.kinds.base import Metadata
from fleetwire_exporter.kinds.messages import clean_message, clean_tail
from fleetwire_exporter.tasks.actions.guards import BEYOND_US
from fleetwire_exporter.tasks.actions.objects import check_unprotected, remove
from fleetwire_exporter.tasks.api import Object
from fleetwire_exporter.tasks.attempt import Job, check_expiry
from fleetwire_exporter.tasks.outcomes import Done, Failed, Refused

_ATTEMPTS_SHOWN = 3
_CONDITIONS_SHOWN = 20
_CONDITION_LINES = 3
_LOG_LINES = 15
_TROUBLE_WHEN_FALSE = ("RequirementsMet", "ClusterInstallRequirementsMet")


def deployment_of(job: Job) -> Object:
    if job.target.resource != CLUSTER_DEPLOYMENT.resource:
        raise Refused("Unsupported", f"{job.task.action} is only for Hive's ClusterDeployments")
    return job.existing()


def beside(job: Job, plural: str) -> str:
    """A collection of Hive's in the deployment's namespace."""
    return f"{job.place.collection.rpartition('/')[0]}/{plural}"


def is_going(deployment: Object) -> bool:
    return bool(deployment["metadata"].get("deletionTimestamp"))


def check_removable(job: Job, deployment: Object) -> None:
    """Hive has given up, by the very signs that give ProvisionFailed, and no guard holds."""
    metadata = msgspec.convert(deployment["metadata"], Metadata)
    if is_going(deployment):
        raise Refused("Terminating", f"{job.target} is being deleted")
    if not CLUSTER_DEPLOYMENT.reduce(metadata, msgspec.json.encode(deployment)).gave_up:
        raise Refused("NotFailed", f"Hive has not given up on {job.target}")
    check_unprotected(job, deployment)
    for field, why in BEYOND_US.items():
        if deployment["spec"].get(field):
            raise Refused("Unsupported", f"{job.target} has spec.{field}: {why}")


def clean_up(job: Job) -> Done:
    if job.intent is not None:
        found = job.api.get(job.place.path)
        if found is None or found["metadata"]["uid"] != job.target.uid or is_going(found):
            return job.done("Deleted", "deleted")
    deployment = deployment_of(job)
    check_expiry(job.task, job.clock)
    check_removable(job, deployment)
    if not job.task.dry_run:
        job.begin({})
    remove(job, deployment, dry_run=job.task.dry_run)
    return job.done("Deleted", "deleted")


def diagnose(job: Job) -> Done:
    deployment = deployment_of(job)
    lines = [f"Conditions of {job.target}", *_conditions(deployment), *_attempts(job)]
    return Done("Diagnosed", f"the diagnostics of {job.target} are gathered", "\n".join(lines))


def _conditions(deployment: Object) -> Iterator[str]:
    telling = [
        each
        for each in (deployment.get("status") or {}).get("conditions") or ()
        if each.get("status") == ("False" if each.get("type") in _TROUBLE_WHEN_FALSE else "True")
    ]
    for each in telling[:_CONDITIONS_SHOWN]:
        yield "  " + clean_message(f"{each.get('type')}: {each.get('reason', '')}")
        yield from _last_lines(each.get("message"), _CONDITION_LINES)


def _attempts(job: Job) -> Iterator[str]:
    selector = {"labelSelector": f"hive.openshift.io/cluster-deployment-name={job.target.name}"}
    try:
        found = job.api.get(beside(job, "clusterprovisions"), selector) or {}
    except Failed as failure:
        yield f"\nThe attempts cannot be read: {failure}"
        return
    ours = [each for each in found.get("items") or () if _may_belong(each, job.target.uid)]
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
