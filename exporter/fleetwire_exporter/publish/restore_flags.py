"""`--rebaseline` and `--accept-deletes`: each decides about one restore, and is then spent.

A flag outlives its restore in a Deployment or a CronJob, so the heartbeat remembers it. A start
without the flag frees it for the next restore. So does `--restore-id`, for one use on one ledger.
"""

import uuid
from datetime import UTC, datetime
from hashlib import sha256

from msgspec.structs import replace

from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.state import Decisions, Heartbeat, SpentFlag

log = get_logger(__name__)

REBASELINE = "--rebaseline"
ACCEPT_DELETES = "--accept-deletes"


def restore_id(decisions: Decisions | None, ledgers_uid: str, hub_uid: str) -> str:
    """Names the next decision about this ledger and this hub, and no other."""
    last = decisions.last if decisions else ""
    # The letter keeps a YAML file from reading it as a number.
    return "r" + sha256(f"{last} {ledgers_uid} {hub_uid}".encode()).hexdigest()[:8]


class RestoreFlag:
    """The flag of one process, if it has one, through all of its sessions."""

    def __init__(self, settings: ExportSettings) -> None:
        given = {REBASELINE: settings.rebaseline, ACCEPT_DELETES: settings.accept_deletes}
        self._flag = next((flag for flag in given if given[flag]), None)
        self._settings = settings
        self._started_at = datetime.now(UTC)
        self._over = False
        self._hub_uid = ""
        self.in_force: str | None = None
        self.ignored: str | None = None
        self.record = Decisions()
        """For the next heartbeat."""

    def may_replace(self, last: Heartbeat, hub_uid: str) -> bool:
        """Whether the ledger may pass to another hub. A service's flag alone shows no intent."""
        meant = self._settings.once or self._settings.restore_id is not None
        return self._flag == REBASELINE and meant and self._applies(last, hub_uid)

    def begin(self, last: Heartbeat | None, hub_uid: str) -> None:
        """At the start of a session, with the ledger's last heartbeat."""
        self._hub_uid = hub_uid
        record = (last and last.decisions) or Decisions()
        spent = {flag: self._carried(flag, each) for flag, each in record.spent.items()}
        self.record = replace(record, spent=spent)
        applies = self._applies(last, hub_uid)
        self.in_force, self.ignored = (self._flag, None) if applies else (None, self._flag)
        if self.ignored:
            self._note_flag(self.ignored)
            log.warning(self.why_ignored, hub=self._settings.hub)

    def spend(self) -> None:
        if self.in_force:
            self._note_flag(self.in_force)
            self.record = replace(self.record, last=uuid.uuid4().hex[:12])
            self.in_force = None

    def note_commit(self) -> None:
        """From here on, not even a ledger that loses its last records brings the flag back."""
        self._over = self.in_force is None

    @property
    def why_ignored(self) -> str:
        return (
            f"{self.ignored} is ignored, as it is left over from an earlier decision: remove it. "
            f"To apply it to a new restore, give it with {self._naming}"
        )

    @property
    def advice(self) -> str:
        """To end a message that recommends a flag, which may be spent."""
        spent = any(each.freed_at is None for each in self.record.spent.values())
        return f". Give {self._naming} with it, as a flag was used before" if spent else ""

    @property
    def _naming(self) -> str:
        return f"--restore-id {restore_id(self.record, self._hub_uid, self._hub_uid)}"

    def _applies(self, last: Heartbeat | None, hub_uid: str) -> bool:
        settings = self._settings
        if self._flag is None or self._over:
            return False
        if last is None:
            return True
        if settings.restore_id is not None:
            return settings.restore_id == restore_id(last.decisions, last.hub_uid, hub_uid)
        if last.decisions is None:
            # Its writer kept no record, and a service may have had the flag for long.
            return settings.once
        if (spent := last.decisions.spent.get(self._flag)) is None:
            return True
        if spent.freed_at is None:
            return False
        # In the rollout that removes a flag, a standby that still has it can get the lease.
        return not settings.leader_elect or spent.freed_at < self._started_at

    def _carried(self, flag: str, spent: SpentFlag) -> SpentFlag:
        """A run under `--once` does not show that a service has lost its flag."""
        stays = flag == self._flag or (spent.by_service and self._settings.once)
        return spent if stays or spent.freed_at else SpentFlag(freed_at=datetime.now(UTC))

    def _note_flag(self, flag: str) -> None:
        before = self.record.spent.get(flag, SpentFlag())
        spent = SpentFlag(by_service=before.by_service or not self._settings.once)
        self.record = replace(self.record, spent=self.record.spent | {flag: spent})
