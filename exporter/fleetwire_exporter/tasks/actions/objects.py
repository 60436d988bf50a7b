"""Applies, deletes and patches objects of any kind."""

from functools import partial
from http import HTTPStatus

from fleetwire_exporter.allowances import TaskVerb
from fleetwire_exporter.tasks.actions.clusters import cluster_at_stake, may_hold_a_cluster
from fleetwire_exporter.tasks.actions.guards import (
    CREATED_BY,
    delegated,
    is_ours,
    is_protected,
    lifted,
)
from fleetwire_exporter.tasks.api import APPLY, MANAGER, MERGE, Object, merged
from fleetwire_exporter.tasks.attempt import TaskAttempt, check_expiry, check_same
from fleetwire_exporter.tasks.outcomes import Done, TaskDeferred, TaskFailed, TaskRefused

_TAKE_OVER = "--force-conflicts takes them over"


def apply(attempt: TaskAttempt) -> Done:
    target, task = attempt.target, attempt.task
    current = attempt.api.get(attempt.place.path)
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
        raise TaskDeferred("Terminating", f"{target} is still being deleted")
    force = task.force_conflicts or bool(current and _overtakes_only_us(attempt, current, manifest))
    write = partial(_apply, attempt, manifest, force=force)
    preview = write(dry_run=True) if current or task.dry_run else manifest
    _check_guards(attempt, current, preview)
    unchanged = current is not None and _content(preview) == _content(current)
    if not unchanged:
        attempt.check_on_record()
    if found := current if task.dry_run else write(dry_run=False):
        attempt.note_uid(found)
    if unchanged:
        return attempt.done("Unchanged", "left as it is")
    return attempt.done("Updated", "updated") if current else attempt.done("Created", "created")


def _overtakes_only_us(attempt: TaskAttempt, current: Object, manifest: Object) -> bool:
    """The hub counts our patches as another manager's. A new apply outranks them, a repeat not."""
    entries = current["metadata"].get("managedFields") or ()
    patched = any((it.get("manager"), it.get("operation")) == (MANAGER, "Update") for it in entries)
    if attempt.is_repeat or not patched:
        return False
    return not _managers_who_lose(current, _apply(attempt, manifest, dry_run=True, force=True))


def _apply(attempt: TaskAttempt, manifest: Object, *, dry_run: bool, force: bool) -> Object:
    try:
        return attempt.api.patch(attempt.place.path, manifest, APPLY, dry_run=dry_run, force=force)
    except TaskFailed as failure:
        if failure.status == HTTPStatus.CONFLICT:
            raise TaskRefused("Conflict", f"{failure}. {_TAKE_OVER}") from None
        raise


def delete(attempt: TaskAttempt) -> Done:
    current = attempt.api.get(attempt.place.path)
    if current is None:
        return Done("Absent", f"{attempt.target} is not on the hub")
    check_same(attempt.target, current)
    attempt.check_on_record()
    if attempt.target.uid is None and not is_ours(current):
        raise TaskRefused(
            "NotOurs",
            f"no task created {attempt.target}, so it is deleted only with the verb delete-any, "
            f"and if named by uid: give metadata.uid: {current['metadata']['uid']}",
        )
    check_unprotected(attempt, current)
    causes = {
        TaskVerb.DELETE_ANY: None if is_ours(current) else f"no task created {attempt.target}",
        TaskVerb.DELETE_INSTALLED: cluster_at_stake(attempt.api, attempt.target, current),
    }
    if needed := {verb: cause for verb, cause in causes.items() if cause}:
        attempt.check_allowed(*needed, why=", and ".join(needed.values()))
    attempt.note_uid(current)
    remove(attempt, current, dry_run=attempt.task.dry_run)
    return attempt.done("Deleted", "deleted")


def check_unprotected(attempt: TaskAttempt, found: Object) -> None:
    if is_protected(found):
        raise TaskRefused("Protected", f"{attempt.target} has Hive's annotation protected-delete")


def remove(attempt: TaskAttempt, found: Object, *, dry_run: bool = False) -> None:
    """Never a successor. A cluster only as we judged it: its install may have gone on meanwhile."""
    names = ("uid", "resourceVersion") if may_hold_a_cluster(attempt.target) else ("uid",)
    as_read = {name: found["metadata"][name] for name in names}
    try:
        attempt.api.delete(attempt.place.path, as_read, dry_run=dry_run)
    except TaskFailed as failure:
        raise later_if_conflict(failure) from None


def patch(attempt: TaskAttempt) -> Done:
    current, task = attempt.existing(), attempt.task
    version = current["metadata"]["resourceVersion"]
    if attempt.intent and attempt.intent["resourceVersion"] != version:
        if merged(current, task.body) == current:
            return attempt.done("Patched", "patched")
        raise TaskFailed(
            "Interrupted",
            f"the patch was cut short, and {attempt.target} has changed since. It may have been "
            "applied, so it is not run again",
        )
    check_expiry(task, attempt.clock)
    changes = merged(task.body, {"metadata": {"uid": attempt.target.uid}})
    at_this_version = merged(changes, {"metadata": {"resourceVersion": version}})
    try:
        preview = attempt.api.patch(attempt.place.path, at_this_version, MERGE, dry_run=True)
    except TaskFailed as failure:
        raise later_if_conflict(failure) from None
    _check_guards(attempt, current, preview)
    if not task.force_conflicts and (others := _managers_who_lose(current, preview)):
        raise TaskRefused("Conflict", f"the patch changes fields of {others}. {_TAKE_OVER}")
    if not task.dry_run:
        attempt.begin({"resourceVersion": version})
        attempt.api.patch(attempt.place.path, changes, MERGE)
    return attempt.done("Patched", "patched")


def later_if_conflict(failure: TaskFailed) -> TaskFailed | TaskDeferred:
    """For a write that names the version which we read a moment ago."""
    return (
        TaskDeferred("Conflict", str(failure)) if failure.status == HTTPStatus.CONFLICT else failure
    )


def _check_guards(attempt: TaskAttempt, before: Object | None, after: Object) -> None:
    attempt.check_guards(lifted(before, after) if before else ())
    if may_hold_a_cluster(attempt.target) or (before and not is_ours(before)):
        attempt.check_guards(delegated(before, after))


def _content(found: Object) -> Object:
    noise = {"status": None, "metadata": {"managedFields": None, "resourceVersion": None}}
    content: Object = merged(found, noise)
    return content


def _managers_who_lose(before: Object, after: Object) -> str:
    kept = after["metadata"].get("managedFields") or ()
    entries = before["metadata"].get("managedFields") or ()
    losers = {str(each.get("manager")) for each in entries if each not in kept}
    return ", ".join(sorted(losers - {MANAGER}))
