"""Compares the input that a permit is asked for with the input that was written or approved.

Redaction makes two card numbers look alike, so a permit also keeps an HMAC of its input as it was sent. The
key is derived from the secret key, so a copy of the database cannot be used to guess what was redacted. An
HMAC cannot be made again without its input, so a change of secret key keeps the derived key, sealed.
"""

import hashlib
import hmac
from typing import Any

from loose_ends.core.encryption import seal, secret_keys, unseal
from loose_ends_client import rules
from loose_ends_client.exact_json import canonical, storable
from loose_ends_client.redaction import has_redaction
from loose_ends_client.rules.duplicates import not_refuted
from transactions.evidence import StepEvidence
from transactions.models import InputKey, Permit, Transaction
from transactions.schemas.parsing import digest

_NO_INPUT = digest(None)
_UNPROVEN = (rules.VerdictReason.KEY_PROTECTS, rules.VerdictReason.NOT_ESTABLISHED)


class PermittedInput:
    """One step's input in a request. If the request gives none, it matches whatever is stored."""

    def __init__(self, transaction: Transaction, step_id: str, unredacted: Any, redacted: Any) -> None:
        self._owner = [transaction.agent_id, transaction.external_id, step_id]
        self._unredacted = unredacted
        self.redacted = redacted
        self.is_given = redacted is not None
        self.digest = digest(redacted)
        self.hmac = self._hmac_of(unredacted, _derived(secret_keys()[0])) if self.is_given else ""

    def differs_from_written(self, step: StepEvidence, assessment: rules.Assessment) -> bool:
        """Return whether the step may have been written with other input."""
        state, record = assessment.state, assessment.step
        has_happened = state.applied or state == rules.StepState.COMPENSATED
        # An absence that is too old to rely on leaves the state alone, and changes only the verdict.
        may_have = state.in_doubt or assessment.verdict.reason in _UNPROVEN
        if not (self.is_given and (has_happened or may_have)):
            return False
        standing = {id(attempt) for attempt in not_refuted(record, record.writes)}
        if not standing:
            return self.differs_from_stored(step)
        permits: dict[Any, Permit] = {permit.pk: permit for permit in step.permits}
        # The rules' attempts are the stored ones, and then that of a permit which is out.
        written = [
            (row.input_digest, permits.get(row.permit_id))
            for row, attempt in zip(step.attempts, record.attempts, strict=False)
            if id(attempt) in standing
        ]
        if (out := step.permit_out) and id(record.attempts[-1]) in standing:
            written.append((out.input_digest, out))
        return any(self._differs(*each) for each in written)

    def differs_from_stored(self, step: StepEvidence) -> bool:
        """Return whether this is not the input in force, with any edits that a person made."""
        if not self.is_given or step.row.input is None:
            return False
        last = next((permit for permit in reversed(step.permits) if not permit.remediation_id), None)
        if step.row.erased:
            return last is not None and self._differs(last.input_digest, last)
        if self.digest != step.digest_of(step.input):
            return True
        if last is None or not has_redaction(self.redacted) or not (key := _key_of(last)):
            return False
        edits = step.starts[-1].edits if step.starts else {}
        declared = {**self._unredacted, **{name: step.row.input[name] for name in edits}} if edits else None
        return last.input_hmac != self._hmac_of(declared if edits else self._unredacted, key)

    def _differs(self, input_digest: str, permit: Permit | None) -> bool:
        if permit and permit.input_digest == input_digest and (key := _key_of(permit)):
            return permit.input_hmac != self._hmac_of(self._unredacted, key)
        return input_digest not in (self.digest, _NO_INPUT)

    def _hmac_of(self, value: Any, key: bytes) -> str:
        # The owner is included so that the same secret in two transactions cannot be recognised.
        message = canonical(storable([*self._owner, value]))
        return f"{_id_of(key)}:{hmac.digest(key, message.encode(), 'sha256').hex()}"


def keep_input_key(secret_key: str) -> None:
    """Store what is needed to compare permits that were issued under this secret key, once it is gone."""
    key = _derived(secret_key)
    InputKey.objects.update_or_create(pk=_id_of(key), defaults={"sealed_key": seal(key.hex())})


def is_input_key_kept(secret_key: str) -> bool:
    return InputKey.objects.filter(pk=_id_of(_derived(secret_key))).exists()


def _key_of(permit: Permit) -> bytes | None:
    """Return the key of the permit's HMAC. Return None if it has no HMAC, or that secret key was lost."""
    if not (key_id := permit.input_hmac.partition(":")[0]):
        return None
    for key in map(_derived, secret_keys()):
        if _id_of(key) == key_id:
            return key
    kept = InputKey.objects.filter(pk=key_id).first()
    return bytes.fromhex(text) if kept and (text := unseal(kept.sealed_key)) else None


def _derived(secret_key: str) -> bytes:
    return hashlib.sha256(f"permitted input{secret_key}".encode()).digest()


def _id_of(key: bytes) -> str:
    return hmac.digest(key, b"", "sha256").hex()[:8]
