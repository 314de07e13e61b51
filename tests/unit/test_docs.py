"""Every relative link in our Markdown, and every path of a page that other files name, leads somewhere."""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FOLDERS = ["docs", "src", "shared", "edge", "writer", "deploy", "k8s", "loadtest"]
FILES = [
    path
    for path in [*CHECKOUT.iterdir(), *(each for name in FOLDERS for each in (CHECKOUT / name).rglob("*"))]
    if path.is_file() and not {"node_modules", "__pycache__"} & set(path.parts)
]
PAGES = sorted([*(path for path in FILES if path.suffix == ".md"), *CHECKOUT.glob("tests/**/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_every_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`'s c\n[1](#a-bs-c) [2](page.md#d) [3](gone.md)\n```sh\n# d\n```\n")
    assert list(broken_links(page)) == ["page.md#d", "gone.md"]


def test_the_readme_leads_to_every_page():
    readme = (CHECKOUT / "README.md").read_text("utf-8")
    pages = {str(page.relative_to(CHECKOUT)) for page in CHECKOUT.glob("docs/**/*.md")}
    assert pages == set(re.findall(r"\]\((docs/[^)#]+\.md)", readme))


def test_the_pages_that_comments_and_messages_name_exist():
    sources = [path for path in FILES if path.suffix in (".py", ".lua", ".js", ".md", ".yaml", ".toml")]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and [name for name in named if not (CHECKOUT / name).exists()] == []
