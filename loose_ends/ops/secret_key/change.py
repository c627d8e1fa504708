"""Changing the secret key. Every step can be interrupted and run again.

1. Every process gets the new key, only to open with.
2. Every process seals with the new key, and keeps the old one to open with.
3. What the old key sealed is sealed again.

The operator takes the first two steps for a key in the environment, and `change_key` for a generated one.
"""

from collections.abc import Iterator

from django.conf import settings
from django.db.transaction import atomic

from escalations.models import Heartbeat
from escalations.monitoring.heartbeat import KEY_VARIABLE, key_digest, keys_held_by
from escalations.monitoring.processes import Heartbeats
from loose_ends.core import environment, key_files
from loose_ends.core.encryption import secret_keys, using_keys
from loose_ends.core.errors import SetupError
from loose_ends.core.sealed_columns import seal_again
from loose_ends.ops.secret_key.guards import require_right_key
from reviewers.audit import record_change
from reviewers.factor_secrets import turn_off_unreadable
from reviewers.installation import renew_first_password
from transactions.permitted_input import is_input_key_kept, keep_input_key

_KILLED = "A process that was killed counts as running for 30 seconds."
SWAP_VARIABLES = (
    "move the present key to LOOSE_ENDS_OLD_SECRET_KEY and the new one to LOOSE_ENDS_SECRET_KEY, and restart "
    "each process"
)


def change_key() -> Iterator[str]:
    """Take every step that is safe now, and yield what to tell the operator."""
    require_right_key()
    is_generated = not environment.text(KEY_VARIABLE)
    # Read afresh, since another run may have taken a step while this one waited for the lock.
    keys = environment.secret_keys(settings.DATA_DIR)
    if not keys.new and not keys.old:
        if not is_generated:
            raise SetupError(
                "The key comes from LOOSE_ENDS_SECRET_KEY. Put the new key there and the present one in "
                "LOOSE_ENDS_OLD_SECRET_KEY. If processes must keep running meanwhile, first restart each "
                "with the new key in LOOSE_ENDS_NEW_SECRET_KEY."
            )
        require_same_key(keys.current)
        key_files.generate(settings.DATA_DIR / key_files.NEW)
        keys = environment.secret_keys(settings.DATA_DIR)
        yield f"Generated a new key in {settings.DATA_DIR / key_files.NEW}."
    if has_switched := bool(keys.new):
        if lacking := not_holding(keys.new):
            raise _unfinished(f"restart {listed(lacking)} to read the new key", _KILLED)
        if not is_generated:
            raise _unfinished(SWAP_VARIABLES)
        key_files.switch_to_new_key(settings.DATA_DIR)
        keys = environment.secret_keys(settings.DATA_DIR)
        yield "The new key is now the secret key."
    if behind := not_sealing_with(keys.current):
        raise _unfinished(f"restart {listed(behind)} to use the new key", _KILLED)
    was_finished = not has_switched and is_input_key_kept(keys.old)
    with using_keys(keys.current, *keys.others):
        count = retire_other_keys()
    if was_finished and not count:
        yield (
            "Nothing was changed. The last change of key has finished, and another cannot begin until its "
            f"old key is dropped. {how_to_drop()}"
        )
        return
    record_change(actor=None, subject="installation", after={"secret_key": "changed"})
    yield f"Sealed {count:,} value{'s' * (count != 1)} again under the new key. {how_to_drop()}"


def _unfinished(step: str, note: str = "") -> SetupError:
    # An error, so that a script does not go on to drop the old key.
    return SetupError(f"Not finished: {step}, then run `loose-ends change-key` again. {note}".strip())


def how_to_drop() -> str:
    drop = (
        "unset LOOSE_ENDS_OLD_SECRET_KEY"
        if environment.text("LOOSE_ENDS_OLD_SECRET_KEY")
        else f"delete {settings.DATA_DIR / key_files.OLD}"
    )
    return (
        f"Keep a copy of the old key for backups that do not hold it. Then {drop}, and restart. That ends "
        "older password links, and the sessions of people who have not been back."
    )


def retire_other_keys() -> int:
    """Make the database need only the current secret key. Return how many values were sealed again."""
    current, *others = secret_keys()
    count = 0
    # A request that read a row before it was sealed again may save the old value, so look once more.
    while sealed := seal_again():
        count += sealed
    for key in others:
        renew_first_password(key, current)
        keep_input_key(key)
    return count


@atomic
def give_up_lost_secrets() -> list[str]:
    """Accept the current key though it does not open everything. Only second factors are deleted."""
    # This stores a value that the key opens, so that `require_right_key` lets processes start.
    keep_input_key(secret_keys()[0])
    return [f"Two-factor was turned off for {person}." for person in turn_off_unreadable()]


def not_holding(key: str) -> list[Heartbeat]:
    return [row for row in Heartbeats().running() if key_digest(key) not in keys_held_by(row)]


def not_sealing_with(key: str) -> list[Heartbeat]:
    return [row for row in Heartbeats().running() if row.variables[KEY_VARIABLE] != key_digest(key)]


def listed(processes: list[Heartbeat]) -> str:
    return ", ".join(map(str, processes))


def require_same_key(key: str) -> None:
    if others := not_sealing_with(key):
        raise SetupError(f"{listed(others)} has another secret key. Run this with the server's variables.")
