"""The stretch of time that a report covers. A zone of None is the machine's own."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.text import did_you_mean

DAY = timedelta(days=1)
MAX_DAYS = 3660
_YEARS = range(1971, 9000)


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    end: datetime
    """The first moment after it. Both are in UTC, so that their difference is real time."""
    zone: tzinfo | None

    @classmethod
    def of_day(cls, day: date, zone: tzinfo | None) -> Self:
        """From midnight to midnight, which can be 23 or 25 hours."""
        return cls(midnight(day, zone), midnight(day + DAY, zone), zone)

    @classmethod
    def parse(
        cls,
        day: str | None = None,
        first: str | None = None,
        last: str | None = None,
        timezone: str | None = None,
    ) -> Self:
        """From `--date`, or `--from` and `--to`; else today. Raises `UsageError`."""
        zone = parse_zone(timezone)
        if day and (first or last):
            raise UsageError("give either --date, or --from and --to")
        if last and not first:
            raise UsageError("--to needs --from")
        if not first:
            when = _parse("--date", day or "today", zone)
            if isinstance(when, datetime):
                raise UsageError("--date takes a day; for times, use --from and --to")
            return cls.of_day(when, zone)
        start, end = _parse("--from", first, zone), _parse("--to", last or "today", zone)
        period = cls(
            start if isinstance(start, datetime) else midnight(start, zone),
            end if isinstance(end, datetime) else midnight(end + DAY, zone),
            zone,
        )
        if period.start >= period.end:
            raise UsageError("--from must be before --to")
        if period.end - period.start > MAX_DAYS * DAY:
            raise UsageError(f"a report can cover {MAX_DAYS:,} days at most")
        return period

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)

    def days(self) -> list[date]:
        first = self.local(self.start).date()
        last = self.local(self.end - timedelta.resolution).date()
        return [first + n * DAY for n in range((last - first).days + 1)]

    def previous(self) -> Self:
        """As many whole days before, or else as much time."""
        days = self.days()
        bounds = (midnight(days[0], self.zone), midnight(days[-1] + DAY, self.zone))
        if bounds == (self.start, self.end):
            return type(self)(midnight(days[0] - len(days) * DAY, self.zone), self.start, self.zone)
        return type(self)(self.start - (self.end - self.start), self.start, self.zone)


def midnight(day: date, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def parse_zone(name: str | None) -> tzinfo | None:
    if not name:
        return None
    if name.strip().upper() == "UTC":
        return UTC
    known = {each.lower(): each for each in available_timezones()}
    if name.strip().lower() not in known:
        hint = did_you_mean(name, known.values())
        raise UsageError(f"--timezone: {name!r} is not a zone such as Europe/Berlin.{hint}")
    return ZoneInfo(known[name.strip().lower()])


def _parse(flag: str, text: str, zone: tzinfo | None) -> date | datetime:
    tidy = text.strip().upper()
    if tidy in ("TODAY", "YESTERDAY"):
        return datetime.now(zone).date() - DAY * (tidy == "YESTERDAY")
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(tidy)).year in _YEARS:
            with suppress(ValueError):
                return date.fromisoformat(tidy)
            return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    raise UsageError(f"{flag}: {text!r} is not a date such as 2026-03-01, today or yesterday")
