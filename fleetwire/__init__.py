"""Fleetwire: what happens on your hubs, as CloudEvents on Kafka.

The names in `__all__` are the public Python API. They load on first use, so that a command
which needs none of them starts sooner.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fleetwire.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        api = import_module("fleetwire.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
        raise AttributeError(f"module 'fleetwire' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(import_module("fleetwire.api").__all__)
