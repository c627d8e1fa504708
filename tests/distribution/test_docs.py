"""The manual names what the program has."""

import re

import pytest
from django.core.management import BaseCommand, ManagementUtility

from loose_ends.core import environment
from loose_ends.ops import cli
from tests.support.installation import ROOT

MANUAL = "\n".join(path.read_text() for path in sorted((ROOT / "docs").glob("*.md")))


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
