"""What the manual points at must exist."""

import re

import pytest

from fleetwire.cli.reference import reference
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TESTS = {
    name
    for path in ROOT.glob("tests/**/test_*.py")
    for name in re.findall(r"def (test_\w+)", path.read_text())
}


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert set(re.findall(r"`(test_\w+)`", prose(page))) <= TESTS


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_guide_is_followed_by_a_test():
    names = {"test_" + page.stem.replace("-", "_") for page in ROOT.glob("docs/guides/*.md")}
    assert names <= TESTS


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/.-]+(?:\.py|\.yaml|/))`", prose(ROOT / "docs/architecture.md"))
    paths = [path.as_posix() for path in ROOT.glob("[!.]*/**/*")]
    paths += [path.as_posix() for path in ROOT.iterdir()]
    ends = {name: "/" + name.rstrip("/") for name in named}
    assert len(named) > 50
    assert [name for name, end in ends.items() if not any(it.endswith(end) for it in paths)] == []


def test_every_failure_scenario_has_a_test():
    scenarios = re.findall(r"\b[WPCSR]\d+\b", (ROOT / "docs/guarantees.md").read_text())
    tested = {name.split("_")[1].upper() for name in TESTS}
    assert len(set(scenarios)) == 35
    assert set(scenarios) <= tested


def test_the_settings_reference_is_up_to_date():
    assert (ROOT / "docs/settings.md").read_text() == reference(), "run `make docs`"
