"""`make image-test`. It builds for minutes and needs root, so `make test` leaves it out."""

import base64
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml

from tests.deploy import cluster
from tests.deploy.buildah import Buildah, debian_with_python
from tests.deploy.charts import DEPLOY, EXPORTER, HUB, container_of, of_kind, render
from tests.objects import ManagedCluster
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import ROOT, cluster_event, probe, produce, read_topic

pytestmark = pytest.mark.timeout(1800)

ANY_UID = 1_000_740_000  # as OpenShift assigns one
ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"
# What a container runtime sets up. `buildah run` has neither a read-only root nor a PID 1.
_RUNTIME = """
root=$1; shift
mount --bind "$root" "$root"
mount -o remount,bind,ro "$root"
mount -t tmpfs tmpfs "$root/tmp"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
exec chroot "$@"
"""
RULEBOOK = """
- name: In the image
  hosts: localhost
  sources:
    - ansible.eda.kafka: {topic_pattern: "gh-status.*", offset: earliest}
  rules:
    - name: Imported
      condition: event.body.clusterName == "edge-2"
      actions:
        - run_playbook: {name: plays/id.yml, set_facts: true}
    - name: Played
      condition: event.uid is defined
      action:
        debug: {msg: "played as {{ event.uid }}"}
"""
PLAYBOOK = """
- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - {ansible.builtin.command: id -u, register: result}
    - ansible.builtin.set_fact: {uid: "{{ result.stdout }}", cacheable: true}
"""


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    assert os.geteuid() == 0, "debootstrap and buildah need root here"
    buildah = Buildah(tmp_path_factory.mktemp("images"))
    buildah.import_folder(debian_with_python(), "base")
    yield buildah
    buildah("rm", "--all")
    buildah("rmi", "--all")


class Container:
    def __init__(self, buildah, target):
        flags = [f"--file={DEPLOY}/Containerfile", "--build-arg=BASE=base", f"--target={target}"]
        buildah.build(ROOT, *flags, f"--tag={target}")
        self.config = buildah.describe(target)["OCIv1"]["config"]
        self.root = Path(buildah("mount", buildah.container(target)))
        whole, ours = _megabytes(self.root), _megabytes(self.root / "opt/fleetwire")
        print(f"\n{target}: {whole} MB unpacked, of which {ours} MB are not the base's")

    @contextmanager
    def running(self, workload, variables, log):
        """With the chart's arguments until it is ready. Then it must stop cleanly."""
        environment = dict(each.split("=", 1) for each in self.config["Env"]) | variables
        with ExitStack() as ending:
            port = reserve_port(ending)
            inside = [
                *("env", "-i", f"--chdir={self.config['WorkingDir']}"),
                *(f"{name}={value}" for name, value in environment.items()),
                *self.config["Entrypoint"],
                *container_of(workload)["args"],
                f"--listen={LOOPBACK}:{port}",
            ]
            namespaces = ["unshare", "--mount", "--pid", "--kill-child"]
            runtime = ["sh", "-ec", _RUNTIME, "sh", self.root, f"--userspec={ANY_UID}:0", self.root]
            output = ending.enter_context(log.open("w"))
            process = subprocess.Popen(
                [*namespaces, *runtime, *inside], stdout=output, stderr=output
            )
            ending.callback(lambda: print(log.read_text()[-3000:]))
            ending.callback(process.kill)
            eventually(lambda: process.poll() is not None or probe(port, "/readyz")[0] == 200, 90)
            assert process.poll() is None
            pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            status = {line.split()[0]: line.split()[1:] for line in lines}
            assert (status["Uid:"][1], status["NSpid:"][-1]) == (str(ANY_UID), "1")
            assert os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY
            yield port
            os.kill(pid, signal.SIGTERM)
            assert process.wait(40) == 0


def _megabytes(folder):
    return (
        subprocess.check_output(["du", "-s", "--apparent-size", "-BMB", folder])
        .split(b"M")[0]
        .decode()
    )


def test_the_exporter_image_exports_an_event(buildah, hub_api, kafka, hub, tmp_path):
    container = Container(buildah, "exporter")
    assert int(container.config["User"].partition(":")[0]) > 0
    assert (container.root / "opt/fleetwire/bin/fleetwire-inventory").is_file()
    objects = render(EXPORTER, {"hub": hub, "kafka": {"bootstrap": kafka.bootstrap}}, namespace=hub)
    cluster.install(hub_api, objects, hub)
    [deployment] = of_kind(objects, "Deployment")
    cluster.mount(objects, deployment, container.root)
    server = yaml.safe_load(hub_api.kubeconfig_path.read_text())["clusters"][0]["cluster"]
    account = container.root / ACCOUNT.removeprefix("var/")  # /var/run is a link to /run
    account.mkdir(parents=True)
    (account / "token").write_text(cluster.token_of(hub_api, deployment))
    (account / "namespace").write_text(hub)
    (account / "ca.crt").write_bytes(base64.b64decode(server["certificate-authority-data"]))
    variables = {
        "KUBERNETES_SERVICE_HOST": LOOPBACK,
        "KUBERNETES_SERVICE_PORT": hub_api.client.http.base_url.port,
    }
    with container.running(deployment, variables, tmp_path / "log"):
        state = f"fleetwire-state.{hub}"
        eventually(lambda: state in kafka.topics() and read_topic(kafka.bootstrap, state), 60)
        ManagedCluster("edge-1").imported(1).write(hub_api.client)
        events = f"gh-status.{hub}"
        eventually(
            lambda: any(b"Imported" in e.value() for e in read_topic(kafka.bootstrap, events))
        )


def test_the_full_image_serves_and_runs_a_playbook(buildah, kafka, postgres_url, hub, tmp_path):
    container = Container(buildah, "full")
    runner = {"rulebook": RULEBOOK, "files": {"plays/id.yml": PLAYBOOK}, "inventory": "localhost"}
    objects = render(HUB, {"kafka": {"bootstrap": kafka.bootstrap}, "rules": {"play": runner}})
    serve, rules = of_kind(objects, "Deployment")
    cluster.mount(objects, rules, container.root)
    create_topic(kafka, f"gh-status.{hub}")
    produce(kafka.bootstrap, f"gh-status.{hub}", [cluster_event(hub, "edge-2")])
    variables = {"FLEETWIRE_DB": postgres_url, "FLEETWIRE_TOKEN": "a-token-for-the-test"}
    with container.running(serve, variables, tmp_path / "serve") as port:
        assert "token" in probe(port, "/login")[1]
    with container.running(rules, variables, tmp_path / "rules"):
        eventually(lambda: f"played as {ANY_UID}" in (tmp_path / "rules").read_text(), 90)
