"""The examples at the end of each command's help. A test parses every one."""

EXAMPLES: dict[str, tuple[str, ...]] = {
    "actions approve": (
        "12 13 --reason 'change 4711'",
        "--rule 'Clean up' --server https://fleet.example.com",
    ),
    "actions drop": ("12 13", "--all"),
    "actions list": ("--held", "--failed", "-o json"),
    "actions reject": ("12 --reason 'wrong site'", "--all"),
    "actions retry": ("12", "--all", "12 --force"),
    "alerts acknowledge": ("ID --reason 'rolling it back'",),
    "apply": (
        "-f config.yaml --hub east --kafka broker:9092 --wait",
        "-f manifests/ --all-hubs --kafka broker:9092 --dry-run --wait",
    ),
    "dead-letters drop": ("7 8", "--all --consumer global-hub"),
    "dead-letters list": ("--consumer global-hub -o json", "--ledger east.db"),
    "dead-letters replay": ("7 8", "--ledger east.db"),
    "delete": ("-f config.yaml --all-hubs --kafka broker:9092",),
    "demo": ("", "--for 60s --db demo.db"),
    "doctor": (
        "--hub east --kafka broker:9092 --kubeconfig east.yaml",
        "--kafka broker:9092 --db postgresql://fleet@db/fleet -o json",
        "--hub east --kafka broker:9092 --format avro --schema-registry https://registry:8081",
        "--hub east --dialect globalhub --ledger /data/ledger.db",
    ),
    "exceptions add": (
        "--policy policies/etcd-encryption -l env=lab --until 90d --reason 'risk 4711'",
        "--policy policies/etcd-encryption --cluster edge-1 --until 2030-06-30 --reason 'old disk'",
    ),
    "exceptions end": ("3 --reason 'it is mended'",),
    "exceptions list": ("--all", "--cluster edge-1 -o json"),
    "explain": ("cluster.yaml", "before.json after.json -o json"),
    "export": (
        "--hub east --kafka broker:9092 --kubeconfig east.yaml",
        "--hub east --kafka broker:9092 --once --backfill 24h",
        "--hub east --to https://rules:5000/fleet --ledger east.db --to-token-file token",
        "--hub east --dialect globalhub --ledger /data/ledger.db",
    ),
    "get": (
        "clusters -l env=prod --version 4.16",
        "compliance --compliance NonCompliant -o csv",
        "events --cluster edge-1 --since 24h",
    ),
    "hubs forget": ("east",),
    "hubs reinstate": ("east",),
    "hubs replace": ("east east-standby",),
    "hubs resync": ("--kafka broker:9092", "east --kafka broker:9092"),
    "report": (
        "",
        "--date 'last month' --timezone Europe/Oslo -o html",
        "--standard 'NIST SP 800-53' --control CM-6 --date 'last quarter'",
    ),
    "rules check": ("day2.yml --strict",),
    "rules explain": ("day2.yml --event event.json", "day2.yml --event ID --db fleetwire.db"),
    "rules forget": ("day2",),
    "rules replay": ("day2.yml --kafka broker:9092 --since 7d",),
    "rules run": ("day2.yml --kafka broker:9092 -i inventory.yml -e vars.yml",),
    "rules runners": ("-o json",),
    "rules test": ("cases.yml",),
    "rules trigger": ("day2.yml --rule 'A cluster is added' -l env=prod -e vars.yml",),
    "serve": (
        "--kafka broker:9092",
        "--kafka broker:9092 --db postgresql://fleet@db/fleet",
        "--kafka broker:9092 --access access.yaml",
    ),
    "silences add": (
        "-l env=lab --for 2h --reason 'new switches'",
        "--hub east --start 2h --for 4h --reason patching --actions skip",
    ),
    "silences end": ("3",),
    "silences list": ("--all",),
    "simulate": ("--kubeconfig test.yaml --clusters 50 --for 10m",),
    "task cancel": ("rollout-7 --hub east --kafka broker:9092 --wait",),
    "task clean-up": ("edge-1 --hub east --kafka broker:9092",),
    "task diagnose": ("edge-1 --hub east --kafka broker:9092 --wait",),
    "task patch": ("ManagedCluster/edge-1 --label env=prod --hub east --kafka broker:9092",),
    "task resync": ("--all-hubs --kafka broker:9092",),
    "task retry-provision": ("edge-1 --patch-file changes.yaml --hub east --kafka broker:9092",),
    "tail": ("--kafka broker:9092", "--kafka broker:9092 --reason NonCompliant -o json"),
}


def examples_of(command: str) -> list[str]:
    return [f"fleetwire {command} {each}".rstrip() for each in EXAMPLES.get(command, ())]
