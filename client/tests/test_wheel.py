import subprocess
import sys
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

PROGRAM = """
import importlib.util, sys
sys.path.insert(0, sys.argv[1])
from loose_ends_client import LooseEnds
from loose_ends_client.testing import fake_loose_ends

client = LooseEnds()
with fake_loose_ends(client):
    print(client.escalate("key", "title").state, importlib.util.find_spec("django"))
"""


def needed_by(package):
    for requirement in map(Requirement, package.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            found = distribution(requirement.name)
            assert found.version in requirement.specifier
            yield found
            yield from needed_by(found)


def test_the_wheel_works_with_only_what_it_declares(tmp_path):
    [wheel] = WheelBuilder(str(Path(__file__).parent.parent)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    assert (site / "loose_ends_client" / "py.typed").exists()

    # Linked in from this environment, so that the test needs no network.
    [metadata] = site.glob("*.dist-info")
    for package in needed_by(Distribution.at(metadata)):
        for name in {file.parts[0] for file in package.files} - {".."}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
    printed = subprocess.check_output([sys.executable, "-I", "-S", "-c", PROGRAM, site], text=True)
    assert printed == "open None\n"
