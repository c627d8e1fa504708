"""Refusals that keep a process from sealing secrets under a key that the others do not have."""

from django.conf import settings
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from escalations.monitoring.heartbeat import KEY_VARIABLE, key_digest, keys_held_by
from escalations.monitoring.processes import Heartbeats
from loose_ends.core import environment
from loose_ends.core.encryption import secret_keys
from loose_ends.core.errors import SetupError
from loose_ends.core.sealed_columns import SECOND_FACTORS, is_wrong_key, keys_in_use

_SEALING_MIGRATION = "_sealed_secrets"
FIND_THE_KEY = (
    "Set LOOSE_ENDS_SECRET_KEY to the installation's key. To change keys, give the earlier one as "
    "LOOSE_ENDS_OLD_SECRET_KEY. If it is lost, run `loose-ends change-key --lose-secrets`."
)


def wrong_key() -> str:
    return f"The secret key in {key_source()} opens none of this database's secrets."


def require_right_key() -> None:
    if is_wrong_key():
        raise SetupError(f"{wrong_key()} {FIND_THE_KEY}")


def require_others_to_hold_key() -> None:
    """During a change of key, refuse to seal under the new key while a running process lacks it."""
    current, *others = map(key_digest, secret_keys())
    running = Heartbeats().running() if others else []
    lacking = [
        row for row in running if row.variables[KEY_VARIABLE] in others and current not in keys_held_by(row)
    ]
    if lacking:
        raise SetupError(
            f"{', '.join(map(str, lacking))} could not open what is sealed under the new secret key. First "
            "restart every process with that key in LOOSE_ENDS_NEW_SECRET_KEY, or stop them all. A process "
            "that was killed counts as running for 30 seconds."
        )


def require_key_for_sealing() -> None:
    """Refuse to run the migrations that seal secrets, unless this key is known to be the installation's."""
    if not _has_secrets_to_seal():
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT DISTINCT variables ->> %s FROM escalations_heartbeat", [KEY_VARIABLE])
        last_used = {digest for (digest,) in cursor.fetchall()}
    if last_used & set(map(key_digest, secret_keys())) or any(key for _, key in keys_in_use()):
        return
    if last_used or is_wrong_key():
        doubt = "is not the one that this installation last ran with"
    elif not settings.EMBEDDED_DATABASE and not environment.text(KEY_VARIABLE):
        doubt = "was generated on this machine, so the servers may not have it"
    else:
        return
    raise SetupError(
        f"This upgrade seals secrets under the secret key, and the key in {key_source()} {doubt}. "
        "Nothing was changed. Run it with the servers' LOOSE_ENDS_SECRET_KEY or data directory. If every "
        "process will use this key from now on, run `loose-ends migrate --accept-key`."
    )


def _has_secrets_to_seal() -> bool:
    applied = MigrationRecorder(connection).applied_migrations()
    if any(app == "escalations" and name.endswith(_SEALING_MIGRATION) for app, name in applied):
        return False
    holders = {"transactions_agent", SECOND_FACTORS[0].table} & set(connection.introspection.table_names())
    with connection.cursor() as cursor:
        for table in holders:
            cursor.execute(f"SELECT FROM {table} LIMIT 1")
            if cursor.rowcount:
                return True
    return False


def key_source() -> str:
    return KEY_VARIABLE if environment.text(KEY_VARIABLE) else str(settings.DATA_DIR / "secret-key")
