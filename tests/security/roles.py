"""Users with the rights that docs/kafka.md lists, and the commands that they run."""

import re
from typing import NamedTuple

from tests.support import ROOT
from tests.test_main_job import RULEBOOK


class Right(NamedTuple):
    role: str
    resource: str
    name: str
    operation: str

    def name_for(self, hub):
        return self.name.replace("HUB", hub).replace("GROUP", f"{hub}-group")


def documented_rights():
    section = (ROOT / "docs/kafka.md").read_text().split("## ACLs")[1].split("\n## ")[0]
    rows = [line.replace("`", "").split("|") for line in section.splitlines() if line[:3] == "| `"]
    return [Right(*(cell.strip() for cell in row[1:5])) for row in rows]


def grant_role(kafka, user, role, hub, without=None):
    rights = [each for each in documented_rights() if each.role == role]
    assert rights
    for right in set(rights) - {without}:
        operation = re.sub(r"\B([A-Z])", r"_\1", right.operation).upper()
        kafka.grant(user, right.resource.replace(" ", "_"), right.name_for(hub), operation)


def config_file(path, properties):
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


def export_arguments(hub, hub_api):
    """With a backfill, so that the first run writes events too."""
    return ["export", "--hub", hub, "--kubeconfig", hub_api.kubeconfig_path, "--backfill", "36500d"]


def rules_arguments(folder):
    rulebook = folder / "rules.yml"
    rulebook.write_text(RULEBOOK.replace("day 2 for", "{{ event.body.leafHubName }} has"))
    return ["rules", "run", rulebook, "--db", folder / "rules.db", "--from-beginning"]
