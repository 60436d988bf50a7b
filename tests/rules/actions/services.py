"""Stand-ins that hold a client to the published contracts of Splunk and ServiceNow."""

import base64
import json
import uuid

from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import TOKEN

BASIC = "Basic " + base64.b64encode(f"robot:{TOKEN}".encode()).decode()


class Collector(StandIn):
    """Splunk's HTTP Event Collector."""

    def __init__(self):
        super().__init__()
        self.indexed = []
        self.largest_body = 1_000_000
        self.polls_until_acked = None

    def answer(self, request):
        if request.headers["Authorization"] != f"Splunk {TOKEN}":
            return 403, {"text": "Invalid token", "code": 4}
        if self.polls_until_acked is not None and not request.headers["X-Splunk-Request-Channel"]:
            return 400, {"text": "Data channel is missing", "code": 10}
        if request.path == "/services/collector/ack":
            self.polls_until_acked -= 1
            return 200, {"acks": {str(n): not self.polls_until_acked for n in request.json["acks"]}}
        if (request.method, request.path) != ("POST", "/services/collector/event"):
            return 404, {"text": "Not found", "code": 404}
        if len(request.body) > self.largest_body:
            return 413, "Content too large"
        for number, record in enumerate(map(json.loads, request.body.splitlines())):
            if record.get("index", "main") not in ("main", "fleet"):
                return 400, {
                    "text": "Incorrect index",
                    "code": 7,
                    "invalid-event-number": number + 1,
                }
            if not record.get("event"):
                return 400, {"text": "Blank event", "code": 13, "invalid-event-number": number}
            if any(isinstance(value, dict) for value in record.get("fields", {}).values()):
                return 400, {"text": "Bad fields", "code": 15, "invalid-event-number": number}
            self.indexed.append(record)
        ack = {} if self.polls_until_acked is None else {"ackId": 0}
        return 200, {"text": "Success", "code": 0, **ack}


class ServiceNow(StandIn):
    """The Table API for incidents, and the Identification and Reconciliation API."""

    def __init__(self):
        super().__init__()
        self.incidents = []
        self.items = {}
        self.queryable = {"correlation_id", "active"}

    def answer(self, request):
        logins = {request.headers["Authorization"], request.headers["x-sn-apikey"]}
        if not logins & {BASIC, f"Bearer {TOKEN}", TOKEN}:
            return 401, {"error": {"message": "User Not Authenticated"}}
        if {request.headers["Accept"], request.headers["Content-Type"]} != {"application/json"}:
            return 406, {"error": {"message": "Not JSON"}}
        match request.method, request.path.removeprefix("/api/now/").split("/"):
            case "GET", ["table", "incident"]:
                return 200, {"result": self._find(request.query)}
            case "POST", ["table", "incident"]:
                number = f"INC{len(self.incidents) + 1:07}"
                new = {"sys_id": uuid.uuid4().hex, "number": number, "state": "1", "notes": []}
                self.incidents.append(new | {"active": "true"})
                return self._write(self.incidents[-1], request.json, 201)
            case "PATCH", ["table", "incident", sys_id]:
                [incident] = [each for each in self.incidents if each["sys_id"] == sys_id]
                return self._write(incident, request.json, 200)
            case "POST", ["identifyreconcile"]:
                source = request.query.get("sysparm_data_source")
                items = [self._reconcile(item, source) for item in request.json["items"]]
                return 200, {"result": {"items": items}}
        return 400, {"error": {"message": "Requested URI does not represent any resource"}}

    def _find(self, query):
        terms = [term.split("=", 1) for term in query["sysparm_query"].split("^")]
        valid = [(name, value) for name, value in terms if name in self.queryable]
        return [
            {name: incident.get(name, "") for name in query["sysparm_fields"].split(",")}
            for incident in self.incidents
            if all(incident.get(name) == value for name, value in valid)
        ]

    def _write(self, incident, values, status):
        if values.get("state") == "6" and not (values["close_code"] and values["close_notes"]):
            return 403, {"error": {"message": "Resolution code and notes are mandatory"}}
        if "work_notes" in values:
            incident["notes"].append(values.pop("work_notes"))
        incident.update(values)  # a resolved incident stays active until it is closed
        incident["correlation_id"] = incident.get("correlation_id", "")[:100]
        return status, {"result": incident}

    def _reconcile(self, item, source):
        if source != "Fleetwire":
            return {"sysId": "Unknown", "errors": [{"error": "INVALID_INPUT_DATA"}]}
        key = item["sys_object_source_info"]["source_native_key"]
        operation = "UPDATE" if key in self.items else "INSERT"
        self.items[key] = item
        return {"sysId": uuid.uuid4().hex, "operation": operation}
