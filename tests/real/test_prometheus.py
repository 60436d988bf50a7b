"""The charts' alert rules under `promtool`, and in a Prometheus that scrapes our processes."""

import json
import re
import socket
from importlib import import_module

import httpx
import pytest
import yaml
from confluent_kafka import TopicPartition

from tests.deploy.charts import EVERYTHING, EXPORTER, HUB, of_kind, render
from tests.globalhub.web.support import TOKEN
from tests.objects import ManagedCluster
from tests.rules.support import IMPORTED, Bench, Target, rule
from tests.servers.kafka import KafkaServer
from tests.servers.ports import reserve_port
from tests.servers.prometheus import Prometheus, promtool
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, probe

RUNNER = f"{HUB}-rules-day-2"
TARGET_LABELS = {"job", "instance", "namespace", "service", "pod", "container", "endpoint"}
"""The Prometheus operator's. A metric's own label of such a name is renamed."""


def series(metric, values, service=HUB, instance="a", **labels):
    """One sample a minute."""
    labels |= {"namespace": "fleetwire", "service": service, "instance": instance}
    name = metric if metric == "up" else f"fleetwire_{metric}"
    pairs = ",".join(f'{label}="{value}"' for label, value in labels.items())
    return {"series": f"{name}{{{pairs}}}", "values": values}


def exporter(metric, values, **labels):
    return series(f"exporter_{metric}", values, EXPORTER, hub="east", **labels)


def bad_from_minute_10(metric, good=0, bad=1, **labels):
    return series(metric, f"{good}x9 {bad}x20 {good}x99", **labels)


LEADS = exporter("publishing", "1x130")
LED = exporter("publishing", "0x130", instance="b")
# The minute at which each fires, the one by which it is over, and series that cause that.
STORIES = {
    "ExporterDown": (12, 31, [exporter("publishing", "1x9 stale _x20 1x9"), LED]),
    "ExporterPaused": (
        *(10, 31),
        [exporter("paused", "0x9 1x20 0x9"), exporter("paused", "1x40", instance="b"), LEADS, LED],
    ),
    "WatchFailing": (15, 31, [exporter("watch_healthy", "1x9 0x20 1x9", kind="Policy"), LEADS]),
    "KafkaFailing": (16, 34, [exporter("retries_total", "_x10 1+2x19 39x9", source="kafka")]),
    "ReceiverFailing": (16, 34, [exporter("retries_total", "_x10 1+2x19 39x9", source="receiver")]),
    "EventsRefused": (10, 31, [exporter("dead_letters", "0x9 2x20 0x9")]),
    "LedgerLost": (10, 71, [exporter("baselines_total", "_x10 1x99", cause="lost")]),
    "GlobalHubDown": (15, 31, [bad_from_minute_10("up", 1, 0), series("up", "1x40", RUNNER)]),
    "HubStale": (
        *(15, 31),
        [
            series("hub_last_seen_timestamp_seconds", "0+60x9 540x20 1860+60x9", hub="east"),
            series("hub_last_seen_timestamp_seconds", "0x40", hub="west"),
            series("hub_unreadable", "1x40", hub="west"),
        ],
    ),
    "HubDegraded": (20, 31, [bad_from_minute_10("hub_degraded", hub="east")]),
    "HubOutOfSync": (25, 31, [series("hub_in_sync", "NaN NaN 1x7 0x20 1x9", hub="east")]),
    "ConsumerBehind": (
        *(25, 31),
        [
            bad_from_minute_10("consumer_lag_records", 0, 6000, consumer="c", partition=number)
            for number in (0, 1)
        ],
    ),
    "PartitionUnreadable": (13, 31, [bad_from_minute_10("consumer_unreadable", topic="t")]),
    "RecordsLost": (10, 71, [series("consumer_lost_records_total", "_x10 3x99", topic="t")]),
    "LoopStuck": (11, 31, [bad_from_minute_10("loop_stalled_seconds", 0, 20, service=RUNNER)]),
    "AlertsUnpublished": (20, 31, [bad_from_minute_10("alerts_unpublished")]),
    "AlertmanagerFailing": (15, 31, [bad_from_minute_10("alertmanager_up", 1, 0)]),
    "AccessFileBroken": (15, 31, [bad_from_minute_10("access_file_broken")]),
    "FleetEventsUnpublished": (20, 31, [bad_from_minute_10("fleet_events_unpublished")]),
    "RunnerDown": (
        *(15, 31),
        [series("up", "1x40", RUNNER), bad_from_minute_10("rules_active", 1, 0, service=RUNNER)],
    ),
    "ActionsFailed": (10, 31, [bad_from_minute_10("rules_failed_actions", service=RUNNER)]),
}


@pytest.fixture(scope="module")
def rules():
    objects = [each for chart in (EXPORTER, HUB) for each in render(chart, EVERYTHING[chart])]
    assert {EXPORTER, HUB, RUNNER} <= {it["metadata"]["name"] for it in of_kind(objects, "Service")}
    specs = [each["spec"] for each in of_kind(objects, "PrometheusRule")]
    return {"groups": [group for spec in specs for group in spec["groups"]]}


def alerts_in(rules):
    return [alert for group in rules["groups"] for alert in group["rules"]]


def test_no_metric_has_a_label_that_prometheus_would_rename():
    modules = ["fleetwire_exporter.metrics", "fleetwire_runtime.watchdog"]
    modules += [f"fleetwire_consumers.{part}.metrics" for part in ("toolkit", "globalhub", "rules")]
    values = [each for name in modules for each in vars(import_module(name)).values()]
    labels = {name for each in values for name in getattr(each, "_labelnames", ())}
    assert "hub" in labels
    assert not labels & TARGET_LABELS


@pytest.mark.slow
def test_each_alert_fires_at_its_minute_and_ends_with_its_cause(rules, tmp_path):
    def story(name, fires_at, over_at, inputs):
        firing = f'count(ALERTS{{alertname="Fleetwire{name}",alertstate="firing"}}) or vector(0)'
        checks = [
            {"expr": firing, "eval_time": f"{minute}m", "exp_samples": [{"value": count}]}
            for minute, count in ((fires_at - 1, 0), (fires_at, 1), (over_at, 0))
        ]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}

    assert {each["alert"] for each in alerts_in(rules)} == {f"Fleetwire{it}" for it in STORIES}
    tests = [story(name, *each) for name, each in STORIES.items()]
    (tmp_path / "rules.yml").write_text(json.dumps(rules))
    (tmp_path / "tests.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "tests": tests}))
    promtool("check", "rules", tmp_path / "rules.yml")
    promtool("test", "rules", tmp_path / "tests.yml")


@pytest.mark.slow
def test_real_faults_fire_the_alerts_through_real_scrapes(rules, hub_api, tmp_path, cleanup):
    kafka = cleanup.enter_context(KafkaServer())
    target = cleanup.enter_context(Target())
    target.answer = lambda _: 400
    refusing = cleanup.enter_context(socket.socket())
    refusing.bind(("127.0.0.1", 0))
    (access := tmp_path / "access.yaml").write_text("[]")
    bench = Bench(kafka, "east", tmp_path)
    bench.write(rule(IMPORTED, target.action()))

    # Events with no ledger, of which retention takes some that the runner has not read.
    bench.once()
    bench.send(*(cluster_event("east") for _ in range(3)))
    admin = kafka.admin()
    [deletion] = admin.delete_records([TopicPartition(bench.topic, 0, 2)]).values()
    deletion.result()

    hub_api.client.create(ManagedCluster("edge-1").imported(1).snapshot())
    where = ("--kafka", kafka.bootstrap)
    export = ("export", "--hub", "east", "--kubeconfig", hub_api.kubeconfig_path)
    receiver = cleanup.enter_context(Target())
    receiver.answer = lambda _: 400
    to = ("--to", receiver.url, "--ledger", tmp_path / "ledger.db", "--backfill", "3650d")
    commands = {
        EXPORTER: (*export, *where),
        "to-a-url": (*export, *to),
        HUB: (
            *("serve", *where, "--db", tmp_path / "hub.db", "--access", access),
            f"--alertmanager=http://127.0.0.1:{refusing.getsockname()[1]}",
        ),
        RUNNER: bench.command(),
    }
    ports = {name: reserve_port(until=cleanup) for name in commands}
    services = {
        name: cleanup.enter_context(
            Service(*command, "--listen", f":{ports[name]}", env={"FLEETWIRE_TOKEN": TOKEN})
        )
        for name, command in commands.items()
    }
    jobs = [
        {
            "job_name": name,
            "authorization": {"credentials": TOKEN},
            "static_configs": [
                {
                    "targets": [f"127.0.0.1:{port}"],
                    "labels": dict.fromkeys(TARGET_LABELS - {"instance"}, name)
                    | {"namespace": "fleetwire", "service": name.replace("to-a-url", EXPORTER)},
                }
            ],
        }
        for name, port in ports.items()
    ]
    at_once = [alert | {"for": "0s"} for alert in alerts_in(rules)]
    prometheus = cleanup.enter_context(
        Prometheus(jobs, {"groups": [{"name": "all", "rules": at_once}]})
    )

    def firing():
        alerts = prometheus.ask("alerts")["alerts"]
        return {each["labels"]["alertname"].removeprefix("Fleetwire"): each for each in alerts}

    def fire(*names):
        assert firing().keys() == {*names, "LedgerLost", "RecordsLost", "ActionsFailed"}

    eventually(lambda: all(probe(port, "/readyz")[0] == 200 for port in ports.values()))
    eventually(lambda: fire("AlertmanagerFailing", "EventsRefused") or True)
    assert firing()["LedgerLost"]["annotations"]["summary"].startswith("east took a new baseline")
    with httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as client:
        for port in ports.values():
            promtool("check", "metrics", text=client.get(f"http://127.0.0.1:{port}/metrics").text)

    access.write_text("- nonsense")
    kafka.kill()
    receiver.answer = lambda _: 503
    hub_api.client.create(ManagedCluster("edge-2").imported(1).snapshot())
    eventually(lambda: firing().keys() >= {"AccessFileBroken", "KafkaFailing", "ReceiverFailing"})

    for alert in alerts_in(rules):
        selectors = re.findall(r"\b(?:fleetwire_\w+|up\b)(?:\{.*?\})?", alert["expr"])
        found = [prometheus.ask("series", **{"match[]": each}) for each in selectors]
        assert all(found), alert["expr"]
        named = re.findall(r"\b(?:by|on) \((.*?)\)|\$labels\.(\w+)", json.dumps(alert))
        labels = {name for each in named for name in re.findall(r"\w+", " ".join(each))}
        assert labels <= {name for its in found for each in its for name in each}, alert["alert"]
    assert not [name for name in prometheus.ask("labels") if name.startswith("exported_")]

    for each in services.values():
        each.kill()
    eventually(lambda: firing().keys() >= {"ExporterDown", "GlobalHubDown", "RunnerDown"})
    for name, service in (("ExporterDown", EXPORTER), ("GlobalHubDown", HUB)):
        its = firing()[name]["labels"]
        assert (its.get("namespace"), its.get("service")) == ("fleetwire", service)
    [group] = prometheus.ask("rules")["groups"]
    assert {each["health"] for each in group["rules"]} == {"ok"}
