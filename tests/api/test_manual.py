"""The manual's pages agree with each other."""

import re

import pytest

from ppcore.config.loader import shipped_configs
from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*/*.md")]
CODE_BLOCK = re.compile(r"```\w*\n(.*?)```", re.DOTALL)


def commands(page):
    """The lines of its code blocks, without their comments."""
    blocks = CODE_BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    return [line.partition(" #")[0].strip() for block in blocks for line in block.splitlines()]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_chinese_readme_has_the_english_ones_commands():
    assert commands("README_cn.md") == commands("README.md") != []


def test_both_readmes_recommend_the_same_shipped_configs():
    english, chinese = (
        set(re.findall(r"-c (\w+)", (ROOT / page).read_text(encoding="utf-8")))
        for page in ("README.md", "README_cn.md")
    )
    assert english == chinese and "quick" in english and english <= shipped_configs().keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []
