"""Where a session's batches go. `registry.py` chooses one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.ledger_store import LedgerStore
from fleetwire_exporter.publish.retries import Retries
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.state import Heartbeat

MAX_RECORD_BYTES = 1_000_000


class Fenced(Failure):
    """Another exporter has started under this hub's name."""


class StartOver(Exception):
    """What is in memory no longer fits the topics. Load the ledger again."""


@dataclass(frozen=True)
class HubTopics:
    events: str
    state: str
    max_record_bytes: int
    transactions: bool
    mock: bool = False
    obstacle: str | None = None
    """Why a write would have failed when they were checked."""


class Sink(ABC):
    """One serves one session. It calls `raise_if_cancelled` before a write and during a wait."""

    has_tasks = False
    """The hub has a topic of tasks in the Kafka that the settings name."""
    topics: HubTopics
    ledger_store: LedgerStore

    def __init__(
        self,
        settings: ExportSettings,
        client: HubClient,
        clock: BrokerClock,
        raise_if_cancelled: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._client = client
        self._clock = clock
        self.raise_if_cancelled = raise_if_cancelled
        self.retries = Retries(settings)
        self._open()

    @staticmethod
    def kinds_for(kinds: tuple[AnyKind, ...]) -> tuple[AnyKind, ...]:
        """For a sink that needs more of an object than its kind keeps."""
        return kinds

    @staticmethod  # noqa: B027
    def check_settings(settings: ExportSettings) -> None:
        """At the start, so that a standby does not find out only when its turn comes."""

    @staticmethod  # noqa: B027
    def ping(settings: ExportSettings) -> None:
        """Raises if its server does not answer, which would explain why the loop is stuck."""

    @abstractmethod
    def _open(self) -> None:
        """Connects, and sets `topics` and `ledger_store`. It must disturb no other exporter."""

    @abstractmethod
    def take_over(self) -> None:
        """From here on no earlier exporter of this hub can commit."""

    @abstractmethod
    def commit(self, batch: OutgoingBatch, heartbeat: Heartbeat) -> None:
        """Returns once no crash can lose the batch. Its state is never kept without its events."""

    @abstractmethod
    def tick(self) -> None:
        """Called several times a second, between batches."""

    def drain(self) -> None:  # noqa: B027
        """After the last batch, for a sink that sends what it has committed later."""

    def problems(self) -> list[str]:
        """For /readyz. Like `update_gauges`, it is called from another thread."""
        return [problem] if (problem := self.retries.problem) else []

    def update_gauges(self) -> None:  # noqa: B027
        """Those that only this sink has."""

    @abstractmethod
    def close(self) -> None: ...
