"""Run by ansible-rulebook's own Python: loads each file as its command does, up to the sources."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from ansible_rulebook.app import load_rulebook
from ansible_rulebook.common import StartupArgs
from ansible_rulebook.rule_generator import generate_rulesets

folder = Path(sys.argv[1])
variables = json.loads((folder / "vars.json").read_text())
refusals = {}
for path in folder.glob("*.yml"):
    try:
        rulesets = load_rulebook(Namespace(rulebook=str(path)), StartupArgs(variables=variables))
        generate_rulesets([(each, None, {}) for each in rulesets], variables, "")
    except Exception as error:
        refusals[path.stem] = repr(error)[:200]
(folder / "refusals.json").write_text(json.dumps(refusals))
