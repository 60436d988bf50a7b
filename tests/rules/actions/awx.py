"""A stand-in for the controller of Ansible Automation Platform, or AWX."""

import json
from urllib.parse import urlencode

from tests.rules.actions.services import BASIC
from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import TOKEN

PROMPTS = {
    "limit": "ask_limit_on_launch",
    "extra_vars": "ask_variables_on_launch",
    "job_tags": "ask_tags_on_launch",
    "labels": "ask_labels_on_launch",
}


class Awx(StandIn):
    """Has a template "day 2" of each kind in two organizations, on pages of one."""

    def __init__(self, base="/api/v2/"):
        super().__init__()
        self.base = base
        self.prompts = dict.fromkeys(PROMPTS.values(), True)
        self.statuses = ["pending", "successful"]
        self.on_launch = lambda reply: reply
        self.jobs = []
        self.labels = []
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
            case "GET", ["jobs" | "workflow_jobs", number]:
                job = self.jobs[int(number) - 1]
                job["status"] = self.statuses.pop(0) if self.statuses[1:] else self.statuses[0]
                return 200, job | {"artifacts": {"configured": True}}
            case "POST", ["jobs" | "workflow_jobs", number, "cancel"]:
                self.jobs[int(number) - 1]["status"] = "canceled"
                return 202, ""
        return 404, {"detail": "Not found."}

    def _launch(self, template, inputs):
        kind = template["type"].removesuffix("_template")
        ignored = {k: v for k, v in inputs.items() if not self.prompts.get(PROMPTS.get(k))}
        if self.prompts.get("survey_enabled"):
            ignored.pop("extra_vars", None)
        if ignored and kind == "workflow_job":
            return 400, {name: ["Field is not configured to prompt on launch."] for name in ignored}
        number = len(self.jobs) + 1
        job = {
            **{name: value for name, value in inputs.items() if name not in ignored},
            "id": number,
            "url": f"{self.base}{kind}s/{number}/",
            "status": "new",
            "unified_job_template": template["id"],
            "extra_vars": json.dumps(inputs.get("extra_vars", {})),
        }
        self.jobs.append(job)
        return 201, {**job, kind: number, "ignored_fields": ignored}

    def _page(self, request, records, field):
        found = [each for each in records if str(each[field]) == request.query[field]]
        page = int(request.query.get("page", 1))
        following = f"{request.path}?{urlencode(request.query | {'page': page + 1})}"
        return 200, {
            "results": found[page - 1 : page],
            "next": following if found[page:] else None,
        }
