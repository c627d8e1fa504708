"""Every release's database upgrades to this version, and keeps everything."""

import subprocess
import sys

import pytest

from tests.support.installation import ROOT
from tests.support.sizes import size
from tests.upgrade import releases

pytestmark = pytest.mark.full

STORED = [each.name for each in releases.stored()]


def run(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "tests.upgrade", *arguments],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-5000:]


# `make test-all` comes before a release, and also tries the recording of the version that is not yet stored.
@pytest.mark.parametrize("version", sorted(size(small=STORED, full={*STORED, releases.VERSION})))
def test_a_release_keeps_its_migrations_and_its_database_is_upgraded_whole(version, tmp_path):
    folder = releases.FOLDER / version
    if folder not in releases.stored():
        run("record", folder := tmp_path)
    edited = releases.edited_migrations(releases.read(folder))
    assert edited == [], f"Installations of {version} have run these. Add a migration instead."
    run("replay", folder)


def test_an_edited_or_renamed_migration_is_noticed_and_a_new_one_is_not(tmp_path):
    folder = tmp_path / "app" / "migrations"
    folder.mkdir(parents=True)
    for name in ("0001_kept", "0002_edited", "0003_renamed"):
        (folder / f"{name}.py").write_text(name)
    release = {"migrations": releases.migrations(tmp_path)}
    (folder / "0002_edited.py").write_text("other")
    (folder / "0003_renamed.py").rename(folder / "0004_new.py")
    assert releases.edited_migrations(release, tmp_path) == [
        "app/migrations/0002_edited.py",
        "app/migrations/0003_renamed.py",
    ]


@pytest.mark.parametrize(
    ("now", "is_same"),
    [
        ({"items": [{"met": True, "account": "Reworded", "new": 1}]}, True),
        ({"items": [{"met": 1, "account": "Done"}]}, False),
        ({"items": [{"met": True}]}, False),
        ({"items": []}, False),
    ],
)
def test_an_answer_may_only_gain_fields_and_be_reworded(now, is_same):
    assert (not list(releases.differences({"items": [{"met": True, "account": "Done"}]}, now))) == is_same
