"""Server programs, downloaded once into a cache outside the checkout."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import rattler
from filelock import FileLock

from tests.tiers import need_server

KUBERNETES = ("kubernetes-server==1.34.3", "etcd==3.4.16")
POSTGRES = ("postgresql==18.6",)
CHART_TOOLS = ("kubernetes-helm==4.2.0", "kustomize==5.8.1")
KUBECTL = ("kubernetes-client==1.34.3",)
BUILDAH = ("buildah==1.43.0", "netavark==1.17.2")
OAUTH2_PROXY = ("oauth2-proxy==7.15.1",)
APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
KEYCLOAK = "org.keycloak:keycloak-quarkus-dist:26.7.3:tar.gz"
JDK = "openjdk=21"
MAVEN = "maven=3.9"
OLDEST_JAVA = 17
KAFKA_POM = Path(__file__).with_name("pom.xml")
ROOT = Path(__file__).parents[2]
REQUIREMENTS = ROOT / "requirements/all.txt"
IMAGE_PYTHON = re.search(r"BASE=python:([\d.]+)", (ROOT / "deploy/Containerfile").read_text())[1]


def cache_directory() -> Path:
    if chosen := os.environ.get("FLEETWIRE_TEST_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fleetwire"


def kubernetes() -> Path:
    return _conda_prefix("kubernetes", *KUBERNETES)


def postgres() -> Path:
    return _conda_prefix("postgres", *POSTGRES)


def chart_tools() -> Path:
    return _conda_prefix("chart-tools", *CHART_TOOLS)


def kubectl() -> Path:
    return _conda_prefix("kubectl", *KUBECTL)


def buildah() -> Path:
    return _conda_prefix("buildah", *BUILDAH)


def oauth2_proxy() -> Path:
    return _conda_prefix("oauth2-proxy", *OAUTH2_PROXY)


def apicurio() -> Path:
    need_server()
    [jar] = cached("apicurio", APICURIO, partial(_unpack, APICURIO)).glob("*-runner.jar")
    return jar


def keycloak() -> Path:
    """Built for a database in memory."""

    def build(target: Path) -> None:
        _unpack(KEYCLOAK, target, "--strip-components=1")
        quick = {"JAVA": str(java()), "JAVA_OPTS": "-Xmx1g -XX:TieredStopAtLevel=1"}
        command = [target / "bin/kc.sh", "build", "--db=dev-mem"]
        subprocess.run(command, env=os.environ | quick, check=True)

    need_server()
    return cached("keycloak", f"{KEYCLOAK} built", build)


def java() -> Path:
    return _machine_java() or (_conda_prefix("jdk", JDK) / "bin/java").resolve()


def kafka_jars() -> Path:
    need_server()
    return cached("kafka", KAFKA_POM.read_text(), _download_kafka)


def kafka_plugins() -> Path:
    """Our own classes for a broker, compiled."""
    sources = sorted(KAFKA_POM.with_name("plugins").glob("*.java"))

    def build(target: Path) -> None:
        javac = java().resolve().with_name("javac")
        if not javac.exists():  # the machine has only a runtime
            javac = _conda_prefix("jdk", JDK) / "bin/javac"
        flags = ["--release", str(OLDEST_JAVA), "-proc:none", "-cp", kafka_jars() / "*"]
        subprocess.run([javac, *flags, "-d", target, *sources], check=True)

    return cached("kafka-plugins", "".join(each.read_text() for each in sources), build)


def bare_python(version: str = IMAGE_PYTHON) -> Path:
    return _conda_prefix("python", f"python={version}") / "bin/python"


def python(version: str) -> Path:
    """An interpreter such as 3.13 with our locked dependencies: this one, if it is that."""
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.executable)
    base = bare_python(version)

    def install(target: Path) -> None:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", base, target], check=True)
        locked = ["--compile-bytecode", "--require-hashes", "-r", REQUIREMENTS]
        subprocess.run([*uv, "pip", "install", "--python", target, *locked], check=True)

    return cached("packages", version + REQUIREMENTS.read_text(), install) / "bin/python"


def clone(prefix: Path, target: Path) -> Path:
    """Install a cached prefix's packages again elsewhere: a plain copy keeps the old paths."""
    records = [rattler.PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    _run(_install(records, target))
    return target


def cached(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    target = cache_directory() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"
    target.parent.mkdir(parents=True, exist_ok=True)
    # A conda prefix cannot be renamed into place, so a marker tells it from an interrupted one.
    complete = target / ".complete"
    with FileLock(target.with_suffix(".lock")):
        if not complete.exists():
            shutil.rmtree(target, ignore_errors=True)
            build(target)
            complete.touch()
    return target


def _conda_prefix(name: str, *specs: str) -> Path:
    need_server()

    async def solve_and_install(target: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache_directory() / "conda-index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await _install(records, target)

    return cached(name, " ".join(specs), lambda target: _run(solve_and_install(target)))


async def _install(records: list[rattler.RepoDataRecord], target: Path) -> None:
    packages = cache_directory() / "conda-packages"
    await rattler.install(records, target_prefix=target, cache_dir=packages, show_progress=False)


def _machine_java() -> Path | None:
    if not (found := shutil.which("java")):
        return None
    banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return Path(found) if version and int(version[1]) >= OLDEST_JAVA else None


def _download_kafka(target: Path) -> None:
    _maven(target, "copy-dependencies")


def _unpack(artifact: str, target: Path, *flags: str) -> None:
    _maven(target, "copy", f"-Dartifact={artifact}")
    [archive] = target.glob("*.tar.gz")
    subprocess.run(["tar", "-xzf", archive, "--no-same-owner", *flags], cwd=target, check=True)
    archive.unlink()


def _maven(target: Path, goal: str, *flags: str) -> None:
    maven = shutil.which("mvn") or _conda_prefix("maven", MAVEN, JDK) / "bin/mvn"
    environment = dict(os.environ)
    if not _machine_java():
        environment["JAVA_HOME"] = str(java().parents[1])
    target.mkdir()
    shutil.copy(KAFKA_POM, target)  # which also pins the plugin
    result = subprocess.run(
        [
            maven,
            "--batch-mode",
            "--quiet",
            "--strict-checksums",
            f"-Dmaven.repo.local={target / 'repository'}",
            "-DoutputDirectory=.",
            *flags,
            f"org.apache.maven.plugins:maven-dependency-plugin:{goal}",
        ],
        cwd=target,
        env=environment,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise RuntimeError(f"Maven could not fetch {target.name}:\n{result.stdout}{result.stderr}")
    shutil.rmtree(target / "repository")


def _run(coroutine):
    """In a thread: while a browser is open, Playwright has this one's event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()
