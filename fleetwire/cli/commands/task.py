"""`fleetwire task`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from fleetwire.cli.sending import Sending, sends_tasks
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.files import parse_yaml, read_yaml

Deployment = Annotated[str, typer.Argument(metavar="NAME", help="A ClusterDeployment.")]
DeploymentNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Else the same as NAME.")
]
Uid = Annotated[
    str | None, typer.Option("--uid", metavar="UID", help="Only if the object has this uid.")
]
Patch = Annotated[
    str | None,
    typer.Option("--patch", "-p", metavar="JSON", help="A merge patch, in JSON or YAML."),
]
PatchFile = Annotated[
    Path | None, typer.Option("--patch-file", metavar="FILE", help="The patch, in a file.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="KEY=VALUE", help="Set a label; KEY- removes it. Repeatable."),
]


def register(app: typer.Typer) -> None:
    task = typer.Typer(help="Send hubs a task that runs once.", no_args_is_help=True)
    for command in (patch, resync, diagnose, retry_provision, clean_up, cancel):
        task.command()(command)
    app.add_typer(task, name="task")


@sends_tasks
def patch(
    sending: Sending,
    what: Annotated[str, typer.Argument(metavar="KIND/NAME", help="KIND may be KIND.GROUP.")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="If the kind has one.")
    ] = None,
    uid: Uid = None,
    text: Patch = None,
    file: PatchFile = None,
    labels: Labels = None,
) -> None:
    """Change some fields of an object."""
    kind, _, name = what.partition("/")
    if not (kind and name):
        raise UsageError(f"{what!r} is not KIND/NAME, such as ManagedCluster/edge-1")
    if not (changes := _changes(text, file, labels)):
        raise UsageError("say what to change, with --patch, --patch-file or --label")
    _send(
        sending, "patch", {"kind": kind, "name": name, "namespace": namespace, "uid": uid}, changes
    )


@sends_tasks
def resync(sending: Sending) -> None:
    """Have hubs list everything again, and repeat every apply and delete."""
    sending.send("resync", lambda order: [order.task()])


@sends_tasks
def diagnose(
    sending: Sending, name: Deployment, namespace: DeploymentNamespace = None, uid: Uid = None
) -> None:
    """Gather an install's conditions, and the redacted ends of its last logs."""
    _send(sending, "diagnose", _deployment(name, namespace, uid))


@sends_tasks
def retry_provision(
    sending: Sending,
    name: Deployment,
    namespace: DeploymentNamespace = None,
    uid: Uid = None,
    text: Patch = None,
    file: PatchFile = None,
    labels: Labels = None,
    max_retries: Annotated[
        int, typer.Option(min=1, max=10, metavar="N", help="Refuse after this many retries of it.")
    ] = 3,
) -> None:
    """Re-create a ClusterDeployment that Hive has given up on, with any changes."""
    reference, changes = _deployment(name, namespace, uid), _changes(text, file, labels)
    _send(sending, "retry-provision", reference, changes, max_retries=max_retries)


@sends_tasks
def clean_up(
    sending: Sending, name: Deployment, namespace: DeploymentNamespace = None, uid: Uid = None
) -> None:
    """Delete a ClusterDeployment that Hive has given up on, and so its cloud resources."""
    _send(sending, "clean-up", _deployment(name, namespace, uid))


@sends_tasks
def cancel(
    sending: Sending,
    task: Annotated[str, typer.Argument(metavar="ID", help="ID also stands for ID.1, ID.2, ...")],
) -> None:
    """Withdraw a task that has not run yet, or that a resync would repeat."""
    if sending.expires:
        raise UsageError("--expires: a cancel must last as long as the task that it withdraws")
    sending.send("cancel", lambda order: [order.task()], cancels=task.strip())


def _send(
    sending: Sending, action: str, reference: dict[str, Any], changes: object = None, **more: Any
) -> None:
    from fleetwire_consumers.toolkit.tasks.manifests import as_json, target_of

    sending.send(action, lambda order: [order.task(target_of(reference), as_json(changes))], **more)


def _deployment(name: str, namespace: str | None, uid: str | None) -> dict[str, Any]:
    kind = "ClusterDeployment.hive.openshift.io"
    return {"kind": kind, "name": name, "namespace": namespace or name, "uid": uid}


def _changes(text: str | None, file: Path | None, labels: list[str] | None) -> dict[str, Any]:
    if text is not None and file is not None:
        raise UsageError("--patch and --patch-file rule each other out; give one")
    try:
        written = parse_yaml(text, "--patch") if text is not None else [{}]
    except Failure as failure:
        raise UsageError(str(failure)) from None
    match [read_yaml(file)] if file else written:
        case [dict() as changes] if isinstance(changes.get("metadata", {}), dict):
            pass
        case _:
            raise UsageError(
                f'{file or "--patch"}: expected a merge patch, such as {{"spec": {{…}}}}'
            )
    if labels:
        metadata = changes.setdefault("metadata", {})
        earlier = metadata["labels"] if isinstance(metadata.get("labels"), dict) else {}
        metadata["labels"] = earlier | dict(map(_label, labels))
    return changes


def _label(text: str) -> tuple[str, str | None]:
    key, equals, value = text.strip().partition("=")
    if not (equals or key.endswith("-")):
        raise UsageError(f"--label: {text!r} is neither KEY=VALUE nor KEY-")
    return (key, value) if equals else (key[:-1], None)
