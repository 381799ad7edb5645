import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[2]
PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def local_links(page):
    targets = (span.attrGet("href") or span.attrGet("src") for span in spans(page))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    headings = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in local_links(page) if not resolves(link)] == []


def test_the_readme_lists_every_page():
    listed = {PROJECT / link for link in local_links(PROJECT / "README.md")}
    assert set(PROJECT.glob("docs/*.md")) - listed == set()


@pytest.mark.parametrize("name", ["architecture.md", "contributing.md", "papers.md"])
def test_the_code_that_a_map_names_exists(name):
    words = [span.content for span in spans(PROJECT / "docs" / name) if span.type == "code_inline"]
    paths = [word for word in words if re.fullmatch(r"[\w.]+(/[\w.-]+)+", word) and not word.startswith(".venv")]
    roots = PROJECT, PROJECT / "src/egodepth"
    assert paths and [path for path in paths if not any((root / path).exists() for root in roots)] == []
