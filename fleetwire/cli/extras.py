"""Says what to install when a command meets a library that is not there."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from fleetwire_runtime.errors import Failure

_OPTIONAL = {
    *("alembic", "sqlalchemy", "jinja2", "fastapi", "starlette", "uvicorn"),
    *("aiohttp", "cloudevents", "httpx", "lark", "regex", "psycopg"),
}
# By the command and not by the library, since several extras hold the same one.
_EXTRAS = {
    "actions": ["rules"],
    "rules": ["rules"],
    "silences": ["rules"],
    "demo": ["hub", "rules"],
    "alerts": ["hub"],
    "exceptions": ["hub"],
    "fleetwire-inventory": ["hub"],
    **{name: ["hub"] for name in ("dead-letters", "doctor", "get", "hubs", "report", "serve")},
}


def advising(command: str, run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def advised(**given: Any) -> Any:
        try:
            return run(**given)
        except ModuleNotFoundError as missing:
            library = (missing.name or "").partition(".")[0]
            extras = _EXTRAS.get(command.split()[0])
            if library not in _OPTIONAL or extras is None:
                raise
            if library == "psycopg" or "://" in (given.get("db") or ""):
                extras = [*extras, "postgres"]
            raise Failure(
                f"{command} needs {library}, which is not installed: pip install "
                f"'fleetwire[{','.join(extras)}]', or 'fleetwire[all]' for every command"
            ) from None

    return advised
