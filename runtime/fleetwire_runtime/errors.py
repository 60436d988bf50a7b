"""Errors that end a command with one message and no traceback."""


class Failure(Exception):
    """The work cannot be done. The message names the cause and the place."""

    exit_code = 1


class UsageError(Failure):
    """A flag or setting makes no sense."""

    exit_code = 2


class Unavailable(Failure):
    """A server cannot be used just now. A running service waits and tries again."""
