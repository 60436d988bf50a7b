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
from fleetwire_exporter.tasks.attempt import Job, check_expiry
from fleetwire_exporter.tasks.outcomes import Done, Failed, Later, Refused

RETRY_TASK = "fleetwire.io/retry-task"


def retry_provision(job: Job) -> Done:
    if job.intent is None:
        intent = _plan(job)
        if job.task.dry_run:
            return job.done("Recreated", "re-created")
        job.begin(intent)
    assert job.intent is not None
    manifest, kept = job.intent["manifest"], job.intent["kept"]
    try:
        successor = _replace(job, manifest, kept)
        for path, owner in kept.items():
            _set_owner(job, path, owner | {"uid": successor["metadata"]["uid"]})
    except Failed as failure:
        if failure.status == HTTPStatus.NOT_FOUND and _namespace_is_gone(job, failure):
            raise
        raise Later(failure.reason, str(failure)) from None  # the ledger may hold the only copy
    job.note_uid(successor)
    count = manifest["metadata"]["annotations"][RETRIES]
    return job.done("Recreated", f"re-created, as retry {count}")


def _plan(job: Job) -> Object:
    deployment = deployment_of(job)
    check_removable(job, deployment)
    manifest = _successor(job, deployment)
    try:
        job.api.create(job.place.collection, manifest, dry_run=True)
    except Failed as failure:
        # The name is taken, which the server notices only after validation and admission.
        if failure.status != HTTPStatus.CONFLICT:
            raise
    remove(job, deployment, dry_run=True)
    try:
        kept = dict(_dependents(job, manifest["spec"]))
        for path in kept:
            _set_owner(job, path, None, dry_run=True)
    except Failed as failure:
        raise Refused(
            failure.reason, f"cannot keep what would be deleted with {job.target}: {failure}"
        ) from None
    return {"manifest": manifest, "kept": kept}


def _successor(job: Job, deployment: Object) -> Object:
    metadata, changes = deployment["metadata"], job.task.body or {}
    annotations = annotations_of(deployment)
    written = annotations.get(RETRIES, "0")
    if not written.isdecimal() or int(written) >= job.task.max_retries:
        raise Refused(
            "TooManyRetries",
            f"{job.target} was retried {written} times, and the cap is {job.task.max_retries}",
        )
    if merged(changes, {"spec": None, "metadata": {"labels": None, "annotations": None}}) != {
        "metadata": {}
    }:
        raise Refused("Invalid", "a retry can change only spec, labels and annotations")
    same = {
        "apiVersion": job.target.api_version,
        "kind": job.target.kind,
        "metadata": {
            **{name: metadata[name] for name in ("labels", "ownerReferences") if name in metadata},
            "name": job.target.name,
            "namespace": job.target.namespace,
            "annotations": {name: text for name, text in annotations.items() if not is_copy(name)},
        },
        "spec": deployment["spec"],
    }
    fresh = {
        "metadata": {
            "name": job.target.name,
            "annotations": {
                RETRIES: str(int(written) + 1),
                RETRY_TASK: job.task.id,
                CREATED_BY: MANAGER if is_ours(deployment) else None,
            },
        },
        "spec": {"clusterMetadata": None, "installed": None},  # these tell of the failed install
    }
    manifest: Object = merged(merged(same, changes), fresh)
    unchanged = merged(same, fresh)
    job.check_guards([*lifted(unchanged, manifest), *delegated(unchanged, manifest)])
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
        raise Refused(
            "Unsupported",
            f"{suspects[0]} looks like a credential, which a retry would have to save outside "
            "the hub: move it to a Secret",
        )


def _dependents(job: Job, spec: Object) -> Iterator[tuple[str, Object]]:
    """What the deployment owns and its successor needs. Hive makes its own objects again."""
    core = f"/api/v1/namespaces/{job.target.namespace}"
    found = {path: job.api.get(path) for path in (f"{core}/{each}" for each in _references(spec))}
    for collection in (beside(job, "machinepools"), beside(job, "syncsets")):
        items = (job.api.get(collection) or {}).get("items") or ()
        found |= {f"{collection}/{each['metadata']['name']}": each for each in items}
    for path, each in found.items():
        for owner in (each["metadata"].get("ownerReferences") or ()) if each else ():
            if owner["uid"] == job.target.uid:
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


def _replace(job: Job, manifest: Object, kept: dict[str, Object]) -> Object:
    found = job.api.get(job.place.path)
    if _is_the_failed_one(job, found) and found and not is_going(found):
        _delete(job, found, kept)
        found = job.api.get(job.place.path)
    if found is None:
        return job.api.create(job.place.collection, manifest)
    if _is_the_failed_one(job, found):
        raise Later("Deprovisioning", f"waiting for Hive to remove {job.target}")
    if (found["metadata"].get("annotations") or {}).get(RETRY_TASK) != job.task.id:
        raise Refused("Replaced", f"something else has re-created {job.target}")
    return found


def _is_the_failed_one(job: Job, found: Object | None) -> bool:
    return found is not None and found["metadata"]["uid"] == job.target.uid


def _delete(job: Job, deployment: Object, kept: dict[str, Object]) -> None:
    try:
        check_expiry(job.task, job.clock)
        check_removable(job, deployment)
    except Refused:
        for path, owner in kept.items():
            _set_owner(job, path, owner)
        raise
    for path in kept:
        _set_owner(job, path, None)
    remove(job, deployment)


def _set_owner(job: Job, path: str, owner: Object | None, *, dry_run: bool = False) -> None:
    """Puts `owner` in the place of the failed deployment among the object's owners."""
    if (found := job.api.get(path)) is None:
        return
    metadata = found["metadata"]
    ours = (job.target.uid, owner and owner["uid"])
    others = [each for each in metadata.get("ownerReferences") or () if each["uid"] not in ours]
    change = {
        "resourceVersion": metadata["resourceVersion"],
        "ownerReferences": [*others, owner] if owner else others,
    }
    try:
        job.api.patch(path, {"metadata": change}, MERGE, dry_run=dry_run)
    except Failed as failure:
        raise later_if_conflict(failure) from None


def _namespace_is_gone(job: Job, failure: Failed) -> bool:
    return f'namespaces "{job.target.namespace}" not found' in str(failure)
