"""What the two kinds of agent share: a process that can die, and start again on the same journal."""

from contextlib import suppress

from loose_ends_client import Refused, Unreachable, UsageError
from tests.simulation.machine import Crash
from tests.simulation.order import ID

SECRETS = {
    "dXNlcjpwYXNzd29yZA==": "Basic {}",
    "5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7": (
        "AWS4-HMAC-SHA256 Credential=EXAMPLE/20260302/eu-west-1/s3/aws4_request, Signature={}"
    ),
    "AAF3kq0Zx9Lm2Vb7Tn5Rw8Yc1Hd4Js6Pe0G": "https://api.telegram.org/bot7012345678:{}/sendMessage",
}


class Agent:
    def __init__(self, history):
        self.history, self.dice = history, history.dice_for("agent")
        self.machine, self.provider, self.order = history.machine, history.provider, history.order
        self.token = history.server.tokens["checkout"]
        self.client = None

    def start(self):
        """Register the agent's code with the new `client`."""
        raise NotImplementedError

    def run(self, work):
        """Returns what `work` does, or None if the process died or Loose Ends was out of reach."""
        if self.client is None:
            self.client = self.machine.new_client(self.token)
            self.start()
        try:
            with self.machine.running():
                return work()
        except Crash:
            self.client = None
            if self.dice.random() < 0.3:
                self.machine.reboot()
        except Unreachable:
            self.history.tell("agent", "gets no answer from Loose Ends")
        except Refused as refusal:
            self.history.judge.refused(refusal)
        finally:
            self.history.judge.instruction_ends()
        return None

    def poll(self):
        self.history.tell("agent", "polls")
        self.run(lambda: self.client.poll())

    def ask(self):
        def read():
            # It is a UsageError if nothing was handed over.
            with suppress(UsageError):
                self.history.judge.told(self.client.escalation(ID))

        self.history.tell("agent", "asks how its escalation stands")
        self.run(read)

    def restart(self):
        self.client = None
        if self.dice.random() < 0.3:
            self.token = self.history.server.new_token()
            self.history.reach("a rotated token")
        self.history.tell("agent", "is restarted")

    def error_text(self, what):
        """Libraries put credentials in their errors."""
        if self.dice.random() < 0.9:
            return what
        secret = self.dice.choice(list(SECRETS))
        self.history.reach("a secret in an error")
        return f"{what}, sent with {SECRETS[secret].format(secret)}"
