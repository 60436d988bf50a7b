"""`fleetwire delete`"""

import typer

from fleetwire.cli.sending import Files, Sending, send_manifests, sends_tasks


def register(app: typer.Typer) -> None:
    app.command()(delete)


@sends_tasks
def delete(sending: Sending, files: Files) -> None:
    """Have hubs delete objects that a task created, or that the file names by uid."""
    send_manifests(sending, "delete", files)
