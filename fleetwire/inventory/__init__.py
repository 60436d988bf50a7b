"""The `fleetwire-inventory` command: the fleet as an Ansible inventory script."""

import sys

COMMAND = "fleetwire-inventory"


def main() -> None:
    try:
        # Imported here, so that Ctrl-C during the imports is quiet too.
        from fleetwire.cli.app import run
        from fleetwire.inventory.command import build_app

        run(build_app, COMMAND)
    except KeyboardInterrupt:
        sys.exit(130)
