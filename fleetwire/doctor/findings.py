"""What is asked for, and what a check gives."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """Whose rights in Kafka are checked."""

    EXPORT = "export"
    SERVE = "serve"
    READ = "read"


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class Finding:
    area: str
    check: str
    status: CheckStatus
    detail: str
    fix: str | None = None


@dataclass(frozen=True, slots=True)
class Check:
    """A question, whose methods give its answer."""

    area: str
    name: str

    def ok(self, detail: str) -> Finding:
        return Finding(self.area, self.name, CheckStatus.OK, detail)

    def skipped(self, detail: str) -> Finding:
        return Finding(self.area, self.name, CheckStatus.SKIPPED, detail)

    def warning(self, detail: object, fix: str) -> Finding:
        return Finding(self.area, self.name, CheckStatus.WARNING, str(detail), fix)

    def failed(self, detail: object, fix: str) -> Finding:
        return Finding(self.area, self.name, CheckStatus.FAILED, str(detail), fix)
