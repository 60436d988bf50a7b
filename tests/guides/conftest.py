import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.guides.terminal import Terminal
from tests.servers import fetch
from tests.servers.ports import reserve_port
from tests.support import ROOT


@pytest.fixture(scope="session")
def programs():
    prefixes = (fetch.kubectl(), fetch.chart_tools(), fetch.postgres())
    return [Path(sys.executable).parent, *(prefix / "bin" for prefix in prefixes)]


@pytest.fixture
def terminal(tmp_path, programs):
    """In a folder that passes for a checkout. A test that fails shows all that was printed."""
    for name in ("consumers", "deploy", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    with closing(Terminal(tmp_path, programs)) as terminal:
        yield terminal
    print(terminal.output)
    assert "Traceback" not in terminal.output


@pytest.fixture
def free_port():
    with ExitStack() as reserved:
        yield lambda: reserve_port(reserved)
