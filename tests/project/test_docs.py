"""The manual against the code, and against itself."""

import re

import pytest

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FAMILIES = (
    "build|crash|diverge|env|fortran|gpu|halo|heap|invariant|loop|mpi|offload|openmp|run"
    "|sanitizer|sycl|value"
)
CODE = rf"((?:{FAMILIES})\.[a-z-]{{4,}})"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_findings_page_has_exactly_the_codes_that_are_given():
    sources = [path for part in ["kernel", "cluster"] for path in (ROOT / part).rglob("*.rs")]
    given = {code for path in sources for code in re.findall(f'"{CODE}"', path.read_text())}
    listed = re.findall(rf"^\| `{CODE}`", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert set(listed) == given


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_to_every_page(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
    prose = re.sub(r"`[^`\n]*`|^    .*", "", page.read_text(), flags=re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
