"""Which changes of a ManagedCluster's labels are news: not those that the hub makes by itself."""

from collections.abc import Mapping

from fleetwire_exporter.kinds.base import TRIMMED_LABEL
from fleetwire_schemas.cluster import RESTORE_LABEL

CLUSTER_SET_LABEL = "cluster.open-cluster-management.io/clusterset"

_CONTROLLERS_PREFIXES = (
    "feature.open-cluster-management.io/addon-",  # each add-on's health, so every outage
    "lcm.openshift.io/ibgu-",  # the stages of an image-based upgrade
)
_CONTROLLERS_LABELS = {
    "name",
    "clusterID",
    "openshiftVersion",
    "openshiftVersion-major",
    "openshiftVersion-major-minor",
    "microshiftVersion",
    "velero.io/backup-name",
    RESTORE_LABEL,
    "open-cluster-management.io/image-registry",
    "siteconfig.open-cluster-management.io/owned-by",
    "ztp-running",  # `ztp-done`, which follows it, is what people wait for
    TRIMMED_LABEL,
}
_AUTO_DETECT = "auto-detect"

Labels = Mapping[str, str]


def label_changes(old: Labels, new: Labels) -> list[str]:
    """Each in words, by the label's name."""
    keys = {key for key, _ in old.items() ^ new.items() if _is_news(key, old, new)}
    return [_in_words(key, old.get(key), new.get(key)) for key in sorted(keys)]


def _is_news(key: str, old: Labels, new: Labels) -> bool:
    if key in _CONTROLLERS_LABELS or key.startswith(_CONTROLLERS_PREFIXES):
        return False
    if _is_cut_off(key, old) or _is_cut_off(key, new):
        return False
    if key == CLUSTER_SET_LABEL:
        return (old.get(key) or "default") != (new.get(key) or "default")
    if key in ("cloud", "vendor"):
        # Either way round: GitOps puts the placeholder back, and the hub fills it in again.
        return _AUTO_DETECT not in (old.get(key), new.get(key))
    if key == "managed-by" and new.get(key) == "platform":
        return old.get("vendor") != _AUTO_DETECT  # it comes with OpenShift Dedicated's vendor
    return True


def _is_cut_off(key: str, labels: Labels) -> bool:
    """Of too many labels only the first by name are kept, so nothing is known of later ones."""
    return TRIMMED_LABEL in labels and all(key > kept for kept in labels.keys() - {TRIMMED_LABEL})


def _in_words(key: str, old: str | None, new: str | None) -> str:
    if old is not None and new is not None:
        return f'{key} from "{old}" to "{new}"'
    label = f"{key}={value}" if (value := old or new) else key
    return f"{label} added" if old is None else f"{label} removed"
