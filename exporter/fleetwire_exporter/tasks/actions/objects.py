"""Applies, deletes and patches objects of any kind."""

from functools import partial
from http import HTTPStatus

from fleetwire_exporter.tasks.actions.clusters import cluster_at_stake, may_hold_a_cluster
from fleetwire_exporter.tasks.actions.guards import (
    CREATED_BY,
    delegated,
    is_ours,
    is_protected,
    lifted,
)
from fleetwire_exporter.tasks.allowance import Verb
from fleetwire_exporter.tasks.api import APPLY, MANAGER, MERGE, Object, merged
from fleetwire_exporter.tasks.attempt import Job, check_expiry, check_same
from fleetwire_exporter.tasks.outcomes import Done, Failed, Later, Refused

_TAKE_OVER = "--force-conflicts takes them over"


def apply(job: Job) -> Done:
    target, task = job.target, job.task
    current = job.api.get(job.place.path)
    # The allow-list has judged the target, so the manifest cannot name anything else.
    metadata = {
        "name": target.name,
        "namespace": target.namespace,
        "annotations": {CREATED_BY: MANAGER if current is None or is_ours(current) else None},
    }
    identity = {"apiVersion": target.api_version, "kind": target.kind, "metadata": metadata}
    manifest = merged(task.body, identity)
    if not manifest["metadata"]["annotations"]:
        del manifest["metadata"]["annotations"]
    if current and current["metadata"].get("deletionTimestamp"):
        raise Later("Terminating", f"{target} is still being deleted")
    force = task.force_conflicts or bool(current and _overtakes_only_us(job, current, manifest))
    write = partial(_apply, job, manifest, force=force)
    preview = write(dry_run=True) if current or task.dry_run else manifest
    _check_guards(job, current, preview)
    unchanged = current is not None and _content(preview) == _content(current)
    if not unchanged:
        job.check_on_record()
    if found := current if task.dry_run else write(dry_run=False):
        job.note_uid(found)
    if unchanged:
        return job.done("Unchanged", "left as it is")
    return job.done("Updated", "updated") if current else job.done("Created", "created")


def _overtakes_only_us(job: Job, current: Object, manifest: Object) -> bool:
    """The hub counts our patches as another manager's. A new apply outranks them, a repeat not."""
    entries = current["metadata"].get("managedFields") or ()
    patched = any((it.get("manager"), it.get("operation")) == (MANAGER, "Update") for it in entries)
    if job.is_repeat or not patched:
        return False
    return not _managers_who_lose(current, _apply(job, manifest, dry_run=True, force=True))


def _apply(job: Job, manifest: Object, *, dry_run: bool, force: bool) -> Object:
    try:
        return job.api.patch(job.place.path, manifest, APPLY, dry_run=dry_run, force=force)
    except Failed as failure:
        if failure.status == HTTPStatus.CONFLICT:
            raise Refused("Conflict", f"{failure}. {_TAKE_OVER}") from None
        raise


def delete(job: Job) -> Done:
    current = job.api.get(job.place.path)
    if current is None:
        return Done("Absent", f"{job.target} is not on the hub")
    check_same(job.target, current)
    job.check_on_record()
    if job.target.uid is None and not is_ours(current):
        raise Refused(
            "NotOurs",
            f"no task created {job.target}, so it is deleted only with the verb delete-any, and "
            f"if named by uid: give metadata.uid: {current['metadata']['uid']}",
        )
    check_unprotected(job, current)
    causes = {
        Verb.DELETE_ANY: None if is_ours(current) else f"no task created {job.target}",
        Verb.DELETE_INSTALLED: cluster_at_stake(job.api, job.target, current),
    }
    if needed := {verb: cause for verb, cause in causes.items() if cause}:
        job.check_allowed(*needed, why=", and ".join(needed.values()))
    job.note_uid(current)
    remove(job, current, dry_run=job.task.dry_run)
    return job.done("Deleted", "deleted")


def check_unprotected(job: Job, found: Object) -> None:
    if is_protected(found):
        raise Refused("Protected", f"{job.target} has Hive's annotation protected-delete")


def remove(job: Job, found: Object, *, dry_run: bool = False) -> None:
    """Never a successor. A cluster only as we judged it: its install may have gone on meanwhile."""
    names = ("uid", "resourceVersion") if may_hold_a_cluster(job.target) else ("uid",)
    as_read = {name: found["metadata"][name] for name in names}
    try:
        job.api.delete(job.place.path, as_read, dry_run=dry_run)
    except Failed as failure:
        raise later_if_conflict(failure) from None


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
    _check_guards(job, current, preview)
    if not task.force_conflicts and (others := _managers_who_lose(current, preview)):
        raise Refused("Conflict", f"the patch changes fields of {others}. {_TAKE_OVER}")
    if not task.dry_run:
        job.begin({"resourceVersion": version})
        job.api.patch(job.place.path, changes, MERGE)
    return job.done("Patched", "patched")


def later_if_conflict(failure: Failed) -> Failed | Later:
    """For a write that names the version which we read a moment ago."""
    return Later("Conflict", str(failure)) if failure.status == HTTPStatus.CONFLICT else failure


def _check_guards(job: Job, before: Object | None, after: Object) -> None:
    job.check_guards(lifted(before, after) if before else ())
    if may_hold_a_cluster(job.target) or (before and not is_ours(before)):
        job.check_guards(delegated(before, after))


def _content(found: Object) -> Object:
    noise = {"status": None, "metadata": {"managedFields": None, "resourceVersion": None}}
    content: Object = merged(found, noise)
    return content


def _managers_who_lose(before: Object, after: Object) -> str:
    kept = after["metadata"].get("managedFields") or ()
    entries = before["metadata"].get("managedFields") or ()
    losers = {str(each.get("manager")) for each in entries if each not in kept}
    return ", ".join(sorted(losers - {MANAGER}))
