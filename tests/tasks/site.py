"""A hub with its agent, and a global hub that sends it tasks."""

import json
import threading
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import yaml

from fleetwire_consumers.toolkit.tasks.manifests import read_manifests, target_of
from fleetwire_consumers.toolkit.tasks.sending import Order, TaskSender
from fleetwire_exporter.allowances import Allowance
from fleetwire_exporter.kinds import KINDS
from fleetwire_exporter.service import Exporter, ExportSettings
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.ledger import decode_state
from fleetwire_schemas.tasks import Action, Result
from tests.objects import ClusterDeployment
from tests.servers.waiting import eventually
from tests.support import ROOT, in_thread, read_topic

LOG = "level=info msg=Password: hunter2\nlevel=error msg=quota exceeded"


def documented_rules():
    page = (ROOT / "docs/tasks.md").read_text().partition("## Rights")[2]
    roles = yaml.safe_load_all(page.partition("```yaml\n")[2].partition("```")[0])
    return [rule for role in roles for rule in role["rules"]]


def reference(obj):
    names = {key: obj["metadata"].get(key) for key in ("namespace", "name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **names}


class Site:
    """The hub's name is also that of a namespace on it."""

    def __init__(self, hub, kafka, api, folder):
        self.hub, self.kafka, self.api, self.folder = hub, kafka, api, folder
        self.client, self.kubeconfig = api.client, api.kubeconfig_path
        self.tasks_topic = f"fleetwire-tasks.{hub}"
        self.flags = ["--hub", hub, "--kafka", kafka.bootstrap]
        self.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": hub}})

    def exporter(self, *allowed, **settings):
        usual = {
            "hub": self.hub,
            "kafka": KafkaSettings(self.kafka.bootstrap),
            "kubeconfig": self.kubeconfig,
            "kinds": KINDS,
            "partitions": 1,
            "allow_tasks": tuple(map(Allowance.parse, allowed)),
        }
        return Exporter(ExportSettings(**usual | settings))

    def once(self, *allowed, **settings):
        self.exporter(*allowed, once=True, **settings).run(threading.Event())

    @contextmanager
    def running(self, *allowed, **settings):
        exporter = self.exporter(*allowed, **settings)
        with in_thread(exporter.run) as thread:
            eventually(lambda: not exporter.problems() or not thread.is_alive(), timeout=90)
            yield exporter

    def order(self, action, **fields):
        usual = {"id": uuid.uuid4().hex, "created_at": datetime.now(UTC)}
        return Order(action=Action(action), **usual | fields)

    def send(self, *tasks):
        with closing(TaskSender(KafkaSettings(self.kafka.bootstrap))) as sender:
            sender.send([self.hub], tasks)
        return tasks[-1]

    def desire(self, action, *objects, **fields):
        return self.send(
            *self.order(action, **fields).tasks(read_manifests([("test", [*objects])]))
        )

    def ask(self, action, obj=None, body=None, **fields):
        return self.send(self.order(action, **fields).task(obj and self.target(obj), body))

    def target(self, obj, **changes):
        return target_of(reference(obj) | changes)

    def records(self, prefix):
        return read_topic(self.kafka.bootstrap, prefix + self.hub)

    def results(self):
        last = {each.key(): each.value() for each in self.records("fleetwire-state.")}
        values = [value for key, value in last.items() if key.startswith(b"Task.") and value]
        return {(each := Result.from_state(decode_state(value))).id: each for value in values}

    def outcomes(self, *tasks):
        results = self.results()
        found = [results.get(task.id) for task in tasks]
        return [each and f"{each.status} {each.reason}" for each in found]

    def expect(self, task, outcome):
        """With None, any will do."""

        def answered():
            [found] = self.outcomes(task)
            assert found and outcome in (found, None), self.results().get(task.id)  # noqa: PT018

        eventually(answered, timeout=60, interval=0.2)
        return self.results()[task.id]

    def events(self):
        return [json.loads(each.value()) for each in self.records("gh-status.")]

    def news_of(self, task):
        return [each["reason"] for each in self.events() if each.get("name") == task.id]

    def published(self):
        records = self.records("gh-status.") + self.records("fleetwire-state.")
        return b"\n".join(each.value() or b"" for each in records).decode()

    def config(self, name="settings", namespace=None, **data):
        metadata = {"name": name, "namespace": namespace or self.hub}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}

    def read(self, name="settings", kind="ConfigMap"):
        found = self.client.exists(kind, name, self.hub)
        return self.client.get(kind, name, self.hub) if found else None

    def install(self, name=None, **spec):
        """One that Hive is working on."""
        provisioning = {"installConfigSecretRef": {"name": "install-config"}}
        deployment = ClusterDeployment(name or self.hub, **{"provisioning": provisioning} | spec)
        deployment.namespace = deployment.metadata["namespace"] = self.hub
        return deployment.initialize(0).begin_attempt(1)

    def fail(self, name=None):
        """As Hive gives up on the deployment that is there."""
        story = self.install(name).fail_attempt(2, message=LOG).close_attempt().give_up(3)
        return self.client.replace_status(story.kind, story.name, story.status, self.hub)

    def failed_install(self, name=None, **spec):
        self.install(name, **spec).write(self.client)
        return self.fail(name)

    def deployment(self, name=None):
        return self.read(name or self.hub, "ClusterDeployment")

    def owned_by(self, owner, kind, name, api_version="v1", **fields):
        link = {key: text for key, text in reference(owner).items() if key != "namespace"}
        owners = [link | {"blockOwnerDeletion": True}]
        metadata = {"name": name, "namespace": self.hub, "ownerReferences": owners}
        metadata |= fields.pop("metadata", {})
        return self.client.create(
            {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
        )

    def owners(self, kind, name):
        owners = self.read(name, kind)["metadata"].get("ownerReferences", [])
        return [each["uid"] for each in owners]
