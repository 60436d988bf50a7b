"""The exporter of the plain pipeline: python -m benchmarks.plain_exporter HUB KAFKA KUBECONFIG

It publishes what it sees first, and then each change of a verdict. It has no ledger, so a restart
publishes everything again.
"""

import sys
import threading
import uuid
from datetime import UTC, datetime

from cloudevents.core.bindings.kafka import to_binary
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import Producer
from kubernetes import client, config, watch

POLICIES = "policy.open-cluster-management.io"
CLUSTERS = "cluster.open-cluster-management.io"
FORMAT = JSONFormat()


def compliance(policy):
    return policy.get("status", {}).get("compliant", "Unknown")


def policy_news(policy, before):
    metadata = policy["metadata"]
    root = metadata.get("labels", {}).get(f"{POLICIES}/root-policy")
    if not root or (before and compliance(before) == compliance(policy)):
        return None
    details = policy.get("status", {}).get("details") or [{}]
    latest = (details[0].get("history") or [{}])[0]
    annotations = metadata.get("annotations", {})
    return {
        "clusterName": metadata["namespace"],
        "policyName": root.partition(".")[2],
        "compliance": compliance(policy),
        "previousCompliance": before and compliance(before),
        "transition": compliance(policy),
        "message": latest.get("message", ""),
        "createdAt": latest.get("lastTimestamp", metadata["creationTimestamp"]),
        **{key: annotations.get(f"{POLICIES}/{key}") for key in ("standards", "controls")},
    }


def availability(cluster):
    conditions = cluster.get("status", {}).get("conditions", [])
    available = (each for each in conditions if each["type"] == "ManagedClusterConditionAvailable")
    return next(available, {}).get("status")


def cluster_news(cluster, before):
    if before and availability(before) == availability(cluster):
        return None
    return {"clusterName": cluster["metadata"]["name"], "available": availability(cluster)}


def follow(hub, producer, group, plural, news_of):
    objects = {}
    while True:
        try:
            listing = client.CustomObjectsApi().list_cluster_custom_object
            for event in watch.Watch().stream(listing, group, "v1", plural, resource_version="0"):
                seen = event["object"]
                key = (seen["metadata"].get("namespace"), seen["metadata"]["name"])
                if event["type"] == "DELETED":
                    objects.pop(key, None)
                    continue
                if news := news_of(seen, objects.get(key)):
                    publish(hub, producer, plural, news)
                objects[key] = seen
        except client.ApiException as error:
            if error.status != 410:
                raise


def publish(hub, producer, kind, news):
    attributes = {
        "specversion": "1.0",
        "id": str(uuid.uuid4()),
        "source": hub,
        "type": kind,
        "subject": news["clusterName"],
        "time": datetime.now(UTC),
        "datacontenttype": "application/json",
    }
    message = to_binary(CloudEvent(attributes, news), FORMAT)
    while True:
        try:
            producer.produce(
                f"plain.{hub}", message.value, news["clusterName"], headers=message.headers
            )
            break
        except BufferError:
            producer.poll(0.1)
    producer.poll(0)


def main(hub, kafka, kubeconfig):
    config.load_kube_config(kubeconfig)
    producer = Producer(
        {"bootstrap.servers": kafka, "enable.idempotence": True, "compression.type": "gzip"}
    )
    clusters = (hub, producer, CLUSTERS, "managedclusters", cluster_news)
    threading.Thread(target=follow, args=clusters, daemon=True).start()
    follow(hub, producer, POLICIES, "policies", policy_news)


if __name__ == "__main__":
    main(*sys.argv[1:])
