"""Whose name goes on a decision that is made at the command line."""

import os
import pwd


def actor() -> str:
    """The system's user. Not from a variable, which anyone could set to another's name."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run under a uid that has no name
        return f"uid {os.getuid()}"
