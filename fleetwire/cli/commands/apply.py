"""`fleetwire apply`"""

import typer

from fleetwire.cli.sending import Files, Sending, send_manifests, sends_tasks


def register(app: typer.Typer) -> None:
    app.command()(apply)


@sends_tasks
def apply(sending: Sending, files: Files) -> None:
    """Have hubs apply objects, now or whenever they are back."""
    send_manifests(sending, "apply", files)
