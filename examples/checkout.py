import payments

from loose_ends_client import LooseEnds

loose_ends = LooseEnds()  # Reads LOOSE_ENDS_URL and LOOSE_ENDS_TOKEN.


@loose_ends.transaction("order-{order}")
def checkout(tx, order, cents):
    tx.intent = f"Order {order} is paid once."
    tx.step("charge", lambda _: payments.charge(order, cents), check=lambda _: payments.find(order))
    tx.step("receipt", lambda _: payments.send_receipt(order), irreversible=True)


outcome = checkout("1042", 124_000)
if outcome.status == "escalated":
    print("Waiting for a decision at", outcome.escalation.url, flush=True)
    print(loose_ends.wait("order-1042").account)  # Carries out what the reviewer decides.
