"""`--quick`, for `make quick`: a test that asks for a server is left to `make test`."""

from unittest import SkipTest

_REASON = "needs a server"
quick = False
forks = False
"""Set by the fixture `forked_commands`."""


def need_server():
    """Called by whatever starts or downloads one, so that no test has to be marked."""
    if quick:
        raise SkipTest(_REASON)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that need a server")


def pytest_configure(config):
    global quick
    quick = config.getoption("--quick")


def pytest_report_teststatus(report):
    """Counts them apart, so that a real skip stands out."""
    if report.skipped and _REASON in str(report.longrepr):
        return "left to `make test`", "", ""
    return None
