"""What the demo says before and after the stream."""

import os
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from fleetwire.demo import database
from fleetwire.demo.fleet import HUBS, POLICIES, SPEED
from fleetwire.demo.narrator import Narrator
from fleetwire.demo.rules import RULEBOOKS

_MARGIN = " " * 10
_UNBREAKABLE = "\N{NO-BREAK SPACE}"


def header(seed: int, broker: str, db: str, url: str, ending: str) -> str:
    clusters = sum(hub.clusters for hub in HUBS)
    facts = {
        "Hubs": ", ".join(f"{hub.name} ({hub.about})" for hub in HUBS),
        "Fleet": f"{clusters} simulated clusters with {POLICIES} policies each, "
        f"at {SPEED} times real speed (seed {seed})",
        "Running": "the real exporter for each hub, the real global hub and the real rule runner",
        "Rules": f"the examples {', '.join(RULEBOOKS)}, in a dry run: nothing is sent",
        "Broker": f"{broker}, a mock with no transactions or compaction: it proves no guarantee",
    }
    return "\n".join(
        [
            _listed(facts),
            "",
            f"The dashboard: {url}",
            "",
            "Meanwhile, in another terminal:",
            f"  {_command()} tail --kafka {broker} --fleet --from-beginning",
            f"  {_command()} get clusters --db {_pasteable(db)}",
            "",
            "Routine policy and workload events and Splunk's forwarding are counted, not shown.",
            ending,
            "",
        ]
    )


def summary(narrator: Narrator, db: str) -> str:
    hubs = database.rows(db, "hubs")
    phases = Counter(row["phase"] for row in database.rows(db, "clusters"))
    verdicts = Counter(row["compliance"] for row in database.rows(db, "compliance"))
    facts = {
        "Events": _counted(narrator.events),
        "Global": _counted(narrator.fleet_events),
        "Firings": _counted(narrator.firings),
        "Clusters": _counted(phases),
        "Verdicts": _counted(verdicts),
        "Hubs": f"{sum(bool(hub['inSync']) for hub in hubs)} of {len(HUBS)} in sync",
    }
    questions = (
        "clusters",
        "compliance --compliance NonCompliant",
        "applications --unhealthy",
        "upgrades",
        "addons --unhealthy",
        "installs",
        "fleetevents",
        "events",
    )
    commands = [f"  {_command()} get {each} --db {_pasteable(db)}" for each in questions]
    return "\n".join(["", _listed(facts), "", "The global hub's database is kept:", *commands])


def _listed(facts: Mapping[str, str]) -> str:
    width = max(shutil.get_terminal_size((100, 0)).columns, 40) - len(_MARGIN)
    lines = (f"{name:{len(_MARGIN)}}{_wrapped(text, width)}" for name, text in facts.items())
    return "\n".join(lines).replace(_UNBREAKABLE, " ")


def _wrapped(text: str, width: int) -> str:
    return f"\n{_MARGIN}".join(textwrap.wrap(text, width, break_on_hyphens=False))


def _counted(counts: Counter[str]) -> str:
    each = (f"{count} {name}".replace(" ", _UNBREAKABLE) for name, count in counts.most_common())
    return f"{counts.total()} in all: {', '.join(each)}" if counts else "0"


def _command() -> str:
    """After `make demo`, it is in a virtual environment that is not on the path."""
    beside_python = Path(sys.executable).with_name("fleetwire")
    if shutil.which("fleetwire") or not beside_python.exists():
        return "fleetwire"
    inside = beside_python.is_relative_to(Path.cwd())
    return shlex.quote(os.path.relpath(beside_python) if inside else str(beside_python))


def _pasteable(db: str) -> str:
    """A URL may hold a password."""
    return "URL" if "://" in db else shlex.quote(db)
