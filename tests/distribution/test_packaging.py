import re
import sys
import tarfile
import zipfile

import pytest
import requests
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.support.installation import ROOT, Installation

pytestmark = pytest.mark.full

LAUNCHER = """
import escalations, loose_ends_client, pathlib
from loose_ends.ops.cli import main

for package in (escalations, loose_ends_client):
    assert pathlib.Path(package.__file__).parent.parent.samefile(pathlib.Path(__file__).parent)
main()
"""


def keep_what_docker_would_send(source, context):
    for name in re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(context / name)
    return context


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_built_from_the_sdist_serves_its_pages_and_styles_outside_the_checkout(tmp_path):
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path))
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (unpacked,) = (tmp_path / "source").iterdir()
    source = keep_what_docker_would_send(unpacked, tmp_path / "context")
    (wheel,) = WheelBuilder(str(source)).build(directory=str(tmp_path), versions=["standard"])
    installed = tmp_path / "installed"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    packages = {path.name for path in installed.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"escalations", "loose_ends", "transactions", "reviewers", "loose_ends_client"}
    for assets in ("static", "templates"):
        assert files_in(installed / "loose_ends" / assets) == files_in(ROOT / assets)

    (installed / "launcher.py").write_text(LAUNCHER)
    with Installation(
        tmp_path, command="web", executable=(sys.executable, installed / "launcher.py")
    ) as site:
        page = requests.get(site.start().url)
        assets = re.findall(r'"(/static/[^"]+)"', page.text)
        assert page.status_code == 200 and any(".css" in asset for asset in assets)
        assert {requests.get(site.url + asset).status_code for asset in assets} == {200}
        assert site.stop() == 0
        assert site.postgres() is None
