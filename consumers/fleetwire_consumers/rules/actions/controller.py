"""The API of Ansible Automation Platform's controller, and of AWX."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from fleetwire_consumers.rules.actions.base import ActionError, Rejected
from fleetwire_consumers.rules.actions.http import HttpTarget, Reply
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import format_time

log = get_logger(__name__)

ApiObject = dict[str, Any]

_PAGE_SIZE = 200
_CLOCK_SKEW = timedelta(minutes=10)
_WITH_ARTIFACTS = re.compile(r"/(workflow_)?jobs/\d+/$")
_RAN_TO_ITS_END = ("successful", "failed")


class Controller:
    def __init__(self, target: HttpTarget) -> None:
        self.target = target
        base = target.url.path.rstrip("/").removesuffix("/v2") or "/api"
        self._api = target.url.copy_with(path=f"{base}/v2/")

    def find_template(self, kind: str, name: str, organization: str) -> ApiObject:
        for template in self._each("unified_job_templates/", name=name):
            owner = _organization(template).get("name", organization)
            if (template.get("type"), template.get("name"), owner) == (kind, name, organization):
                return template
        noun = kind.replace("_", " ")
        raise Rejected(f"{self.target.name} has no {noun} {name!r} in {organization!r}")

    def prompts(self, template: ApiObject) -> ApiObject:
        return {**template, **self.get(self._launch_path(template))}

    def label_id(self, template: ApiObject, name: str) -> int:
        owner = _organization(template).get("id")
        for label in self._each("labels/", name=name):
            if (label.get("name"), label.get("organization")) == (name, owner):
                return int(label["id"])
        return int(self._created("labels/", {"name": name, "organization": owner}, "label")["id"])

    def launch(self, template: ApiObject, inputs: Mapping[str, Any]) -> ApiObject:
        job = self._created(self._launch_path(template), inputs, "job")
        kind = "workflow_job" if "workflow_job" in job else "job"
        return {"url": f"{kind}s/{job['id']}/", **job}

    def latest_job(self, template: ApiObject, marker: str, since: datetime) -> ApiObject | None:
        """Jobs cannot be filtered by their variables, so we read the recent ones."""
        recent = self._each(
            "unified_jobs/",
            unified_job_template=template["id"],
            created__gt=format_time(since - _CLOCK_SKEW),
            order_by="-id",
        )
        for job in recent:
            a_slice = job.get("launch_type") == "workflow"
            if f'"{marker}"' in str(job.get("extra_vars")) and not a_slice:
                return job
        return None

    def artifacts(self, job: ApiObject, within: Collection[int] = ()) -> ApiObject:
        """A workflow job has none. Its nodes' are merged as AWX does for a later node."""
        if "workflow_jobs/" not in job["url"]:
            if isinstance(found := job.get("artifacts") or {}, dict):
                return found
            log.warning("no_log hides a job's artifacts", job=job.get("id"))
            return {}
        merged: ApiObject = {}
        within = {*within, job["id"]}
        for child in sorted(self._ended_jobs(job), key=_end_of):
            if child["id"] not in within:
                merged |= self.artifacts(child, within)
        return merged

    def cancel(self, job: ApiObject) -> str:
        """Words that say whether it worked."""
        with suppress(ActionError):
            self._send("POST", f"{job['url']}cancel/", {}).ok()
            return "was canceled"
        return "could not be canceled"

    def get(self, path: str) -> ApiObject:
        reply = self._send("GET", path).ok()
        if not reply.fields:
            raise Rejected(f"not a reply of a controller's API: {reply.describe()}")
        return reply.fields

    def _ended_jobs(self, workflow: ApiObject) -> Iterator[ApiObject]:
        """A node may also be an approval or a sync, or have been passed over."""
        for node in self._each(f"workflow_jobs/{workflow['id']}/workflow_nodes/"):
            url = node.get("related", {}).get("job") or ""
            if not _WITH_ARTIFACTS.search(url):
                continue
            try:
                job = self.get(url)
            except Rejected as refusal:  # the workflow has succeeded all the same
                log.warning("a job's artifacts are left out", job=url, cause=str(refusal))
                continue
            if job.get("status") in _RAN_TO_ITS_END:
                yield {**job, "url": url}

    def _each(self, collection: str, **filters: Any) -> Iterator[ApiObject]:
        path = f"{collection}?{httpx.QueryParams(**filters, page_size=_PAGE_SIZE)}"
        while path:
            page = self.get(path)
            yield from page.get("results", ())
            path = page.get("next") or ""

    def _created(self, path: str, body: Mapping[str, Any], noun: str) -> ApiObject:
        reply = self._send("POST", path, body).ok()
        number = (
            reply.fields.get("job") or reply.fields.get("workflow_job") or reply.fields.get("id")
        )
        if reply.status != httpx.codes.CREATED or not isinstance(number, int):
            raise Rejected(
                f"no {noun} was made: {self.target.name} answered {reply.status}, "
                f"where 201 and a {noun} id are needed"
            )
        return {**reply.fields, "id": number}

    def _send(self, method: str, path: str, body: object = None) -> Reply:
        # Whatever host a reply names, the token goes only to ours.
        url = self._api.copy_with(raw_path=self._api.join(path).raw_path)
        return self.target.send_json(method, url, body)

    @staticmethod
    def _launch_path(template: ApiObject) -> str:
        path = template.get("related", {}).get("launch")
        return str(path or f"{template['type']}s/{template['id']}/launch").rstrip("/") + "/"


def _end_of(job: ApiObject) -> tuple[datetime, int]:
    """As text, a time with no fraction would sort after the rest of its second."""
    finished = job.get("finished")
    end = datetime.fromisoformat(finished) if finished else datetime.max.replace(tzinfo=UTC)
    return end, job["id"]


def _organization(template: ApiObject) -> ApiObject:
    return template.get("summary_fields", {}).get("organization") or {}
