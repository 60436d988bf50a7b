"""What a Policy's status means."""

import itertools

import pytest

from fleetwire_schemas.ledger import decode_state
from tests.exporter.core import words
from tests.objects import POLICY_PREFIX, ManagedCluster, Policy, moment


def replica(*templates, **options):
    return Policy(cluster="edge-1", templates=templates or ("config",), **options)


def verdicts(events):
    return [(event.body.compliance, event.body.transition) for event in events]


def test_an_event_joins_the_root_and_the_cluster(core):
    cluster_id = "00000000-0000-4000-8000-000000000001"
    root, policy = Policy(uid="root-uid"), replica().report("Compliant", 5)
    core.see(ManagedCluster(labels={"env": "prod", "clusterID": cluster_id}), root, policy)
    [event] = core.see(policy.report("NonCompliant", 9, text="violation - no quota"))
    assert event.subject == "edge-1"
    assert event.body.model_dump(mode="json") == {
        "leafHubName": "hub",
        "clusterName": "edge-1",
        "clusterId": cluster_id,
        "clusterLabels": {"env": "prod", "clusterID": cluster_id},
        "policyId": "root-uid",
        "policyNamespace": "policies",
        "policyName": "baseline",
        "reason": "PolicyStatusSync",
        "message": "NonCompliant; violation - no quota",
        "createdAt": "2026-03-01T12:00:09Z",
        "compliance": "NonCompliant",
        "previousCompliance": "Compliant",
        "transition": "NonCompliant",
        "template": "config",
        "severity": "high",
        "remediationAction": "inform",
        "standards": ["NIST SP 800-53", "CIS"],
        "categories": [],
        "controls": [],
        "object": {
            "apiVersion": POLICY_PREFIX + "v1",
            "kind": "Policy",
            "namespace": "edge-1",
            "name": "policies.baseline",
            "uid": policy.metadata["uid"],
        },
    }


def test_a_new_replica_is_unknown_and_says_so_once(core):
    policy = replica()
    [event] = core.see(policy)
    assert (event.body.compliance, event.body.previous_compliance) == ("Unknown", None)
    assert "transition" not in event.body.model_dump()
    assert core.see(policy) == []
    assert verdicts(core.see(policy.report("Pending", 5))) == [("Pending", "Pending")]


def test_a_deleted_replica_is_no_recovery_and_still_names_its_deleted_root(core):
    root, policy = Policy(uid="root-uid"), replica().report("NonCompliant", 5)
    core.see(root, policy)
    core.see_deleted(root)
    [event] = core.relist()
    assert verdicts([event]) == [("Unknown", "Removed")]
    assert (event.body.previous_compliance, event.body.policy_id) == ("NonCompliant", "root-uid")
    assert event.body.severity == "high"


def test_a_violation_that_came_and_went_is_found_in_the_history(core):
    policy = replica().report("Compliant", 5)
    core.see(policy)
    policy.report("NonCompliant", 9).report("NonCompliant", 9, text="more").report("Compliant", 9)
    assert words(core.see(policy)) == ["NonCompliant", "-", "Compliant"]


def test_past_ten_entries_the_oldest_are_lost_and_the_verdict_is_still_right(core):
    policy = replica().report("Compliant", 1)
    core.see(policy)
    for at in range(2, 17):
        policy.report("NonCompliant" if at % 2 == 0 else "Compliant", at)
    assert words(core.see(policy)) == ["-"] + ["NonCompliant", "Compliant"] * 4 + ["NonCompliant"]


def test_the_newest_entry_may_be_a_compliant_templates(core):
    policy = replica("config", "other").report("NonCompliant", 5, text="the cause")
    core.see(policy.report("NonCompliant", 6, "other"))
    [event] = core.see(policy.report("Compliant", 9, "other"))
    assert verdicts([event]) == [("NonCompliant", None)]
    assert (event.body.template, event.body.severity) == ("other", "low")
    [state] = map(decode_state, core.topic.values())
    assert (state.message, state.since) == ("NonCompliant; the cause", moment(5))


def test_entries_of_one_second_are_ordered_across_templates_by_their_names(core):
    policy = replica("config", "other").report("Compliant", 1).report("NonCompliant", 1, "other")
    core.see(policy)
    policy.report("Compliant", 9, "other").report("NonCompliant", 9)
    assert words(core.see(policy)) == ["Compliant", "NonCompliant"]


def test_entries_with_no_usable_name_keep_the_order_of_their_list(core):
    policy = replica().report("Compliant", 5).report("NonCompliant", 5).report("Compliant", 5)
    for entry in policy.detail()["history"]:
        del entry["eventName"]
    assert words(core.see(policy)) == ["Compliant", "NonCompliant", "Compliant"]
    assert core.see(policy) == []


STEPS = {
    "entry": lambda policy: policy.entry("NonCompliant; violation", 9),
    "template": lambda policy: policy.detail().update(compliant="NonCompliant"),
    "overall": lambda policy: policy.overall("NonCompliant"),
}


@pytest.mark.parametrize("order", list(itertools.permutations(STEPS)), ids="-".join)
def test_a_flip_written_in_steps_is_one_flip(core, order):
    policy = replica().report("Compliant", 5)
    core.see(policy)
    events = []
    for step in order:
        STEPS[step](policy)
        events += core.see(policy) + core.see(policy)
    assert [word for word in words(events) if word != "-"] == ["NonCompliant"]
    assert {event.body.compliance for event in events} == {"NonCompliant"}


def test_a_late_entry_is_published_and_rewinds_nothing(core):
    policy = replica().report("Compliant", 50)
    core.see(policy)
    [late] = core.see(policy.entry("NonCompliant; violation", 20))
    assert (verdicts([late]), late.body.created_at) == ([("Compliant", None)], moment(20))


def test_a_cluster_whose_clock_went_back_still_flips(core):
    policy = replica().report("Compliant", 50)
    core.see(policy)
    policy.entry("NonCompliant; violation", 20).detail()["history"].reverse()
    policy.overall("NonCompliant").detail()["compliant"] = "NonCompliant"
    assert words(core.see(policy))[-1] == "NonCompliant"
    assert core.see(policy) == []


def test_a_verdict_with_no_history_changes_by_itself(core):
    policy = replica()
    for verdict in ("Compliant", "NonCompliant", "Compliant", "NonCompliant"):
        assert verdicts(core.see(policy.overall(verdict))) == [(verdict, verdict)]


def test_a_silent_template_keeps_a_policy_from_being_compliant(core):
    policy = replica("config", "other")
    assert verdicts(core.see(policy.report("Compliant", 5))) == [("Unknown", None)]
    assert verdicts(core.see(policy.report("Compliant", 6, "other"))) == [
        ("Compliant", "Compliant")
    ]


def test_a_status_that_is_wiped_and_comes_back_repeats_no_entry(core):
    policy = replica().report("NonCompliant", 5).report("Compliant", 6)
    core.see(policy)
    assert core.see(policy.snapshot() | {"status": {}}) == core.see(policy) == []


@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        ("compliant; ok", "Compliant"),
        ("PENDING; waits", "Pending"),
        ("template-error; x", "NonCompliant"),
        ("", "NonCompliant"),
    ],
)
def test_an_entrys_verdict_is_how_its_message_begins(core, message, verdict):
    assert words(core.see(replica().entry(message, 5))) == [verdict]


def test_w12_only_the_first_dot_parts_the_roots_namespace_from_its_name(core):
    options = {"name": "cis.v1.4", "root_namespace": "sec"}
    _, event = core.see(Policy(uid="root-uid", **options), replica(**options))
    assert (event.body.policy_namespace, event.body.policy_name) == ("sec", "cis.v1.4")
    assert event.body.policy_id == "root-uid"


def test_an_edit_of_a_root_or_a_cluster_label_rewrites_one_record(core):
    root, policy, cluster = Policy(), replica().report("Compliant", 5), ManagedCluster()
    core.see(cluster, root, policy)
    for each in (root, policy):  # the propagator copies the edit to every replica
        each.metadata["annotations"][POLICY_PREFIX + "standards"] = "PCI"
    assert (core.see(root, policy), len(core.writes)) == ([], 1)
    cluster.metadata["labels"]["env"] = "prod"
    assert (words(core.see(cluster, root, policy)), len(core.writes)) == (["LabelsChanged"], 1)


@pytest.mark.parametrize(
    "definition",
    [
        {"spec": {"severity": 3}},
        {"spec": "text"},
        {"spec": 7},
        {"metadata": [1]},
        {"metadata": {"annotations": [1]}},
        {"metadata": {"annotations": {POLICY_PREFIX + "severity": 3}}},
        {},
    ],
)
def test_whatever_a_template_holds_the_policy_is_exported(core, definition):
    policy = replica().report("Compliant", 5)
    policy.spec["policy-templates"] = [{"objectDefinition": definition}]
    [event] = core.see(policy)
    assert (event.transition, event.body.severity) == ("Compliant", None)
