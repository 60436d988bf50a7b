"""Sends one Alertmanager what has changed at once, and all again now and then."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.alertmanagers import Alertmanager
from fleetwire_consumers.globalhub.alerts import open_alerts
from fleetwire_consumers.globalhub.alerts.open_alerts import Alert
from fleetwire_consumers.globalhub.db import kv_store, locks
from fleetwire_consumers.globalhub.db.tables import alertmanager_alerts, alerts, identity
from fleetwire_consumers.globalhub.jobs.alertmanager import mutes, payloads
from fleetwire_consumers.globalhub.jobs.alertmanager.client import Client, Mute, Refused
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_RESEND_SECONDS = 30.0
"""An Alertmanager that restarts has forgotten every alert."""
_REPEAT_ENDS_FOR = timedelta(minutes=5)
_CLAIM_SECONDS = 30.0
_AT_A_TIME = 500
_SETTLE_SECONDS = 1.0
"""Alertmanager answers before its groups have the alerts."""


class _Key(NamedTuple):
    alert: str
    storm: str


class AlertmanagerSender:
    def __init__(self, database: Database, server: Alertmanager) -> None:
        self._database = database
        self._server = server
        self._sent: dict[_Key, object] = {}
        """The annotations of each, since all were last sent."""
        self._claim_name = kv_store.SENDING + server.url
        self._changes = -1
        self._next_resend = 0.0

    def keep_up(self, beat: Callable[[], None] = lambda: None) -> None:
        """A `Failure` loses nothing."""
        with self._database.reading() as connection:
            changes = kv_store.read(connection, kv_store.ALERT_CHANGES)
            is_claimed = kv_store.read(connection, self._claim_name) > time.time()
        is_resend = time.monotonic() >= self._next_resend
        if is_claimed or (changes == self._changes and not is_resend):
            return
        with self._claim() as is_ours:
            if not is_ours:
                return
            if is_resend:
                self._sent.clear()
            up = metrics.ALERTMANAGER_UP.labels(self._server.url)
            try:
                with closing(Client(self._server)) as client:
                    self._send(client, beat)
            except Exception:
                up.set(0)
                self._next_resend = 0
                raise
            up.set(1)
        self._changes = changes
        if is_resend:
            self._next_resend = time.monotonic() + _RESEND_SECONDS

    def _send(self, client: Client, beat: Callable[[], None]) -> None:
        now = datetime.now(UTC)
        author, by_id, known = self._load()
        live = {key for key, ended_at in known.items() if not ended_at}
        are_open = [alert for alert in by_id.values() if not alert.resolved_at]
        firing = {_Key(it.id, it.storm or "") for it in are_open if it.silence is None}
        silenced = {alert.id for alert in are_open if alert.silence is not None}
        muted = {key for key in live if key.alert in silenced}
        spent = self._mute(client, author, [by_id[key.alert] for key in muted], now)
        firing |= set() if spent is None else muted

        # Noted first, so that whatever it may have got is ended, also after a crash.
        self._note(dict.fromkeys(firing - live))
        due = {key: payloads.firing(by_id[key.alert], key.storm, now) for key in firing}
        ended = {key: at or now for key, at in known.items() if key not in firing}
        due |= {key: payloads.ended(by_id[key.alert], key.storm, at) for key, at in ended.items()}
        turned = firing ^ live
        news = [it for it in due if it in turned or self._sent.get(it) != due[it]["annotations"]]
        # A storm must be there to inhibit its members, from before the first until after the last.
        news.sort(key=lambda key: key.storm)
        storms = {key.storm for key in news if key in turned}
        last = [key for key in news if key in ended and key.alert in storms]
        _post(client, [due[key] for key in news if key not in last], beat)
        if last:
            time.sleep(_SETTLE_SECONDS)
            _post(client, [due[key] for key in last], beat)
        self._sent |= {key: due[key]["annotations"] for key in news}
        done = [key for key in news if key in ended and ended[key] < now - _REPEAT_ENDS_FOR]
        self._note(dict.fromkeys(live - firing, now), forget=done)
        for mute in spent or ():
            beat()
            client.unmute(mute)

    def _mute(
        self, client: Client, author: str, silenced: list[Alert], now: datetime
    ) -> list[Mute] | None:
        """None where only alerts are let through, as by a proxy: a silenced one has to end."""
        try:
            return mutes.keep(client, author, silenced, now)
        except Refused as refusal:
            if silenced:
                log.warning("silenced alerts are sent as resolved", cause=str(refusal))
            return None

    def _load(self) -> tuple[str, dict[str, Alert], dict[_Key, datetime | None]]:
        """Our name, the alerts that concern it, and when each that it may have was ended."""
        its = sa.select(alertmanager_alerts).filter_by(replica=self._server.url)
        were_sent = alerts.c.id.in_(its.with_only_columns(alertmanager_alerts.c.alert))
        with self._database.reading() as connection:
            author = f"fleetwire {connection.scalar(sa.select(identity))}"
            found = open_alerts.load(connection, alerts.c.resolved_at.is_(None))
            found += open_alerts.load(connection, alerts.c.resolved_at.is_not(None), were_sent)
            rows = connection.execute(its).all()
        by_id = {alert.id: alert for alert in found}
        known = {_Key(it.alert, it.storm): it.ended_at for it in rows if it.alert in by_id}
        return author, by_id, known

    def _note(self, ends: Mapping[_Key, datetime | None], forget: Sequence[_Key] = ()) -> None:
        def row(key: _Key) -> dict[str, Any]:
            return {"replica": self._server.url, **key._asdict()}

        if ends or forget:
            with self._database.writing() as connection:
                rows = [row(key) | {"ended_at": at} for key, at in ends.items()]
                bulk.upsert(connection, alertmanager_alerts, rows)
                bulk.delete(connection, alertmanager_alerts, [*map(row, forget)])

    @contextmanager
    def _claim(self) -> Iterator[bool]:
        """One process at a time, so that old news cannot overtake new."""
        claim = self._claim_name
        with self._database.writing() as connection:
            locks.lock_jobs(connection)
            if is_ours := kv_store.read(connection, claim) <= time.time():
                kv_store.write(connection, claim, time.time() + _CLAIM_SECONDS)
        try:
            yield is_ours
        finally:
            if is_ours:
                with self._database.writing() as connection:
                    kv_store.write(connection, claim, 0)


def _post(client: Client, bodies: Sequence[Mapping[str, Any]], beat: Callable[[], None]) -> None:
    for first in range(0, max(len(bodies), 1), _AT_A_TIME):  # an empty one tries the login
        beat()
        client.send(bodies[first : first + _AT_A_TIME])
