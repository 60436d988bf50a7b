"""How one try at a task ends."""

from typing import NamedTuple


class Done(NamedTuple):
    reason: str
    message: str
    output: str | None = None


class NotDone(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class TaskRefused(NotDone):
    """A guard said no, and nothing has changed."""


class TaskFailed(NotDone):
    """The hub did not do it."""

    def __init__(self, reason: str, message: str, status: int = 0) -> None:
        super().__init__(reason, message)
        self.status = status
        """The HTTP status, if that is how the hub said so."""


class TaskDeferred(NotDone):
    """It is not over: try again in a while, and let other tasks pass meanwhile."""
