"""What the demo says before and after the stream."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Mapping

from fleetwire.demo import database, pasting
from fleetwire.demo.fleet import HUBS, POLICIES, SPEED
from fleetwire.demo.narrator import Narrator
from fleetwire.demo.rules import HELD_RULE, RULEBOOKS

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
        "Approvals": "one more rulebook runs in earnest, and holds an action for you to approve",
        "Broker": f"{broker}, a mock with no transactions or compaction: it proves no guarantee",
    }
    return "\n".join(
        [
            _listed(facts),
            "",
            f"The dashboard: {url}",
            "",
            "Meanwhile, in another terminal:",
            f"  {pasting.command()} tail --kafka {broker} --fleet --alerts --from-beginning",
            f"  {pasting.command()} get clusters --db {pasting.database(db)}",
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
    held = Counter(
        row["status"] for row in database.rows(db, "firings") if row["rule"] == HELD_RULE
    )
    facts = {
        "Events": _counted(narrator.events),
        "Global": _counted(narrator.fleet_events),
        "Alerts": _counted(narrator.alerts),
        "Firings": _counted(narrator.firings),
        "Approvals": _counted(held),
        "Clusters": _counted(phases),
        "Verdicts": _counted(verdicts),
        "Hubs": f"{sum(bool(hub['inSync']) for hub in hubs)} of {len(HUBS)} in sync",
    }
    questions = (
        "get clusters",
        "get compliance --compliance NonCompliant",
        "get applications --unhealthy",
        "get upgrades",
        "get addons --unhealthy",
        "get installs",
        "get fleetevents",
        "get events",
        "get alerts --name PolicyStorm",
        "get firings",
        "actions list",
    )
    commands = [f"  {pasting.command()} {each} --db {pasting.database(db)}" for each in questions]
    return "\n".join(
        [
            "",
            _listed(facts),
            "",
            "The global hub's database is kept:",
            *commands,
            "The dashboard has the last two under Automation.",
        ]
    )


def _listed(facts: Mapping[str, str]) -> str:
    width = max(shutil.get_terminal_size((100, 0)).columns, 40) - len(_MARGIN)
    lines = (f"{name:{len(_MARGIN)}}{_wrapped(text, width)}" for name, text in facts.items())
    return "\n".join(lines).replace(_UNBREAKABLE, " ")


def _wrapped(text: str, width: int) -> str:
    return f"\n{_MARGIN}".join(textwrap.wrap(text, width, break_on_hyphens=False))


def _counted(counts: Counter[str]) -> str:
    each = (f"{count} {name}".replace(" ", _UNBREAKABLE) for name, count in counts.most_common())
    return f"{counts.total()} in all: {', '.join(each)}" if counts else "0"
