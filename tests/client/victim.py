"""An agent that is killed with SIGKILL at a chosen place. Each life is a fork, which starts quickly."""

import json
import os
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

from loose_ends_client import LooseEnds, Rejected, SQLiteJournal
from loose_ends_client.testing import fake_loose_ends
from tests.client.shop import STEPS, Shop


class Fuse:
    def __init__(self, kill_at):
        self.kill_at, self.passed = kill_at, count()

    def burn(self, place):
        if self.kill_at in (next(self.passed), place):
            os.kill(os.getpid(), signal.SIGKILL)


class MortalJournal(SQLiteJournal):
    def __init__(self, path, fuse):
        super().__init__(path)
        self.fuse = fuse

    def write(self, key, record, *, unfinished):
        self.fuse.burn("before a journal write")
        super().write(key, record, unfinished=unfinished)
        self.fuse.burn("after a journal write")


class MortalShop(Shop):
    """Its ledger is a file, which outlives the agent as a provider's would."""

    def __init__(self, folder, fuse):
        super().__init__()
        self.folder, self.fuse, self.effects = folder, fuse, ledger(folder)

    def write(self, name, call):
        self.fuse.burn(f"before {name}")
        try:
            return super().write(name, call)
        finally:
            (self.folder / "ledger").write_text(" ".join(self.effects))
            self.fuse.burn(f"after {name}")

    def find(self, name):
        self.fuse.burn("in a check")
        return super().find(name)


def ledger(folder):
    return (folder / "ledger").read_text().split() if (folder / "ledger").exists() else []


def is_killed(life, *arguments):
    if (pid := os.fork()) == 0:
        try:
            life(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def checkout_life(folder, story, kill_at):
    fuse, client = Fuse(kill_at), LooseEnds()
    shop, options = MortalShop(folder, fuse), {}
    if story == "refused":
        shop.fail("email", Rejected("No such address"))
        options = {"charge": {"commit_point": False}}
    if story == "unchecked":
        options = {name: {"check": None} for name in STEPS}
    checkout = shop.checkout(client, **options)
    with fake_loose_ends(client, journal=MortalJournal(folder / "journal.db", fuse)) as fake:
        client.recover()
        status = checkout(1).status
        assert len(fake.handoffs) <= 1
        (folder / "status").write_text(status)


def matrix(root, story):
    endings = []
    for kill_at in count():
        folder = root / str(kill_at)
        folder.mkdir()
        if not is_killed(checkout_life, folder, story, kill_at):
            return endings
        is_killed(checkout_life, folder, story, None)
        endings.append([(folder / "status").read_text(), ledger(folder)])
    raise AssertionError


def approval_life(folder, order, kill_at):
    client = LooseEnds()
    checkout = MortalShop(folder, Fuse(kill_at)).checkout(client, charge={"needs_approval": True})
    client.poll()
    checkout(order)


def approval(folder, *arguments):
    return [is_killed(approval_life, folder, *arguments), ledger(folder)]


if __name__ == "__main__":
    command, folder, *arguments = sys.argv[1:]
    print(json.dumps({"matrix": matrix, "approval": approval}[command](Path(folder), *arguments)))
