"""Check that the docs name what the program has, quote files exactly, and have no broken links."""

import re

import pytest
from django.core.management import BaseCommand, ManagementUtility

from loose_ends.core import environment
from loose_ends.ops import cli
from tests.support.installation import ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}
MANUAL = "\n".join(PAGES.values())


def options(command):
    return set(re.findall(r"--[a-z-]+", command.create_parser("loose-ends", "command").format_usage()))


# The options of `migrate` are Django's.
@pytest.mark.parametrize("name", sorted(set(re.findall(r"^  ([a-z-]+)  ", cli.HELP, re.M)) - {"migrate"}))
def test_every_command_is_shown_with_all_its_options(name):
    shown = " ".join(re.findall(rf"(?:`|loose-ends ){name}\b[^`\n]*", MANUAL))
    ours = options(ManagementUtility().fetch_command(name.replace("-", "_"))) - options(BaseCommand())
    assert shown and [option for option in ours if option not in shown] == []


def test_every_variable_that_is_read_is_described():
    read = {name for name in environment.asked_for if not name.startswith("_")}
    assert "LOOSE_ENDS_BASE_URL" in read and {name for name in read if name not in MANUAL} == set()


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(text)):
            target = (page.parent / link).resolve() if link else page
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append((page.name, link, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert [page for page in others if f"]({page.relative_to(ROOT)})" not in PAGES[readme]] == []


def test_code_that_follows_a_link_to_a_source_file_is_in_that_file():
    """A quote that begins as the file does must be the whole file. Any other may be an excerpt."""
    link_then_code = r"\]\(([^)]+\.(?:py|ts))\)(?:[^\n]|\n(?!\n))*\n\n```(?:python|ts)\n(.*?)```"
    quoted = []
    for page, text in PAGES.items():
        for link, code in re.findall(link_then_code, text, re.DOTALL):
            source = (page.parent / link).read_text()
            is_whole = code.splitlines()[0] == source.splitlines()[0]
            assert code == source if is_whole else code in source, f"{page.name} misquotes {link}."
            quoted.append((page.name, link))
    assert {("README.md", "examples/checkout.py"), ("client.md", "../examples/checkout.py")} <= set(quoted)


def test_every_source_path_that_is_named_exists():
    named = re.findall(
        r"`((?:client|escalations|loose_ends|reviewers|tests|transactions)/[a-z_/.]*)`", MANUAL
    )
    assert named and [path for path in named if not (ROOT / path).exists()] == []
