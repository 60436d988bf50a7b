"""Does a kubelet's part for an installed release: its pods become processes on loopback."""

import base64
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.deploy import cluster
from tests.deploy.charts import container_of, objects_in, of_kind, tool
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, probe


class Pods(ExitStack):
    def __init__(self, api, folder):
        super().__init__()
        self._api, self._folder = api, folder
        self.images = set()

    def roll_out_and_test(self, release, namespace, port=None):
        """Returns the log of the test's Job. The first pod listens on `port`."""
        place = (release, f"--namespace={namespace}", f"--kubeconfig={self._api.kubeconfig_path}")
        objects = objects_in(tool("helm", "get", "manifest", *place))
        self.roll_out(objects, port)
        [job] = objects_in(tool("helm", "get", "hooks", *place))
        arguments, variables = self._command(objects, job)
        return fleetwire(*arguments, env=variables).stdout

    def roll_out(self, objects, port=None):
        started = []
        for deployment in of_kind(objects, "Deployment"):
            container = container_of(deployment)
            self.images.add(container["image"])
            for _ in range(deployment["spec"]["replicas"]):
                own_port, port = port or reserve_port(self), None
                arguments, variables = self._command(objects, deployment)
                service = Service(*arguments, f"--listen={LOOPBACK}:{own_port}", env=variables)
                self.enter_context(service)
                started.append((own_port, container["readinessProbe"]["httpGet"]["path"]))
        eventually(lambda: all(probe(*each)[0] == 200 for each in started))

    def _command(self, objects, workload):
        namespace = workload["metadata"]["namespace"]
        secrets = {
            each["metadata"]["name"]: {
                key: base64.b64decode(value).decode() for key, value in each["data"].items()
            }
            for each in self._api.client.list("Secret", namespace)
        }
        root = Path(tempfile.mkdtemp(dir=self._folder))
        arguments, variables = cluster.as_on_this_machine(objects, workload, root, secrets)
        account = workload["spec"]["template"]["spec"]["serviceAccountName"]
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        token = self._api.client.request("POST", path, {"spec": {}})["status"]["token"]
        kubeconfig = cluster.kubeconfig_of(self._api, workload, root / "kubeconfig", token)
        return arguments, variables | {"KUBECONFIG": str(kubeconfig)}
