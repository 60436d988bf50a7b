"""The `fleetwire` command."""

import sys


def main() -> None:
    try:
        # Imported here, so that Ctrl-C during the imports is quiet too.
        from fleetwire.cli.app import run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
