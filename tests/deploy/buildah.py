"""Builds and runs images with no container engine and no registry. It needs root."""

import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

from tests.servers import fetch

DEBOOTSTRAP = ("--variant=minbase", "--include=python3,python3-venv,ca-certificates", "bookworm")
# Without limits of its own, buildah tries to raise ours, which a sandbox refuses.
_ISOLATION = ("--isolation=chroot", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")


def debian_with_python() -> Path:
    def bootstrap(target: Path) -> None:
        root = target / "root"
        root.mkdir(parents=True)
        subprocess.run(["debootstrap", *DEBOOTSTRAP, root], check=True)
        for litter in ("var/cache/apt/archives", "var/lib/apt/lists", "usr/share/doc", "dev"):
            shutil.rmtree(root / litter)
            (root / litter).mkdir()
        if trusted := ssl.get_default_verify_paths().cafile:  # pip may be behind a TLS proxy
            shutil.copy(trusted, root / "etc/ssl/certs/ca-certificates.crt")

    return fetch.cached("debian", " ".join(DEBOOTSTRAP), bootstrap) / "root"


class Buildah:
    """Keeps its images in `folder`."""

    def __init__(self, folder: Path) -> None:
        prefix = fetch.buildah()
        settings = folder / "containers.conf"
        settings.write_text(f'[engine]\nhelper_binaries_dir = ["{prefix}/lib/podman"]\n')
        self.environment = os.environ | {"CONTAINERS_CONF": str(settings)}
        self._policy = f"--signature-policy={prefix}/etc/containers/policy.json"
        self._command = [
            prefix / "bin/buildah",
            f"--root={folder}/store",
            f"--runroot={folder}/run",
            "--storage-driver=vfs",
        ]

    def __call__(self, *arguments: object) -> str:
        command = [*self._command, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, env=self.environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def import_folder(self, root: Path, tag: str) -> None:
        container = self.container("scratch")
        self("copy", self._policy, container, root, "/")
        self("commit", self._policy, "--rm", container, tag)

    def build(self, context: Path, *flags: str) -> None:
        self("build", *_ISOLATION, self._policy, "--pull=never", *flags, context)

    def container(self, image: str) -> str:
        return self("from", self._policy, "--pull=never", *_ISOLATION[1:], image)

    def describe(self, image: str) -> dict:
        return json.loads(self("inspect", "--type=image", image))
