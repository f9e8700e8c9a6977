import re
from pathlib import Path

import pytest

import kgml

ROOT = Path(__file__).resolve().parent.parent
PAGE = (ROOT / "docs" / "reference/python.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", kgml.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(kgml, name).__doc__
    assert re.search(rf"`(kgml\.)?{name}\b", PAGE)


def test_the_pages_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["scores"].columns.tolist() == ["prediction", "p_no", "p_yes"]
    assert '<div class="verdict helped">' in names["result"]._repr_html_()
    assert (tmp_path / "model" / "report.html").is_file()


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda p: p.name
)
def test_links_between_pages_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", each).replace(" ", "-").lower() for each in headings}

    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        path = page.parent / name if name else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(link)
    assert broken == []


def test_the_manuals_index_lists_every_page():
    index = (ROOT / "docs" / "README.md").read_text(encoding="utf-8")
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/*/*.md")]
    assert pages
    assert [page for page in pages if f"({page})" not in index] == []
