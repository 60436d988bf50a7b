"""Ansible and OpenSSH against a host that nobody has met."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fleetwire_consumers.rules.actions import Failed
from tests.rules.actions.support import run
from tests.servers.postgres import NOBODY, unprivileged
from tests.servers.programs import give_up
from tests.tiers import need_server

SSHD = Path("/usr/sbin/sshd")


@pytest.fixture
def stranger(tmp_path, monkeypatch):
    """An inventory of one host, which lets nobody in. ssh starts its sshd, so no port is open."""
    need_server()
    if not (SSHD.exists() and shutil.which("ssh")):
        give_up("OpenSSH is not installed; .ci/run installs it from Debian's packages")
    for name in ("ANSIBLE_HOST_KEY_CHECKING", "ANSIBLE_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    with tempfile.TemporaryDirectory() as folder:
        command = f"{SSHD} -i -f /dev/null -h {folder}/key"
        if unprivileged():  # root's would need a user and a folder of the system's
            os.chown(folder, NOBODY, NOBODY)
            command = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {command}"
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{folder}/key"]
        subprocess.run(keygen, check=True, **unprivileged())
        lines = [f"ProxyCommand {command}", f"UserKnownHostsFile {tmp_path}/known", "User nobody"]
        (tmp_path / "ssh").write_text("\n".join(lines))
        (tmp_path / "hosts").write_text(f"stranger ansible_ssh_args='-F {tmp_path}/ssh'")
        yield {"inventory": tmp_path / "hosts", "rulebook_folder": tmp_path}


@pytest.mark.parametrize(
    ("setting", "ends_with"),
    [("", "Host key verification failed"), ("host_key_checking = false", "Permission denied")],
)
def test_host_keys_are_checked_unless_ansibles_own_settings_say_no(stranger, setting, ends_with):
    (stranger["rulebook_folder"] / "ansible.cfg").write_text(f"[defaults]\n{setting}\n")
    with pytest.raises(Failed, match=ends_with):
        run("run_module", {"name": "ping"}, **stranger)
