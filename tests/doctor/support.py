import json

from typer.testing import CliRunner

from fleetwire.cli.app import build_app
from fleetwire_runtime.errors import Failure


def examine(*arguments):
    """The findings by area and check. In this process, since a start would be most of the time."""
    result = CliRunner().invoke(build_app(), ["doctor", *map(str, arguments), "-o", "json"])
    if result.exception and type(result.exception) is not Failure:
        raise result.exception
    findings = {f"{row['area']} {row['check']}": row for row in json.loads(result.stdout)}
    assert bool(result.exception) == bool(with_status("failed", findings))
    return findings


def with_status(status, findings):
    return {name: row for name, row in findings.items() if row["status"] == status}


def assert_only_fault(findings, check, *, says, fix, status="failed"):
    assert set(with_status("failed", findings)) == ({check} if status == "failed" else set())
    assert findings[check]["status"] == status
    assert says in findings[check]["detail"]
    assert fix in findings[check]["fix"]
