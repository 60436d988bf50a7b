"""A stand-in for the controller of Ansible Automation Platform, or AWX."""

import json
from urllib.parse import urlencode

from tests.rules.actions.services import BASIC
from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import TOKEN

FINISHED = "2026-03-01T12:00:00.500000Z"
PROMPTS = {
    "limit": "ask_limit_on_launch",
    "extra_vars": "ask_variables_on_launch",
    "job_tags": "ask_tags_on_launch",
    "labels": "ask_labels_on_launch",
}


class Awx(StandIn):
    """Has a template "day 2" of each kind in two organizations, on pages of one.

    Its objects have only fields that AWX's serializers give.
    """

    def __init__(self, base="/api/v2/"):
        super().__init__()
        self.base = base
        self.prompts = dict.fromkeys(PROMPTS.values(), True)
        self.statuses = ["pending", "successful"]
        self.on_launch = lambda reply: reply
        self.jobs = []
        self.labels = []
        self.artifacts = {"configured": True}
        self.nodes = [node(1000, {"configured": True})]
        self.sliced = False
        self.hidden = set()
        self._by_id, self._nodes = {}, {}
        kinds = ("job_template", "workflow_job_template")
        places = [(kind, owner) for owner in ("Other", "Default") for kind in kinds]
        self.templates = [
            {
                "id": number,
                "type": kind,
                "name": "day 2",
                "summary_fields": {"organization": {"id": len(owner), "name": owner}},
                "related": {"launch": f"{base}{kind}s/{number}/launch/"},
            }
            for number, (kind, owner) in enumerate(places)
        ]

    def answer(self, request):
        if request.headers["Authorization"] not in (f"Bearer {TOKEN}", BASIC):
            return 401, {"detail": "Authentication credentials were not provided."}
        if not request.path.endswith("/"):
            return 301, "", {"Location": request.path + "/"}
        match request.method, request.path.removeprefix(self.base).split("/")[:-1]:
            case "GET", ["unified_job_templates"]:
                return self._page(request, self.templates, "name")
            case "GET", ["unified_jobs"]:
                return self._page(request, self.jobs[::-1], "unified_job_template")
            case "GET", ["labels"]:
                return self._page(request, self.labels, "name")
            case "POST", ["labels"]:
                self.labels.append({"id": len(self.labels) + 1, **request.json})
                return 201, self.labels[-1]
            case "GET", [_, _, "launch"]:
                return 200, self.prompts
            case "POST", [_, number, "launch"]:
                return self.on_launch(self._launch(self.templates[int(number)], request.json))
            case "GET", ["jobs" | "workflow_jobs" as kind, number] if job := self._job(
                kind, number
            ):
                if job["launch_type"] == "manual":
                    job["status"] = self.statuses.pop(0) if self.statuses[1:] else self.statuses[0]
                return (
                    (403, {"detail": "No permission."}) if job["id"] in self.hidden else (200, job)
                )
            case "GET", ["workflow_jobs" as kind, number, "workflow_nodes"] if self._job(
                kind, number
            ):
                return self._page(request, [_node(job) for job in self._nodes[int(number)]])
            case "POST", [kind, number, "cancel"] if job := self._job(kind, number):
                job["status"] = "canceled"
                return 202, ""
        return 404, {"detail": "Not found."}

    def _launch(self, template, inputs):
        kind = template["type"].removesuffix("_template")
        ignored = {k: v for k, v in inputs.items() if not self.prompts.get(PROMPTS.get(k))}
        if self.prompts.get("survey_enabled"):
            ignored.pop("extra_vars", None)
        if ignored and kind == "workflow_job":
            return 400, {name: ["Field is not configured to prompt on launch."] for name in ignored}
        kind = "workflow_job" if self.sliced else kind
        number = len(self.jobs) + 1
        job = self._made(number, kind, self.nodes if kind == "workflow_job" else self.artifacts)
        job |= {name: inputs[name] for name in inputs.keys() - ignored.keys() - {"labels"}}
        labels = [self.labels[each - 1] for each in inputs.get("labels", ())]
        job |= {
            "launch_type": "manual",
            "status": "new",
            "finished": None,
            "unified_job_template": template["id"],
            "extra_vars": json.dumps(inputs.get("extra_vars", {})),
            "summary_fields": {"labels": {"count": len(labels), "results": labels}},
        }
        self.jobs.append(job)
        return 201, {kind: number, "ignored_fields": ignored, **job}

    def _made(self, number, kind, has, **fields):
        """A workflow job has nodes, and only a plain job has artifacts."""
        job = {"id": number, "type": kind, "url": f"{self.base}{kind}s/{number}/"}
        job |= {"launch_type": "workflow", "status": "successful", "finished": FINISHED, **fields}
        if kind == "job":
            job["artifacts"] = has
        elif kind == "workflow_job":
            self._nodes[number] = [node and self._made(**node) for node in has]
        self._by_id[number] = job
        return job

    def _job(self, collection, number):
        job = self._by_id.get(int(number))
        return job if job and f"{job['type']}s" == collection else None

    def _page(self, request, records, field=None):
        found = [each for each in records if not field or str(each[field]) == request.query[field]]
        page = int(request.query.get("page", 1))
        following = f"{request.path}?{urlencode(request.query | {'page': page + 1})}"
        return 200, {
            "count": len(found),
            "results": found[page - 1 : page],
            "next": following if found[page:] else None,
        }


def node(number, has, kind="job", **fields):
    """What a node ran: a job and its artifacts, or a workflow job and its nodes."""
    return {"number": number, "kind": kind, "has": has, **fields}


def _node(job):
    if job is None:
        return {"job": None, "do_not_run": True, "related": {}, "summary_fields": {}}
    summary = {name: job[name] for name in ("id", "type", "status")}
    return {"job": job["id"], "related": {"job": job["url"]}, "summary_fields": {"job": summary}}
