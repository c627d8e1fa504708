"""The journal in a real PostgreSQL: its locks, its connection, and what it refuses."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

from harness.loopback import free_port
from harness.services import PgBouncer
from harness.waiting import PATIENCE, wait_until
from loose_ends.core.db.embedded.cluster import ROLE
from loose_ends_client import JournalUnreachable, LockLost, LooseEnds, SQLiteJournal, UsageError
from loose_ends_client.journal import locking, open_journal
from loose_ends_client.journal_session import Session
from loose_ends_client.testing import fake_loose_ends
from tests.client.sessions import end_sessions


@pytest.fixture
def opened(journal_url):
    """Opens the journal as another process would."""
    with ExitStack() as stack:
        yield lambda url=journal_url: stack.enter_context(closing(open_journal(url)))


def is_free(journal, key):
    with journal.lock(key) as is_ours:
        return is_ours


def test_any_key_is_kept_and_listed(opened):
    keys = ["a", 'nul\0 "quoted" \\ é \ud800', os.urandom(5000).hex(), *map(str, range(1100))]
    journal, again = opened(), opened()
    for key in keys:
        journal.write(key, "first", unfinished=not key.isdigit())
    journal.write("a", "second", unfinished=False)
    assert [again.read(key) for key in (*keys[:3], "b")] == ["second", "first", "first", None]
    assert (sorted(again.unfinished()), sorted(again.all_keys())) == (sorted(keys[1:3]), sorted(keys))


def test_replicas_and_their_threads_start_together_and_never_share_a_lock(opened):
    journals, together = [opened() for _ in range(6)], threading.Barrier(12)

    def add(journal):
        together.wait()
        for key in "abab":
            with locking(journal, key, wait=PATIENCE):
                journal.write(key, (journal.read(key) or "") + "x", unfinished=False)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(add, journals * 2))
    assert [opened().read(key) for key in "ab"] == ["x" * 24] * 2


def test_a_holder_whose_connection_ended_writes_nothing_more_and_others_reconnect(opened, journal_url):
    journal, other = opened(), opened()
    with journal.lock("order"):
        journal.write("order", "mine", unfinished=True)
        assert not is_free(other, "order")
        end_sessions(journal_url)
        with other.lock("order") as is_taken_over:
            other.write("order", "theirs", unfinished=False)
        assert is_taken_over
        assert journal.read("order") == "theirs"
        for key in ("order", "a record that needs no lock"):
            with pytest.raises(LockLost, match="lost its lock on order"):
                journal.write(key, "stale", unfinished=True)
        with pytest.raises(LockLost):
            is_free(journal, "an inner call")
        with ThreadPoolExecutor(1) as thread:
            assert [thread.submit(is_free, journal, key).result() for key in ("order", "b")] == [False, True]
            with pytest.raises(LockLost):
                thread.submit(journal.write, "order", "stale", unfinished=True).result()
    with journal.lock("order") as is_ours:
        assert (is_ours, journal.read("order"), journal.unfinished()) == (True, "theirs", [])


def test_a_fork_neither_uses_nor_ends_nor_prolongs_its_parents_lock(opened, journal_url):
    fork = multiprocessing.get_context("fork")
    answers, finished = fork.SimpleQueue(), fork.Event()

    def child(journal):
        with pytest.raises(LockLost):
            journal.write("order", "the child's", unfinished=False)
        answers.put([is_free(journal, "order"), is_free(journal, "another")])
        finished.wait(PATIENCE)

    def parent():
        journal = open_journal(journal_url)
        with journal.lock("order"):
            if os.fork() == 0:
                try:
                    child(journal)
                except BaseException:
                    answers.put(traceback.format_exc())
                os._exit(0)
            signal.pause()

    process, other = fork.Process(target=parent), opened()
    process.start()
    try:
        assert (answers.get(), is_free(other, "order")) == ([False, True], False)
        process.kill()
        wait_until(lambda: is_free(other, "order"), "the dead parent's lock to end", seconds=60)
    finally:
        process.kill()
        finished.set()


def test_a_commit_is_durable_and_an_idle_holder_is_kept_whatever_the_databases_defaults(opened, journal_url):
    with psycopg.connect(journal_url, autocommit=True) as database:
        for setting in ("synchronous_commit = off", "idle_session_timeout = '1h'"):
            database.execute(f"ALTER DATABASE {database.info.dbname} SET {setting}")
    query = "SELECT current_setting('synchronous_commit'), current_setting('idle_session_timeout')"
    assert opened()._ask(query) == [("on", "0")]


def test_a_role_needs_to_create_the_table_only_if_nobody_has(opened, journal_url):
    with psycopg.connect(journal_url, autocommit=True) as database:
        role = database.info.dbname
        database.execute(f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        journal = opened(journal_url.replace(f"//{ROLE}@", f"//{role}@"))
        with pytest.raises(UsageError, match="table cannot be created: permission denied"):
            journal.read("a")
        opened().read("a")
        database.execute(f"GRANT SELECT, INSERT, UPDATE ON loose_ends_journal TO {role}")
    journal.write("a", "1", unfinished=False)
    assert journal.read("a") == "1"


def pooled(pooler, journal_url):
    return pooler.url(psycopg.conninfo.conninfo_to_dict(journal_url)["dbname"])


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_a_pooler_that_shares_sessions_is_refused(opened, journal_server, journal_url, tmp_path, mode):
    with PgBouncer(tmp_path, journal_server, ROLE, mode).start() as pooler:
        url = pooled(pooler, journal_url)
        for sessions in range(4):
            with ExitStack() as clients:
                for _ in range(sessions * (mode == "transaction")):
                    clients.enter_context(psycopg.connect(url)).execute("SELECT 1")
            with pytest.raises(UsageError, match="pool_mode = session"):
                is_free(opened(url), "order")


def test_a_shared_session_that_went_unnoticed_still_has_one_writer(
    opened, journal_server, journal_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(Session, "_is_shared", lambda _: False)
    with PgBouncer(tmp_path, journal_server, ROLE).start() as pooler:
        first, second = (opened(pooled(pooler, journal_url)) for _ in range(2))
        with first.lock("order") as was_first, second.lock("order") as was_second:
            assert was_first and was_second
            second.write("order", "second", unfinished=False)
            with pytest.raises(UsageError, match="pool_mode = session"):
                first.write("order", "first", unfinished=False)
    assert opened().read("order") == "second"


def test_a_pool_of_sessions_works_even_when_it_is_full(
    opened, journal_server, journal_url, tmp_path, monkeypatch
):
    monkeypatch.setattr("loose_ends_client.journal_session._SECONDS_FOR_A_SECOND_SESSION", 0.3)
    with PgBouncer(tmp_path, journal_server, ROLE, "session").start() as pooler:
        first, *others = (opened(pooled(pooler, journal_url)) for _ in range(3))
        with first.lock("order"):
            first.write("order", "1", unfinished=False)
            assert [(is_free(each, "order"), each.read("order")) for each in others] == [(False, "1")] * 2
            first.close()
            wait_until(lambda: is_free(others[0], "order"), "the pooler to end the lock")


@pytest.mark.parametrize(
    ("address", "error", "words"),
    [
        ("postgresql://ada:s3cret@127.0.0.1:{port}/db", JournalUnreachable, "cannot be used"),
        (" postgres://ada@127.0.0.1:{port}/db?password=s3cret\n", JournalUnreachable, "cannot be used"),
        ("postgresql+psycopg://ada:s3cret@127.0.0.1:{port}/db", JournalUnreachable, "cannot be used"),
        ("host=127.0.0.1 port={port} password=s3cret", JournalUnreachable, "cannot be used"),
        ("password=s3cret host=127.0.0.1 port={port}", JournalUnreachable, "cannot be used"),
        ("port={port} host=127.0.0.1 password=s3cret", JournalUnreachable, "cannot be used"),
        ("postgresql:/ada:s3cret@127.0.0.1:{port}/db", UsageError, "Write it as postgresql://"),
        ("postgresql://ada:a@s3cret@127.0.0.1:{port}/db", UsageError, "%40 for @"),
        ("postgresql://ada:s3cret/a@127.0.0.1:{port}/db", UsageError, "%2F for /"),
        ("postgresql://ada:s3cret%zz@127.0.0.1:{port}/db", UsageError, "%25 for %"),
        ("mysql://ada:s3cret@127.0.0.1:{port}/db", UsageError, "begins with mysql://"),
        ('"postgresql://ada:s3cret@127.0.0.1:{port}/db"', UsageError, 'begins with "postgresql://'),
    ],
)
def test_no_error_shows_the_password(address, error, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOSE_ENDS_JOURNAL", address.format(port=free_port()))
    with pytest.raises(error, match=words) as raised:
        LooseEnds()._runner.backend.journal.read("order")
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))
    with pytest.raises(UsageError, match="not a file's path"):
        SQLiteJournal()
    assert list(tmp_path.iterdir()) == []


def test_a_url_that_was_made_a_path_is_refused():
    with pytest.raises(UsageError, match="begins with postgresql:/, so it is not a file's path"):
        LooseEnds(journal=Path("postgresql://ada:s3cret@127.0.0.1/db"))


def test_without_its_database_nothing_runs_and_polling_goes_on(client, shop, caplog):
    stop, checkout = threading.Event(), shop.checkout(client)
    stop.wait = lambda _: stop.set()
    with fake_loose_ends(client, journal=open_journal(f"postgresql://ada:s3cret@127.0.0.1:{free_port()}/db")):
        with pytest.raises(JournalUnreachable):
            checkout(1)
        client.poll_forever(stop=stop)
    assert (shop.effects, "cannot be used" in caplog.text, "s3cret" in caplog.text) == ([], True, False)


def test_the_driver_is_needed_only_for_such_a_journal():
    program = "import sys; sys.modules['psycopg'] = None; from loose_ends_client import LooseEnds; "
    program += "LooseEnds(journal='journal.db'); print('file'); LooseEnds(journal='postgresql:///db')"
    environment = {"PYTHONPATH": ":".join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=False
    )
    assert done.stdout == "file\n"
    assert done.stderr.endswith("pip install './client[postgres]'\n")
