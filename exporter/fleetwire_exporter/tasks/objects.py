"""Applies, deletes and patches objects of any kind."""

from http import HTTPStatus

from fleetwire_exporter.tasks.api import APPLY, MANAGER, MERGE, Object, merged
from fleetwire_exporter.tasks.job import Job, check_expiry, check_same
from fleetwire_exporter.tasks.verdicts import Done, Failed, Later, Refused

CREATED_BY = "fleetwire.io/created-by"

_TAKE_OVER = "--force-conflicts takes them over"


def apply(job: Job) -> Done:
    target, task = job.target, job.task
    current = job.api.get(job.place.path)
    # The allow-list has judged the target, so the manifest cannot name anything else.
    metadata = {
        "name": target.name,
        "namespace": target.namespace,
        "annotations": {CREATED_BY: MANAGER if current is None or _is_ours(current) else None},
    }
    identity = {"apiVersion": target.api_version, "kind": target.kind, "metadata": metadata}
    manifest = merged(task.body, identity)
    if not manifest["metadata"]["annotations"]:
        del manifest["metadata"]["annotations"]
    if current and current["metadata"].get("deletionTimestamp"):
        raise Later("Terminating", f"{target} is still being deleted")
    try:
        applied = job.api.patch(
            job.place.path, manifest, APPLY, dry_run=task.dry_run, force=task.force_conflicts
        )
    except Failed as failure:
        if failure.status == HTTPStatus.CONFLICT:
            raise Refused("Conflict", f"{failure}. {_TAKE_OVER}") from None
        raise
    if current or not task.dry_run:
        job.note_uid(applied)
    if current is None:
        return job.done("Created", "created")
    if _content(applied) == _content(current):
        return job.done("Unchanged", "left as it is")
    return job.done("Updated", "updated")


def delete(job: Job) -> Done:
    current = job.api.get(job.place.path)
    if current is None:
        return Done("Absent", f"{job.target} is not on the hub")
    check_same(job.target, current)
    if job.target.uid is None and not _is_ours(current):
        raise Refused(
            "NotOurs",
            f"no task created {job.target}, so it is deleted only if named by uid: "
            f"give metadata.uid: {current['metadata']['uid']}",
        )
    job.note_uid(current)
    job.api.delete(job.place.path, {"uid": current["metadata"]["uid"]}, dry_run=job.task.dry_run)
    return job.done("Deleted", "deleted")


def patch(job: Job) -> Done:
    current, task = job.existing(), job.task
    version = current["metadata"]["resourceVersion"]
    if job.intent and job.intent["resourceVersion"] != version:
        if merged(current, task.body) == current:
            return job.done("Patched", "patched")
        raise Failed(
            "Interrupted",
            f"the patch was cut short, and {job.target} has changed since. It may have been "
            "applied, so it is not run again",
        )
    check_expiry(task, job.clock)
    changes = merged(task.body, {"metadata": {"uid": job.target.uid}})
    at_this_version = merged(changes, {"metadata": {"resourceVersion": version}})
    try:
        preview = job.api.patch(job.place.path, at_this_version, MERGE, dry_run=True)
    except Failed as failure:
        raise later_if_conflict(failure) from None
    if not task.force_conflicts and (others := _managers_who_lose(current, preview)):
        raise Refused("Conflict", f"the patch changes fields of {others}. {_TAKE_OVER}")
    if not task.dry_run:
        job.begin({"resourceVersion": version})
        job.api.patch(job.place.path, changes, MERGE)
    return job.done("Patched", "patched")


def later_if_conflict(failure: Failed) -> Failed | Later:
    """For a write that names the version which we read a moment ago."""
    return Later("Conflict", str(failure)) if failure.status == HTTPStatus.CONFLICT else failure


def _is_ours(found: Object) -> bool:
    """A person's copy of our object has the annotation too, but not our entry as a manager."""
    metadata = found["metadata"]
    managers = (each.get("manager") for each in metadata.get("managedFields") or ())
    return CREATED_BY in (metadata.get("annotations") or {}) and MANAGER in managers


def _content(found: Object) -> Object:
    noise = {"status": None, "metadata": {"managedFields": None, "resourceVersion": None}}
    content: Object = merged(found, noise)
    return content


def _managers_who_lose(before: Object, after: Object) -> str:
    kept = after["metadata"].get("managedFields") or ()
    entries = before["metadata"].get("managedFields") or ()
    losers = {str(each.get("manager")) for each in entries if each not in kept}
    return ", ".join(sorted(losers - {MANAGER}))
