"""Checks that the secret key opens what is sealed, and says how far a change of key has come."""

from collections import Counter
from collections.abc import Iterator

from django.conf import settings

from escalations.monitoring.heartbeat import KEY_VARIABLE
from loose_ends.core import environment
from loose_ends.core.sealed_columns import is_wrong_key, keys_in_use
from loose_ends.ops.doctor.findings import Advice, Problem
from loose_ends.ops.secret_key import change, guards
from transactions.agents import can_sign
from transactions.models import Agent
from transactions.permitted_input import is_input_key_kept

_RUN = "Run `loose-ends change-key`."
_OR_FIND = "Or give the earlier key as LOOSE_ENDS_OLD_SECRET_KEY, and run `loose-ends change-key`."
# By table: what its sealed values are, and how to replace them.
_REPLACING = {
    "escalations_address": ("Chat and pager addresses", "Enter them again in the queues' settings."),
    "escalations_connection": ("Connections' secrets", "Enter them again under Settings › Connections."),
    "escalations_rota": ("Rotas' feed addresses", "Enter them again in the queues' settings."),
    "mfa_authenticator": ("Two-factor secrets", "Remove those people's two-factor under Settings › People."),
}
# Agents are reported by name. The others cannot be entered again, and work goes on without them.
_NOT_COUNTED = (
    "transactions_agent",
    "transactions_inputkey",
    "escalations_escalation",
    "escalations_incident",
    "escalations_message",
)


def examine() -> Iterator[Problem]:
    if is_wrong_key():
        yield Problem(guards.wrong_key(), guards.FIND_THE_KEY)
        return
    yield from unreadable()
    yield from _change_under_way()


def unreadable() -> Iterator[Problem]:
    called = Agent.objects.exclude(sealed_callback_url="")
    if stuck := [each.name for each in called if not can_sign(each)]:
        yield Problem(
            f"No callback can be sent to {', '.join(sorted(stuck))}, whose secrets another key sealed.",
            f"Under Settings › Agents, rotate each secret and enter its callback URL again. {_OR_FIND}",
        )
    lost = Counter(column.table for column, key in keys_in_use(but=_NOT_COUNTED) if key is None)
    for table, count in lost.items():
        what, fix = _REPLACING.get(table, (f"Values in {table}", "Enter them again under Settings."))
        yield Problem(f"{what} were sealed under another secret key: {count:,}.", f"{fix} {_OR_FIND}")


def _change_under_way() -> Iterator[Problem]:
    keys = environment.secret_keys(settings.DATA_DIR)
    if keys.new and (lacking := change.not_holding(keys.new)):
        yield Advice(f"The new secret key has not reached {change.listed(lacking)}.", "Restart each.")
    elif keys.new:
        swap = f"Now {change.SWAP_VARIABLES}."
        yield Advice(
            "Every process has the new secret key.", swap if environment.text(KEY_VARIABLE) else _RUN
        )
    elif not keys.old:
        return
    elif behind := change.not_sealing_with(keys.current):
        yield Advice(f"The old secret key is still used by {change.listed(behind)}.", "Restart each.")
    elif not is_input_key_kept(keys.old) or any(key == keys.old for _, key in keys_in_use()):
        yield Advice("The old secret key is still needed for what is stored.", _RUN)
    else:
        yield Advice("The old secret key can be dropped.", change.how_to_drop())
