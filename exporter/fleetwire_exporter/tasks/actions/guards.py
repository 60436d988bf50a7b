"""The marks on an object that keep tasks from destroying it, and the changes that lift them."""

from collections.abc import Iterator
from contextlib import suppress

from fleetwire_exporter.kinds.base import is_true
from fleetwire_exporter.tasks.api import MANAGER, Object

CREATED_BY = "fleetwire.io/created-by"
RETRIES = "fleetwire.io/retries"
PROTECTED = "hive.openshift.io/protected-delete"

_DELETE_AFTER = "hive.openshift.io/delete-after"

BEYOND_US = {
    "clusterInstallRef": "Hive would delete its install with it, and delete or unbind the hosts",
    "clusterPoolRef": "its pool deletes and replaces it",
    "preserveOnDelete": "Hive would leave the failed install's cloud resources behind",
}
"""The fields of a ClusterDeployment's spec that rule out a retry and a clean-up."""


def annotations_of(found: Object) -> dict[str, str]:
    return found["metadata"].get("annotations") or {}


def is_protected(found: Object) -> bool:
    """Not by its presence: "false" is Hive's way to opt out."""
    return is_true(annotations_of(found).get(PROTECTED))


def is_ours(found: Object) -> bool:
    """A person's copy of our object has the annotation too, but we are not its manager."""
    for each in found["metadata"].get("managedFields") or ():
        with suppress(KeyError):
            managed = each["fieldsV1"]["f:metadata"]["f:annotations"]
            if each["manager"] == MANAGER and f"f:{CREATED_BY}" in managed:
                return True
    return False


def lifted(before: Object, after: Object) -> Iterator[str]:
    """The guards that are in the one and not in the other."""
    if is_ours(after) and not is_ours(before):
        yield f"the annotation {CREATED_BY}"
    if is_protected(before) and not is_protected(after):
        yield f"the annotation {PROTECTED}"
    if _loses(before, after, RETRIES):
        yield f"the annotation {RETRIES}"
    if _finalizers(before) - _finalizers(after):
        yield "metadata.finalizers"
    if before["kind"] == "ClusterDeployment":
        was, now = before.get("spec") or {}, after.get("spec") or {}
        fields = ("installed", *BEYOND_US)
        yield from (f"spec.{each}" for each in fields if was.get(each) and not now.get(each))


def delegated(before: Object | None, after: Object) -> Iterator[str]:
    """What newly has Hive or the garbage collector delete it, with no task to judge."""
    before = before or {"metadata": {}}
    if _loses(after, before, _DELETE_AFTER):
        yield f"the annotation {_DELETE_AFTER}"
    if _owners(after) - _owners(before):
        yield "metadata.ownerReferences"


def _loses(one: Object, other: Object, annotation: str) -> bool:
    return annotations_of(one).get(annotation) not in (None, annotations_of(other).get(annotation))


def _finalizers(found: Object) -> set[str]:
    return set(found["metadata"].get("finalizers") or ())


def _owners(found: Object) -> set[str]:
    return {each.get("uid") for each in found["metadata"].get("ownerReferences") or ()}
