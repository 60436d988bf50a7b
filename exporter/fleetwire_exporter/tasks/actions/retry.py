"""Re-creates a ClusterDeployment that Hive has given up on, exactly once.

The successor's manifest is committed in the ledger before anything changes. From then on each try
reads from the hub how far we have come, so a crash at any step costs nothing.
"""

from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import quote

from fleetwire_exporter.kinds.redaction import holds_a_credential, redacted
from fleetwire_exporter.kinds.resources.payloads import is_copy
from fleetwire_exporter.tasks.actions.guards import (
    CREATED_BY,
    RETRIES,
    annotations_of,
    delegated,
    is_ours,
    lifted,
)
from fleetwire_exporter.tasks.actions.installs import (
    beside,
    check_removable,
    deployment_of,
    is_going,
)
from fleetwire_exporter.tasks.actions.objects import later_if_conflict, remove
from fleetwire_exporter.tasks.api import MANAGER, MERGE, Object, merged
from fleetwire_exporter.tasks.attempt import TaskAttempt, check_expiry
from fleetwire_exporter.tasks.outcomes import Done, TaskDeferred, TaskFailed, TaskRefused

RETRY_TASK = "fleetwire.io/retry-task"


def retry_provision(attempt: TaskAttempt) -> Done:
    if attempt.intent is None:
        intent = _plan(attempt)
        if attempt.task.dry_run:
            return attempt.done("Recreated", "re-created")
        attempt.begin(intent)
    assert attempt.intent is not None
    manifest, kept = attempt.intent["manifest"], attempt.intent["kept"]
    try:
        successor = _replace(attempt, manifest, kept)
        for path, owner in kept.items():
            _set_owner(attempt, path, owner | {"uid": successor["metadata"]["uid"]})
    except TaskFailed as failure:
        if failure.status == HTTPStatus.NOT_FOUND and _namespace_is_gone(attempt, failure):
            raise
        # The ledger may hold the only copy.
        raise TaskDeferred(failure.reason, str(failure)) from None
    attempt.note_uid(successor)
    count = manifest["metadata"]["annotations"][RETRIES]
    return attempt.done("Recreated", f"re-created, as retry {count}")


def _plan(attempt: TaskAttempt) -> Object:
    deployment = deployment_of(attempt)
    check_removable(attempt, deployment)
    manifest = _successor(attempt, deployment)
    try:
        attempt.api.create(attempt.place.collection, manifest, dry_run=True)
    except TaskFailed as failure:
        # The name is taken, which the server notices only after validation and admission.
        if failure.status != HTTPStatus.CONFLICT:
            raise
    remove(attempt, deployment, dry_run=True)
    try:
        kept = dict(_dependents(attempt, manifest["spec"]))
        for path in kept:
            _set_owner(attempt, path, None, dry_run=True)
    except TaskFailed as failure:
        raise TaskRefused(
            failure.reason, f"cannot keep what would be deleted with {attempt.target}: {failure}"
        ) from None
    return {"manifest": manifest, "kept": kept}


def _successor(attempt: TaskAttempt, deployment: Object) -> Object:
    metadata, changes = deployment["metadata"], attempt.task.body or {}
    annotations = annotations_of(deployment)
    written = annotations.get(RETRIES, "0")
    if not written.isdecimal() or int(written) >= attempt.task.max_retries:
        raise TaskRefused(
            "TooManyRetries",
            f"{attempt.target} was retried {written} times, "
            f"and the cap is {attempt.task.max_retries}",
        )
    if merged(changes, {"spec": None, "metadata": {"labels": None, "annotations": None}}) != {
        "metadata": {}
    }:
        raise TaskRefused("Invalid", "a retry can change only spec, labels and annotations")
    same = {
        "apiVersion": attempt.target.api_version,
        "kind": attempt.target.kind,
        "metadata": {
            **{name: metadata[name] for name in ("labels", "ownerReferences") if name in metadata},
            "name": attempt.target.name,
            "namespace": attempt.target.namespace,
            "annotations": {name: text for name, text in annotations.items() if not is_copy(name)},
        },
        "spec": deployment["spec"],
    }
    fresh = {
        "metadata": {
            "name": attempt.target.name,
            "annotations": {
                RETRIES: str(int(written) + 1),
                RETRY_TASK: attempt.task.id,
                CREATED_BY: MANAGER if is_ours(deployment) else None,
            },
        },
        "spec": {"clusterMetadata": None, "installed": None},  # these tell of the failed install
    }
    manifest: Object = merged(merged(same, changes), fresh)
    unchanged = merged(same, fresh)
    attempt.check_guards([*lifted(unchanged, manifest), *delegated(unchanged, manifest)])
    _check_for_credentials(manifest)
    return manifest


def _check_for_credentials(manifest: Object) -> None:
    """These are the places for free text: the rest of a spec names its Secrets."""
    variables = (manifest["spec"].get("provisioning") or {}).get("installerEnv") or ()
    suspects = []
    for each in variables:
        line = f"{each.get('name')}={each.get('value', '')}"
        if redacted(line) != line:
            suspects.append(f"installerEnv's {each.get('name')}")
    # Controllers keep base64 in annotations, so there it is no sign of a credential.
    for name, text in annotations_of(manifest).items():
        if holds_a_credential(f"{name}={text}"):
            suspects.append(f"the annotation {name}")
    if suspects:
        raise TaskRefused(
            "Unsupported",
            f"{suspects[0]} looks like a credential, which a retry would have to save outside "
            "the hub: move it to a Secret",
        )


def _dependents(attempt: TaskAttempt, spec: Object) -> Iterator[tuple[str, Object]]:
    """What the deployment owns and its successor needs. Hive makes its own objects again."""
    core = f"/api/v1/namespaces/{attempt.target.namespace}"
    found = {
        path: attempt.api.get(path) for path in (f"{core}/{each}" for each in _references(spec))
    }
    for collection in (beside(attempt, "machinepools"), beside(attempt, "syncsets")):
        items = (attempt.api.get(collection) or {}).get("items") or ()
        found |= {f"{collection}/{each['metadata']['name']}": each for each in items}
    for path, each in found.items():
        for owner in (each["metadata"].get("ownerReferences") or ()) if each else ():
            if owner["uid"] == attempt.target.uid:
                yield path, owner


def _references(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _references(each)
    elif isinstance(value, dict):
        for field, each in value.items():
            plural = "configmaps" if "configmap" in field.lower() else "secrets"
            if field.endswith("Ref") and isinstance(each, dict) and each.get("name"):
                if plural[:-1] in field.lower():
                    yield f"{plural}/{quote(str(each['name']), safe='')}"
            else:
                yield from _references(each)


def _replace(attempt: TaskAttempt, manifest: Object, kept: dict[str, Object]) -> Object:
    found = attempt.api.get(attempt.place.path)
    if _is_the_failed_one(attempt, found) and found and not is_going(found):
        _delete(attempt, found, kept)
        found = attempt.api.get(attempt.place.path)
    if found is None:
        return attempt.api.create(attempt.place.collection, manifest)
    if _is_the_failed_one(attempt, found):
        raise TaskDeferred("Deprovisioning", f"waiting for Hive to remove {attempt.target}")
    if (found["metadata"].get("annotations") or {}).get(RETRY_TASK) != attempt.task.id:
        raise TaskRefused("Replaced", f"something else has re-created {attempt.target}")
    return found


def _is_the_failed_one(attempt: TaskAttempt, found: Object | None) -> bool:
    return found is not None and found["metadata"]["uid"] == attempt.target.uid


def _delete(attempt: TaskAttempt, deployment: Object, kept: dict[str, Object]) -> None:
    try:
        check_expiry(attempt.task, attempt.clock)
        check_removable(attempt, deployment)
    except TaskRefused:
        for path, owner in kept.items():
            _set_owner(attempt, path, owner)
        raise
    for path in kept:
        _set_owner(attempt, path, None)
    remove(attempt, deployment)


def _set_owner(
    attempt: TaskAttempt, path: str, owner: Object | None, *, dry_run: bool = False
) -> None:
    """Puts `owner` in the place of the failed deployment among the object's owners."""
    if (found := attempt.api.get(path)) is None:
        return
    metadata = found["metadata"]
    ours = (attempt.target.uid, owner and owner["uid"])
    others = [each for each in metadata.get("ownerReferences") or () if each["uid"] not in ours]
    change = {
        "resourceVersion": metadata["resourceVersion"],
        "ownerReferences": [*others, owner] if owner else others,
    }
    try:
        attempt.api.patch(path, {"metadata": change}, MERGE, dry_run=dry_run)
    except TaskFailed as failure:
        raise later_if_conflict(failure) from None


def _namespace_is_gone(attempt: TaskAttempt, failure: TaskFailed) -> bool:
    return f'namespaces "{attempt.target.namespace}" not found' in str(failure)
