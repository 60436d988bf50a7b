"""From a `postgresql://` URL, which may name several servers as libpq's do, to connections."""

import re
from typing import Any

import sqlalchemy as sa

from fleetwire_runtime.errors import UsageError

URL_FORM = "--db: expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    # Keepalives pause while a statement is unacknowledged, which Linux resends for 15 minutes.
    "tcp_user_timeout": "25000",
    "application_name": "fleetwire",
}
_SERVER = re.compile(r"(?:\[([\w:.%]+)\]|([\w.-]+))(?::([0-9]+))?")
_SERVER_LIST = re.compile(r"(\w[\w+]*://(?:[^@]*@)?+)([^/?@]*,[^/?@]*)((?:/[^?@]*)?(?:\?.*)?)")


def open_postgres(location: str) -> tuple[sa.Engine, str]:
    """With a name that has no secret in it."""
    url = _parsed(location)
    query = {**_DEFAULTS, **url.query}
    try:
        # Nothing is prepared: a plan made while a table was empty would be kept as it fills.
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            hide_parameters=True,
            connect_args={"prepare_threshold": None},
        )
    except sa.exc.ArgumentError:
        raise UsageError("--db: give a port for each host, as in HOST:PORT,HOST:PORT") from None
    shown = url.set(drivername="postgresql", query={})
    if len(servers := _servers(engine)) < 2:
        return engine, shown.render_as_string()
    _follow_the_primary(engine, servers)
    listed = ",".join(_address(*each) for each in servers)
    return engine, shown.set(host="|").render_as_string().replace("|", listed)


def _parsed(location: str) -> sa.URL:
    query = {}
    if several := _SERVER_LIST.fullmatch(location):  # which SQLAlchemy takes only in the query
        servers = [_SERVER.fullmatch(each) for each in several[2].split(",")]
        if not all(servers):
            raise UsageError(f"{URL_FORM}, or HOST:PORT,HOST:PORT for several servers")
        query["host"] = ",".join(each[1] or each[2] for each in servers if each)
        query["port"] = ",".join(each[3] or "" for each in servers if each)
        location = several[1] + several[3]
    try:
        url = sa.make_url(location).update_query_dict(query)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(URL_FORM) from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise UsageError("--db takes the path of a SQLite file, or a postgresql:// URL")
    if "@" in f"{url.host}{url.database}":  # the rest of a password, which errors would show
        raise UsageError(f"{URL_FORM}; write an @ in the password as %40")
    return url


def _servers(engine: sa.Engine) -> list[tuple[str, str]]:
    _, given = engine.dialect.create_connect_args(engine.url)
    hosts, ports = (str(given.get(each, "")).split(",") for each in ("host", "port"))
    return list(zip(hosts, ports * len(hosts), strict=False))


def _follow_the_primary(engine: sa.Engine, servers: list[tuple[str, str]]) -> None:
    """The one that answered last is asked first, or each connection would wait for a dead one."""

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: sa.Dialect, _: object, arguments: Any, given: dict[str, Any]) -> Any:
        nonlocal servers
        hosts, ports = map(",".join, zip(*servers, strict=True))
        order = {} if "hostaddr" in given else {"host": hosts, "port": ports}
        wanted = {"target_session_attrs": "read-write", **given, **order}
        connection: Any = dialect.connect(*arguments, **wanted)
        host, port = connection.info.host, str(connection.info.port)
        servers = sorted(servers, key=lambda each: each not in ((host, port), (host, "")))
        return connection


def _address(host: str, port: str) -> str:
    return (f"[{host}]" if ":" in host else host) + (port and f":{port}")
