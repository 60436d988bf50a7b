"""What a command leaves unloaded, since that is much of a small service's memory."""

import subprocess
import sys

RULEBOOK = """
- name: One event
  hosts: all
  sources:
    - ansible.eda.range: {limit: 1}
  rules:
    - name: Say it
      condition: event.i == 0
      action: {debug: {msg: fired}}
"""
SCRIPT = """
import sys
from fleetwire.cli import main
try:
    main()
finally:
    print([name for name in ("pygments", "rich.traceback", "urllib3") if name in sys.modules])
    import rich.traceback
    print("still importable")
"""


def test_the_rule_runner_loads_no_highlighter_and_no_registry_client(tmp_path):
    (tmp_path / "rules.yml").write_text(RULEBOOK)
    command = [sys.executable, "-c", SCRIPT, "rules", "run", "rules.yml", "--once", "--db", "r.db"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert result.stdout.splitlines() == ["fired", "[]", "still importable"], result.stderr
