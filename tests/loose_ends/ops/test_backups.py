"""`backup` and `restore`, with PostgreSQL's own programs."""

import json
import secrets
import stat
from pathlib import Path
from urllib.parse import urlencode
from zipfile import ZipFile

import psycopg
import pytest
import time_machine
from django.contrib.sessions.backends.db import SessionStore
from django.core.management import call_command
from django.db import connection
from django.utils import timezone
from pyrage import x25519

from loose_ends.core.db.serving_guard import RESTORING, connect, is_frozen, require_in_service
from loose_ends.core.encryption import unseal
from loose_ends.core.errors import SetupError
from loose_ends.ops.backups import archive, restore
from loose_ends.ops.backups.create import back_up
from loose_ends.ops.serve import disconnect
from tests.support.installation import Installation
from tests.support.world import NOON, World, example
from tests.upgrade.filling import fill
from transactions.agents import add_agent
from transactions.models import Agent

pytestmark = pytest.mark.full

SCHEMA = r"""
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default, collation_name)
        FROM information_schema.columns WHERE table_schema = 'public'
    UNION ALL SELECT regexp_replace(indexdef, '::[a-z ]+(\[])?|[()]', '', 'g')  -- Reloading moves casts.
        FROM pg_indexes WHERE schemaname = 'public'
    UNION ALL SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION ALL SELECT translate(pg_get_triggerdef(oid), '()', '') FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT prosrc FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION ALL SELECT concat(sequencename, ' ', last_value) FROM pg_sequences WHERE schemaname = 'public'
"""


def contents(database):
    """Every row of every table as text, with the schema and the sequences."""
    tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
    found = {name: sorted(database.execute(f"SELECT t::text FROM {name} AS t")) for (name,) in tables}
    return found | {"schema": sorted(database.execute(SCHEMA))}


class Target:
    """An empty external database, owned by a role that is no superuser, and a new data directory."""

    def __init__(self, folder):
        self.name, given = f"restored_{secrets.token_hex(4)}", connection.get_connection_params()
        where = {name: given[name] for name in ("host", "port") if name in given}
        self.url = f"postgresql://{self.name}:secret@/{self.name}?{urlencode(where)}"
        self.site = Installation(folder, environment={"LOOSE_ENDS_DATABASE_URL": self.url})

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, options="-c timezone=UTC")

    def ask(self, query, *values):
        with self.connect() as database:
            return database.execute(query, values or None).fetchall()


@pytest.fixture
def source(transactional_db):
    with time_machine.travel(NOON, tick=False) as clock:
        return fill(World(clock))


@pytest.fixture
def pending(transactional_db):
    world = World()
    return world.reviewer.decide(world.agent.hand_over(example("refund-approval")), "approve")


@pytest.fixture
def target(transactional_db, tmp_path):
    made = Target(tmp_path / "target")
    with connect() as database:
        database.execute(f"CREATE ROLE {made.name} LOGIN PASSWORD 'secret'")
        database.execute(f"CREATE DATABASE {made.name} OWNER {made.name}")
    yield made
    with connect() as database:
        database.execute(f"DROP DATABASE {made.name} WITH (FORCE)")
        database.execute(f"DROP ROLE {made.name}")


@pytest.fixture
def unfreezing(transactional_db):
    yield
    call_command("unfreeze")
    disconnect()


def rewritten(path, dump=None, **changes):
    """A whole file, with another manifest or dump."""
    other = path.with_name(f"{secrets.token_hex(4)}.zip")
    with ZipFile(path) as old, ZipFile(other, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        members[archive.MANIFEST] = json.dumps(json.loads(members[archive.MANIFEST]) | changes)
        members[archive.DUMP] = dump or members[archive.DUMP]
        for name, content in members.items():
            new.writestr(name, content)
    return other


def test_a_moved_installation_equals_its_source_which_can_no_longer_act(
    source, target, unfreezing, tmp_path, settings, capsys
):
    path = tmp_path / "final.zip"
    with connect(), pytest.raises(SetupError, match="in use"):
        back_up(path, with_key=True, final=True)
    with pytest.raises(SetupError, match="Cannot write"):
        back_up(tmp_path / "missing" / "final.zip", with_key=True, final=True)
    with pytest.raises(SetupError, match="not a public key"):
        call_command("backup", path, "--final", "--recipient", "age1mistyped")
    with pytest.raises(SetupError, match="would not be encrypted"):
        call_command("backup", tmp_path / "final.zip.age", "--final")
    assert not is_frozen()

    call_command("backup", path, "--final", "--without-key")
    assert "NOT encrypted" in capsys.readouterr().out
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert settings.SECRET_KEY.encode() not in path.read_bytes()
    with pytest.raises(SetupError, match="unfreeze"):
        call_command("migrate")
    with connect() as database, pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        database.execute("UPDATE escalations_remediation SET state = state")

    done = target.site.run(
        "restore", path, "--move", environment={"LOOSE_ENDS_SECRET_KEY": settings.SECRET_KEY}
    )
    assert done.returncode == 0, done.stderr
    with connect() as old, target.connect() as new:
        old.execute("SET timezone = 'UTC'")
        before, after = contents(old), contents(new)
    assert after == before
    assert len(after["escalations_escalation"]) > 10

    call_command("unfreeze")
    disconnect()
    require_in_service()


def test_an_interrupted_restore_serves_nothing_and_a_repeat_ends_every_decision(
    pending, target, tmp_path, settings
):
    path, site, key = tmp_path / "nightly.zip.age", target.site, x25519.Identity.generate()
    (identity := tmp_path / "identity.txt").write_text(str(key))
    # It is taken during a change of the secret key, and restored under a third.
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new" * 11, [settings.SECRET_KEY]
    issued = sorted(
        each.signing_secret for each in [add_agent("later")[0], *Agent.objects.exclude(name="later")]
    )
    SessionStore().create()
    call_command("backup", path, "--recipient", str(key.to_public()))
    call_command("restore", path, "--check", "--identity", identity)
    assert path.read_bytes().startswith(b"age-encryption.org/v1")
    # It dies when the rows are loaded, and the decisions among them are still in force.
    dying = "import os; from loose_ends.ops import cli; import django; "
    dying += "os.environ['DJANGO_SETTINGS_MODULE'] = 'loose_ends.config.settings'; django.setup(); "
    dying += "from loose_ends.ops.backups import restore; "
    dying += "restore.put_in_doubt = lambda *_: os._exit(9); cli.main()"
    killed = Installation(
        site.folder, executable=(site.executable[0], "-c", dying), environment=site.environment
    )
    assert killed.run("restore", path, "-i", identity).returncode == 9
    state = "SELECT state FROM escalations_remediation WHERE id = %s"
    assert target.ask(state, pending["id"]) == [("pending",)]
    assert "has not finished" in site.run("worker").stderr

    done = site.run("restore", path, "-i", identity)
    assert "each step needs a new check" in done.stdout, done.stderr
    assert target.ask(state, pending["id"]) == [("cancelled",)]
    assert target.ask("SELECT to_regclass(%s)", RESTORING) == [(None,)]
    assert target.ask("SELECT session_key FROM django_session") == []
    own_key = (site.data_dir / "secret-key").read_text()
    sealed = target.ask("SELECT sealed_signing_secret FROM transactions_agent")
    assert sorted(unseal(each, own_key) for (each,) in sealed) == issued


def test_refusals_change_nothing(pending, tmp_path):
    path = tmp_path / "backup.zip"
    back_up(path, with_key=True)
    whole = path.read_bytes()
    with connect() as database:
        before = contents(database)
    with pytest.raises(SetupError, match="exists already"):
        back_up(path, with_key=True)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], whole)

    keyless = tmp_path / "keyless.zip"
    back_up(keyless, with_key=False)
    yesterday = (timezone.now() - restore._MOVE_WITHIN).isoformat()
    for cause, *arguments in [
        ("is not empty", path),
        ("Cannot read", tmp_path / "missing.zip"),
        ("not a backup", Path(__file__)),
        ("newer Loose Ends", rewritten(path, format=2)),
        ("9999_later", rewritten(path, migrations=[["escalations", "9999_later"]])),
        ("backup --final", path, "--move"),
        ("24 hours", rewritten(path, final=True, taken_at=yesterday), "--move"),
        ("LOOSE_ENDS_SECRET_KEY", other_key := rewritten(keyless, key_fingerprint="other")),
        ("LOOSE_ENDS_OLD_SECRET_KEY", rewritten(path, other_key_fingerprint="other")),
        ("is not empty", other_key, "--lose-secrets"),
    ]:
        with pytest.raises(SetupError, match=cause):
            call_command("restore", *arguments)
    with connect() as database:
        assert contents(database) == before

    call_command("restore", path, "--check")
    broken, size = tmp_path / "broken.zip", len(whole)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, size, size // 40)]
    for content in [b"", whole[: size // 2], whole[:-1], *flipped[:40]]:
        broken.write_bytes(content)
        with pytest.raises(SetupError, match="damaged"):
            call_command("restore", broken, "--check")


def test_a_backup_under_a_wrong_key_says_so_and_does_not_claim_to_hold_the_key(
    pending, tmp_path, settings, capsys
):
    settings.SECRET_KEY = "throwaway" * 4
    call_command("backup", path := tmp_path / "backup.zip")
    printed, backup = capsys.readouterr(), archive.read(path)
    assert "opens none" in printed.err and "also needs the secret key" in printed.out
    assert (backup.secret_keys, backup.manifest.key_fingerprint) == ([], "")


def test_a_generated_key_is_backed_up_though_the_old_key_is_in_the_environment(
    pending, tmp_path, settings, monkeypatch, capsys
):
    monkeypatch.setenv("LOOSE_ENDS_SECRET_KEY", "")
    monkeypatch.setenv("LOOSE_ENDS_OLD_SECRET_KEY", settings.SECRET_KEY)
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "generated" * 4, [settings.SECRET_KEY]
    call_command("backup", path := tmp_path / "backup.zip")
    assert archive.read(path).secret_keys == [settings.SECRET_KEY]
    assert "also needs the key in LOOSE_ENDS_OLD_SECRET_KEY" in capsys.readouterr().out


def test_a_dump_that_does_not_load_leaves_the_database_empty(transactional_db, target, tmp_path):
    back_up(path := tmp_path / "backup.zip", with_key=True)
    with ZipFile(path) as file:
        cut = rewritten(path, dump=file.read(archive.DUMP)[:-500])
    assert target.site.run("restore", cut).stderr.startswith("pg_restore: error:")
    assert target.ask("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [(RESTORING,)]


def test_a_backup_of_nothing_fails(tmp_path):
    site = Installation(tmp_path)
    assert "There is no installation" in site.run("backup", "nothing.zip").stderr
    assert not (site.data_dir / "postgres").exists()
    assert not list(tmp_path.glob("nothing*"))
