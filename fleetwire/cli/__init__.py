"""The `fleetwire` command."""

import sys


def main() -> None:
    try:
        # Imported here, so that Ctrl-C during the imports is quiet too.
        from fleetwire_runtime.allocator import made_to_last
        from fleetwire_runtime.imports import without_extras

        with made_to_last(), without_extras():
            from fleetwire.cli.app import run
        run()
    except KeyboardInterrupt:
        sys.exit(130)
