"""The shop's inventory, payments and email, with their simulated faults. No write is idempotent."""

import secrets
import threading
import time
from decimal import Decimal
from http import HTTPStatus
from typing import NoReturn

from babel.numbers import get_currency_precision

from loose_ends.demo.shop.ledger import Account, Entry, Ledger
from loose_ends.demo.shop.orders import Fault

SETTLE_SECONDS = 2
WALLET_LAG_SECONDS = 15
_STALL_SECONDS = 10


class ShopError(Exception):
    def __init__(self, status: HTTPStatus, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Shop:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._undo_lock = threading.Lock()

    def account(self, number: int) -> Account:
        if account := self.ledger.account(number):
            return account
        raise ShopError(HTTPStatus.NOT_FOUND, f"There is no order {number}.")

    def reserve(self, number: int, quantity: int) -> Entry:
        account = self.account(number)
        if self._triggers(account, "reserve", Fault.EXPIRED_AUTHORITY):
            # The warehouse is so slow that the customer's consent runs out meanwhile.
            _sleep_until(self.ledger.taken_at(number) + account.order.consent_seconds + 0.5)
        return self.ledger.write(number, "reservation", Decimal(quantity), account.order.sku)

    def release(self, number: int) -> Entry:
        with self._undo_lock:
            account = self.account(number)
            held = account.total("reservation") - account.total("release")
            if not held:
                raise ShopError(HTTPStatus.UNPROCESSABLE_ENTITY, "Nothing is reserved for this order.")
            return self.ledger.write(number, "release", held, account.order.sku)

    def charge(self, number: int, amount: Decimal) -> Entry:
        """Charge the order and return once it has settled, unless a fault makes the gateway time out."""
        account = self.account(number)
        amount = _validated_amount(amount, account.order.currency)
        if self._triggers(account, "charge", Fault.LOST_REQUEST):
            _time_out()
        if self._triggers(account, "charge", *Fault.of_an_outage()):
            if account.fault != Fault.OUTAGE_LOST:
                self.ledger.write(number, "charge", amount, account.order.pays_with, lands_in=SETTLE_SECONDS)
            detail = f"Payments did not answer request req_{secrets.token_hex(6)} for order {number}."
            raise ShopError(HTTPStatus.GATEWAY_TIMEOUT, detail)
        if self._triggers(account, "charge", Fault.DIFFERING_RECORD):
            # Payments converts to cents, in a currency that has none.
            amount *= 100
        entry = self.ledger.write(number, "charge", amount, account.order.pays_with, lands_in=SETTLE_SECONDS)
        if self._triggers(account, "charge", Fault.LOST_ANSWER, Fault.LAGGING_READ):
            _time_out()
        _sleep_until(entry.at)
        return entry

    def refund(self, number: int, amount: Decimal | None) -> Entry:
        """Refund `amount` or, if it is None, all that has been paid and not yet refunded."""
        with self._undo_lock:
            account = self.account(number)
            currency, paid = account.order.currency, account.total("charge") - account.total("refund")
            amount = _validated_amount(paid if amount is None else amount, currency)
            if amount > paid:
                raise ShopError(HTTPStatus.UNPROCESSABLE_ENTITY, f"Only {currency} {paid} can be refunded.")
            return self.ledger.write(number, "refund", amount, account.order.pays_with)

    def send_email(self, number: int, subject: str, text: str) -> Entry:
        return self.ledger.write(
            self.account(number).number, "email", Decimal(1), f"{subject}\n{text}".strip()
        )

    def read(self, number: int, kind: str) -> list[Entry]:
        """Return the order's entries of this kind that have taken effect and that reads can already see."""
        account, seen_until = self.account(number), time.time()
        if kind == "charge":
            if self._triggers(account, "read", Fault.LOST_ANSWER, Fault.LOST_REQUEST):
                # The fault that lost the charge's request or response also times out the first check.
                time.sleep(_STALL_SECONDS)
                _time_out()
            # Reads fail until the agent has handed the order over. A stuck charge never becomes readable.
            if account.fault == Fault.OUTAGE_STUCK or (
                account.fault in Fault.of_an_outage() and self.ledger.is_with_agent(number)
            ):
                raise ShopError(HTTPStatus.SERVICE_UNAVAILABLE, "Payments cannot read this order's charges.")
            if account.order.provider == "wallets":
                seen_until -= WALLET_LAG_SECONDS
        return [entry for entry in account.of(kind) if entry.at <= seen_until]

    def loses_power(self, number: int) -> bool:
        return self._triggers(self.account(number), "power", Fault.POWER_CUT)

    def _triggers(self, account: Account, place: str, *faults: Fault) -> bool:
        return account.fault in faults and self.ledger.first_time(account.number, place)


def _validated_amount(amount: Decimal, currency: str) -> Decimal:
    decimals = get_currency_precision(currency)
    if not 0 < amount < 10**12 or amount != round(amount, decimals):
        raise ShopError(
            HTTPStatus.UNPROCESSABLE_ENTITY, f"{currency} {amount} is not an amount that can be paid."
        )
    return round(amount, decimals)


def _time_out() -> NoReturn:
    raise ShopError(HTTPStatus.GATEWAY_TIMEOUT, "The gateway got no answer from payments.")


def _sleep_until(moment: float) -> None:
    while (left := moment - time.time()) > 0:
        time.sleep(left)
