import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from loose_ends_client import SQLiteJournal


def test_records_outlive_the_object_and_are_private(tmp_path):
    path = tmp_path / "new folder" / "journal.db"
    journal = SQLiteJournal(path)
    for key, record, unfinished in [("a", "1", True), ("b", "2", True), ("a", "3", False)]:
        journal.write(key, record, unfinished=unfinished)
    again = SQLiteJournal(path)
    assert ([again.read(key) for key in "abc"], again.unfinished()) == (["3", "2", None], ["b"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_lock_excludes_only_its_own_key_and_leaves_no_pile_of_files(tmp_path):
    journal = SQLiteJournal(tmp_path / "journal.db")
    for number in range(20):
        with ExitStack() as stack:
            taken = [stack.enter_context(journal.lock(f"{name}{number}")) for name in "abab"]
        assert taken == [True, True, False, False]
    assert len(list(tmp_path.rglob("*"))) < 10


def test_threads_never_hold_one_key_together(tmp_path):
    def add(key):
        journal = SQLiteJournal(tmp_path / "journal.db")
        while True:
            with journal.lock(key) as is_ours:
                if is_ours:
                    return journal.write(key, (journal.read(key) or "") + "x", unfinished=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, "ab" * 15))
    assert [SQLiteJournal(tmp_path / "journal.db").read(key) for key in "ab"] == ["x" * 15] * 2
