"""What a runner is started with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fleetwire_consumers.rules.actions import Environment
from fleetwire_consumers.rules.engine.memory import MAX_WAITING
from fleetwire_consumers.rules.rulebook.sources.lookup import NO_FOLDERS, PluginFolders
from fleetwire_consumers.rules.rulebook.vault import NO_PASSWORDS, Vault
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.topics import EVENTS_PREFIX


@dataclass(frozen=True, kw_only=True)
class RunnerSettings:
    rulebook: Path
    database: str = field(default="", repr=False)
    """A dry run needs none, and leaves it alone."""
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    name: str | None = None
    """What the state is kept under. By default the file's name, without its ending."""
    vars_file: Path | None = None
    env_vars: Sequence[str] = ()
    vault: Vault = NO_PASSWORDS
    plugins: PluginFolders = NO_FOLDERS
    environment: Environment = field(default_factory=Environment)
    once: bool = False
    from_beginning: bool = False
    since: float = 0.0
    """Records that reached Kafka before this time are passed over."""
    dry_run: bool = False
    execution_strategy: str = "sequential"
    max_concurrent_actions: int = 25
    max_waiting: int = MAX_WAITING
    shutdown_delay: float = 60.0
    retention: float = 30 * 86400
    """Seconds for which failed actions are kept, and the state of a runner that has retired."""
    events_prefix: str = EVENTS_PREFIX

    @property
    def runner_name(self) -> str:
        return self.name or self.rulebook.stem
