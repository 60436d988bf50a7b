"""Secrets in hub objects, tasks and variables stay where they are, while everything fails."""

import base64
import logging
import re
import sys

import yaml

from fleetwire_consumers.rules.actions import action_names
from fleetwire_schemas.tasks import Action
from tests.rules.actions.stand_in import StandIn
from tests.support import fleetwire, fleetwire_json, read_topic

# No pattern would tell these from other words, so only keeping them out can pass.
ON_HUB, IN_TASK, IN_VARIABLE, REFUSED = (f"{it}marmalade" for it in ("hub", "task", "var", "held"))
RAW = "- objectDefinition:\n    kind: Secret\n    stringData:\n      a: {}\n"


def secret(site, text, name="plain"):
    return site.config(name) | {"kind": "Secret", "stringData": {"a": text}}


def plant_on_the_hub(site):
    failed = site.failed_install(
        provisioning={"installerEnv": [{"name": "DB_PASS", "value": ON_HUB}]}
    )
    attempt = {"attempt": 0, "stage": "failed", "installLog": f"oc login -u admin -p {ON_HUB}"}
    labels = {"labels": {"hive.openshift.io/cluster-deployment-name": site.hub}}
    site.owned_by(
        failed, "ClusterProvision", "a", failed["apiVersion"], metadata=labels, spec=attempt
    )
    noted = site.failed_install("noted")
    note = {"metadata": {"annotations": {"example.com/password": ON_HUB}}}
    site.client.patch("ClusterDeployment", "noted", note, site.hub)
    config = site.client.create(site.config(colour=ON_HUB))
    return failed, noted, config, site.client.create(secret(site, ON_HUB))


def send_failing_tasks(site):
    failed, noted, config, theirs = plant_on_the_hub(site)
    work = site.config("work") | {"apiVersion": "work.open-cluster-management.io/v1"}
    work = site.client.create(work | {"kind": "ManifestWork", "data": {"raw": RAW.format(ON_HUB)}})
    wrong_label = {"metadata": {"labels": {"a": f"{IN_TASK}?"}}}
    mislabelled = site.config("label")
    mislabelled["metadata"] |= wrong_label["metadata"]
    allowed = {"allow_secrets": True}
    failures = {
        site.ask("patch", work, {"metadata": {"bogus": 1}}).id: 'unknown field "metadata.bogus"',
        site.ask("patch", config, {"bogus": 1}).id: 'unknown field "bogus"',
        site.ask("patch", config, wrong_label).id: "metadata.labels: invalid value",
        site.ask("patch", theirs, {"data": {"b": [IN_TASK]}}, **allowed).id: "Secret.data",
        site.desire("apply", mislabelled).id: "metadata.labels: invalid value",
        site.desire("apply", site.config("type", a=[IN_TASK])).id: ".data.a: expected string",
        site.desire("apply", site.config(colour=IN_TASK)).id: ".data.colour: conflict with",
        site.desire("apply", secret(site, [IN_TASK], "new"), **allowed).id: ".stringData.a",
        site.desire("delete", theirs).id: "delete-any",
        site.ask("retry-provision", failed).id: "DB_PASS looks like a credential",
        site.ask("retry-provision", noted).id: "example.com/password looks like a credential",
        site.ask("retry-provision", site.failed_install("plain"), wrong_label).id: "invalid value",
        site.ask("diagnose", config).id: "only for Hive",
        site.ask("clean-up", config).id: "only for Hive",
        site.ask("resync", requires=site.target(config, uid="other")).id: "has the uid",
        site.ask("cancel", cancels="nothing").id: "has no task",
    }
    return failures, site.ask("diagnose", failed)


def failing_actions(site, url):
    """By name. Each is given secrets, and the server repeats all that it is sent."""
    both, login = "{{ db_password }} {{ plain }}", {"url": url, "token": "{{ api_token }}"}
    job = {"name": both, "organization": "a", "job_args": {"extra_vars": {"a": both}}}
    return {
        "webhook": login | {"body": "x" * 390 + "{{ plain }}"},
        "kafka": {"topic": "missing", "body": both},
        "hub_task": {"task": "apply", "hub": site.hub, "manifests": [secret(site, both)]},
        "alertmanager": login | {"labels": {"alertname": both}},
        "splunk": login | {"event": both},
        "slack": {"url": url + "/{{ api_token }}", "text": both},
        "servicenow_incident": login | {"key": "a", "short_description": both},
        "servicenow_cmdb": login | {"key": "a", "data_source": "a", "values": {"name": both}},
        "run_job_template": job,
        "run_workflow_template": job,
        "run_module": {"name": "fail", "module_args": {"msg": both}},
        "run_playbook": {"name": "fail.yml", "extra_vars": {"said": both}},
    }


class Parrot(StandIn):
    def answer(self, request):
        return 400, f"{request.body.decode()} {request.path} {request.query} {request.headers}"


def run_failing_rules(site, database):
    folder = site.folder
    (folder / "hosts").write_text(
        f"a ansible_connection=local ansible_python_interpreter={sys.executable}"
    )
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"fail": {"msg": "{{ said }}"}}]}
    (folder / "fail.yml").write_text(yaml.safe_dump([play]))
    variables = {"db_password": f'{IN_VARIABLE} "ü"\n1', "plain": f"{IN_VARIABLE}2"}
    (folder / "vars.yml").write_text(yaml.safe_dump(variables))
    with Parrot() as parrot:
        actions = failing_actions(site, parrot.url)
        assert actions.keys() == set(action_names())
        rules = [
            {"name": name, "condition": True, "action": {name: arguments | {"retries": 0}}}
            for name, arguments in actions.items()
        ]
        source = {"eda.builtin.range": {"limit": 1}}
        ruleset = {"name": "all", "hosts": "all", "sources": [source], "rules": rules}
        (folder / "rules.yml").write_text(
            yaml.safe_dump([ruleset | {"match_multiple_rules": True}])
        )
        ran = fleetwire(
            *("rules", "run", folder / "rules.yml", "-e", folder / "vars.yml", "-E", "api_token"),
            *("-i", folder / "hosts", "--kafka", site.kafka.bootstrap, "--db", database),
            *("--controller-url", parrot.url, "--log-level", "debug", "--once"),
            env={"api_token": f"{IN_VARIABLE}3", "EDA_CONTROLLER_TOKEN": f"{IN_VARIABLE}4"},
        )
    failed = fleetwire_json("actions", "list", "--db", database)
    assert {each["action"] for each in failed if each["status"] == "failed"} == actions.keys()
    return ran.stdout + ran.stderr


def planted_in(text):
    """A part of one counts too, and so does its base64."""
    encoded = [base64.b64encode(each.encode()).decode()[:12] for each in (ON_HUB, IN_TASK)]
    return set(re.findall("|".join([r"(?:hub|task|var|held)marm", *map(re.escape, encoded)]), text))


def test_no_secret_reaches_a_log_a_database_or_a_topic(clean_kafka, site, caplog):
    caplog.set_level(logging.DEBUG, "fleetwire_exporter")
    database = site.folder / "fleetwire.db"
    failures, diagnosis = send_failing_tasks(site)
    manifest = yaml.safe_dump(secret(site, REFUSED))
    logs = fleetwire("apply", "-f", "-", *site.flags, input=manifest, expect=1).stderr
    site.once(
        *(f"{kind}:*" for kind in ("ConfigMap", "Secret", "ManifestWork", "ClusterDeployment"))
    )

    results = site.results()
    assert {results[each].action for each in failures} == set(Action)
    for task, words in failures.items():
        assert not results[task].succeeded
        assert words in results[task].message
    assert "oc login -u admin -p [redacted]" in results[diagnosis.id].output

    site.desire("apply", secret(site, IN_TASK, "unanswered"), allow_secrets=True)
    logs += run_failing_rules(site, database)
    serve = ("serve", "--kafka", site.kafka.bootstrap, "--db", database, "--once")
    logs += fleetwire(*serve, "--log-level", "debug").stderr
    assert len(fleetwire_json("get", "tasks", "--db", database)) == len(failures) + 2

    places = {"logs": logs + caplog.text}
    for file in site.folder.glob("fleetwire.db*"):
        places[file.name] = file.read_text(errors="replace")
    for topic in (each for each in site.kafka.topics() if not each.startswith("__")):
        records = read_topic(site.kafka.bootstrap, topic)
        places[topic] = str([(each.key(), each.value(), each.headers()) for each in records])
    found = {name: planted for name, text in places.items() if (planted := planted_in(text))}
    assert found == {site.tasks_topic: {"taskmarm"}}
