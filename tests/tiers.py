"""`--no-servers`, for `make quick`: a test that asks for a server is left to `make test`."""

import pytest

_REASON = "needs a server"
_servers_allowed = True


def need_server():
    """Called by whatever starts or downloads one, so that no test has to be marked."""
    if not _servers_allowed:
        pytest.skip(_REASON)


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="leave out the tests that need one")


def pytest_configure(config):
    global _servers_allowed
    _servers_allowed = not config.getoption("--no-servers")


def pytest_report_teststatus(report):
    """Counts them apart, so that a real skip stands out."""
    if report.skipped and _REASON in str(report.longrepr):
        return "left to `make test`", "", ""
    return None
